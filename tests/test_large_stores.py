"""What keeps large stores quick and small in memory gives the same answers as the plain way."""

import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rejudge.store import compaction
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from tests.conftest import rejudge, score, sql, write
from tests.traces import runs


def test_a_large_ingest_leaves_its_readings_in_few_files(monkeypatch):
    monkeypatch.setattr("rejudge.ingest.batches.BATCH_TRACES", 1)
    runs("out", **{f"c{index}": "yes" for index in range(compaction.MANY_READINGS)})
    rejudge("ingest", "out", status=0)
    with Database(Folder.locate()) as db:
        assert len(db.segments("readings")) == 1
    assert sql("SELECT count(*) FROM runs") == [(compaction.MANY_READINGS,)]


def test_a_large_stores_queries_move_to_a_private_folder_that_is_then_removed(monkeypatch):
    runs("out", a="yes")
    rejudge("ingest", "out", status=0)
    Path("tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("tmp"))
    monkeypatch.setattr("rejudge.store.connection.BOUNDED_FROM_RUNS", 1)
    monkeypatch.setenv("REJUDGE_MEMORY", "30MB")
    with Database(Folder.locate()) as db:
        db.keep("wide", "SELECT range AS n, repeat('x', 100) || n AS text FROM range(500_000)")
        assert db.rows("SELECT count(DISTINCT length(text)), count(*) FROM wide") == [(6, 500_000)]
        [spill] = Path("tmp").iterdir()
        assert stat.S_IMODE(spill.stat().st_mode) == 0o700
        assert any(path.is_file() for path in spill.rglob("*"))
    assert not spill.exists()
    monkeypatch.setenv("REJUDGE_MEMORY", "plenty")
    assert "REJUDGE_MEMORY should be a size" in rejudge("sql", "FROM runs", status=2).err


@pytest.mark.parametrize("folders", ["a b bad", "bad a b", "a bad b"])
def test_an_ingest_in_groups_stores_what_one_commit_would(monkeypatch, folders):
    runs("a", x="1", y="2")
    runs("b", x="3", y="4")
    write("bad/x.jsonl", "no trace\n")
    stored = []
    for store, most in (("whole", 100), ("grouped", 1)):
        monkeypatch.setenv("REJUDGE_STORE", store)
        monkeypatch.setattr("rejudge.ingest.pipeline.GROUP_RUNS", most)
        said = rejudge("ingest", *folders.split(), status=0).out
        stored.append((said, sql("SELECT experiment_id, name, runs, left_out FROM experiments ORDER BY name")))
    assert stored[0] == stored[1]
    assert [(count, len(left_out)) for *_, count, left_out in stored[1][1]] == [(2, 1), (2, 1)]
    assert len(os.listdir("grouped/log")) > len(os.listdir("whole/log"))


@pytest.mark.parametrize(
    ("command", "spared"),
    [
        ("judge", "rejudge.metrics.report rejudge.ingest.pipeline rejudge.suites.execution pyarrow.parquet"),
        ("report", "rejudge.ingest.projection rejudge.runner rejudge.suites.execution pyarrow.parquet"),
    ],
)
def test_a_command_does_not_import_what_only_others_need(command, spared):
    runs("out", a="yes")
    score({"name": "ok", "sql": "SELECT run_id, true AS value FROM runs"})
    script = f"import rejudge, sys; rejudge.open().{command}('eval.yaml'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "duckdb" in loaded
    assert not {*spared.split(), "polars", "anthropic", "altair", "tree_sitter"} & set(loaded)
