"""What only a bucket can do wrong, and traces read from URLs. test_offline.py starts these."""

import os
import random
import shutil
from pathlib import Path

import pytest

from rejudge.store import log
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from tests.conftest import rejudge, sql, write
from tests.s3_server import refusal, s3_server
from tests.test_action import github  # noqa: F401
from tests.test_store import add_link, links
from tests.traces import runs, stream


@pytest.fixture(autouse=True)
def s3(monkeypatch):
    server = s3_server()
    server.bucket = server.new_bucket(monkeypatch)
    monkeypatch.setenv("REJUDGE_STORE", f"{server.bucket}/store")
    return server


def ignoring_conditions(request, serve):
    request.environ.pop("HTTP_IF_NONE_MATCH", None)
    return serve(request)


def rejecting_conditions(request, serve):
    return refusal(501, "NotImplemented") if "If-None-Match" in request.headers else serve(request)


@pytest.mark.parametrize("server", [ignoring_conditions, rejecting_conditions])
def test_a_server_without_conditional_writes_is_refused(s3, server):
    s3.meddle = server
    runs("out", a="x")
    for _ in range(2):
        assert "cannot do conditional writes" in rejudge("ingest", "out", status=2).err
    assert all(name.endswith(".gitignore") for name in s3.files.find(s3.bucket))


def test_other_file_systems_can_be_read_but_not_committed_to():
    runs("out", a="x")
    assert "cannot do conditional writes" in rejudge("ingest", "out", "--store", "memory://store", status=2).err
    rejudge("ingest", "out", "--store", f"file://{Path.cwd()}/kept", status=0)
    archive = shutil.make_archive("backup", "zip", ".", "kept")
    assert rejudge("store", "merge", f"zip://kept::file://{archive}", status=0).out.startswith("Added 1 run")
    assert sql("SELECT case_id FROM runs") == [("a",)]


@pytest.mark.parametrize(
    ("is_written", "status", "code"), [(True, 500, "InternalError"), (False, 409, "ConditionalRequestConflict")]
)
def test_a_commit_whose_first_try_seems_to_fail_is_made_once(s3, is_written, status, code):
    def once(request, serve):
        if request.method != "PUT" or "/log/" not in request.path:
            return serve(request)
        s3.meddle = None
        if is_written:
            serve(request)
        return refusal(status, code)

    s3.meddle = once
    with Database(Folder.locate()) as db:
        add_link(db, "a")
    with Database(Folder.locate()) as db:
        assert (links(db), db.snapshot.number, s3.meddle) == (["a"], 1, None)


def test_a_commit_that_arrives_after_its_command_gave_up_is_whole(s3):
    late = {}

    def delay(request, serve):
        if request.method == "PUT" and "/log/" in request.path:
            late[request.path] = request.get_data()
            return refusal(400, "Unknown")
        return serve(request)

    s3.meddle = delay
    runs("out", a="x")
    assert "Cannot write to s3://" in rejudge("ingest", "out", status=2).err
    s3.meddle = None
    s3.files.pipe(late)
    assert "whole: 1 run" in rejudge("store", "verify", status=0).out


def test_a_forgotten_run_leaves_no_old_version_behind(s3):
    bucket = {"Bucket": s3.bucket.removeprefix("s3://")}
    s3.files.call_s3("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"}, **bucket)
    s3.files.pipe_file(f"{s3.bucket}/store-other/segments/x", b"not ours")
    s3.files.rm_file(f"{s3.bucket}/store-other/segments/x")
    runs("out", a="x", b="y")
    rejudge("ingest", "out", status=0)
    rejudge("store", "forget", *sql("SELECT run_id FROM runs WHERE case_id = 'a'")[0], status=0)
    live = {segment.path for segment in log.read_snapshot(Folder.locate()).every_segment()}

    def versions():
        listed = s3.files.call_s3("list_object_versions", **bucket)["Versions"]
        return {one["Key"].removeprefix("store/") for one in listed if "/segments/" in one["Key"]}

    assert versions() == {*live, "store-other/segments/x"}
    # One that was deleted by mistake can still be restored.
    Folder.locate().delete(min(live))
    rejudge("store", "forget", "0000", status=2)
    assert live < versions()


def test_the_action_keeps_its_history_there(s3, github):  # noqa: F811
    runs("out", a="please")
    assert github.job(store=f"{s3.bucket}/store").status == 0
    runs("out", a="please do")
    assert github.job(head="us/docs", store=f"{s3.bucket}/store").status == 0
    assert (sorted(sql("SELECT branch FROM experiments")), github.cache) == ([("main",), ("topic",)], {})


