import json
import os
import shutil
from pathlib import Path

import pytest

from rejudge.ingest import batches, projection
from tests.conftest import rejudge, report, sql, verdicts, write
from tests.traces import runs, stream

ALWAYS = "judges: [{name: j, sql: 'SELECT run_id, true AS value FROM runs'}]\nthresholds: {j: {min_pass_rate: 0.1}}\n"


def harness_run(folder, **per_case):
    write(f"{folder}/run_result.json", json.dumps({"execution_mode": "case", "per_case": per_case}))


def test_no_runs_is_bad_input_that_says_where_it_looked():
    write("eval.yaml", "name: mine\n" + ALWAYS)
    write("out/settings.json", "{}")
    assert str(Path("out").absolute()) in rejudge("score", "eval.yaml", "out", status=2).err
    assert "eval/runs/mine" in rejudge("score", "eval.yaml", status=2).err
    assert "nowhere does not exist" in rejudge("ingest", "nowhere", status=2).err
    assert not Path(os.environ["REJUDGE_STORE"]).exists()


@pytest.mark.parametrize("content", [b"\x00\xff" * 50, b"", b'{"type": "build.started"}\n', b"[" * 100_000])
def test_an_unreadable_file_is_named_and_keeps_the_gate_from_passing_until_it_is_gone(content):
    write("eval.yaml", ALWAYS)
    runs("out", a="x", b="x", c="x")
    write("out/bad.jsonl", content)
    scored = rejudge("score", "eval.yaml", "out", status=3)
    assert "bad.jsonl" in scored.err
    assert "bad.jsonl" in rejudge("report", status=3).out
    assert len(verdicts("j")) == 3
    Path("out/bad.jsonl").unlink()
    rejudge("score", "eval.yaml", "out", status=0)


def test_a_path_that_gave_nothing_readable_keeps_the_others_from_passing():
    write("eval.yaml", ALWAYS)
    runs("out", a="x")
    rejudge("score", "eval.yaml", "out", write("other/bad.txt", "?"), status=3)


def test_a_damaged_trace_keeps_its_events_and_is_marked():
    first, rest = stream("s", reads=["a.md"]).split("\n", 1)
    write("out/a.jsonl", f'{first}\n{{"type": oops}}\n{rest}')
    assert "a.jsonl: line 2 is not valid JSON" in rejudge("ingest", "out", status=0).err
    assert sql("SELECT outcome, bad_lines, path FROM runs JOIN file_access USING (run_id)") == [
        ("completed", 1, "a.md")
    ]


def test_nothing_outside_the_given_folder_is_opened(tmp_path):
    secret = write(tmp_path / "secret.jsonl", stream("secret"))
    write("run/cases/a/stdout.log", stream("a"))
    harness_run("run", a={}, **{"../../..": {}})
    Path("run/cases/a/link.md").symlink_to(secret)
    Path("run/cases/b").mkdir()
    Path("run/cases/b/stdout.log").symlink_to(secret)
    os.mkfifo("run/cases/a/pipe")
    assert "outside the folder" in rejudge("ingest", "run", status=0).err
    assert sql("SELECT session_id, (SELECT count(*) FROM artifacts) FROM runs") == [("a", 0)]


def test_a_single_trace_file_does_not_bring_the_folder_around_it():
    write("trace.jsonl", stream("s"))
    write(".env", "KEY=1")
    rejudge("ingest", "trace.jsonl", status=0)
    assert sql("FROM artifacts") == []


def test_a_planned_case_with_no_folder_is_an_unknown():
    write("eval.yaml", ALWAYS.replace("0.1", "1"))
    write("run/cases/a/stdout.log", stream("a"))
    harness_run("run", a={"exit_code": 0}, b={"exit_code": 0})
    result = report("score", "eval.yaml", "run")
    assert (result["gate"]["decision"], [one["case_id"] for one in result["absent_runs"]]) == ("inconclusive", ["b"])


