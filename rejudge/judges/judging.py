"""The judging pass: work out which verdicts are lacking, and have each kind of judge supply its own."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec import Struct, field

from rejudge.judges.answers import Answers
from rejudge.judges.applying import Applied
from rejudge.judges.definition import ASKS_MODEL, ReadyJudge
from rejudge.judges.model.asking import Asking, Forecast
from rejudge.judges.model.prompt import Prompt
from rejudge.judges.per_run.dispatch import PerRun
from rejudge.judges.reward import judge_rewards
from rejudge.judges.settling import Settled, settle, settle_beforehand, unusable
from rejudge.judges.sql import judge_with_sql
from rejudge.judges.standing import Rivals, keep_standing, keep_unsettled
from rejudge.llm import Client
from rejudge.llm.costs import spending
from rejudge.progress import progress
from rejudge.store.database import Database
from rejudge.store.segments import prepare_to_write

_IN_WORKERS = ("python", "command", *ASKS_MODEL)


class JudgeOptions(Struct, frozen=True):
    force: bool = False
    no_llm: bool = False
    dry_run: bool = False
    rivals: Rivals = field(default_factory=Rivals)


class Judged(Struct):
    suite: str
    runs: int
    """All the suite's stored runs."""
    computed: dict[str, dict[str, int]]
    """For each judge, how many verdicts of each status this pass gave."""
    reused: int
    errors: dict[str, str]
    """For each judge with errors, the commonest."""
    warnings: list[str]
    model_calls: int = 0
    cost_usd: float = 0.0
    forecast: Forecast | None = None
    flips: pa.Table | None = None
    """Of a trial pass: the verdicts that would change."""
    unpriced_calls: int = 0
    """Calls that `cost_usd` leaves out, since their model's price or their usage is unknown."""

    @property
    def cost_said(self) -> str:
        return spending(self.model_calls, self.cost_usd, self.unpriced_calls)

    @property
    def new_verdicts(self) -> int:
        return sum(sum(statuses.values()) for statuses in self.computed.values())


def judge_suite(db: Database, applied: Applied, client: Client, options: JudgeOptions) -> Judged:
    if options.force:
        prepare_to_write()
    wanted = keep_unsettled(db, applied, options.rivals, options.force)
    # A reward follows its run's other verdicts, and one of those may yet be mended.
    db.keep(
        "pending",
        """FROM standing WHERE status IS NULL OR status = 'error' OR slot IN $rewards AND run_id IN (
            SELECT run_id FROM standing WHERE status = 'error')""",
        rewards=[-1, *(judge.slot for judge in applied.judges if judge.engine == "reward")],
    )
    lacking = dict(db.rows("SELECT slot, count(*) FROM pending GROUP BY slot"))
    [(runs,)] = db.rows("SELECT count(*) FROM suite_runs")
    judges = [judge for judge in applied.judges if judge.slot in lacking]
    with progress("Judging", sum(lacking.values())) as advance:
        answers = Answers(db, applied.suite.id, advance)
        try:
            forecast = _Pass(db, applied, client, options, answers).run(judges, runs)
        except KeyboardInterrupt:
            answers.save()
            raise
        answers.save()
    forecast = forecast.priced(client) if forecast else None
    computed: dict[str, dict[str, int]] = {judge.name: {} for judge in judges}
    for (name, status), count in answers.counts.items():
        computed[name][status] = count
    warnings = [*applied.suite.warnings, *applied.notes, *answers.warnings]
    reused = wanted - sum(lacking.values())
    outcome = (computed, reused, answers.errors, warnings, client.calls, client.spent_usd, forecast)
    return Judged(applied.suite.id, runs, *outcome, unpriced_calls=client.unpriced_calls)


class _Pass(Struct):
    db: Database
    applied: Applied
    client: Client
    options: JudgeOptions
    answers: Answers

    def run(self, judges: Sequence[ReadyJudge], runs: int) -> Forecast | None:
        db, answers = self.db, self.answers
        if self.options.dry_run:
            judges = [judge for judge in judges if judge.engine in ASKS_MODEL]
        if not judges:
            return Forecast() if self.options.dry_run else None
        # Workers that will surely be needed start now, and do their imports while the SQL judges run.
        sure = any(judge.engine in ("python", "command") for judge in judges)
        with PerRun(self.applied.suite, runs, start_now=sure) as workers:
            db.keep(
                "todo", "SELECT slot, judge, run_id, reading_id, partner FROM pending JOIN suite_runs USING (run_id)"
            )
            settle_beforehand(db, answers, judges)
            if self.options.no_llm:
                judges = self._without_unpaid(judges)
            settle(db, answers, [one for judge in judges for one in unusable(db, judge)])
            queries = [judge for judge in judges if judge.engine == "sql"]
            judge_with_sql(db, [judge for judge in queries if not judge.condition_reads_run], answers)
            forecast = self._one_run_at_a_time(workers, judges)
        judge_with_sql(db, [judge for judge in queries if judge.condition_reads_run], answers)
        for judge in judges:
            if judge.engine == "reward":
                answers.save()
                keep_standing(db, self.applied, self.options.rivals)
                judge_rewards(db, judge, self.applied.judges, answers)
        return forecast

    def _without_unpaid(self, judges: Sequence[ReadyJudge]) -> list[ReadyJudge]:
        """A verdict paid for before its run was read again by a newer reader can come back from its stored replies."""
        self.db.keep(
            "todo",
            """FROM todo WHERE slot NOT IN $asking OR (slot, run_id) IN (
                SELECT (slot, run_id) FROM pending p JOIN raw.verdicts v USING (run_id, judge_version, case_version)
                WHERE v.revision <> p.revision AND v.status <> 'error')""",
            asking=[-1, *(judge.slot for judge in judges if judge.engine in ASKS_MODEL)],
        )
        left = {slot for (slot,) in self.db.rows("SELECT DISTINCT slot FROM todo")}
        return [judge for judge in judges if judge.engine not in ASKS_MODEL or judge.slot in left]

    def _one_run_at_a_time(self, workers: PerRun, judges: Sequence[ReadyJudge]) -> Forecast | None:
        db, answers = self.db, self.answers
        by_slot = {judge.slot: judge for judge in judges if judge.engine in _IN_WORKERS or judge.condition_reads_run}
        if not by_slot:
            return None
        pairs = db.rows(
            "SELECT slot, run_id, partner FROM todo WHERE partner IS NOT NULL AND slot IN $slots", slots=list(by_slot)
        )
        partners = {pair[:2]: pair[2] for pair in pairs}
        asking = Asking(self.client, answers, partners, self.options.dry_run, self.options.no_llm)
        for judge in by_slot.values():
            answers.warn(judge.name, judge.rubric.warnings if judge.rubric else ())
        db.keep(
            "to_visit",
            """SELECT slot, run_id, reading_id FROM todo
            UNION ALL SELECT slot, partner, reading_id FROM todo WHERE partner IS NOT NULL""",
        )
        ruled_out: list[Settled] = []
        for slot, run_id, result in workers.results(db, list(by_slot.values()), "to_visit"):
            judge = by_slot[slot]
            if result is None:
                continue
            if isinstance(result, Prompt) or judge.engine in ASKS_MODEL:
                asking.add(judge, run_id, result)
            elif judge.engine in _IN_WORKERS:
                answers.add(judge.name, run_id, result)
            else:
                ruled_out.append((judge.name, run_id, result))
        settle(db, answers, ruled_out)
        if any(judge.engine in ASKS_MODEL for judge in by_slot.values()):
            answers.save()  # Before the slow part, which may be killed.
        asking.finish()
        return asking.forecast
