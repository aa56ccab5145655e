import json
import os
import shutil
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rejudge as api
from rejudge.ingest import projection
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from rejudge.store.views import PUBLIC_VIEWS
from tests.conftest import rejudge, report, score, sql, store_files, verdicts, write
from tests.test_store import add_link
from tests.traces import runs, stream

SAID = {"name": "said", "sql": "SELECT run_id, final_text <> 'no' AS value, final_text AS reason FROM runs"}
POLITE = {"name": "polite", "feedback_type": "bool", "prompt": "Polite?\n\n{{ conversation }}"}
KEY = "sk-ant-api03-" + "a1B2" * 10


def tables(store=None, views=PUBLIC_VIEWS):
    with Database(Folder.locate(store)) as db:
        return {view: sorted(db.rows(f"FROM live.{view}"), key=str) for view in views}


def on_disk(store=None):
    """Every value in every file, whether or not the log names it."""
    files = (path for path in Folder.locate(store).path.rglob("*") if path.is_file())
    return "".join(str(pq.read_table(f).to_pylist() if f.suffix == ".parquet" else f.read_bytes()) for f in files)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def run_id(case):
    return sql(f"SELECT DISTINCT run_id FROM runs WHERE case_id = '{case}'")[0][0]


def segment_of(table):
    return max(path for path in store_files() if path.name.startswith(f"{table}-"))


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 0xFF
    path.write_bytes(data)


def whole(*options):
    assert "whole" in rejudge("store", "verify", *options, status=0).out


@pytest.fixture
def two_ingests():
    runs("first", a="x")
    write("out/b/trace.jsonl", stream("b", reads=["docs/b.md"]))
    write("out/b/answer.md", "an output")
    rejudge("ingest", "first", status=0)
    score(SAID)


@pytest.mark.parametrize(
    "table", ["blobs", "runs", "members", "experiments", "files", "readings", "tool_calls", "verdicts"]
)
def test_verify_names_the_runs_of_a_damaged_file_and_its_remedy_mends_the_store(two_ingests, table):
    expected = tables(views=["events", "artifacts", "file_access"])
    flip_a_byte(damaged := segment_of(table))
    [problem] = rejudge("store", "verify", "--format", "json", status=2).json["problems"]
    assert (problem["file"], len(problem["runs"])) == (f"segments/{damaged.name}", 1)
    if "rebuild" in problem["remedy"]:
        rejudge("store", "rebuild", status=0)
    else:
        rejudge("store", "verify", "--drop-damaged", status=2)
        score(SAID)
    whole()
    assert problem["runs"][0]["run_id"] == run_id("b")
    assert (tables(views=expected), verdicts("said")) == (expected, {"b": "pass"})


def test_verify_reads_the_log_before_its_checkpoint_and_the_replies():
    with Database(Folder.locate()) as db:
        for index in range(32):
            add_link(db, str(index))
    write(db.folder.path / "log/000000000003.json", "{")
    write(db.folder.path / "replies/abc.json", "{")
    said = rejudge("store", "verify", status=2).out
    assert "000000000003.json is damaged" in said and "replies/abc.json is damaged" in said


def test_compact_changes_no_row_and_spares_the_files_of_a_running_reader(two_ingests):
    stray = write(Folder.locate().path / "segments/blobs-left-by-a-killed-writer.parquet", "x")
    before, files = tables(), len(store_files())
    with Database(Folder.locate()) as reader:
        assert "will go later" in rejudge("store", "compact", status=0).out
        assert reader.rows("SELECT count(*) FROM live.runs") == [(2,)] and stray.exists()
    rejudge("store", "compact", status=0)
    assert tables() == before and len(store_files()) < files and not stray.exists()
    whole()


def test_rebuild_gives_equal_tables_now_and_as_of_before_a_reader_changed(two_ingests, monkeypatch):
    then = api.open().sql("SELECT max(recorded_at) FROM verdicts").item().isoformat()
    monkeypatch.setattr(projection, "SHARED_REVISION", projection.SHARED_REVISION + 1)
    score(SAID)
    for folder in ("first", "out"):
        shutil.rmtree(folder)
    before, earlier = tables(), report("report", "--as-of", then)
    assert "2 traces" in rejudge("store", "rebuild", status=0).out
    assert (tables(), report("report", "--as-of", then)) == (before, earlier)
    assert earlier["judges"][0]["n"] == 1


