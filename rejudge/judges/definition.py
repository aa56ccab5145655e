"""From a judge as written to a judge that can run: its faults, its resolved form and its version."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rejudge.digests import id_of
from rejudge.errors import suggest
from rejudge.judges import python_source
from rejudge.judges.builtins import MODEL_BUILTINS, Query, builtin_named, builtin_names
from rejudge.schemas.suite import Judge, Suite
from rejudge.yaml_file import Place, as_json

RECORD_REVISION = 1
"""Part of the version of every judge that sees `outputs`. Raise it when the same run would give another record."""
_NO_PART_IN_VERDICT = {"name", "description", "weight", "timeout", "arm", "builtin", "arguments"}


@dataclass(frozen=True)
class ReadyJudge:
    spec: Judge
    version: str
    engine: str
    """How it is run: sql, python, or unavailable."""
    arguments: dict[str, Any] = field(default_factory=dict)
    sql: str | None = None
    import_path: tuple[Path, ...] = ()

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def condition_reads_run(self) -> bool:
        return self.spec.condition is not None and python_source.reads_outputs(self.spec.condition)


def faults_of(judge: Judge) -> Iterator[tuple[Place, str, int | None]]:
    for key, source, compiled in (
        ("if", judge.condition, python_source.compile_condition),
        ("check", judge.check, python_source.compile_check),
    ):
        try:
            if source is not None:
                compiled(source)
        except (SyntaxError, ValueError) as error:
            yield [key], f"`{key}` is not valid Python: {error.args[0]}.", getattr(error, "lineno", None)
    if judge.kind == "module" and not judge.function:
        yield ["module"], "`module` needs `function`, the name of the function to call.", None
    if judge.builtin and judge.builtin.rpartition("/")[2] not in MODEL_BUILTINS:
        if builtin := builtin_named(judge.builtin):
            yield from ((["arguments", name], fault, None) for name, fault in builtin.faults(judge.arguments))
        else:
            hint = suggest(judge.builtin.rpartition("/")[2], [*builtin_names(), *MODEL_BUILTINS])
            yield ["builtin"], f"unknown builtin '{judge.builtin}'. {hint}", None


def make_ready(judge: Judge, suite: Suite) -> ReadyJudge:
    query = builtin_named(judge.builtin) if judge.builtin else Query.parse(judge.sql) if judge.sql else None
    arguments = judge.arguments
    if query:
        arguments = query.bind(({"tools": list(suite.capture.tools)} if "tools" in query.arguments else {}) | arguments)
    is_python = judge.kind in ("check", "module") and not query
    engine = "python" if is_python else "sql" if query and judge.kind in ("builtin", "sql") else "unavailable"

    places = tuple(dict.fromkeys((suite.workdir, *_up_to(suite.search_path, suite.workdir))))
    home = python_source.root_of(judge.module, places) if judge.module else None
    import_path = tuple(dict.fromkeys(filter(None, (home, *places))))
    decides: dict[str, Any] = judge.model_dump(exclude=_NO_PART_IN_VERDICT, exclude_defaults=True)
    decides |= {"arguments": arguments, "sql": query.sql if query else judge.builtin}
    if is_python or (judge.condition and python_source.reads_outputs(judge.condition)):
        decides["record"] = (RECORD_REVISION, suite.capture)
    if is_python:
        source = judge.check if judge.kind == "check" else f"import {judge.module}"
        decides["modules"] = python_source.module_digests(source or "", import_path)
        if judge.module and not home:
            decides["installed"] = python_source.installed_digest(judge.module)
    version = id_of(as_json(decides, sort_keys=True))[:12]
    return ReadyJudge(judge, version, engine, arguments, query.sql if query else None, import_path)


def _up_to(folders: tuple[Path, ...], last: Path) -> tuple[Path, ...]:
    """Modules are not looked for above the project, where a stranger's file could shadow a library."""
    tops = [last, *(one.parent for one in folders if one.name in ("eval", "evals"))]
    return folders[: max((folders.index(top) for top in tops if top in folders), default=0) + 1]
