"""The results that must hold on other people's files and on recordings of the real peers."""

import json
import shutil
from collections import Counter

import pytest

from tests.conftest import rejudge, report, sql, store_files, tsv, verdicts, write


def as_right_value(status, value, data):
    if status == "scored":
        return json.loads(data) if data else value
    return {"pass": "true", "fail": "false", "skipped": "skip"}.get(status, "error")


def test_every_right_value_of_the_recorded_harness_project(shared, monkeypatch):
    monkeypatch.chdir(shared / "harness/recorded/project")
    rejudge("score", "eval.yaml", status=0)
    rejudge("score", "eval/changelog", status=3)
    rejudge("score", "eval/tickets.yaml", status=1)
    rejudge("report", "eval.yaml", "--experiment", "run-1", status=1)
    rows = sql("SELECT experiment, case_id, judge, status, value, data FROM verdicts JOIN runs USING (run_id)")
    leaks = {row[1] for row in rows if row[2:4] == ("answer_key_leak", "fail")}
    assert leaks == {
        case["case"] for case in tsv(shared / "harness/recorded/cases.tsv") if case["answer_key_seen"] == "true"
    }
    ours = {tuple(row[:3]): as_right_value(*row[3:]) for row in rows if row[2] != "answer_key_leak"}
    right = {
        (row["run"].split("/")[1], row["case"], row["judge"]): float(value) if value[0].isdigit() else value
        for row in tsv(shared / "harness/recorded/verdicts.tsv")
        if (value := row["right_value"])
    }
    assert len(right) == 620
    assert ours == right


def test_the_recorded_cases_outcomes_and_docs_seen(shared):
    rejudge("ingest", shared / "harness/recorded/project/eval/runs", status=0)
    outcomes = {row[:2]: row[2] for row in sql("SELECT experiment, case_id, failure_code FROM runs")}
    seen = sql(
        """SELECT experiment, case_id,
            path || if(op = 'read', '(read,', '(grep,') || if(agent_id IS NULL, 'root)', 'sub)')
        FROM file_access JOIN runs USING (run_id) WHERE ok AND op IN ('read', 'search') AND path LIKE '%docs/%'"""
    )
    for case in tsv(shared / "harness/recorded/cases.tsv"):
        key = (case["run"].split("/")[1], case["case"])
        assert (outcomes[key] is None, outcomes[key] == "timeout") == (
            case["status"] == "ok",
            case["status"] == "timeout",
        )
        assert {row[2] for row in seen if row[:2] == key} == set(case["docs_seen"].split()) - {"-"}
    assert sql("SELECT round(sum(cost_usd), 6), sum(output_tokens) FROM runs WHERE experiment = 'batch-1'") == [
        (0.12, 160)
    ]


def test_the_suite_of_typos_is_refused_with_every_fault(shared, monkeypatch):
    monkeypatch.chdir(shared / "harness/recorded/project")
    error = rejudge("score", "eval-typos.yaml", status=2).err
    for line, meant in ((10, "min_coverage"), (14, "docs_read"), (15, "min_pass_rate")):
        assert any(f"eval-typos.yaml:{line}:" in one and f"mean '{meant}'" in one for one in error.splitlines())


