"""The methods of `Store` that write a suite's mock files."""

from pathlib import Path
from typing import TYPE_CHECKING

from rejudge.api.choosing import require_runs
from rejudge.api.core import Core, PathLike, load
from rejudge.judges.applying import apply_suite
from rejudge.metrics.experiments import choose_experiment
from rejudge.store.database import Database

if TYPE_CHECKING:
    from rejudge.agents.mocks.recordings import Adopted
    from rejudge.runner.plan import Plan


class Mocking(Core):
    def capture_tools(self, suite: PathLike, server: str) -> tuple[Path, list[str]]:
        """Start the named real MCP server, and write its mock's _tools.json. Gives that file and the tools' names."""
        from rejudge.runner.mock_upkeep import capture_tools

        return capture_tools(_draft(suite), server)

    def adopt_mocks(self, suite: PathLike, *, experiment: str | None = None) -> "Adopted":
        """Write the answers that agent mocks gave in an experiment's clean runs to mocks/.replay/."""
        from rejudge.runner.mock_upkeep import adopt_answers

        plan = _draft(suite)
        with Database(self._folder) as db:
            among = require_runs(db, apply_suite(db, plan.suite)).experiment_ids
            return adopt_answers(db, plan, choose_experiment(db, among, experiment, False).experiment_id)


def _draft(suite: PathLike) -> "Plan":
    from rejudge.runner.plan import draft_plan
    from rejudge.runner.request import Request

    return draft_plan(load(suite), Request(), [])
