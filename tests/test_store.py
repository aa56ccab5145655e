import json
import os
import stat
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rejudge.digests import digest_of
from rejudge.schemas.tables import TABLES
from rejudge.store import blobs, compaction
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from rejudge.store.log import read_snapshot
from tests.conftest import rejudge, sql, store_files, write
from tests.traces import runs


def add_link(db, name):
    db.stage("suite_links", TABLES["suite_links"].from_tuples([(name, "e")]))
    db.commit("test")


def links(db):
    return sorted(name for (name,) in db.rows("SELECT suite FROM raw.suite_links"))


@settings(max_examples=6)
@given(st.lists(st.integers(0, 2), min_size=20, max_size=45))
def test_stale_writers_compaction_and_checkpoints_lose_and_double_nothing(turns):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Folder.locate(scratch)
        writers = [Database(folder) for _ in range(3)]
        add_link(writers[0], "first")
        reader = Database(folder)
        for index, writer in enumerate(turns):
            add_link(writers[writer], f"{index:02}")
        latest = Database(folder)
        assert links(latest) == [*(f"{index:02}" for index in range(len(turns))), "first"]
        assert len(latest.segments("suite_links")) <= compaction.COMPACT_EVERY
        assert links(reader) == ["first"]
        for name in folder.names("checkpoints"):
            folder.delete(f"checkpoints/{name}")
        assert read_snapshot(folder).segments == latest.snapshot.segments


def test_replaced_segments_are_deleted_once_no_reader_can_need_them(monkeypatch):
    monkeypatch.setattr(compaction, "READERS_FINISH_WITHIN", timedelta(0))
    with Database(Folder.locate()) as db:
        for index in range(30):
            add_link(db, str(index))
        assert (len(db.folder.names("segments")), len(links(db)), len(db.folder.names("checkpoints"))) == (17, 30, 1)


@settings(max_examples=15)
@given(st.lists(st.binary(max_size=40), min_size=1, max_size=6))
def test_blobs_come_back_exactly_even_if_written_twice(contents):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(blobs, "ROW_GROUP_BYTES", 7)
        with Database(Folder.locate(scratch)) as db:
            for _ in range(2):
                rows = [(digest_of(data), *chunk) for data in contents for chunk in enumerate(blobs.in_chunks(data))]
                db.stage("blobs", TABLES["blobs"].from_tuples(rows))
                db.commit("test")
            reader = blobs.BlobReader(db.folder, db.segments("blobs"))
            assert [reader.read(digest_of(data)) for data in contents] == contents


def test_racing_ingests_of_the_same_and_of_other_folders():
    runs("same", a="x", b="x")
    runs("one/out", a="1")
    runs("two/out", a="2")
    command = [sys.executable, "-m", "rejudge", "ingest"]
    racers = [subprocess.Popen([*command, path]) for path in ("same", "same", "one/out", "two/out")]
    assert [racer.wait() for racer in racers] == [0] * 4
    assert dict(sql("SELECT experiment, count(*) FROM runs GROUP BY ALL")) == {"same": 2, "out": 1, "out@2": 1}
    assert sql("SELECT count(*) FROM events") == [(12,)]


def test_an_ingest_that_stops_before_its_commit_leaves_no_trace_in_the_views(monkeypatch):
    runs("out", a="x")
    with monkeypatch.context() as full_disk:
        full_disk.setattr(os, "link", lambda *_: (_ for _ in ()).throw(OSError(28, "No space left on device")))
        assert "No space left" in rejudge("ingest", "out", status=2).err
    assert sql("FROM events") == []
    rejudge("ingest", "out", status=0)
    assert sql("SELECT count(*) FROM events") == [(3,)]


def test_an_interrupted_ingest_takes_back_the_segments_that_it_wrote(monkeypatch):
    runs("out", a="x")
    monkeypatch.setattr(Database, "commit_decided", lambda *_, **__: (_ for _ in ()).throw(KeyboardInterrupt))
    rejudge("ingest", "out", status=130)
    assert [path.name for path in store_files()] == [".gitignore"]


def test_an_interrupt_ends_a_query_that_was_about_to_start():
    def late():
        time.sleep(0.1)
        return db.rows("SELECT count(*) FROM range(3000000000) t(i) WHERE hash(i) = 9")

    with Database(Folder.locate()) as db, pytest.raises(KeyboardInterrupt), db.side_by_side() as threads:
        job = threads.submit(late)
        while not job.running():
            time.sleep(0.001)
        raise KeyboardInterrupt
    assert isinstance(job.exception(0), duckdb.InterruptException)


def test_the_default_place_is_the_git_root_private_and_ignored(monkeypatch):
    monkeypatch.delenv("REJUDGE_STORE")
    subprocess.run(["git", "init", "-q"], check=True)
    runs("deep/out", a="x")
    monkeypatch.chdir("deep")
    rejudge("ingest", "out", status=0)
    assert stat.S_IMODE(Path("../.rejudge").stat().st_mode) == 0o700
    assert b"rejudge" not in subprocess.check_output(["git", "status", "--short", "-uall"])


def test_a_store_works_under_any_folder_name(tmp_path):
    runs("out", a="x")
    store = tmp_path / "it's [1] a=b raw.runs é"
    rejudge("ingest", "out", "--store", store, status=0)
    assert rejudge("sql", "SELECT case_id FROM runs", "--store", store, "--format", "csv").out == "case_id\na\n"


def test_a_folder_of_other_things_is_not_made_a_store():
    runs("out", a="x")
    assert "holds other files" in rejudge("ingest", "out", "--store", ".", status=2).err
    assert os.listdir() == ["out"]


def test_a_newer_format_and_damaged_files_are_refused_by_name():
    runs("out", a="x")
    rejudge("ingest", "out")
    [segment] = [path for path in store_files() if path.name.startswith("readings")]
    write(segment, segment.read_bytes()[:-20])
    assert segment.name in rejudge("sql", "FROM runs", status=2).err
    [entry] = [path for path in store_files() if path.parent.name == "log"]
    write(entry, json.dumps({"format": 99}))
    assert "Upgrade rejudge" in rejudge("sql", "FROM runs", status=2).err
    entry.rename(entry.with_name("000000000002.json"))
    assert f"{entry.name} is missing" in rejudge("sql", "FROM runs", status=2).err