def test_real_streams_agree_with_their_counts_and_outlive_their_files(shared):
    shutil.copytree(shared / "traces/claude-stream", "claude-stream")
    rejudge("ingest", "claude-stream", status=0)
    counted = sql(
        """SELECT regexp_extract(source_path, 'claude-stream/.*'), count(*), sum(calls), sum(failed), sum(delegated),
            sum(input_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(cost_usd)
        FROM runs JOIN (
            SELECT run_id, count(seq) AS calls, count(*) FILTER (is_error) AS failed, count(agent_id) AS delegated
            FROM runs LEFT JOIN tool_calls USING (run_id) GROUP BY run_id) USING (run_id) GROUP BY ALL"""
    )
    ours = {row[0]: row[1:] for row in counted}
    truth = [row for row in tsv(shared / "traces/truth.tsv") if row["format"] == "claude-stream"]
    assert set(ours) == {row["file"] for row in truth if row["runs"] != "0"}
    for row in truth:
        for (name, stated), found in zip(list(row.items())[3:12], ours.get(row["file"], ()), strict=False):
            if stated or not row["cost_usd"]:
                assert found == (pytest.approx(float(stated), abs=1e-7) if stated else None), (row["file"], name)

    before = store_files()
    assert "nothing new" in rejudge("ingest", "claude-stream", status=0).out
    assert store_files() == before

    shutil.rmtree("claude-stream")
    check = "import os; return os.path.getsize(os.path.join(outputs['case_dir'], *os.listdir(outputs['case_dir']))) > 0"
    write("eval.yaml", f'runs: "true"\njudges: [{{name: restored, check: "{check}"}}]')
    rejudge("judge", "eval.yaml", status=0)
    assert sql("SELECT status, count(*) FROM verdicts GROUP BY ALL") == [("pass", 155)]


def test_recordings_of_claude_code_agree_with_the_servers_log(shared):
    rejudge("ingest", shared / "claude-code", "--layout", "{case}/stream.jsonl", status=0)
    endings = {"success": None, "max_turns": None, "api_error": "api_error", "killed": "killed"}
    for path in sorted((shared / "claude-code").glob("*/truth.json")):
        truth, where = json.loads(path.read_text()), f"WHERE case_id = '{path.parent.name}'"
        [(code, final, *tokens)] = sql(f"SELECT failure_code, final_text, COLUMNS('_tokens') FROM runs {where}")
        assert code == endings[truth["outcome"]]
        if truth["outcome"] == "success":
            names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
            assert (final, tokens) == (truth["final_text"], [truth["tokens"]["total"][name] for name in names])
        calls = sql(
            f"""SELECT call_id, agent_id IS NULL, CASE WHEN denied THEN 'denied' WHEN is_error THEN 'error'
                WHEN NOT is_error THEN 'ok' ELSE 'no_result' END FROM tool_calls JOIN runs USING (run_id) {where}"""
        )
        assert set(calls) == {(call["id"], call["agent"] == "main", call["status"]) for call in truth["tool_calls"]}


def test_the_real_mco_run(shared, monkeypatch):
    monkeypatch.chdir(shared / "harness/public/mco")
    printed = rejudge("score", "eval.yaml", status=1)
    assert "consulted_docs: 3 of 15 passed" in printed.out
    assert "recorded 16 passes in 16 runs; rejudge finds 4" in printed.out
    assert "case-013: timeout" in printed.out
    assert "is in input.yaml" in printed.out
    assert "unknown key 'dataset.domain'" in printed.err
    passed = [case for case, status in sorted(verdicts("consulted_docs").items()) if status == "pass"]
    assert passed == ["case-001", "case-013", "case-014", "case-016"]
    shares = ["{1}/{3}".format(*reason.split()) for _, reason in sorted(verdicts("consulted_docs", "reason").items())]
    assert " ".join(shares) == "2/2 0/2 2/3 0/1 1/2 2/3 1/2 0/4 1/4 0/4 0/1 0/1 1/1 1/1 1/4 4/4"
    assert Counter(verdicts("budget_check").values()) == {"pass": 15, "missing": 1}
    assert sql("SELECT count(*), count(agent_id) FROM tool_calls") == [(815, 790)]
    [docs] = [one for one in report("report")["judges"] if one["judge"] == "consulted_docs"]
    assert (docs["n"], docs["mean"]) == (15, pytest.approx(0.2))


def test_every_public_harness_suite_loads(shared):
    from rejudge.judges.faults import faults_of
    from rejudge.suites import load_suite

    files = [path for path in (shared / "harness/public").rglob("*.yaml") if path.name != "summary.yaml"]
    suites = [load_suite(path, faults_of) for path in files if "\njudges:" in path.read_text()]
    assert (len(suites), sum(len(suite.judges) for suite in suites)) == (21, 139)
    assert all(case.load().task_hash for suite in suites for case in suite.cases.values())