def test_a_newer_run_folder_with_no_runs_in_it_is_the_one_gated():
    write("eval.yaml", "name: n\n" + ALWAYS)
    write("eval/runs/n/old/cases/a/stdout.log", stream("a", at="2020-01-01T00:00:00Z"))
    rejudge("score", "eval.yaml", status=0)
    harness_run("eval/runs/n/new", a={"exit_code": -1})
    rejudge("score", "eval.yaml", status=3)


def test_older_run_folders_with_no_level_for_the_suites_name():
    write("eval.yaml", ALWAYS)
    write("eval/runs/first/cases/a/stdout.log", stream("a"))
    assert report("score", "eval.yaml")["experiment"] == "first"


def test_a_plain_text_runner_is_judged_on_its_text_and_has_no_evidence_of_reads():
    write("cases/a/annotations.yaml", "expected_files: [a.md]")
    judges = "[{name: said, check: 'return outputs[\"conversation\"]'}, {name: docs, builtin: consulted_docs}]"
    write("eval.yaml", f"dataset: {{path: cases}}\njudges: {judges}")
    for night in ("monday", "tuesday"):
        write(f"{night}/cases/a/stdout.log", "ok")
        write(f"{night}/cases/a/output/made.txt", night)
        harness_run(night, a={"exit_code": 0, "cost_usd": 0.5, "token_usage": {"input": 7}})
        rejudge("score", "eval.yaml", night)
    assert (verdicts("said", "data"), verdicts("docs")) == ({"a": '"ok"'}, {"a": "missing"})
    assert sql("SELECT outcome, cost_usd, input_tokens FROM runs") == [("completed", 0.5, 7)] * 2


@pytest.mark.parametrize(
    ("record", "code"),
    [({"exit_code": -1}, "timeout"), ({"exit_code": 2}, "crashed"), ({"exit_code": 1, "repo_modified": True}, None)],
)
def test_the_runners_record_bears_on_the_outcome(record, code):
    write("run/cases/a/stdout.log", stream("a"))
    harness_run("run", a=record)
    rejudge("ingest", "run")
    assert sql("SELECT failure_code FROM runs") == [(code,)]


def test_events_json_stands_in_for_a_lost_log():
    call = {"type": "assistant", "text": "hi", "tools": [{"name": "Read", "id": "t", "input": {"file_path": "a.md"}}]}
    events = [call, {"type": "tool_result", "tool_use_id": "t", "content": "1\tx"}, {"type": "result"}]
    write("run/cases/a/events.json", json.dumps(events, indent=2))
    harness_run("run", a={"exit_code": 0})
    rejudge("ingest", "run")
    assert sql("SELECT outcome, final_text, path, ok FROM runs, file_access") == [("completed", "hi", "a.md", True)]


def test_a_judge_with_a_step_sees_that_steps_trace():
    write("run/cases/a/steps/plan/stdout.log", stream("plan", reads=["a.md"], says="planned"))
    write("run/cases/a/stdout.log", stream("build", says="built"))
    write(
        "eval.yaml",
        """
        execution: {steps: [{id: plan}, {id: lost}]}
        judges:
          - {name: python, step: plan, check: 'return outputs["conversation"]'}
          - {name: query, step: plan, sql: 'SELECT run_id, path AS value FROM file_access'}
          - {name: whole, check: 'return outputs["conversation"] + outputs["steps"]["plan"]["conversation"]'}
          - {name: lost, step: lost, check: 'return True'}
        """,
    )
    rejudge("score", "eval.yaml", "run")
    found = dict(sql("SELECT judge, coalesce(data ->> '$', status) FROM verdicts"))
    assert found == {"python": "planned", "query": "a.md", "whole": "builtplanned", "lost": "missing"}


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("{case}-r{trail}.json", "Did you mean {trial}"),
        ("{arm}/x.json", "has no {case}"),
        ("{case}.log", "a/b-r1.json"),
    ],
)
def test_a_layout_that_cannot_work_says_why(layout, message):
    write("out/a/b-r1.json", stream("s"))
    assert message in rejudge("ingest", "out", "--layout", layout, status=2).err


