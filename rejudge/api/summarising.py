"""The method of `Store` that gives the table across docs targets or experiments."""

from typing import TYPE_CHECKING, Unpack

import pyarrow as pa

from rejudge.api.choosing import require_runs, stored_suite
from rejudge.api.core import Core, PathLike, load
from rejudge.api.options import Reporting, report_options, settled
from rejudge.api.results import frame
from rejudge.judges.applying import apply_suite, recall_suite
from rejudge.judges.standing import keep_standing
from rejudge.metrics.counting import Only
from rejudge.metrics.experiments import newest_first
from rejudge.store.database import Database

if TYPE_CHECKING:
    import polars as pl


class Summarising(Core):
    def summary(self, suite: PathLike | None = None, **given: Unpack[Reporting]) -> "pl.DataFrame":
        """A row for each of the suite's experiments, oldest first, or for each docs target that it measures.

        With no suite: the newest build of every docs target if the store has any, else the suite last applied.
        """
        return frame(self.summary_table(suite, **given))

    def summary_table(self, suite: PathLike | None = None, **given: Unpack[Reporting]) -> pa.Table:
        """As `summary`, but gives an Arrow table."""
        from rejudge.metrics.report import find_standing
        from rejudge.metrics.targets import target_rows
        from rejudge.reports.summary_csv import experiments_table, targets_table

        loaded = load(suite, given.get("judge_model")) if suite else None
        with Database(self._folder) as db:
            if not loaded and (builds := target_rows(db)):
                return targets_table(builds)
            applied = apply_suite(db, loaded) if loaded else recall_suite(db, stored_suite(db, None, None))
            among = require_runs(db, applied).experiment_ids
            options = report_options(settled(applied.suite, given, Reporting), Only())
            keep_standing(db, applied, options.rivals)
            every = [find_standing(db, applied, one, options) for one in reversed(newest_first(db, among))]
        if of_runs := [findings for findings in every if not findings.targets]:
            return experiments_table(of_runs)
        return targets_table(every[-1].targets)
