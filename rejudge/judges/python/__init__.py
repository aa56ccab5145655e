"""`check` and `module` judges: Python for one run at a time, in worker processes with a time limit."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from rejudge.judges.answers import Answers
from rejudge.judges.definition import ReadyJudge
from rejudge.judges.python.worker import Batch, Code, run_batch
from rejudge.judges.record.stored import Sources, stored_runs
from rejudge.schemas.suite import Suite
from rejudge.schemas.verdict import Answer, broken
from rejudge.store.database import Database
from rejudge.workers import Lost, Pool, worker_count

BATCH_RUNS = 200
RUNS_IN_HAND = 10_000
GIVE_UP_AFTER = 5
"""Hangs or crashes of one judge with no answer between them. Waiting out every run could take days."""
START_SECONDS = 120


def judge_with_python(
    db: Database, suite: Suite, judges: Sequence[ReadyJudge], answers: Answers
) -> list[tuple[str, str, Answer]]:
    """Answers the rows of `todo` for Python judges. For others it tests the `if`, and returns what that settles."""
    codes = {judge.name: _code(judge) for judge in judges}
    db.load_keys("in_workers", codes)
    queue = db.rows(
        """SELECT run_id, list(judge) FROM todo WHERE judge IN (FROM in_workers)
        GROUP BY run_id ORDER BY min(reading_id), run_id"""
    )
    settled: list[tuple[str, str, Answer]] = []
    losses: Counter[str] = Counter()
    last_loss: dict[str, str] = {}

    def record(name: str, run_id: str, answer: Answer | None) -> None:
        if answer and codes[name].only_condition:
            settled.append((name, run_id, answer))
        elif answer:
            answers.add(name, run_id, answer)

    def without_hopeless(batch: Batch, work: Sequence[tuple[str, str]]) -> list[Batch]:
        kept = [item for item in work if losses[item[1]] < GIVE_UP_AFTER]
        for run_id, name in work:
            if losses[name] >= GIVE_UP_AFTER:
                record(name, run_id, broken(f"not tried: on {GIVE_UP_AFTER} runs in a row {last_loss[name]}"))
        return [msgspec.structs.replace(batch, work=kept)] if kept else []

    size = min(worker_count(), max(1, len(queue) // 8))
    with Pool(run_batch, size) as pool:
        if queue:
            pool.warm_up()
        batches = _batches(db, suite, codes, queue, min(BATCH_RUNS, max(1, -(-len(queue) // size))))
        pool.submit(ready for batch in batches for ready in without_hopeless(batch, batch.work))
        for batch, item in pool.results(_time_limit):
            if not isinstance(item, Lost):
                if item is not None:
                    run_id, name = batch.work[item[0]]
                    losses[name] = 0
                    record(name, run_id, Answer(*item[1]) if item[1] else None)
                continue
            stopped = max(item.items_done - 1, 0)
            if stopped < len(batch.work):
                run_id, name = batch.work[stopped]
                losses[name] += 1
                last_loss[name] = item.cause
                record(name, run_id, broken(f"the judge was stopped: {item.cause}"))
                pool.submit(without_hopeless(batch, batch.work[stopped + 1 :]))
    return settled


def _code(judge: ReadyJudge) -> Code:
    spec, is_python = judge.spec, judge.engine == "python"
    return Code(
        condition=spec.condition if judge.condition_reads_run else None,
        check=spec.check if is_python else None,
        module=spec.module if is_python and spec.kind == "module" else None,
        function=spec.function,
        arguments=judge.arguments,
        step=spec.step,
        has_default=spec.default is not None,
        timeout=spec.timeout,
        import_path=[str(path) for path in judge.import_path],
    )


def _batches(
    db: Database, suite: Suite, codes: dict[str, Code], queue: Sequence[tuple[str, list[str]]], size: int
) -> Iterator[Batch]:
    order = {name: index for index, name in enumerate(codes)}
    for first in range(0, len(queue), RUNS_IN_HAND):
        in_hand = queue[first : first + RUNS_IN_HAND]
        runs = stored_runs(db, [run_id for run_id, _ in in_hand])
        for start in range(0, len(in_hand), size):
            part = in_hand[start : start + size]
            own = {run_id: runs[run_id] for run_id, _ in part}
            work = [(run_id, name) for run_id, names in part for name in sorted(names, key=order.__getitem__)]
            yield Batch(Sources.of(db, suite.capture, own.values()), str(suite.workdir), codes, own, work)


def _time_limit(batch: Batch, items_done: int) -> float:
    """A worker's first item only says that it has started, so that start-up counts against no judge."""
    in_work = 0 < items_done <= len(batch.work)
    return batch.codes[batch.work[items_done - 1][1]].timeout if in_work else START_SECONDS