def test_an_exact_export_gives_back_the_folder():
    write("out/loose.jsonl", b"\xef\xbb\xbf" + stream("l", says=KEY).replace("\n", "\r\n").encode())
    write("out/deep/two.jsonl", stream("one") + stream("two"))
    write("out/run/trace.jsonl", stream("r"))
    write("out/run/subagents/agent-1.jsonl", stream("s"))
    write("out/run/picture.png", bytes(range(256)) * 20_000)
    write("out/run/empty.txt", "")
    rejudge("ingest", "out", status=0)
    rejudge("store", "export", "back", "--exact", status=0)
    assert files_in("back/out") == files_in("out")
    assert "not an empty folder" in rejudge("store", "export", "back", status=2).err
    rejudge("store", "export", "one", "--run", "run", "--exact", status=0)
    assert files_in("one/out/run") == files_in("out/run") and os.listdir("one/out") == ["run"]


@pytest.mark.parametrize("format", ["original", "parquet", "jsonl", "atif"])
def test_an_export_is_masked_unless_exact_and_stays_readable(format):
    cut_key = "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEA"
    calls = [("Write", {"content": cut_key, "api_key": "hunter2hunter2"}, f"key={KEY}"), ("Deep", {"a": "?"}, "")]
    write("out/a/trace.jsonl", stream("a", says=KEY, calls=calls).replace('"?"', "[" * 600 + "]" * 600))
    write("out/a/notes.txt", f"{cut_key}\n-----END RSA PRIVATE KEY-----\n{KEY}".encode("utf-16"))
    write("out/a/packed.bin", b"\0" + KEY.encode())
    score(SAID)

    def exported(folder, *options):
        rejudge("store", "export", folder, "--format", format, *options, status=0)
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        for path in (path for path in files if path.suffix == ".jsonl"):
            list(map(json.loads, path.read_text().splitlines()))
        read = {".parquet": lambda path: str(pq.read_table(path).to_pylist()), ".txt": lambda f: f.read_text("utf-16")}
        return "".join(read.get(path.suffix, Path.read_text)(path) for path in files)

    masked, exact = exported("masked"), exported("exact", "--exact")
    for secret in (KEY, "MIIEowIBAAKCAQEA", "hunter2hunter2"):
        assert secret in exact and secret not in masked
    assert "[masked:anthropic-key]" in masked


def test_a_trajectory_ingests_as_the_run_that_it_was():
    write("out/a.jsonl", stream("a", reads=["docs/a.md"], calls=[("Bash", {"command": "cat b.md"}, "no file", True)]))
    rejudge("ingest", "out", status=0)
    rejudge("store", "export", "back", "--format", "atif", status=0)
    rejudge("ingest", "back/out", "--layout", "{arm}/{case}-r{trial}.json", "--experiment", "back", status=0)
    same = "case_id, final_text, cost_usd, input_tokens, output_tokens, c.tool, c.input, c.output, is_error, path, ok"
    joined = "runs JOIN tool_calls c USING (run_id) JOIN file_access USING (run_id, seq)"
    assert sql(f"SELECT count(DISTINCT format) FROM {joined} GROUP BY {same}") == [(2,), (2,)]


def test_no_name_leads_an_export_out_of_its_folder():
    runs("out", a="x")
    rejudge("ingest", "out", "--experiment", "../../up", status=0)
    rejudge("store", "export", "back", status=0)
    assert list(files_in("back")) == ["_/_/up/a.jsonl"]


def job(name, *commands, copy_of=None, **says):
    """A CI job, with its own store and its own folder called `out`."""
    if copy_of:
        shutil.copytree(copy_of, name)
    shutil.rmtree("out", ignore_errors=True)
    runs("out", **says)
    score(SAID, POLITE, options=["--store", name])
    for command in commands:
        rejudge(*command, "--store", name, status=0)


def merged(into, *others):
    rejudge("store", "merge", *others, "--store", into, status=0)
    whole("--store", into)
    return tables(into, ["runs", "verdicts", "events", "labels"])


