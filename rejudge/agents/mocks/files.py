"""Reading a server's mock folders: TOOL.md, _server.md and _tools.json."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import yaml

from rejudge.agents.interface import Server
from rejudge.agents.mocks import fixed
from rejudge.agents.mocks.guards import Guard, guard_of
from rejudge.digests import digest_of, id_of
from rejudge.errors import RejudgeError
from rejudge.schemas.suite import Model
from rejudge.suites.problems import Problems
from rejudge.yaml_file import YamlFile, read_text, shown, split_frontmatter

TOOLS_FILE = "_tools.json"
_SHARED_FILE = "_server.md"
_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_UNREAD_KEYS = re.compile(r"---[ \t]*\n(?:(?!---).*\n)*?(?:type|error|abort_when|expect|tools):")


class _Keys(Model):
    type: Literal["fixed", "agent"] | None = None
    error: bool = False
    abort_when: str | None = None
    expect: dict[Any, Any] = {}  # noqa: RUF012
    tools: list[str] = []  # noqa: RUF012


class Described(msgspec.Struct, rename="camel"):
    name: str
    description: str | None = None
    input_schema: dict[str, Any] = {}


class _Arguments(msgspec.Struct):
    """With another shape the SDK lists no tools at all, and the agent would be blamed."""

    properties: dict[str, dict[str, Any] | bool] | None = None
    required: list[str] | None = None


class _Listing(msgspec.Struct):
    tools: list[Described]


@dataclass(frozen=True)
class Mock:
    file: Path
    body: str
    is_agent: bool
    is_error: bool
    abort_when: str | None
    guards: tuple[Guard, ...]


@dataclass(frozen=True)
class MockServer:
    server: Server
    mocks: dict[str, Mock]
    """By tool. The server has no other tools."""
    described: dict[str, Described]
    warnings: tuple[str, ...]

    def description(self, tool: str) -> Described:
        return self.described.get(tool) or Described(tool)

    def full_name(self, tool: str) -> str:
        return f"mcp__{self.server.name}__{tool.replace('.', '_')}"


def load(server: Server) -> MockServer:
    files = {file.name: file for folder in server.mocks for file in sorted(folder.glob("[!.]*")) if file.is_file()}
    mocks: dict[str, Mock] = {}
    warnings: list[str] = []
    # The shared file comes first, so that a tool's own wins.
    for name in sorted((name for name in files if name.endswith(".md")), key=lambda name: name != _SHARED_FILE):
        mocks |= _read(files[name], server.mocks, warnings)
    described = _listed(files[TOOLS_FILE]) if TOOLS_FILE in files else {}
    if not mocks:
        warnings.append(f"{shown(server.mocks[-1])}: it has no TOOL.md, so the server has no tools.")
    elif not described and any(mock.guards for mock in mocks.values()):
        warnings.append(
            f"{shown(server.mocks[0])}: with no {TOOLS_FILE} the agent must guess the arguments that `expect` checks. "
            f"`rejudge mocks capture SUITE {server.short_name}` writes it."
        )
    warnings += _against_listing(mocks, described) if described else ()
    return MockServer(server, mocks, described, tuple(warnings))


def digest(servers: Iterable[Server]) -> str:
    """Changes with anything that a mock answers from, recordings included."""
    return id_of(
        [
            (server.name, ascii(file.relative_to(top).as_posix()), digest_of(file.read_bytes()))
            for server in servers
            for folder in server.mocks
            for top in (folder, replay_folder(folder), *(folder / place for place in _places(server)))
            for file in (top, *sorted(top.rglob("[!.]*")))
            if file.is_file()
        ]
    )


def _places(server: Server) -> list[str]:
    """A fixture may lie outside the mock's folder, or behind a link."""
    files = (file for folder in server.mocks for file in folder.glob("[!.]*.md") if file.is_file())
    return sorted({place for file in files for place in fixed.places(file.read_text("utf-8", "replace")) if place})


def replay_folder(of_server: Path) -> Path:
    return of_server.parent / ".replay" / of_server.name


