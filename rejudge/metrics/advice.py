"""What to mend, where unknowns keep a gate from deciding."""

from collections.abc import Collection, Iterator

from rejudge.metrics.sureness import Sureness
from rejudge.store.database import Database
from rejudge.wording import count, some

MOST_JUDGES = 3
_STEPS = {
    "error": "Mend {judge}, which broke on {runs} ({reason}), then run `rejudge judge SUITE`.",
    "missing": "{judge} had no evidence for {runs} ({reason}). Supply it, or give the judge a `default`.",
}


def unknowns_to_mend(db: Database, arms: Collection[str], sureness: Sureness) -> Iterator[str]:
    broken = db.rows(
        """SELECT status, judge, count(*), left(mode(reason ORDER BY reason), 120) FROM counted
        WHERE outcome = 'completed' AND status IN ('error', 'missing') AND arm IN $arms
        GROUP BY ALL ORDER BY status, count(*) DESC, judge""",
        arms=list(arms),
    )
    for status, judge, runs, reason in broken[:MOST_JUDGES]:
        yield _STEPS[status].format(judge=judge, runs=count(runs, "run"), reason=(reason or "").rstrip(". "))
    if len(broken) > MOST_JUDGES:
        yield f"Mend {some(row[1] for row in broken[MOST_JUDGES:])} too."
    undone = db.rows(
        """SELECT case_id, count(*), coalesce(mode(failure_code ORDER BY failure_code), 'absent') FROM run_scores
        WHERE outcome <> 'completed' AND arm IN $arms GROUP BY case_id ORDER BY case_id""",
        arms=list(arms),
    )
    if undone:
        cases = some(f"{case_id} ({cause})" for case_id, _, cause in undone)
        yield f"Make the trials that did not complete again ({sureness.price(sum(row[1] for row in undone))}): {cases}."
