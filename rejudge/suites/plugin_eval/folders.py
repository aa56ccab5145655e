"""Where a plugin keeps its cases, its mocks and the names of its MCP servers."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from rejudge.errors import RejudgeError

CASE_FILES = ("case.yaml", "prompt.md")
_MANIFEST = ".claude-plugin/plugin.json"


class Plugin(Struct, frozen=True):
    root: Path
    evals: Path
    chosen: Path
    """The evals folder, or the case or group of cases in it that was given."""

    @classmethod
    def of(cls, given: Path) -> "Plugin | None":
        if not given.is_dir() and given.name not in CASE_FILES:
            return None
        folder = (given if given.is_dir() else given.parent).resolve()
        if any(case_folders(evals := _evals_of(folder))):
            return cls(folder, evals, evals)
        upward = (folder, *folder.parents)
        root = next((one for one in upward if (one / _MANIFEST).is_file()), None)
        named = _evals_of(root) if root else next((one for one in upward if one.name == "evals"), None)
        if named and named in upward:
            return cls(root or named.parent, named, folder) if any(case_folders(folder)) else None
        # A folder of `--eval-dir`. Anywhere else, a prompt.md alone is no sign of a case.
        if any(any(folder.glob(sign)) for sign in ("case.yaml", "graders/*.md", "*/case.yaml", "*/graders/*.md")):
            evals = folder.parent if _is_case(folder) else folder
            return cls(root or evals.parent, evals, folder) if any(case_folders(folder)) else None
        return None

    @property
    def name(self) -> str:
        return plugin_name(self.root)

    def selects(self, case_dir: str) -> bool:
        return (self.root / case_dir).is_relative_to(self.chosen)

    def mocked_servers(self, case: Path) -> set[str]:
        return {one.name for base in (self.evals, case) for one in base.glob("mocks/[!.]*") if one.is_dir()}

    def declared_servers(self) -> set[str]:
        """By the names that their mock folders have."""
        return set(map(server_name, plugin_servers(self.root)))


def plugin_name(root: Path) -> str:
    return str(_json(root / _MANIFEST).get("name") or root.name)


def plugin_servers(root: Path) -> dict[str, Any]:
    listed = _json(root / _MANIFEST).get("mcpServers")
    servers: dict[str, Any] = {}
    for entry in (".mcp.json", *(listed if isinstance(listed, list) else [listed])):
        servers |= declared_in(root / entry if isinstance(entry, str) and entry.endswith(".json") else entry)
    return servers


def declared_in(config: Any) -> dict[str, Any]:
    """The servers of a .mcp.json, given by its path or its content."""
    block = _json(config) if isinstance(config, Path) else config
    return named if isinstance(block, dict) and isinstance(named := block.get("mcpServers", block), dict) else {}


def server_name(written: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", written)


def is_plugin(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file() or (folder / "skills").is_dir()


def case_folders(top: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(top):
        children[:] = sorted(one for one in children if one not in ("mocks", "results") and not one.startswith("."))
        if any(name in files for name in CASE_FILES):
            children.clear()
            yield Path(folder)


def _is_case(folder: Path) -> bool:
    return any((folder / name).is_file() for name in CASE_FILES)


def _evals_of(root: Path) -> Path:
    experimental = _json(root / _MANIFEST).get("experimental")
    name = experimental.get("evals", "evals") if isinstance(experimental, dict) else "evals"
    if not isinstance(name, str) or os.path.isabs(name) or ".." in Path(name).parts:
        raise RejudgeError(f"{root / _MANIFEST}: experimental.evals should be a path inside the plugin, not {name!r}.")
    return root / name


def _json(file: Path) -> dict[str, Any]:
    try:
        value = json.loads(file.read_text("utf-8-sig", "replace")) if file.is_file() else {}
    except json.JSONDecodeError as error:
        raise RejudgeError(f"{file}:{error.lineno}: not valid JSON: {error.msg}.") from None
    return value if isinstance(value, dict) else {}