def test_under_a_layout_an_empty_file_is_a_failed_run_and_a_folder_brings_its_outputs():
    write("out/with/a/log.txt", stream("s"))
    write("out/with/a/notes/x.md", "x")
    write("out/with/b/log.txt", "")
    rejudge("ingest", "out", "--layout", "{arm}/{case}/log.txt", status=0)
    rows = sql("SELECT case_id, failure_code, path FROM runs LEFT JOIN artifacts USING (run_id) ORDER BY 1")
    assert rows == [("a", None, "notes/x.md"), ("b", "empty_trace", None)]


def test_workers_give_the_same_tables_as_one_process(monkeypatch, tmp_path):
    for index in range(12):
        write(f"out/{index}.jsonl", stream(str(index), reads=[f"{index}.md"]))
    query = "SELECT * FROM events JOIN file_access USING (run_id, seq) ORDER BY ALL"
    rejudge("ingest", "out")
    alone = sql(query)
    monkeypatch.setenv("REJUDGE_STORE", str(tmp_path / "second"))
    monkeypatch.setenv("REJUDGE_WORKERS", "2")
    monkeypatch.setattr(batches, "WORKERS_FROM_BYTES", 0)
    monkeypatch.setattr(batches, "BATCH_TRACES", 3)
    rejudge("ingest", "out")
    assert len(alone) == 12
    assert sql(query) == alone


def test_a_fixed_reader_reads_stored_runs_again_and_their_verdicts_follow(monkeypatch):
    write("eval.yaml", "judges: [{name: j, default: false, sql: 'SELECT run_id, ok AS value FROM file_access'}]")
    write("out/a.jsonl", stream("s", reads=["a.md"]))
    with monkeypatch.context() as faulty:
        faulty.setattr("rejudge.ingest.rows.file_accesses", lambda *given: ())
        rejudge("score", "eval.yaml", "out")
    assert verdicts("j") == {"a": "fail"}
    shutil.rmtree("out")
    monkeypatch.setattr(projection, "SHARED_REVISION", projection.SHARED_REVISION + 1)
    rejudge("judge", "eval.yaml")
    assert verdicts("j") == {"a": "pass"}
    assert sql("SELECT count(*) FROM tool_calls") == [(1,)]


@pytest.mark.parametrize("options", [(), ("--layout", "{case}/trace.jsonl")])
def test_a_run_folder_that_has_only_the_runners_records_is_a_failed_run(options):
    write("out/a/trace.jsonl", stream("a"))
    write("out/a/fixtures/sample.jsonl", stream("an output, though it looks like a trace"))
    write("out/b/stderr.log", "Killed")
    write("out/c/run_result.json", '{"exit_code": -1.0}')
    rejudge("ingest", "out", *options, status=0)
    rows = sql("SELECT case_id, failure_code, path FROM runs LEFT JOIN artifacts USING (run_id) ORDER BY 1")
    assert rows == [("a", None, "fixtures/sample.jsonl"), ("b", "empty_trace", None), ("c", "timeout", None)]


def test_what_was_surely_meant_as_a_trace_is_left_out_by_name(tmp_path):
    write("out/a.log", stream("a"))
    for name, content in (
        ("b.log", "Invalid API key"),
        ("c.jsonl.gz", b"\x1f\x8b"),
        ("a.err.log", ""),
        ("notes.txt", ""),
    ):
        write(f"out/{name}", content)
    Path("out/v1.2").symlink_to(tmp_path)
    rejudge("ingest", "out", status=0)
    assert sql("SELECT unnest(left_out).path FROM experiments") == [("b.log",), ("c.jsonl.gz",), ("v1.2",)]


def test_a_whole_number_written_with_a_point_loses_no_line():
    write("out/a.jsonl", stream("a").replace('"num_turns": 1', '"num_turns": 1.0'))
    rejudge("ingest", "out", status=0)
    assert sql("SELECT outcome, turns, bad_lines FROM runs") == [("completed", 1, 0)]
