"""For a judge with `sql` beside its Python: the query runs once for all runs, and each run gets its own rows."""

from collections import defaultdict

import pyarrow as pa

from rejudge.errors import QueryError
from rejudge.judges.definition import ReadyJudge
from rejudge.judges.sql import query_in_batches
from rejudge.store.database import Database


def frames_of(db: Database, judge: ReadyJudge) -> dict[str, bytes | QueryError]:
    frames: dict[str, bytes | QueryError] = {}
    for [(_, rows)] in query_in_batches(db, [judge]):
        run_ids = [run_id for (run_id,) in db.rows("SELECT run_id FROM in_scope")]
        if not isinstance(rows, QueryError) and "run_id" not in rows.column_names:
            rows = QueryError("the query must give a run_id column, by which each run gets its own rows")
        if isinstance(rows, QueryError):
            frames |= dict.fromkeys(run_ids, rows)
            continue
        positions: dict[str, list[int]] = defaultdict(list)
        for position, run_id in enumerate(rows["run_id"].to_pylist()):
            positions[run_id].append(position)
        rows = rows.combine_chunks()
        frames |= {run_id: _as_stream(rows.take(pa.array(positions[run_id], pa.int64()))) for run_id in run_ids}
    return frames


def _as_stream(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return bytes(sink.getvalue())
