"""What a store does on either back end: a local folder here, and S3 when test_offline.py starts this file."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rejudge as api
from rejudge.errors import QueryError
from rejudge.store import compaction, log
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from rejudge.store.segments import OvertakenError
from tests.conftest import rejudge, report, score, sql, verdicts, write
from tests.offline import INSIDE
from tests.running import said, suite
from tests.s3_server import s3_server
from tests.test_store import add_link, links
from tests.traces import runs, stream

SAYS = {"name": "says", "check": "return 'yes' in outputs['conversation']"}
READS = {"name": "reads", "sql": "SELECT run_id, count(*) > 0 AS value FROM file_access GROUP BY 1", "default": False}


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    if INSIDE:
        monkeypatch.setenv("REJUDGE_STORE", f"{s3_server().new_bucket(monkeypatch)}/it's [1] a=b é")
    return Folder.locate()


def test_files_are_written_listed_read_and_deleted(folder):
    assert (folder.exists, folder.names("log"), folder.entries("segments")) == (False, [], [])
    folder.prepare("replies")
    folder.write("replies/b", b"two")
    assert [folder.create("replies/a", data) for data in (b"1", b"other")] == [True, False]
    assert Folder.locate().exists
    assert sorted(entry[:2] for entry in folder.entries("replies")) == [("replies/a", 1), ("replies/b", 3)]
    assert "b" in folder.names("replies", after="a")
    assert folder.each(folder.read, ["replies/a", "replies/b"]) == [b"1", b"two"]
    for _ in range(2):
        folder.delete("replies/a")
    with pytest.raises(FileNotFoundError):
        folder.read("replies/a")


def test_of_racing_creators_exactly_one_wins(folder):
    folder.prepare()
    with ThreadPoolExecutor(6) as threads:
        won = list(threads.map(lambda number: folder.create("log/x", b"%d" % number), range(6)))
    assert (sum(won), folder.read("log/x")) == (1, b"%d" % won.index(True))


def test_racing_writers_compaction_and_checkpoints_lose_and_double_nothing(folder, monkeypatch):
    monkeypatch.setattr(compaction, "COMPACT_EVERY", 6)
    monkeypatch.setattr(log, "CHECKPOINT_EVERY", 4)

    def writer(name):
        with Database(Folder.locate()) as db:
            for number in range(4):
                add_link(db, f"{name}{number}")

    with Database(folder) as reader:
        add_link(reader, "first")
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(writer, "abc"))
        rejudge("store", "compact", status=0)
        assert links(reader) == ["first"]
    with Database(folder) as db:
        assert links(db) == [*(f"{name}{number}" for name in "abc" for number in range(4)), "first"]
        assert len(db.segments("suite_links")) == 1


def test_runs_are_scored_shown_rebuilt_and_exported():
    write("out/a/trace.jsonl", stream("a", ["docs/x.md"], "yes"))
    write("out/a/answer.md", "42")
    write("out/b/trace.jsonl", stream("b", says="no"))
    answered = {"name": "answered", "check": "return '42' in str(outputs['files'])"}
    assert score(SAYS, READS, answered).status == 0
    assert verdicts("says") == verdicts("reads") == verdicts("answered") == {"a": "pass", "b": "fail"}
    assert "docs/x.md" in rejudge("show", "a", status=0).out
    rejudge("store", "rebuild", status=0)
    assert report("report", "eval.yaml")["gate"]["decision"] == "pass"
    rejudge("store", "export", "again", "--exact", status=0)
    assert [path.read_text() for path in Path("again").rglob("answer.md")] == ["42"]
    assert "is whole" in rejudge("store", "verify", status=0).out


def test_model_replies_are_kept_merged_and_forgotten(folder, model, tmp_path):
    server = model(lambda request: {"rationale": "r", "passed": True}, "openai")
    runs("out", a="the-secret", b="y")
    polite = {"name": "j", "feedback_type": "bool", "prompt": "Polite? {{ conversation }}"}
    for options in ([], ["--force"]):
        score(polite, options=options)
    assert (len(server.requests), len(folder.names("replies"))) == (2, 2)
    backup = api.open(tmp_path / "backup")
    assert backup.merge(folder.path).replies == 2

    [(run_id,)] = sql("SELECT run_id FROM runs WHERE case_id = 'a'")
    with Database(folder) as overtaken:
        rejudge("store", "forget", run_id, status=0)
        with pytest.raises(OvertakenError):
            add_link(overtaken, "late")
    assert {entry.name for entry in folder.entries("segments")} == {
        segment.path for segment in log.read_snapshot(folder).every_segment()
    }
    assert api.open().merge(backup.path).runs == 0
    assert (verdicts("j"), len(folder.names("replies"))) == ({"b": "pass"}, 1)


def test_agents_are_run_into_it(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    rejudge("run", suite("echo yes"), status=0)
    assert list(said().values()) == ["yes"]


def test_a_query_reads_the_views_and_nothing_else(folder):
    runs("out", a="x")
    rejudge("ingest", "out", status=0)
    secret = write("secret.csv", "a\n1\n").resolve()
    with Database(folder) as db:
        [segment] = db.segments("blobs")
        for place in (secret, f"{folder.path}/{segment.path}", folder.location(segment.path, segment.bytes)):
            for query in ("FROM '{}'", "FROM read_blob('{}')", "COPY (SELECT 1) TO '{}'"):
                with pytest.raises(QueryError):
                    db.query(query.format(str(place).replace("'", "''")))
        # Nor would one that got past the check of its text.
        for place in (secret, f"{folder.path}/log/000000000001.json"):
            with pytest.raises(Exception, match="disabled by configuration"):
                db.rows("FROM read_blob($place)", place=str(place))


def test_damage_is_named(folder):
    runs("out", a="x")
    rejudge("ingest", "out", status=0)
    [name] = [entry.name for entry in folder.entries("segments") if "readings" in entry.name]
    with Database(folder) as db:
        add_link(db, "unread")
        [segment] = db.segments("suite_links")
        folder.delete(segment.path)
        with pytest.raises(api.RejudgeError, match=f"{segment.path} is missing"):
            links(db)
    folder.delete(name)
    folder.write(name, b"damaged")
    problems = rejudge("store", "verify", "--format", "json", status=2).json["problems"]
    assert {one["what"] for one in problems} == {f"{name} is damaged", f"{segment.path} is missing"}
    folder.create("log/000000000004.json", json.dumps({"format": 1}).encode())
    assert "000000000003.json is missing" in rejudge("sql", "FROM runs", status=2).err


def test_a_place_that_holds_other_things_is_not_made_a_store(folder):
    folder.prepare()
    runs("out", a="x")
    parent = os.path.dirname(folder.path)
    assert "holds other files" in rejudge("ingest", "out", "--store", parent, status=2).err
