"""Turning judges' answers into verdicts, by one set of rules for every kind of judge, and recording them."""

import time
from collections.abc import Callable, Iterable

import pyarrow as pa

from rejudge.judges.applying import Applied
from rejudge.schemas.tables import BOOL, FLOAT, INT, TEXT, table_of
from rejudge.schemas.verdict import ANSWERS, MAX_REASON_CHARACTERS, Answer
from rejudge.store.database import Database

SAVE_EVERY_SECONDS = 15
SAVE_EVERY_ANSWERS = 200_000

_JUDGES = table_of(
    slot=INT,
    judge=TEXT,
    judge_version=TEXT,
    engine=TEXT,
    cases=pa.list_(TEXT),
    recorded_as=TEXT,
    weight=FLOAT,
    with_only=BOOL,
    is_leak_check=BOOL,
    low=FLOAT,
    high=FLOAT,
    default_flag=BOOL,
    default_number=FLOAT,
)
_VERDICTS = f"""
WITH filled AS (
    SELECT *, a.status IS NULL AND flag IS NULL AND number IS NULL AND data IS NULL AS blank,
        if(blank, default_flag, flag) AS passed, if(blank, default_number, number) AS score
    FROM answers a JOIN (SELECT run_id, judge, slot FROM pending) USING (run_id, judge)
    JOIN suite_judges j USING (slot, judge)
), decided AS (
    SELECT *, CASE
            WHEN status IS NOT NULL THEN NULL
            WHEN NOT isfinite(score) THEN 'the judge gave ' || score || ', which is no score'
            WHEN score NOT BETWEEN low AND high
                THEN printf('the judge gave %g, outside its score_range of %g to %g', score, low, high)
        END AS fault,
        CASE
            WHEN status IS NOT NULL THEN status
            WHEN fault IS NOT NULL THEN 'error'
            WHEN passed IS NOT NULL THEN if(passed, 'pass', 'fail')
            WHEN score IS NOT NULL OR data IS NOT NULL THEN 'scored'
            ELSE 'missing'
        END AS final_status
    FROM filled
)
SELECT
    run_id, p.revision, d.judge_version, p.case_version, $suite AS suite, judge, final_status AS status,
    if(final_status IN ('pass', 'fail', 'scored'), coalesce(score, passed::DOUBLE), NULL) AS value,
    if(final_status IN ('pass', 'fail', 'scored'), d.data, NULL) AS data,
    left(coalesce(fault, nullif(d.reason, ''), CASE
        WHEN final_status = 'missing' THEN 'the judge gave no value for this run, and has no default'
        WHEN blank THEN 'the judge gave no value for this run, so its default stands'
        WHEN final_status = 'fail' THEN 'the judge gave false, and no reason'
    END), {MAX_REASON_CHARACTERS}) AS final_reason,
    list_filter(d.evidence, lambda seq: seq > 0) AS evidence, coalesce(d.by_case, false) AS by_case,
    d.recorded_by, p.partner,
    p.status AS old_status, p.value AS old_value, p.reason AS old_reason
FROM decided d JOIN pending p USING (run_id, judge)
"""


def load_judges(db: Database, applied: Applied) -> None:
    rows = []
    for judge in applied.judges:
        spec = judge.spec
        identity = (judge.slot, spec.name, judge.version, judge.engine, spec.cases, spec.recorded_as)
        scoring = (spec.weight, spec.arm == "with-only", judge.is_leak_check, *(spec.score_range or (None, None)))
        defaults = (spec.default, None) if isinstance(spec.default, bool) else (None, spec.default)
        rows.append((*identity, *scoring, *defaults))
    db.load("suite_judges", _JUDGES.from_tuples(rows))


class Answers:
    """Collects answers to the rows of the table `pending`, and commits as it goes so that an interrupt loses little."""

    def __init__(self, db: Database, suite: str, advance: Callable[[int], None]) -> None:
        self._db = db
        self._suite = suite
        self._advance = advance
        self._rows: list[tuple[object, ...]] = []
        self._tables: list[pa.Table] = []
        self._waiting = 0
        self._saved_at = time.monotonic()
        self.counts: dict[tuple[str, str], int] = {}
        self.errors: dict[str, str] = {}
        self.warnings: dict[str, None] = {}

    def add(self, judge: str, run_id: str, answer: Answer) -> None:
        self._rows.append((judge, run_id, *answer))
        self._added(1)

    def add_table(self, answers: pa.Table) -> None:
        self._tables.append(answers)
        self._added(answers.num_rows)

    def warn(self, judge: str, warnings: Iterable[str]) -> None:
        self.warnings |= dict.fromkeys(f"judge '{judge}': {warning}." for warning in warnings)

    def save(self) -> None:
        if self._waiting:
            self._stage()
        self._db.commit("judge")
        self._saved_at = time.monotonic()

    def _added(self, count: int) -> None:
        self._waiting += count
        self._advance(count)
        if self._waiting >= SAVE_EVERY_ANSWERS or time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self.save()

    def _stage(self) -> None:
        db = self._db
        parts = [*self._tables, ANSWERS.from_tuples(self._rows)]
        db.load("answers", pa.concat_tables(map(ANSWERS.conform, parts)))
        self._rows, self._tables, self._waiting = [], [], 0
        db.keep("fresh", f"SELECT * RENAME (final_reason AS reason) FROM ({_VERDICTS})", suite=self._suite)
        tally = "SELECT judge, status, count(*), mode(reason) FILTER (status = 'error') FROM fresh GROUP BY ALL"
        for judge, status, count, error in db.rows(tally):
            if error:
                self.errors[judge] = error
            self.counts[judge, status] = self.counts.get((judge, status), 0) + count
        # An error is tried again on every pass, and the same error again is no news.
        news = "FROM fresh WHERE (status, value, reason) IS DISTINCT FROM (old_status, old_value, old_reason)"
        db.stage("verdicts", db.arrow(news))
