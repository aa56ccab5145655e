"""Handing runs to worker processes, with limits on time and memory."""

import os
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

import msgspec

from rejudge.errors import QueryError
from rejudge.judges import command
from rejudge.judges.definition import ASKS_MODEL, ReadyJudge
from rejudge.judges.model.prompt import Prompt
from rejudge.judges.per_run.frames import frames_of
from rejudge.judges.per_run.worker import Batch, Code, Result, run_batch
from rejudge.judges.python_source import installed_digest, module_digests, root_of
from rejudge.judges.record.stored import Sources, StoredRun, stored_runs
from rejudge.schemas.suite import Suite
from rejudge.schemas.verdict import Answer, broken
from rejudge.store.database import Database
from rejudge.store.folder import TOKEN_LENGTH
from rejudge.workers import Lost, new_pool, worker_count

BATCH_RUNS = 250
RUNS_IN_HAND = 10_000
GIVE_UP_AFTER = 5
"""Hangs or crashes of one judge with no answer between them. Waiting out every run could take days."""
START_SECONDS = 120
_Queued = tuple[str, list[int]]
"""A run's id, and the slots of its judges."""


class PerRun:
    """Gives a result for each row of a table like `todo` that is one of these judges'."""

    def __init__(self, suite: Suite, runs: int, start_now: bool) -> None:
        self._suite = suite
        self._size = min(worker_count(), max(1, runs // 8))
        self._pool = new_pool(run_batch, self._size)
        if start_now:
            self._pool.warm_up()
        self._losses: Counter[int] = Counter()
        self._last_loss: dict[int, str] = {}
        self._decided: deque[tuple[int, str, Result]] = deque()

    def __enter__(self) -> "PerRun":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.__exit__()

    def results(self, db: Database, judges: Sequence[ReadyJudge], table: str) -> Iterator[tuple[int, str, Result]]:
        """Slot, run id and result."""
        self._expect_same_files(db, judges)
        self._pool.submit(kept for batch in self._batches(db, judges, table) for kept in self._hopeful(batch, 0))
        for batch, item in self._pool.results(_time_limit):
            if isinstance(item, Lost):
                self._lose(batch, item)
            elif item is not None:
                run_id, slot = batch.work[item[0]]
                self._losses[slot] = 0
                yield slot, run_id, item[1] if isinstance(item[1], Prompt | None) else Answer(*item[1])
            while self._decided:
                yield self._decided.popleft()
        while self._decided:
            yield self._decided.popleft()

    def _expect_same_files(self, db: Database, judges: Sequence[ReadyJudge]) -> None:
        """A verdict is stored under the version of the judge's files as they are here."""
        expect, suite = self._pool.expect_same, self._suite
        db.folder.share_with(self._pool)
        expect(f"the project's folder {suite.workdir}", partial(os.path.isdir, suite.workdir))
        for judge in judges:
            code, what = _code(judge), f"the files of the judge '{judge.name}'"
            if code.check or code.module:
                expect(what, partial(module_digests, code.check or f"import {code.module}", judge.import_path))
            if code.module and not root_of(code.module, judge.import_path):
                expect(what, partial(installed_digest, code.module))
            if code.command:
                expect(what, partial(command.resolve, judge.spec.command or "", suite.search_path[0]))

    def _lose(self, batch: Batch, lost: Lost) -> None:
        stopped = max(lost.items_done - 1, 0)
        if stopped < len(batch.work):
            run_id, slot = batch.work[stopped]
            self._losses[slot] += 1
            self._last_loss[slot] = lost.cause
            self._decided.append((slot, run_id, broken(f"the judge was stopped: {lost.cause}")))
            self._pool.submit(self._hopeful(batch, stopped + 1))

    def _hopeful(self, batch: Batch, start: int) -> list[Batch]:
        kept = []
        for run_id, slot in batch.work[start:]:
            if self._losses[slot] < GIVE_UP_AFTER:
                kept.append((run_id, slot))
            else:
                reason = f"not tried: on {GIVE_UP_AFTER} runs in a row {self._last_loss[slot]}"
                self._decided.append((slot, run_id, broken(reason)))
        return [msgspec.structs.replace(batch, work=kept)] if kept else []

    def _batches(self, db: Database, judges: Sequence[ReadyJudge], table: str) -> Iterator[Batch]:
        suite, codes = self._suite, {judge.slot: _code(judge) for judge in judges}
        frames = {judge.slot: frames_of(db, judge) for judge in judges if judge.sql and judge.engine != "sql"}
        queue = db.rows(
            f"""SELECT run_id, list_sort(list(DISTINCT slot)) FROM {table} WHERE slot IN $slots
            GROUP BY run_id ORDER BY min(reading_id), run_id""",
            slots=list(codes),
        )
        size = min(BATCH_RUNS, max(1, -(-len(queue) // self._size)))
        for first in range(0, len(queue), RUNS_IN_HAND):
            in_hand = queue[first : first + RUNS_IN_HAND]
            runs = stored_runs(db, [run_id for run_id, _ in in_hand])
            for part in _cut(in_hand, runs, size):
                own = {run_id: runs[run_id] for run_id, _ in part}
                sources = Sources.of(db, suite.capture, own.values())
                batch = Batch(sources, str(suite.workdir), str(suite.search_path[0]), codes, own, [], {})
                for run_id, slots in part:
                    for slot in slots:
                        self._add(batch, run_id, slot, frames[slot].pop(run_id, None) if slot in frames else None)
                yield batch

    def _add(self, batch: Batch, run_id: str, slot: int, frame: bytes | QueryError | None) -> None:
        if isinstance(frame, QueryError):
            self._decided.append((slot, run_id, broken(str(frame))))
            return
        batch.work.append((run_id, slot))
        if frame is not None:
            batch.frames[run_id, slot] = frame


def _cut(queue: list[_Queued], runs: Mapping[str, StoredRun], most: int) -> Iterator[list[_Queued]]:
    """Where it can, between segments, so that no two workers decode the same rows."""
    part: list[_Queued] = []
    for _, written_together in groupby(queue, lambda queued: runs[queued[0]].reading_id[:TOKEN_LENGTH]):
        part += written_together
        while len(part) >= most // 2 + 1:
            yield part[:most]
            part = part[most:]
    if part:
        yield part


def _code(judge: ReadyJudge) -> Code:
    spec = judge.spec
    code = Code(
        spec.name,
        judge.arguments,
        spec.step,
        spec.default is not None,
        spec.timeout,
        [str(path) for path in judge.import_path],
        condition=spec.condition if judge.condition_reads_run else None,
        command=judge.command,
    )
    if judge.engine == "python":
        return msgspec.structs.replace(code, check=spec.check, module=spec.module, function=spec.function)
    if judge.engine in ASKS_MODEL and judge.rubric:
        module, _, function = (spec.prepare or "").partition(":")
        staged, template = judge.explorer and judge.explorer.options.inputs, judge.rubric.template
        return msgspec.structs.replace(code, template=template, staged=staged, module=module, function=function)
    return code


def _time_limit(batch: Batch, items_done: int) -> float:
    """A worker's first item only says that it has started, so that start-up counts against no judge."""
    in_work = 0 < items_done <= len(batch.work)
    return batch.codes[batch.work[items_done - 1][1]].timeout if in_work else START_SECONDS
