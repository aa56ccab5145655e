"""The verdicts that stand under a suite as given: the table `standing`."""

from collections.abc import Collection

from msgspec import Struct

from rejudge.errors import RejudgeError, suggest
from rejudge.judges.answers import load_judges
from rejudge.judges.applying import Applied
from rejudge.store.database import Database
from rejudge.store.views import no_rows

BASELINE_NAMES = ("without", "baseline", "control", "none", "without_skill", "old_skill")


class Rivals(Struct, frozen=True):
    """What pairwise judges compare runs with: the runs of another experiment, else those of the baseline arm."""

    baseline: str | None = None
    against: str | None = None
    only: Collection[str] = ()
    """The ids of the experiments to compare with `against`, if not all."""


def keep_standing(db: Database, applied: Applied, rivals: Rivals, experiment_ids: Collection[str] = ()) -> None:
    """A row for each run and each judge of its case, with no status where there is no verdict yet.

    With `experiment_ids`, only for the runs of those.
    """
    _prepare(db, applied, rivals)
    db.load_keys("standing_in", experiment_ids)
    narrowed = "run_id IN (SELECT run_id FROM suite_members WHERE experiment_id IN (FROM standing_in))"
    _keep(db, narrowed if experiment_ids else "true")


def keep_unsettled(db: Database, applied: Applied, rivals: Rivals, force: bool) -> int:
    """The table `standing` for a judging pass. Gives the number of rows that it has when it is whole.

    With `force` it shows no verdict. Of several experiments, it leaves out the runs that surely have all of theirs.
    """
    _prepare(db, applied, rivals)
    if force or keeps_all(applied, force):
        _keep(db, "true", with_verdicts=not force)
        return int(db.rows("SELECT count(*) FROM standing")[0][0])
    db.keep(
        "unsettled",
        f"""SELECT run_id FROM ({_wanted("true")}) ANTI JOIN raw.verdicts v
            USING (run_id, judge_version, revision, case_version)
        UNION SELECT run_id FROM raw.verdicts WHERE status = 'error' UNION SELECT run_id FROM pairs""",
    )
    _keep(db, "run_id IN (FROM unsettled)")
    return int(db.rows(f"SELECT count(*) FROM ({_wanted('true')})")[0][0])


def keeps_all(applied: Applied, force: bool) -> bool:
    """Whether `keep_unsettled` gives the same table as `keep_standing`."""
    return not force and len(applied.experiment_ids) == 1


def _prepare(db: Database, applied: Applied, rivals: Rivals) -> None:
    load_judges(db, applied)
    _keep_pairs(db, applied, rivals)


def _wanted(runs: str) -> str:
    return f"""WITH runs AS (
        SELECT run_id, case_id, revision, case_version, partner FROM suite_runs LEFT JOIN pairs USING (run_id)
        WHERE {runs})
    SELECT run_id, slot, judge, judge_version, revision, case_version, if(engine = 'pairwise', partner, NULL) AS partner
    FROM (
        FROM runs CROSS JOIN (FROM suite_judges WHERE cases IS NULL)
        UNION ALL BY NAME
        FROM runs JOIN (SELECT *, unnest(cases) AS case_id FROM suite_judges) USING (case_id))"""


def _keep(db: Database, runs: str, with_verdicts: bool = True) -> None:
    verdicts = "raw.verdicts" if with_verdicts else f"({no_rows('verdicts')})"
    db.keep(
        "standing",
        f"""SELECT w.*, status, value, data, reason, evidence, by_case, recorded_at AS judged_at
        FROM ({_wanted(runs)}) w LEFT JOIN {verdicts} v ON v.run_id = w.run_id AND v.judge_version = w.judge_version
            AND v.revision = w.revision AND v.case_version = w.case_version
            AND (w.partner IS NULL OR w.partner = v.partner)""",
    )
    if with_verdicts and db.has_rows("verdicts"):
        # Picking the latest by its row's number takes a fifth of the time of picking whole rows.
        db.rows(
            """DELETE FROM standing WHERE rowid NOT IN (
                SELECT arg_max(rowid, coalesce(judged_at, 'epoch')) FROM standing GROUP BY run_id, slot)"""
        )


def _keep_pairs(db: Database, applied: Applied, rivals: Rivals) -> None:
    """A run's partner is the completed run of the same task whose trial number is nearest its own."""
    if not any(judge.engine == "pairwise" for judge in applied.judges):
        db.keep("pairs", "SELECT '' AS run_id, '' AS partner WHERE false")
        return
    names = [name for (name,) in db.rows("SELECT DISTINCT experiment FROM suite_members ORDER BY ALL")]
    if rivals.against is not None and rivals.against not in names:
        raise RejudgeError(f"The suite has no experiment '{rivals.against}'. {suggest(rivals.against, names)}")
    db.keep(
        "pairs",
        """WITH runs AS (FROM suite_members JOIN tied USING (run_id)), matched AS (
        SELECT a.run_id, arg_min(b.run_id, (abs(a.trial - b.trial), -b.attempt, b.run_id)) AS partner
        FROM runs a JOIN runs b ON a.case_id = b.case_id AND a.task_hash IS NOT DISTINCT FROM b.task_hash
        WHERE b.outcome = 'completed' AND a.run_id <> b.run_id AND if(
            $against::VARCHAR IS NULL,
            a.experiment = b.experiment AND b.arm IN $baselines AND a.arm NOT IN $baselines,
            b.experiment = $against AND a.experiment <> $against AND a.arm = b.arm
                AND (len($only::VARCHAR[]) = 0 OR a.experiment_id IN $only))
        GROUP BY a.run_id)
        -- A run that has no partner now keeps its last one, so that an edited judge compares the same pairs.
        SELECT run_id, coalesce(matched.partner, earlier.partner) AS partner FROM matched FULL JOIN (
            SELECT run_id, arg_max(partner, recorded_at) AS partner FROM raw.verdicts
            WHERE partner IN (SELECT run_id FROM suite_runs) GROUP BY run_id) earlier USING (run_id)""",
        only=list(rivals.only),
        against=rivals.against,
        baselines=[rivals.baseline] if rivals.baseline else list(BASELINE_NAMES),
    )
