"""What different agents' tools have in common. The common names are Claude Code's."""

import re
from typing import Any

import msgspec

_OTHER_NAMES = {
    "Bash": "bash shell shell_command exec_command local_shell command_execution run_shell_command bash_command "
    "terminal execute_bash execute_command run_terminal_cmd container.exec PowerShell",
    "Read": "read read_file read_many_files view_image NotebookRead",
    "Write": "write write_file create_file",
    "Edit": "edit edit_file replace search_replace apply_patch patch file_change multiedit MultiEdit",
    "Grep": "grep grep_search search_file_content",
    "Glob": "glob find_file",
    "LS": "ls list_dir list_directory",
    "WebFetch": "webfetch web_fetch",
    "WebSearch": "websearch web_search google_web_search",
    "Agent": "task Task spawn_agent invoke_agent delegate_to_agent",
    "Skill": "skill activate_skill SlashCommand",
    "TodoWrite": "todowrite write_todos update_plan",
}
_COMMON = {name: common for common, names in _OTHER_NAMES.items() for name in names.split()}
_GIVEN_A_PATH = {"open": "Read", "view": "Read", "create": "Write", "list": "LS"}
"""Names that could mean anything in a tool that takes no path."""
_EDITORS = ("str_replace_editor", "str_replace_based_edit_tool", "text_editor", "file_editor")
_PATH_KEYS = ("file_path", "path", "filePath", "absolute_path", "dir_path", "notebook_path", "filename", "target_file")

_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$", re.MULTILINE)
_CODEX_HEADER = re.compile(
    r"(?:(?:Chunk ID|Exit code|Wall time|Process|Original token|Total output).*\n){1,6}Output:\n?"
)
_GEMINI_HEADER = re.compile(
    r"(?:<untrusted_context>\n)?(?:Command: (?s:.{0,8192}?)\nDirectory: .*\n)?Output: (?:\(empty\))?"
)
_GEMINI_FOOTER = re.compile(
    r"\n(?:Error: \(none\)|Exit Code: |Signal: |Background PIDs: |Process Group PGID: |</untrusted_)"
)
_EXIT_CODE = re.compile(r"^(?:Exit [cC]ode:?|Process exited with code) (-?\d{1,9})$", re.MULTILINE)
_ERROR = re.compile(
    r"<tool_use_error>|(?:Error|ERROR|error)(?::| reading | executing )|File (?:not found|does not exist)|\[Errno"
    r"|apply_patch verification failed|failed (?:to|in) |\w+ failed: "
)


def common_name(tool: str, input: Any) -> str:
    if tool in _EDITORS and isinstance(input, dict):
        return _GIVEN_A_PATH.get(str(input.get("command")), "Edit")
    if tool in _GIVEN_A_PATH and isinstance(input, dict) and path_in(input):
        return _GIVEN_A_PATH[tool]
    return _COMMON.get(tool, tool)


def path_in(input: dict[str, Any]) -> Any:
    return next(filter(None, map(input.get, _PATH_KEYS)), None)


def paths_in(input: dict[str, Any]) -> list[Any]:
    """The files that a call names, in an argument or in a patch."""
    if path := path_in(input):
        return [path]
    if isinstance(changes := input.get("changes"), list):
        return [change.get("path") for change in changes if isinstance(change, dict)]
    return [path for patch in input.values() if isinstance(patch, str) for path in patched_paths(patch)]


def patched_paths(text: str) -> list[str]:
    return _PATCHED.findall(text) if "*** " in text else []


def unwrapped(output: str) -> tuple[str, int | None]:
    """What a command printed and its exit code, less the framing that its agent added."""
    if header := _CODEX_HEADER.match(output):
        return output[header.end() :], _exit_code(header[0])
    if output.startswith('{"output"'):
        try:
            result = msgspec.json.decode(output, type=_JsonResult)
        except (ValueError, RecursionError):
            return output, None
        return result.output, result.metadata.get("exit_code", result.exit_code)
    if header := _GEMINI_HEADER.match(output):
        footer = _GEMINI_FOOTER.search(output, max(header.end(), len(output) - 300))
        end = footer.start() if footer else len(output)
        return output[header.end() : end], _exit_code(output[end:])
    header = _EXIT_CODE.match(output)
    return (output[header.end() + 1 :], int(header[1])) if header else (output, None)


def looks_failed(tool: str, output: str) -> bool:
    """For formats with no failure flag. A command's own words prove nothing once its exit code is known."""
    framed = _COMMON.get(tool, tool) in ("Bash", "Edit") or tool == "write_stdin"
    printed, code = unwrapped(output) if framed else (output, None)
    return code != 0 if code is not None else printed is output and bool(_ERROR.match(output))


class _JsonResult(msgspec.Struct):
    output: str
    exit_code: int | None = None
    metadata: dict[str, Any] = {}


def _exit_code(text: str) -> int | None:
    return int(match[1]) if (match := _EXIT_CODE.search(text)) else None
