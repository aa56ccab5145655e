"""The files that agents are given, each listed and hashed once, and what is kept from them."""

import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rejudge.agents.copies import Stock
from rejudge.agents.listing import Hidden, Listing, digests, listed, without
from rejudge.digests import id_of
from rejudge.judges import command
from rejudge.judges.definition import LEAK_CHECK
from rejudge.schemas.suite import Suite
from rejudge.schemas.work import Files, Work
from rejudge.suites import ADDITIONS

_SUITE_FOLDERS = ("eval", "evals")
_IN_SUITE = re.compile(r'REJUDGE_SUITE_DIR\}?"?/(\w[\w./@+-]*)')


@dataclass(frozen=True)
class Source:
    """A plugin, a skill or another folder. With no `folder`, what an arm's workspaces start from."""

    folder: Path | None
    remove: tuple[str, ...] = ()
    """Globs."""


class Materials:
    def __init__(self, suite: Suite, work: Work, more_hidden: Iterable[Path]) -> None:
        self._work = work
        setups = [step.setup for task in work.tasks.values() for step in task.steps]
        tested = {path for setup in setups for path in (*setup.plugins, *setup.skills)}
        tested |= {
            path for arm in work.arms.values() for key in ("plugins", "skills") for path in arm.changes.get(key, ())
        }
        own = [folder / name for folder in tested for name in _SUITE_FOLDERS]
        served = [path for setup in setups for path in setup.mocks]
        paths = (*work.hidden, *_of_suite(suite, work.root), *own, *served, *more_hidden)
        self.hidden = Hidden(work.root, paths, _key_globs(suite))
        self._digests: dict[Source, dict[str, str]] = {}
        self._stocks: dict[Source, Stock] = {}
        self._lock = threading.Lock()

    def digests(self, source: Source) -> dict[str, str]:
        if source not in self._digests:
            whole = self.digests(Source(source.folder)) if source.remove else digests(self._listing(source))
            self._digests[source] = without(whole, source.remove)
        return self._digests[source]

    def digest(self, source: Source) -> str:
        return id_of(self.digests(source))

    def stock(self, source: Source, folder: Path) -> Stock:
        with self._lock:
            if source not in self._stocks:
                git = source.folder is None and (self._work.workspace == "repo" or self._work.shared is not None)
                self._stocks[source] = Stock(without(self._listing(source), source.remove), folder, git)
            return self._stocks[source]

    def seeds(self, files: Files) -> Listing:
        """A case's or an arm's own files. Git may ignore a fixture, but the case still needs it."""
        found: Listing = {}
        for dest, source in files.items():
            found |= {dest: source} if isinstance(source, bytes) else listed(source, self.hidden, dest, by_git=False)
        return found

    def _listing(self, source: Source) -> Listing:
        if source.folder or self._work.workspace == "repo":
            return listed(source.folder or self._work.root, self.hidden)
        shared = {dest: path for dest, path in (self._work.shared or {}).items() if not self.hidden.covers(str(path))}
        return {at: file for dest, path in shared.items() for at, file in listed(path, self.hidden, dest).items()}


def _of_suite(suite: Suite, root: Path) -> Iterator[Path]:
    """Its folder, where it has one to itself, and wherever they are, its runs and its judges' prompts and programs."""
    home = suite.path if suite.path.is_dir() else suite.path.parent
    yield from (one for one in (home, *home.parents) if one.name in _SUITE_FOLDERS and root in one.parents)
    yield from (home / name for name in (ADDITIONS, "eval.md"))
    yield from (runs.parent if runs.parent.name == "runs" else runs for runs in suite.usual_runs)
    if suite.path.is_file():
        yield suite.path
    for judge in suite.judges:
        line = command.resolve(judge.command, suite.search_path[0])[0] if judge.command else ""
        yield from (suite.search_path[0] / name for name in _IN_SUITE.findall(line.replace("'", "")))
        named = (judge.prompt_file, judge.module and judge.module.replace(".", "/") + ".py")
        yield from (base / name for name in filter(None, named) for base in suite.search_path)


def _key_globs(suite: Suite) -> Iterator[str]:
    yield from suite.key_paths
    for judge in suite.judges:
        paths = judge.arguments.get("paths") if judge.builtin_name == LEAK_CHECK else None
        yield from [paths] if isinstance(paths, str) else paths or ()
