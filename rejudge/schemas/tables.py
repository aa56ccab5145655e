"""The Arrow schema of every stored table: format 1. docs/store.md says what each one holds.

Rows are only ever appended. Where two rows share a key, the later `recorded_at` is the current one.
Times are UTC. Columns that hold JSON are plain strings here, and JSON in the views.
"""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from msgspec import Struct

TEXT, INT, FLOAT, BOOL, TIME = pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us")
TOKEN_COLUMNS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_TOKENS = dict.fromkeys(TOKEN_COLUMNS, INT)


class TableSpec(Struct, frozen=True):
    schema: pa.Schema
    """Every column but `recorded_at`, which is added as a segment is written."""
    bulky: tuple[str, ...] = ()
    """Columns of long text, which gain nothing from dictionaries or statistics."""

    def from_tuples(self, rows: Sequence[Sequence[Any]]) -> pa.Table:
        if not rows:
            return pa.Table.from_batches([], self.schema)
        columns = zip(zip(*rows, strict=True), self.schema.types, strict=True)
        return pa.Table.from_arrays([pa.array(values, type) for values, type in columns], schema=self.schema)

    def from_dicts(self, rows: Sequence[dict[str, Any]]) -> pa.Table:
        return pa.Table.from_pylist(rows, schema=self.schema)

    def conform(self, rows: pa.Table) -> pa.Table:
        """A query's result, with exactly this table's columns and types."""
        if rows.schema.equals(self.schema):
            return rows
        # Unlike Table.cast, this needs no import of pyarrow.compute, which takes longer than the work.
        return pa.RecordBatchReader.from_stream(rows.select(self.schema.names)).cast(self.schema).read_all()


def table_of(*bulky: str, **columns: pa.DataType) -> TableSpec:
    return TableSpec(pa.schema(columns), bulky)


def _list_of(**fields: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct(fields))


_SCORES = _list_of(judge=TEXT, status=TEXT, value=FLOAT, data=TEXT, reason=TEXT)

FACTS = {
    "blobs": table_of("data", digest=TEXT, chunk=INT, data=pa.binary()),
    "traces": table_of(
        trace_id=TEXT, one_run=BOOL, files=_list_of(path=TEXT, digest=TEXT, size=INT), copied_until=TEXT
    ),
    "runs": table_of(
        "record",
        run_id=TEXT,
        trace_id=TEXT,
        part=INT,
        case_id=TEXT,
        arm=TEXT,
        trial=INT,
        attempt=INT,
        content_id=TEXT,
        source_digest=TEXT,
        source_size=INT,
        share=INT,
        shares=INT,
        steps=_list_of(step=TEXT, trace_id=TEXT),
        record=TEXT,
        exit_code=INT,
        stated_failure=TEXT,
        stated_stop_reason=TEXT,
        stated_model=TEXT,
        stated_started_at=TIME,
        stated_duration_ms=INT,
        stated_turns=INT,
        stated_total_tokens=INT,
        stated_cost_usd=FLOAT,
        stated_scores=_SCORES,
        estimated_cost_usd=FLOAT,
        **{f"stated_{name}": INT for name in TOKEN_COLUMNS},
    ),
    "files": table_of(owner=TEXT, path=TEXT, role=TEXT, digest=TEXT, size=INT),
    "experiments": table_of(
        experiment_id=TEXT,
        name=TEXT,
        location=TEXT,
        modified_at=TIME,
        plan=_list_of(case_id=TEXT, arm=TEXT, trial=INT),
        left_out=_list_of(path=TEXT, cause=TEXT),
        placed_at=TIME,
        identity=TEXT,
        threshold=FLOAT,
        commit=TEXT,
        branch=TEXT,
        tested=_list_of(path=TEXT, digest=TEXT),
        stamp=TEXT,
        formats=pa.list_(TEXT),
    ),
    "members": table_of(
        experiment_id=TEXT, run_id=TEXT, slot=TEXT, labelled=BOOL, source_path=TEXT, modified_at=TIME, active=BOOL
    ),
    "tombstones": table_of(run_id=TEXT, source_digest=TEXT, source_size=INT, session_digest=TEXT, place_id=TEXT),
    "suite_versions": table_of(
        "definition",
        suite=TEXT,
        version=TEXT,
        location=TEXT,
        own_id=BOOL,
        name=TEXT,
        judges=_list_of(judge=TEXT, judge_version=TEXT, kind=TEXT, weight=FLOAT, cases=pa.list_(TEXT)),
        definition=TEXT,
    ),
    "suite_links": table_of(suite=TEXT, experiment_id=TEXT),
    "cases": table_of(
        "input",
        "annotations",
        "annotations_yaml",
        "key_files",
        suite=TEXT,
        case_id=TEXT,
        case_version=TEXT,
        task_hash=TEXT,
        key_hash=TEXT,
        input_hash=TEXT,
        input_digest=TEXT,
        fingerprint=TEXT,
        input=TEXT,
        annotations=TEXT,
        annotations_yaml=TEXT,
        key_files=TEXT,
        misplaced_keys=pa.list_(TEXT),
        current=BOOL,
    ),
    "bindings": table_of(suite=TEXT, run_id=TEXT, task_hash=TEXT, case_version=TEXT, active=BOOL),
    "verdicts": table_of(
        "reason",
        run_id=TEXT,
        revision=INT,
        judge_version=TEXT,
        case_version=TEXT,
        suite=TEXT,
        judge=TEXT,
        status=TEXT,
        value=FLOAT,
        data=TEXT,
        reason=TEXT,
        evidence=pa.list_(INT),
        by_case=BOOL,
        partner=TEXT,
        recorded_by=TEXT,
    ),
    "labels": table_of(run_id=TEXT, judge=TEXT, value=FLOAT, data=TEXT, note=TEXT, author=TEXT),
    "measurements": table_of(
        experiment_id=TEXT, run_id=TEXT, target=TEXT, name=TEXT, value=FLOAT, data=TEXT, reason=TEXT
    ),
}

