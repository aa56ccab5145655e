"""Stores that other versions wrote. tests/format_1 holds synthetic runs as stored by rejudge 0.1: never rewrite it."""

import json
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

from rejudge.schemas.tables import TABLES, TEXT, table_of
from rejudge.store import compaction
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from rejudge.store.segments import current_shape
from tests.conftest import rejudge, sql, store_files, verdicts
from tests.traces import runs

FORMAT_1 = Path(__file__).parent / "format_1"
POLITE = {"install": "pass", "cache": "fail", "cut": "fail"}


@pytest.fixture
def old_store():
    shutil.copytree(FORMAT_1 / "store", os.environ["REJUDGE_STORE"])
    shutil.copy(FORMAT_1 / "project/eval.yaml", ".")


def test_format_1_shows_every_row_that_it_showed_and_reading_changes_nothing(old_store):
    before = store_files()
    for view, expected in json.loads((FORMAT_1 / "views.json").read_text()).items():
        rows = rejudge("sql", f"FROM {view}", "--format", "json", status=0).json
        kept = [{column: row[column] for column in expected[0]} for row in rows] if expected else rows
        assert sorted(kept, key=str) == sorted(expected, key=str), view
    assert store_files() == before


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_format_1_is_judged_again_from_its_stored_files_and_no_model_is_paid_twice(old_store, model, options):
    server = model(lambda request: {"rationale": "asked again", "passed": True})
    rejudge("judge", "eval.yaml", *options, status=0)
    assert (verdicts("polite"), server.requests) == (POLITE, [])
    assert verdicts("answered") == {"install": "pass", "cache": "pass", "cut": "fail"}


def test_format_1_knows_its_runs_and_takes_new_ones(old_store):
    shutil.copytree(FORMAT_1 / "project/out", "out")
    runs("later", a="x")
    rejudge("ingest", "out", "later", status=0)
    assert dict(sql("SELECT experiment, count(*) FROM runs GROUP BY ALL")) == {"out": 3, "later": 1}
    assert sql("SELECT count(DISTINCT run_id) FROM events") == [(4,)]


def test_versions_with_more_and_fewer_columns_share_a_store():
    fewer = table_of(name=TEXT, parts=pa.list_(pa.struct({"a": TEXT})))
    more = table_of(name=TEXT, added=TEXT, parts=pa.list_(pa.struct({"a": TEXT, "b": TEXT})))

    def with_table(spec, name=None):
        with pytest.MonkeyPatch.context() as patch, Database(Folder.locate()) as db:
            patch.setitem(TABLES, "grown", spec)
            current_shape.cache_clear()
            if name:
                db.stage("grown", spec.from_dicts([{"name": name, "added": "x", "parts": [{"a": "a", "b": "b"}]}]))
                db.commit("test")
            columns = "name, added, parts[1].b" if spec is more else "name"
            return db.rows(f"SELECT {columns} FROM raw.grown ORDER BY name"), len(db.segments("grown"))

    with_table(fewer, "00")
    assert with_table(more) == ([("00", None, None)], 1)
    names = [f"{number:02}" for number in range(compaction.COMPACT_EVERY - 1)]
    for name in names[1:]:
        with_table(more if int(name) % 2 else fewer, name)
    assert with_table(more) == ([(name, "x", "b") if int(name) % 2 else (name, None, None) for name in names], 2)
    assert with_table(fewer) == ([(name,) for name in names], 2)
