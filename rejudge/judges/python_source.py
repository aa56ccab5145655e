"""The Python in a suite as text: compiling it, and finding the project's modules that it depends on."""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from types import CodeType

from rejudge.digests import digest_of

CHECK_FILE, CONDITION_FILE = "<check>", "<if>"


@cache
def compile_check(body: str) -> CodeType:
    """A module that defines `check`. Built as a tree, since indenting the text would alter its strings and lines."""
    module = ast.parse("def check(outputs, arguments): pass")
    function = module.body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body = ast.parse(body, CHECK_FILE).body or function.body
    return compile(module, CHECK_FILE, "exec", dont_inherit=True)


@cache
def compile_condition(expression: str) -> CodeType:
    return compile(f"({expression}\n)", CONDITION_FILE, "eval", dont_inherit=True)


def reads_outputs(expression: str) -> bool:
    tree = ast.parse(f"({expression}\n)")
    return any(isinstance(node, ast.Name) and node.id == "outputs" for node in ast.walk(tree))


def root_of(module: str, places: Sequence[Path]) -> Path | None:
    return next((place for place in places if _file_of(place, module.split("."))), None)


def module_digests(source: str | bytes, places: Sequence[Path]) -> dict[str, str]:
    """The digest of each module under `places` that `source` imports, directly or not. Nothing is run to find them."""
    digests: dict[str, str] = {}
    pending = list(_imports(source, []))
    while pending:
        parts = pending.pop()
        name = ".".join(parts)
        if name in digests or not (file := next(filter(None, (_file_of(place, parts) for place in places)), None)):
            continue
        data = file.read_bytes()
        digests[name] = digest_of(data.replace(b"\r\n", b"\n"))
        pending += _imports(data, parts if file.name == "__init__.py" else parts[:-1])
    return digests


def installed_digest(module: str) -> str | None:
    """For a judge that lives in an installed package, whose other imports are not followed."""
    root = root_of(module, [Path(entry) for entry in sys.path if entry])
    file = _file_of(root, module.split(".")) if root else None
    return digest_of(file.read_bytes()) if file else None


def _file_of(root: Path, parts: list[str]) -> Path | None:
    stem = os.path.join(root, *parts)
    return next((Path(file) for file in (f"{stem}/__init__.py", f"{stem}.py") if os.path.isfile(file)), None)


def _imports(source: str | bytes, package: list[str]) -> Iterator[list[str]]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            targets = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            targets = [[*base, *(node.module.split(".") if node.module else ()), alias.name] for alias in node.names]
        else:
            continue
        for parts in targets:
            yield from (parts[:length] for length in range(1, len(parts) + 1))
            # Judges often put their own folder on sys.path, to import a neighbour by its bare name.
            yield [*package, *parts[:1]]