def _read(file: Path, folders: Sequence[Path], warnings: list[str]) -> dict[str, Mock]:
    head, body = split_frontmatter(read_text(file))
    source = YamlFile(head, shown(file))
    problems = Problems(source)
    block = source.value or {}
    problems.unknown_keys([], block, _Keys.model_fields, vital=_Keys.model_fields)
    keys = problems.validated([], block, _Keys) or _Keys()
    problems.raise_errors()
    is_shared = file.name == _SHARED_FILE
    is_agent = keys.type == "agent" or (is_shared and keys.type is None)
    tools = keys.tools if is_shared else [file.stem]
    faults = [
        ("tools", is_shared and not tools, "it needs `tools`, the list of the tools that it answers."),
        ("tools", not is_shared and keys.tools, f"only {_SHARED_FILE} takes `tools`."),
        ("tools", not all(map(_TOOL_NAME.fullmatch, tools)), "a tool's name has only letters, digits, _, - and dots."),
        ("expect", keys.expect and len(tools) > 1, "`expect` is for one tool. Give that tool its own file."),
        ("error", is_agent and keys.error, "only a fixed mock takes `error`."),
        ("abort_when", not is_agent and keys.abort_when, "only a mock with `type: agent` takes `abort_when`."),
        ("type", is_agent and not body, "an agent mock needs a body that says what the server holds."),
        ("type", not head and _UNREAD_KEYS.match(body), "its frontmatter needs `---` as line 1, and a closing `---`."),
    ]
    for key, _, message in filter(lambda fault: fault[1], faults):
        problems.error([key], message)
    try:
        included = fixed.with_files(body, folders)
    except FileNotFoundError as error:
        included = body
        if is_agent:
            problems.error([], f"the file {error}, which it names, does not exist.")
        else:
            warnings.append(f"{shown(file)}:1: the file {error} does not exist, so each call gives a tool error.")
    guards = []
    # Read again as plain text: YAML 1.1 would make False of `no`, and 1.1 of `1.10`.
    expect = yaml.load(head, yaml.CBaseLoader).get("expect") if keys.expect else {}
    if expect is None or "<<" in expect:
        problems.error(["expect"], "`expect` takes no YAML merge (<<). Write its lines out.")
    for path, wanted in (expect or {}).items():
        try:
            guards.append(guard_of(path, wanted))
        except RejudgeError as error:
            problems.error(["expect", path], f"expect.{path}: {error}.")
    problems.raise_errors()
    warnings += problems.warnings
    body = included if is_agent else body
    if is_agent and list(fixed.places(body)):
        warnings.append(f"{shown(file)}:1: an agent mock is given only files that it names in full.")
    return dict.fromkeys(tools, Mock(file, body, is_agent, keys.error, keys.abort_when, tuple(guards)))


def _listed(file: Path) -> dict[str, Described]:
    try:
        tools = msgspec.json.decode(read_text(file), type=_Listing).tools
    except msgspec.DecodeError as error:
        shape = '{"tools": [{"name", "description", "inputSchema"}]}'
        raise RejudgeError(f"{shown(file)}: {error}. It should be {shape}.") from None
    for tool in tools:
        try:
            msgspec.convert(tool.input_schema, _Arguments)
        except msgspec.ValidationError as error:
            raise RejudgeError(f"{shown(file)}: the inputSchema of {tool.name}: {error}.") from None
    return {tool.name: tool for tool in tools}


def _against_listing(mocks: dict[str, Mock], described: dict[str, Described]) -> Iterator[str]:
    for tool, mock in mocks.items():
        if tool not in described:
            yield f"{shown(mock.file)}:1: {TOOLS_FILE} has no tool '{tool}', so the real server may lack it."
        elif isinstance(known := described[tool].input_schema.get("properties"), dict) and known:
            for guard in (guard for guard in mock.guards if guard.path.partition(".")[0] not in known):
                yield f"{shown(mock.file)}:1: it expects '{guard.path}', no argument of {tool} in {TOOLS_FILE}."