def test_faults_of_access_say_what_to_check(s3):
    runs("out", a="x")
    assert "bucket does not exist" in rejudge("ingest", "out", "--store", "s3://absent/x", status=2).err
    assert "names no bucket" in rejudge("ingest", "out", "--store", "s3://", status=2).err
    assert "Protocol not known" in rejudge("ingest", "out", "--store", "s4://x", status=2).err
    rejudge("ingest", "out", status=0)
    s3.meddle = lambda request, serve: serve(request) if request.method == "GET" else refusal(403, "AccessDenied")
    assert sql("SELECT case_id FROM runs") == [("a",)]
    runs("out", b="y")
    assert "AccessDenied. Check the credentials" in rejudge("ingest", "out", status=2).err


def test_a_query_fetches_only_its_columns_and_tables(s3):
    noise = random.Random(0)
    for case in range(10):
        write(f"out/{case}.jsonl", stream(str(case), calls=[("Bash", {"command": "ls"}, noise.randbytes(10**5).hex())]))
    rejudge("ingest", "out", status=0)
    [size] = [one.size for one in Folder.locate().entries("segments") if "tool_calls" in one.name]

    def fetched(query, table):
        s3.requests.clear()
        sql(query)
        assert not any("/blobs-" in one.path or one.method == "HEAD" for one in s3.requests)
        return sum(one.received for one in s3.requests if f"/{table}-" in one.path)

    assert fetched("SELECT count(*) FROM runs", "tool_calls") == 0
    assert 0 < fetched("SELECT tool, count(*) FROM tool_calls GROUP BY tool", "tool_calls") < size / 10
    assert size * 0.9 < fetched("SELECT max(md5(output)) FROM tool_calls", "tool_calls") < size * 1.1


def test_the_log_is_listed_from_its_checkpoint_and_in_pages(s3, monkeypatch):
    monkeypatch.setattr(log, "CHECKPOINT_EVERY", 2)
    with Database(Folder.locate()) as db:
        for name in "abcde":
            add_link(db, name)
    s3.requests.clear()
    assert log.read_snapshot(db.folder).number == 5
    assert [one.path[-6:] for one in s3.requests if "/log/" in one.path] == ["5.json"]
    assert db.folder.names("log", "000000000004") == ["000000000004.json", "000000000005.json"]
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    s3.requests.clear()
    assert (len(db.folder.names("log")), len(s3.requests)) == (5, 3)


def test_traces_at_a_url_are_the_same_runs_as_their_local_copies(s3):
    write("out/a/trace.jsonl", stream("a"))
    write("out/a/answer.md", "42")
    write("out/b [1]/trace.jsonl", stream("b"))
    for file in filter(Path.is_file, Path("out").rglob("*")):
        s3.files.pipe_file(f"{s3.bucket}/ci/{file}", file.read_bytes())
    s3.files.pipe_file(f"{s3.bucket}/ci/out/c/trace.jsonl", b"not a trace")
    assert f"{s3.bucket}/ci/out/c/trace.jsonl is not" in rejudge("ingest", f"{s3.bucket}/ci/out/", status=0).err
    assert sql("SELECT experiment, case_id, source_path FROM runs ORDER BY 2") == [
        ("out", case, f"{s3.bucket}/ci/out/{case}/trace.jsonl") for case in ("a", "b [1]")
    ]
    assert sql("SELECT path FROM artifacts") == [("answer.md",)]
    s3.requests.clear()
    for place in ("out", s3.bucket):
        rejudge("ingest", place, status=0)
    assert sql("SELECT count(DISTINCT run_id) FROM runs") == [(2,)]
    assert not any(one.method == "GET" and ".gitignore" in one.path for one in s3.requests)


def test_a_url_may_be_one_trace_or_an_archive(s3):
    runs("night", a="x")
    s3.files.put_file(shutil.make_archive("night", "gztar", "night"), f"{s3.bucket}/night.tar.gz")
    s3.files.pipe_file(f"{s3.bucket}/day/b.jsonl", stream("b").encode())
    rejudge("ingest", f"{s3.bucket}/night.tar.gz", f"{s3.bucket}/day/b.jsonl", status=0)
    assert sql("SELECT source_path FROM runs ORDER BY case_id") == [
        (f"{s3.bucket}/night.tar.gz/a.jsonl",),
        (f"{s3.bucket}/day/b.jsonl",),
    ]
    assert "There is nothing at" in rejudge("ingest", f"{s3.bucket}/da", status=2).err
    assert "cannot be watched" in rejudge("ingest", "--watch", s3.bucket, status=2).err


def test_a_key_cannot_place_a_file_outside_the_scratch_folder(s3, tmp_path):
    key = f"up{'/..' * 12}{tmp_path}/planted.jsonl"
    s3.files.call_s3("put_object", Bucket=s3.bucket.removeprefix("s3://"), Key=key, Body=stream("a").encode())
    assert "leads out of its folder" in rejudge("ingest", f"{s3.bucket}/up", status=2).err
    assert "planted.jsonl" not in os.listdir(tmp_path)
