"""Which docs and skills agents use, which they miss, and which no case tests."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from rejudge.judges.applying import Applied
from rejudge.metrics.coverage import tables
from rejudge.metrics.coverage.expected import keep_found, matching_arguments
from rejudge.metrics.coverage.inventory import Inventory, keep_touches
from rejudge.metrics.coverage.runs import Among, choose_runs, keep_access, keep_runs, keep_uses
from rejudge.metrics.coverage.sources import Sources, sources_in
from rejudge.metrics.coverage.triggers import keep_claims, triggers
from rejudge.store.database import Database

__all__ = ["Among", "Covered", "Survey", "cover"]


@dataclass(frozen=True)
class Effort:
    """Of the runs whose cases expect a file: how many found one, and the median steps and tokens that it took."""

    runs: int
    found_runs: int
    steps: float | None
    tokens: float | None


@dataclass(frozen=True)
class Covered:
    """docs/coverage.md lists each table's columns. Text in them is as stored, secrets and all."""

    root: Path
    suite: str | None
    runs: int
    first_run: datetime | None
    last_run: datetime | None
    docs: pa.Table
    skills: pa.Table
    missed: pa.Table
    cases: pa.Table
    case_docs: pa.Table
    triggers: pa.Table
    paths: pa.Table
    effort: Effort
    sources: Sources
    notes: list[str] = field(default_factory=list)

    @property
    def untested(self) -> list[str]:
        """The docs that no case expects, those that agents use most first."""
        return [row["path"] for row in self.docs.to_pylist() if row["kind"] == "doc" and not row["cases"]]


class Survey:
    """Walks the folder and reads the store once, so that `cover` is quick. A database holds one survey at a time."""

    def __init__(self, db: Database, folder: Path, applied: Applied | None = None) -> None:
        self._db, self._applied = db, applied
        self._files = files = Inventory(db, folder, applied)
        self._sources = sources_in(files.repository, files.docs)
        arguments = matching_arguments(applied)
        keep_runs(db, applied)
        keep_access(db, applied, files.top)
        files.keep(arguments)
        keep_touches(db, arguments["preloaded_files"])
        keep_uses(db)
        keep_found(db, arguments)
        keep_claims(db, applied.suite.judges if applied else ())

    def cover(self, among: Among | None = None) -> Covered:
        db, among = self._db, among or Among()
        notes = choose_runs(db, self._applied, among, self._files)
        db.keep("cov_per_run", tables.PER_RUN)
        db.keep("cov_expected", tables.EXPECTED)
        [(runs, first, last)] = db.rows("SELECT count(*), min(ran_at), max(ran_at) FROM cov_chosen")
        return Covered(
            self._files.root,
            self._applied.suite.id if self._applied else None,
            runs,
            first,
            last,
            docs=db.arrow(tables.DOCS, suite=self._applied is not None),
            skills=db.arrow(tables.SKILLS),
            missed=db.arrow(tables.MISSED),
            cases=db.arrow(tables.CASES),
            case_docs=db.arrow(tables.CASE_DOCS),
            triggers=triggers(db),
            paths=db.arrow(tables.PATHS),
            effort=Effort(*db.rows(tables.EFFORT)[0]),
            sources=self._sources,
            notes=notes,
        )


def cover(db: Database, folder: Path, applied: Applied | None = None, among: Among | None = None) -> Covered:
    return Survey(db, folder, applied).cover(among)
