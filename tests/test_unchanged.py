"""A folder whose files have not changed is not read again, and that never changes a result."""

import os
import shutil
import time
from pathlib import Path

import pytest

from rejudge.ingest import pipeline, projection
from tests.conftest import rejudge, report, sql, store_files, write
from tests.test_agentdocs import plan, tie
from tests.test_identity import SAYS_YES, experiments
from tests.traces import runs, stream


@pytest.fixture
def reads(monkeypatch):
    """Gives how many runs' files a command opened, once they are old enough for their times to be trusted."""
    opened, survey = [], pipeline.survey
    monkeypatch.setattr(pipeline, "survey", lambda found, advance: opened.extend(found.runs) or survey(found, advance))

    def run(*arguments, status=0):
        opened.clear()
        time.sleep(0.06)
        run.last = rejudge(*arguments, status=status)
        return len(opened)

    write("eval.yaml", SAYS_YES)
    runs("out", a="yes", b="yes")
    assert run("score", "eval.yaml", "out") == 2
    return run


def test_only_the_folder_that_changed_is_read(reads):
    first, before = reads.last.out, store_files()
    assert reads("score", "eval.yaml", "out") == 0
    assert (reads.last.out, store_files()) == (first, before)
    runs("other", c="yes")
    assert reads("ingest", "out", "other") == 1
    assert "out: 2 runs (nothing new)" in reads.last.out
    assert reads("ingest", "out", "--branch", "main") == 2
    assert sql("SELECT branch FROM experiments WHERE name = 'out'") == [("main",)]


def test_other_bytes_of_the_same_size_and_time_are_noticed(reads):
    was = os.stat("out/b.jsonl")
    write("out/b.jsonl", Path("out/b.jsonl").read_text().replace("yes", "nay"))
    os.utime("out/b.jsonl", ns=(was.st_atime_ns, was.st_mtime_ns))
    assert reads("score", "eval.yaml", "out", status=1) == 2
    assert experiments() == {"out": 2, "out@2": 2}


def test_a_folder_that_is_put_back_is_the_newest_again(reads):
    shutil.move("out", "kept")
    runs("out", a="yes", b="no")
    reads("score", "eval.yaml", "out", status=1)
    shutil.rmtree("out")
    shutil.move("kept", "out")
    reads("score", "eval.yaml", "out")
    assert report("report", "eval.yaml")["experiment"] == "out"


def test_what_a_copy_said_gives_way_to_the_folder_itself(reads):
    tie(folder="results")
    plan(folder="results", validations=[{"task": "a", "valid": False}])
    reads("score", "results", status=1)
    shutil.copytree("results", "copy", ignore=shutil.ignore_patterns("*manifest*"))
    reads("ingest", "copy")
    reads("score", "results", status=1)
    assert reads("score", "results", status=1) == 0


def test_of_experiments_with_the_same_runs_the_last_written_is_picked(reads):
    reads("ingest", "out", "--experiment", "x")
    reads("ingest", "out", "--branch", "main")
    reads("ingest", "out", "--experiment", "out", "--branch", "dev")
    reads("ingest", "out", "--branch", "main")
    assert reads.last.out.startswith("out:")


def test_a_part_given_beside_its_whole_does_not_narrow_the_gate(reads):
    runs("mixed", a="yes", b="no")
    reads("ingest", "mixed")
    write("part/a.jsonl", Path("mixed/a.jsonl").read_text())
    for paths in (("part", "mixed"), ("mixed", "part"), ("mixed", "mixed/a.jsonl")):
        reads("score", "eval.yaml", *paths, status=1)


def test_warnings_are_repeated_and_a_new_reader_or_a_forgotten_run_is_heeded(reads, monkeypatch):
    write("damaged/a.jsonl", "junk\n" + stream("a"))
    for _ in range(2):
        assert reads("ingest", "damaged") == 1
        assert "bad line" in reads.last.err
    with monkeypatch.context() as patched:
        patched.setattr(projection, "SHARED_REVISION", projection.SHARED_REVISION + 1)
        assert reads("ingest", "out") == 2
    rejudge("store", "forget", *sql("SELECT run_id FROM runs WHERE case_id = 'b'")[0], status=0)
    reads("ingest", "out")
    assert "forgotten" in reads.last.err


def test_an_ingest_mends_a_store_that_lost_a_file(reads):
    next(path for path in store_files() if path.name.startswith("blobs")).unlink()
    rejudge("store", "verify", "--drop-damaged")
    assert reads("ingest", "out") == 2
    rejudge("store", "verify", status=0)


def test_a_file_that_was_only_just_written_is_read_again(reads, monkeypatch):
    runs("fresh", c="yes")
    with monkeypatch.context() as patched:
        patched.setattr(time, "time_ns", lambda: os.stat("fresh/c.jsonl").st_ctime_ns + 1000)
        reads("ingest", "fresh")
    assert reads("ingest", "fresh") == 1