def test_merging_gives_the_same_in_any_order_and_nothing_is_paid_twice(model):
    server = model(lambda request: {"rationale": "r", "passed": True})
    job("main", a="old")
    job("one", ("label", "a", "said", "fail"), copy_of="main", a="no", b="same")
    job("two", copy_of="main", a="yes", b="same")
    job("three", c="alone")
    first = merged("ab", "one", "two", "three")
    merged("ba", "three", "two")
    assert merged("ba", "one") == first == merged("two", "three", "one")
    names = api.open("ab").sql("SELECT experiment, count(*) FROM runs GROUP BY 1 ORDER BY 1").rows()
    assert (names, len(first["verdicts"])) == ([("out", 1), ("out@2", 2), ("out@3", 2), ("out@4", 1)], 10)
    assert "Added 0 runs, 0 verdicts and 0 model" in rejudge("store", "merge", "one", "ba", "--store", "ab").out
    asked = len(server.requests)
    rejudge("judge", "eval.yaml", "--force", "--store", "ab", status=0)
    assert len(server.requests) == asked


def test_shards_merge_into_one_experiment(model):
    model(lambda request: {"rationale": "r", "passed": True})
    job("one", a="no")
    job("two", b="yes")
    job("again", b="other")
    assert "same case" in rejudge("store", "merge", "two", "again", "--experiment", "all", status=2).err
    rejudge("store", "merge", "one", "two", "--experiment", "all", status=0)
    said = [judge for judge in report("report", "--experiment", "all")["judges"] if judge["judge"] == "said"]
    assert [(judge["n"], judge["mean"]) for judge in said] == [(2, 0.5)]


def test_of_two_states_of_one_trace_a_merge_keeps_the_longer():
    write("out/a.jsonl", stream("a", finished=False))
    rejudge("ingest", "out", "--store", "one", status=0)
    rejudge("ingest", "out", "--store", "two", status=0)
    write("out/a.jsonl", stream("a"))
    rejudge("ingest", "out", "--store", "one", status=0)
    write("out/a.jsonl", stream("a") + "\n\n")
    rejudge("ingest", "out", "--store", "two", status=0)
    assert len(merged("one", "two")["runs"]) == 1


def test_a_forgotten_run_leaves_the_disk_and_neither_ingest_nor_merge_brings_it_back(model):
    model(lambda request: {"rationale": "saw PRIVATE" if "PRIVATE" in request["text"] else "r", "passed": True})
    write("out/cases/a/stdout.log", stream("a", says="PRIVATE", finished=False))
    score(SAID, POLITE)
    for case, words in (("a", "PRIVATE"), ("b", "public")):
        write(f"out/cases/{case}/stdout.log", stream(case, says=words))
        write(f"out/cases/{case}/own.md", f"{words} output")
        write(f"out/cases/{case}/both.md", "common output")
    write("out/run_result.json", json.dumps({"per_case": {"a": {"exit_code": 0}, "b": {"exit_code": 0}}}))
    write("out/summary.yaml", "per_case: {a: {j: {value: true, rationale: PRIVATE}}}")
    score(SAID, POLITE)
    rejudge("label", "a", "said", "pass", "--note", "PRIVATE", status=0)
    shutil.copytree(Folder.locate().path, "copy")
    with Database(Folder.locate()):
        rejudge("store", "compact", status=0)
    shutil.copy(segment_of("messages"), segment_of("messages").with_name("messages-uncommitted.parquet"))
    gone, events = run_id("a"), sql(f"FROM events WHERE run_id = '{run_id('b')}' ORDER BY seq")
    assert "give the run's id" in rejudge("store", "forget", "a", status=2).err

    said = rejudge("store", "forget", gone[:8], status=0).out
    assert "Forgot 1 run and " in said and "Kept 1 file" in said
    assert "PRIVATE" not in on_disk() and "common output" in on_disk()
    assert report("report")["gate"]["decision"] == "pass"
    assert "already" in rejudge("store", "forget", gone, status=0).out

    assert (again := score(SAID, POLITE)).status == 0 and "1 forgotten trace" in again.err
    write("out/cases/a/stdout.log", stream("a", says="PRIVATE") + stream("a", says="and it went on"))
    assert score(SAID, POLITE).status == 0
    rejudge("store", "merge", "copy", status=0)
    rejudge("store", "rebuild", status=0)
    rejudge("ingest", "out", "--store", "copy", status=0)
    assert "Forgot 1 run" in rejudge("store", "merge", Folder.locate().path, "--store", "copy", status=0).out
    assert "PRIVATE" not in on_disk() + on_disk("copy")
    assert sql("FROM events ORDER BY seq") == events
    whole()
    whole("--store", "copy")


