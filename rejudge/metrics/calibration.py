"""How far each version of each judge agrees with people's labels, and which judges cannot tell runs apart."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rejudge.store.database import Database

ENOUGH_TO_FLAG = 3


@dataclass(frozen=True)
class Agreement:
    judge: str
    judge_version: str
    current: bool
    verdicts: int
    n: int
    """Labelled runs on which the judge gave a value."""
    agreement: float | None
    kappa: float | None
    """Cohen's. None, with the cause in `flags`, where chance alone would give full agreement."""
    confusion: list[dict[str, Any]]
    disagreements: list[dict[str, Any]]
    unanswered: int
    """Labelled runs on which it gave none."""
    flags: list[str]


def kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    n = len(pairs)
    first, second = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    by_chance = sum(first[value] * second[value] for value in first)
    return None if by_chance == n * n else (n * sum(a == b for a, b in pairs) - by_chance) / (n * n - by_chance)


def calibrate(db: Database, suite_id: str, standing: str = "standing") -> list[Agreement]:
    """Of the verdicts in that table, and of the earlier versions that judged a labelled run."""
    db.keep(
        "labelled",
        "SELECT run_id, judge, value AS label_value, data AS label_data, note FROM live.labels",
    )
    db.keep(
        "versions",
        f"""SELECT run_id, judge, judge_version, status, value, data, reason, true AS current FROM {standing}
        -- That no run saw the key is good news, and no sign of a judge that cannot tell runs apart.
        WHERE status IS NOT NULL AND (judge IN (SELECT judge FROM labelled)
            OR slot NOT IN (SELECT slot FROM suite_judges WHERE is_leak_check))
        UNION ALL SELECT run_id, judge, judge_version, status, value, data, reason, false FROM raw.verdicts v
        SEMI JOIN labelled USING (run_id, judge) SEMI JOIN {standing} USING (run_id, judge)
        WHERE coalesce(suite = $suite, true) AND judge_version NOT IN (SELECT judge_version FROM {standing})
        QUALIFY row_number() OVER (PARTITION BY run_id, judge, judge_version ORDER BY recorded_at DESC) = 1""",
        suite=suite_id,
    )
    compared = db.dicts(
        """SELECT judge, judge_version, run_id, case_id, reason, note,
            CASE WHEN status IN ('pass', 'fail') THEN status
                WHEN status = 'scored' THEN coalesce(lower(data ->> '$'), printf('%g', value)) END AS verdict,
            CASE WHEN status IN ('pass', 'fail') AND label_value IN (0, 1) THEN if(label_value = 1, 'pass', 'fail')
                WHEN data IS NULL AND label_value IS NOT NULL THEN printf('%g', label_value)
                ELSE coalesce(lower(label_data ->> '$'), printf('%g', label_value)) END AS label
        FROM versions JOIN labelled USING (run_id, judge) JOIN (SELECT run_id, case_id FROM suite_runs) USING (run_id)
        ORDER BY judge, judge_version, case_id, run_id"""
    )
    by_version = {key: list(rows) for key, rows in groupby(compared, lambda row: (row["judge"], row["judge_version"]))}
    return [
        _agreement(judge, version, current, statuses, values, by_version.get((judge, version), []))
        for judge, version, current, statuses, values in db.rows(
            """SELECT judge, judge_version, current, histogram(status),
                count(DISTINCT coalesce(data, value::VARCHAR)) FILTER (status = 'scored')
            FROM versions GROUP BY ALL ORDER BY judge, current DESC, judge_version"""
        )
    ]


def _agreement(
    judge: str, version: str, current: bool, statuses: dict[str, int], values: int, rows: list[dict[str, Any]]
) -> Agreement:
    answered = [row for row in rows if row["verdict"] is not None]
    pairs = [(row["label"], row["verdict"]) for row in answered]
    agreement = sum(label == verdict for label, verdict in pairs) / len(pairs) if pairs else None
    flags = list(_flags(statuses, values)) if current else []
    if pairs and kappa(pairs) is None:
        flags.append("no kappa: every label and verdict is the same")
    confusion = [
        {"label": label, "verdict": verdict, "runs": n} for (label, verdict), n in sorted(Counter(pairs).items())
    ]
    shown = ("run_id", "case_id", "label", "verdict", "reason", "note")
    differing = [{name: row[name] for name in shown} for row in answered if row["label"] != row["verdict"]]
    counts = (sum(statuses.values()), len(pairs), agreement, kappa(pairs))
    return Agreement(judge, version, current, *counts, confusion, differing, len(rows) - len(answered), flags)


def _flags(statuses: dict[str, int], distinct_scores: int) -> Iterator[str]:
    given = {status: n for status, n in statuses.items() if status in ("pass", "fail", "scored")}
    if statuses.get("error") and not given:
        yield "always errors"
    elif not given:
        yield "never gives a verdict"
    elif len(given) == 1 and sum(given.values()) >= ENOUGH_TO_FLAG and distinct_scores <= 1:
        yield {"pass": "always passes", "fail": "always fails", "scored": "always gives the same value"}[min(given)]
