"""Other agents' calls, restated as the Claude Code calls that would have done the same."""

import re
import shlex
from typing import Any

from msgspec.structs import replace

from rejudge.ingest.access.syntax import MAX_COMMAND, QUOTED_ESCAPE
from rejudge.ingest.access.tools import TOOLS
from rejudge.ingest.session import Call
from rejudge.schemas.common_tools import common_name, patched_paths, path_in, paths_in, unwrapped

_OWN = {*TOOLS, "Bash"}
_FRESH_SHELLS = (
    "shell",
    "shell_command",
    "exec_command",
    "local_shell",
    "command_execution",
    "run_shell_command",
    "bash",
)
"""Each call starts in the project's root, whatever `cd` came before."""
_JOINED_FILE = re.compile(r"^--- (.+) ---$", re.MULTILINE)
_GROUPED_MATCH = re.compile(r"^(?:File: (.+)|(\S.*):|(?:L|  Line )(\d+)[:-] ?(.*))$", re.MULTILINE)
_LISTING = re.compile(r"<type>directory</type>|Here's the files and directories")
_PROMPT = re.compile(r"^(?:New Terminal Output:|Current Terminal Screen:|\S+@\S+:\S*[#$](?: .*)?)$", re.MULTILINE)

_WORD_PART = re.compile(r"""'([^']*+)'|"((?:[^"\\]++|\\.)*+)"|([\w./=-]++)""", re.DOTALL)
_BASH = re.compile(r"(?:/[\w/]*/)?(?:ba|z)?sh -l?c ")
_POWERSHELL = re.compile(r"""\s*(?:"[^"]*|'[^']*|\S*)\b(?:powershell|pwsh)(?:\.exe)?["']?(?: -\w+)*? -(?:Command|c) """)
_CMDLETS = {
    **dict.fromkeys(("get-content", "gc", "type"), "cat"),
    **dict.fromkeys(("get-childitem", "gci", "dir"), "ls"),
    **dict.fromkeys(("set-content", "add-content", "out-file"), "tee"),
    "set-location": "cd",
    "select-object": "head",
}
_CMDLET = re.compile(rf"(^|[;|&(]\s*)({'|'.join(_CMDLETS)})\b([^;|&\n]*)", re.IGNORECASE | re.MULTILINE)
_PARAMETER = re.compile(
    r""" -(?:(?:Encoding|TotalCount|Head|Tail|First|Last|Skip|Filter|Depth|Value|ErrorAction) (?:"[^"]*"|'[^']*'|\S+)"""
    r"|\w+)",
    re.IGNORECASE,
)


def in_common_shape(call: Call) -> list[Call]:
    if call.tool in _OWN and isinstance(call.input, dict) and not {"path", "cmd"} & call.input.keys():
        return [call]
    name = common_name(call.tool, call.input)
    given: dict[str, Any] = call.input if isinstance(call.input, dict) else {"input": call.input}
    if name == "Bash":
        return _shell(call, given)
    if name in ("Grep", "Glob", "LS"):
        return [_search(call, name, given)]
    if name == "Read" and _LISTING.search(call.output or "", 0, 4200):
        return [replace(call, tool="LS", input={"path": path_in(given)})]
    return [replace(call, tool=name, input={"file_path": path}) for path in _files(call, given)] if name in _OWN else []


def _files(call: Call, given: dict[str, Any]) -> list[Any]:
    if call.tool == "read_many_files":
        return _JOINED_FILE.findall((call.output or "").replace("--- End of content ---", ""))
    return paths_in(given)


def _search(call: Call, name: str, given: dict[str, Any]) -> Call:
    if call.tool == name:
        return replace(call, input=given)
    lines, path = [], None
    for gemini_path, opencode_path, number, text in _GROUPED_MATCH.findall(call.output or ""):
        path = gemini_path or opencode_path or path
        if number and path:
            # Gemini CLI names files from the folder searched.
            folder = f"{given['dir_path']}/" if given.get("dir_path") and path[0] != "/" else ""
            lines.append(f"{folder}{path}:{number}:{text}")
    input = {"path": path_in(given), "pattern": given.get("pattern"), "output_mode": "content"}
    return replace(call, tool=name, input=input, output="\n".join(lines) or call.output)


def _shell(call: Call, given: dict[str, Any]) -> list[Call]:
    command = given.get("command") or given.get("cmd") or given.get("keystrokes") or given.get("input")
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    if not isinstance(command, str):
        return []
    edits = [replace(call, tool="Edit", input={"file_path": path}) for path in patched_paths(command)]
    output = call.output and _PROMPT.sub("", call.output) if "keystrokes" in given else call.output
    if output is not None and not call.denied:
        printed, code = unwrapped(output)
        output = f"Exit code {code or 1}\n{printed}" if call.is_error else printed
    cwd = given.get("workdir") or given.get("dir_path") or given.get("directory") or given.get("cwd")
    base = call.cwd or ("." if call.tool in _FRESH_SHELLS else None)
    input = {"command": _as_bash(command, call.tool == "PowerShell")}
    return [
        replace(call, tool="Bash", input=input, output=output, cwd=cwd if cwd and isinstance(cwd, str) else base),
        *edits,
    ]


def _as_bash(command: str, is_powershell: bool) -> str:
    """Out of the shell that Codex wraps it in. PowerShell's plain file commands get the names that Bash gives them."""
    if wrapper := _BASH.match(command):
        return _unquoted(command[wrapper.end() :]) or command
    if wrapper := _POWERSHELL.match(command[:400]):
        command = _unquoted(command[wrapper.end() :]) or command[wrapper.end() :]
    elif not (is_powershell or command.startswith(("Get-", "Set-"))):
        return command
    script = command[:MAX_COMMAND].replace("\\", "/")
    return _CMDLET.sub(lambda it: it[1] + _CMDLETS.get(it[2].lower(), "") + _PARAMETER.sub("", it[3]), script)


def _unquoted(word: str) -> str | None:
    """None unless it is one word. shlex would go through it a character at a time."""
    if word[:1] == word[-1:] == "'" and word.count("'") == 2:
        return word[1:-1]
    parts, end = [], 0
    while part := _WORD_PART.match(word, end):
        parts.append(part[1] or part[3] or "".join(QUOTED_ESCAPE.split(part[2] or "")))
        end = part.end()
    return "".join(parts) if end == len(word) else None
