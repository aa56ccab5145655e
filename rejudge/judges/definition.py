"""From a judge as written to a judge that can run: its resolved form and its version."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from rejudge.digests import id_of
from rejudge.judges import command, python_source
from rejudge.judges.builtins import Query, builtin_named
from rejudge.judges.model.exploring import Explorer
from rejudge.judges.model.rubric import MODEL_BUILTINS, Rubric, rubric_of
from rejudge.schemas.capture import ToolRead
from rejudge.schemas.suite import Judge, Suite
from rejudge.yaml_file import as_json

RECORD_REVISION = 1
"""Part of the version of every judge that sees `outputs`. Raise it when the same run would give another record."""
LEAK_CHECK = "answer_key_leak"
ASKS_MODEL = ("model", "pairwise")
_ENGINES = {"builtin": "sql", "check": "python", "module": "python", "prompt": "model", "agent": "model"}
# Either they do not bear on the verdict, or they enter the version in their resolved form.
_NOT_AS_WRITTEN = {"name", "description", "weight", "timeout", "arm", "cases", "builtin", "arguments", "model"}
_NOT_AS_WRITTEN |= {"llm_rubric", "prompt", "prompt_file", "context", "reply_schema"}


class ReadyJudge(Struct, frozen=True, dict=True):
    slot: int
    """Its place in the suite, since names may repeat."""
    spec: Judge
    version: str
    arguments: dict[str, Any] = {}
    sql: str | None = None
    import_path: tuple[Path, ...] = ()
    rubric: Rubric | None = None
    command: str | None = None
    explorer: Explorer | None = None
    tool_map: tuple[ToolRead, ...] = ()

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def engine(self) -> str:
        return _engine(self.spec)

    @property
    def is_leak_check(self) -> bool:
        return self.spec.builtin_name == LEAK_CHECK

    @cached_property
    def condition_reads_run(self) -> bool:
        return _condition_reads_run(self.spec)


def make_ready(suite: Suite) -> tuple[ReadyJudge, ...]:
    specs = list(suite.judges)
    if suite.key_paths and not any(LEAK_CHECK in (spec.name, spec.builtin_name) for spec in specs):
        specs.append(Judge(name=LEAK_CHECK, builtin=LEAK_CHECK, weight=0))
    ready: list[ReadyJudge] = []
    for spec in sorted(specs, key=lambda spec: spec.kind == "reward"):
        ready.append(_ready(spec, suite, ready))
    return tuple(ready)


def _engine(spec: Judge) -> str:
    return "model" if spec.builtin_name in MODEL_BUILTINS else _ENGINES.get(spec.kind or "", spec.kind or "")


def _condition_reads_run(spec: Judge) -> bool:
    return spec.condition is not None and python_source.reads_outputs(spec.condition)


def _ready(spec: Judge, suite: Suite, earlier: list[ReadyJudge]) -> ReadyJudge:
    engine = _engine(spec)
    query = builtin_named(spec.builtin) if spec.builtin and engine == "sql" else Query.parse(spec.sql or "")
    assert query is not None
    arguments = query.bind(_from_suite(query, suite) | spec.arguments)
    if spec.builtin_name == LEAK_CHECK:
        arguments["lines"] = [*arguments["lines"], *_long_lines(_listed_files(spec, suite))]
        arguments["suite_lines"] = _long_lines(suite.key_files)
    decides: dict[str, Any] = spec.model_dump(exclude=_NOT_AS_WRITTEN, exclude_defaults=True)
    decides |= {"arguments": arguments, "sql": query.sql}
    if engine != "sql" or _condition_reads_run(spec):
        decides["record"] = (RECORD_REVISION, suite.capture)

    if tool_map := suite.tool_map if "file_access" in query.sql.lower() else ():
        decides["tools"] = tool_map

    module = spec.module or (spec.prepare or "").partition(":")[0]
    places = tuple(dict.fromkeys((suite.workdir, *_up_to(suite.search_path, suite.workdir))))
    home = python_source.root_of(module, places) if module else None
    import_path = tuple(dict.fromkeys(filter(None, (home, *places))))
    if spec.check or module:
        decides["modules"] = python_source.module_digests(spec.check or f"import {module}", import_path)
        decides["installed"] = python_source.installed_digest(module) if module and not home else None

    rubric = line = explorer = None
    if engine in ASKS_MODEL:
        if spec.kind == "agent":
            explorer = Explorer.of(spec.agent or {}, places)
            decides["agent"] = explorer.digest, explorer.options.inputs
        decides["rubric"] = rubric = rubric_of(spec, places, explorer)
        spec = spec.model_copy(update={"score_range": rubric.score_range})
    elif engine == "command":
        line, decides["files"] = command.resolve(spec.command or "", suite.search_path[0])
    elif engine == "reward":
        decides["of"] = [(judge.name, judge.version) for judge in earlier]
    version = id_of(as_json(decides, sort_keys=True))[:12]
    resolved = (arguments, query.sql or None, import_path, rubric, line, explorer, tool_map)
    return ReadyJudge(len(earlier), spec, version, *resolved)


def _from_suite(query: Query, suite: Suite) -> dict[str, Any]:
    offered = {"tools": list(suite.capture.tools), "suite_paths": list(suite.key_paths)}
    return {name: value for name, value in offered.items() if name in query.arguments}


def _listed_files(spec: Judge, suite: Suite) -> list[Path]:
    paths = spec.arguments.get("paths") or []
    patterns = [one for one in ([paths] if isinstance(paths, str) else paths) if not Path(one).is_absolute()]
    return sorted(file for one in patterns for file in suite.workdir.glob(one + "/*" * one.endswith("**")))


def _long_lines(files: Iterable[Path]) -> list[str]:
    """By these a key file is known, however it was printed."""
    texts = (file.read_text("utf-8-sig", "replace") for file in files if file.is_file())
    lines = dict.fromkeys(line.strip() for text in texts for line in text.split("\n"))
    return [line for line in lines if len(line) >= 20][:2000]


def _up_to(folders: tuple[Path, ...], last: Path) -> tuple[Path, ...]:
    """Modules are not looked for above the project, where a stranger's file could shadow a library."""
    tops = [last, *(one.parent for one in folders if one.name in ("eval", "evals"))]
    return folders[: max((folders.index(top) for top in tops if top in folders), default=0) + 1]