def test_runs_of_one_file_are_forgotten_together_or_not_at_all():
    write("out/both.jsonl", stream("one", says="PRIVATE") + stream("two"))
    rejudge("ingest", "out", status=0)
    assert "--with-shared" in rejudge("store", "forget", run_id("both"), status=2).err
    assert sql("SELECT count(*) FROM runs") == [(2,)]
    rejudge("store", "forget", run_id("both"), "--with-shared", status=0)
    assert "1 forgotten trace" in rejudge("ingest", "out", status=0).err
    assert "forgotten" in score(SAID).err
    assert sql("FROM experiments") == [] and "PRIVATE" not in on_disk()


def test_forgetting_a_plain_answer_keeps_out_that_run_and_no_other_like_it():
    for case, seconds in (("a", 1), ("b", 2)):
        write(f"out/{case}/stdout.log", "ok")
        write(f"out/{case}/run_result.json", json.dumps({"exit_code": 0, "duration_s": seconds}))
    rejudge("ingest", "out", status=0)
    rejudge("store", "forget", run_id("a"), status=0)
    rejudge("ingest", "out", status=0)
    assert sql("SELECT case_id, final_text FROM runs") == [("b", "ok")]
    whole()


def test_an_experiment_is_forgotten_whole_but_not_unasked_from_under_another():
    runs("old", a="x", base="y")
    runs("new", b="z")
    shutil.copy("old/base.jsonl", "new")
    rejudge("ingest", "old", "new", status=0)
    assert "new/base" in rejudge("store", "forget", "--experiment", "old", status=2).err
    rejudge("store", "forget", "--experiment", "old", "--with-shared", status=0)
    assert sql("SELECT name, runs, planned FROM experiments") == [("new", 1, 1)]


def test_a_writer_that_a_forget_overtakes_commits_nothing_that_needs_the_erased_files(monkeypatch):
    for case in ("a", "b"):
        write(f"{case}/run/trace.jsonl", stream(case))
        write(f"{case}/run/same.md", "kept once")
    rejudge("ingest", "a", status=0)
    commit, doomed = Database.commit, run_id("run")

    def forget_first(db, action, *more, **named):
        if action == "ingest":
            api.open().forget(doomed)
        commit(db, action, *more, **named)

    with monkeypatch.context() as race:
        race.setattr(Database, "commit", forget_first)
        assert "run the command again" in rejudge("ingest", "b", status=2).err
    rejudge("ingest", "b", status=0)
    whole()


@settings(max_examples=2)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["ingest", "ingest", "forget", "compact", "merge"]), st.booleans(), st.integers(0, 3)
        ),
        min_size=8,
        max_size=10,
    )
)
def test_two_stores_agree_after_any_history(steps):
    root = f"history-{time.monotonic_ns()}"
    stores = [api.open(f"{root}/{name}") for name in ("left", "right")]
    runs(f"{root}/start", start="x")
    for store in stores:
        store.ingest(f"{root}/start")
    stored, forgotten = {"start"}, set()
    for action, side, number in steps:
        store, case = stores[side], f"c{number}"
        if action == "ingest":
            runs(f"{root}/{case}", **{case: "x"})
            store.ingest(f"{root}/{case}")
            stored.add(case)
        elif action == "forget" and (ids := store.sql("SELECT run_id FROM runs WHERE case_id = $c", c=case).rows()):
            store.forget(*ids[0])
            forgotten.add(case)
        elif action == "merge":
            store.merge(stores[not side].path)
        else:
            store.compact()
    for store, other in (stores, stores[::-1]):
        store.merge(other.path)
        assert store.verify().ok
        assert sorted(store.sql("SELECT case_id FROM runs")["case_id"]) == sorted(stored - forgotten)
