"""Accesses of the tools that name their file in a field."""

from collections.abc import Callable

from rejudge.ingest.access.grep_output import Search, search_rows
from rejudge.ingest.access.output import without_stub
from rejudge.ingest.access.paths import UNKNOWN, Project, Row, known_part
from rejudge.ingest.session import Call

_READ_NOTICES = ("<system-reminder>Warning: the file exists but", "Wasted call", "File unchanged since")
_GREP_NOTICES = ("No matches found", "No files found")
_WILDCARDS = str.maketrans(dict.fromkeys("*?[{", UNKNOWN))


def _succeeded(call: Call) -> bool:
    return call.output is not None and not (call.is_error or call.denied or call.output.startswith("<tool_use_error>"))


def _file(call: Call) -> object:
    return call.input.get("file_path") or call.input.get("notebook_path")


def _read(call: Call, project: Project, cwd: str | None) -> list[Row]:
    # An empty output still counts: an image comes back with no text.
    ok = _succeeded(call) and not (call.output or "").startswith(_READ_NOTICES)
    return [(project.resolve(_file(call), cwd), "read", ok)]


def _write(call: Call, project: Project, cwd: str | None) -> list[Row]:
    return [(project.resolve(_file(call), cwd), "write", _succeeded(call))]


def _list(call: Call, project: Project, cwd: str | None) -> list[Row]:
    return [(project.resolve(call.input.get("path") or ".", cwd), "list", _succeeded(call))]


def _glob(call: Call, project: Project, cwd: str | None) -> list[Row]:
    pattern = call.input.get("pattern")
    if isinstance(pattern, str) and pattern.startswith("/"):
        return [(project.resolve(known_part(pattern.translate(_WILDCARDS)), cwd), "list", _succeeded(call))]
    return _list(call, project, cwd)


def _grep(call: Call, project: Project, cwd: str | None) -> list[Row]:
    given = call.input
    if given.get("output_mode") != "content":
        return _list(call, project, cwd)
    target = given.get("path") or "."
    if not isinstance(target, str):
        return []
    text = without_stub(call.output or "").partition("\n\n[Showing results")[0]
    if not _succeeded(call) or text.startswith(_GREP_NOTICES):
        text = ""
    context = any(given.get(key) for key in ("-A", "-B", "-C", "context"))
    return search_rows(Search([target], recursive=True, context=context), text, project, cwd, alone=True)


TOOLS: dict[str, Callable[[Call, Project, str | None], list[Row]]] = {
    **dict.fromkeys(("Read", "NotebookRead"), _read),
    **dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit"), _write),
    "LS": _list,
    "Glob": _glob,
    "Grep": _grep,
}
