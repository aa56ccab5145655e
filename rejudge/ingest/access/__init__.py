"""Which files a run's tool calls read, searched, listed or wrote."""

from collections.abc import Iterable, Iterator

from rejudge.ingest.session import Call

__all__ = ["file_accesses"]


def file_accesses(calls: Iterable[Call], root: str | None) -> Iterator[tuple[Call, str, str, bool]]:
    """Yield `(call, path, op, ok)`, each `(path, op)` once per call.

    An ok `read` or `search` means that content of that very file reached the agent. Paths are relative to `root`,
    the starting directory, where they lie inside it. Only the trace is consulted, never the file system.
    """
    # Every command checks readers' revisions, and most then read no trace.
    from rejudge.ingest.access.paths import Project
    from rejudge.ingest.access.shell import shell_accesses
    from rejudge.ingest.access.tools import TOOLS

    project = Project(root)
    cwd: str | None = project.root
    for call in calls:
        if not isinstance(call.input, dict):
            continue
        if call.tool == "Bash":
            rows, next_cwd = shell_accesses(call, project, cwd)
            if call.agent_id is None:
                cwd = next_cwd
        elif tool := TOOLS.get(call.tool):
            rows = tool(call, project, cwd)
        else:
            continue
        merged: dict[tuple[str, str], bool] = {}
        for path, op, ok in rows:
            if path is not None and (ok or (path, op) not in merged):
                merged[path, op] = ok
        for (path, op), ok in merged.items():
            yield call, project.relative(path), op, ok
