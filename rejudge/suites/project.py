"""The project that a suite belongs to: the root of its id, and the folders where its paths are looked for."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from rejudge.schemas.suite import CaseSource, Judge, Suite
from rejudge.store.folder import STORE_NAME, nearest_holding


class Project(Struct, frozen=True):
    root: Path
    workdir: Path
    search_path: tuple[Path, ...]
    """The suite's folder, then each one above it up to the repository's root."""
    above_evals: Path
    """The folder that holds the suite's eval/ or evals/, else the suite's own."""

    @classmethod
    def of(cls, suite: Path) -> "Project":
        folder, here = suite.parent, Path.cwd().resolve()
        repository = nearest_holding(folder, ".git")
        upward = (folder, *folder.parents)
        if repository:
            upward = upward[: upward.index(repository) + 1]
        # With no repository or store to mark the root, it is where the user stands, as agent-eval-harness has it.
        inside = here if here in upward else None
        above_evals = next((one.parent for one in upward if one.name in ("eval", "evals")), folder)
        root = repository or nearest_holding(folder, STORE_NAME) or inside or above_evals
        return cls(root, inside or (above_evals if above_evals in upward else root), upward, above_evals)

    def suite(self, path: Path, name: str, judges: tuple[Judge, ...], cases: Mapping[str, CaseSource]) -> Suite:
        """What every dialect's suite starts as. Its id is its path in the project."""
        id = path.name if path == self.root else path.relative_to(self.root).as_posix()
        return Suite(id, False, path, name, self.workdir, self.search_path, judges, cases=cases)