# A reading is one pass of a reader over one session of a trace. Runs that share a trace share its reading.
PROJECTIONS = {
    "readings": table_of(
        "final_text",
        reading_id=TEXT,
        trace_id=TEXT,
        part=INT,
        format=TEXT,
        revision=INT,
        session_id=TEXT,
        case_id=TEXT,
        arm=TEXT,
        trial=INT,
        model=TEXT,
        cwd=TEXT,
        project=TEXT,
        branch=TEXT,
        mcp_servers=pa.list_(TEXT),
        skills=pa.list_(TEXT),
        dry_run=BOOL,
        records_tools=BOOL,
        failure_code=TEXT,
        stop_reason=TEXT,
        started_at=TIME,
        duration_ms=INT,
        turns=INT,
        **_TOKENS,
        cost_usd=FLOAT,
        estimated_cost_usd=FLOAT,
        scores=_SCORES,
        last_seq=INT,
        unknown_records=INT,
        bad_lines=INT,
        damage=TEXT,
        final_text=TEXT,
    ),
    "messages": table_of(
        "text",
        reading_id=TEXT,
        seq=INT,
        kind=TEXT,
        role=TEXT,
        agent_id=TEXT,
        timestamp=TIME,
        message_id=TEXT,
        text=TEXT,
    ),
    "tool_calls": table_of(
        "input",
        "output",
        "call_id",
        reading_id=TEXT,
        seq=INT,
        agent_id=TEXT,
        timestamp=TIME,
        message_id=TEXT,
        call_id=TEXT,
        tool=TEXT,
        common_tool=TEXT,
        input=TEXT,
        output=TEXT,
        is_error=BOOL,
        denied=BOOL,
        result_seq=INT,
        result_timestamp=TIME,
    ),
    "file_access": table_of(reading_id=TEXT, seq=INT, agent_id=TEXT, path=TEXT, op=TEXT, tool=TEXT, ok=BOOL),
    "skill_uses": table_of(reading_id=TEXT, seq=INT, agent_id=TEXT, skill=TEXT, via=TEXT, ok=BOOL),
    "model_calls": table_of(reading_id=TEXT, seq=INT, agent_id=TEXT, message_id=TEXT, model=TEXT, **_TOKENS),
}

TABLES = FACTS | PROJECTIONS
