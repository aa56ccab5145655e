import json
import runpy
import shutil
from collections import Counter
from pathlib import Path

import pytest

from rejudge.llm import endpoint
from tests.conftest import rejudge, report, sql, verdicts, write
from tests.model_server import DROPPED, Body, ModelServer, Status, Text

EXAMPLE = Path(__file__).parents[1] / "examples" / "requirements"
SUITE = "evals/review"
SCHEMA = {
    "type": "object",
    "properties": {
        "is_safe": {"type": "boolean"},
        "findings": {"type": "array", "items": {"$ref": "#/$defs/finding"}},
        "report": {"properties": {"decision": {"enum": ["offer", "none"]}, "path": {"type": ["string", "null"]}}},
        "draft": {"properties": {"path": {"anyOf": [{"type": "string"}, {"type": "null"}]}}},
    },
    "$defs": {"finding": {"properties": {"line": {"type": "integer"}, "severity": {"enum": ["high", "low"]}}}},
}
REPLY = {
    "is_safe": False,
    "findings": [{"line": 3, "severity": "high"}, {"line": 9, "severity": "low"}],
    "report": {"decision": "offer", "path": None},
}


def suite(cases, schema=SCHEMA):
    write(f"{SUITE}/cases.json", json.dumps({"cases": cases}))
    write(f"{SUITE}/rubric.schema.json", json.dumps(schema))
    write("skills/review/SKILL.md", "Look for unsafe code.")


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_DELAY_SECONDS", 0)
    with ModelServer(lambda request: REPLY) as server:
        for name, value in server.env("openai").items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def peer_schema(shared):
    return json.loads(
        (shared / "rubric/public/antora-tracer/evals/requirements-writing/rubric.schema.json").read_text()
    )


def test_expectations_get_their_meaning_from_the_schema(model):
    met = [
        {"expect_safe": False},
        {"expect_finding": "low"},
        {"expect_report_decision": "offer", "expect_report_path": None},
        {"expect_findings": [{"line": 9}, {"line": 3, "severity": "high"}]},
        {"expect": {"findings.line": 9, "draft.path": None, "report": {"decision": "offer"}}},
    ]
    unmet = [
        {"expect_safe": True},
        {"expect_findings": None},
        {"expect_severity": ["high"]},
        {"expect_finding": {"line": 3, "severity": "low"}},
        {"expect": {"draft.path": "a.md"}},
    ]
    suite([{"id": f"case-{n}", "code": "eval(x)", "note": "a hint", **one} for n, one in enumerate(met + unmet)])
    rejudge("score", SUITE, status=1)
    assert verdicts("expectations") == {f"case-{n}": "pass" if n < len(met) else "fail" for n in range(10)}
    assert verdicts("expectations", "reason")["case-5"] == "is_safe should be true, but is false"
    assert {request["text"] for request in model.requests} == {"## code\n\neval(x)"}
    assert model.requests[0]["system"].startswith("Look for unsafe code.")


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ({"expect_saef": True}, "Did you mean 'expect_safe'?"),
        ({"exepct_safe": True, "expect_line": 1}, "Did you mean 'expect_safe'?"),
        ({"expect_finding": "hihg"}, "Did you mean 'high'?"),
        ({"expect_line": "3"}, "findings.line can never be"),
        ({"expect_path": None}, "could mean report.path, draft.path"),
        ({"expect": {"report.decison": "none"}}, "Did you mean 'report.decision'?"),
        ({"expect_findings": [{"lines": 1}]}, "Did you mean 'findings.line'?"),
        ({"expect_safe": True, "expect": {"is_safe": False}}, "second expectation"),
        ({"should_pass": True}, "expects nothing"),
        ({"id": None, "expect_safe": True}, "no `id`"),
    ],
)
def test_a_faulty_case_is_refused_before_any_request(model, case, said):
    suite([{"id": "a", "code": "x"} | case])
    assert said in rejudge("score", SUITE, status=2).err
    assert not model.requests


def test_each_invocation_is_gated_on_its_own_cases_and_trials(model):
    cases = [{"id": "a", "code": "a", "expect_safe": False}, {"id": "b", "code": "b", "expect_safe": True}]

    def scores(trials, *more):
        result = report("score", SUITE, "--trials", trials, *more)
        assert report("report", SUITE, "--experiment", result["experiment"])["cases"] == result["cases"]
        return result["gate"]["decision"], {case["case_id"]: case["trials"] for case in result["cases"]}

    suite(cases)
    assert rejudge("score", SUITE, "--trials", 5, "--dry-run", status=0).out.count("10") and not model.requests
    model.answer = lambda request: Text("no") if request["text"].endswith("a") else REPLY
    assert scores(5) == ("fail", {"a": 0, "b": 5})
    assert sql("SELECT DISTINCT failure_code FROM runs WHERE case_id = 'a'") == [("bad_reply",)]
    model.answer = lambda request: REPLY
    assert scores(5) == ("fail", {"a": 5, "b": 5})
    assert "; 0 new" in rejudge("score", SUITE, "--trials", 5).err
    assert scores(3) == ("fail", {"a": 3, "b": 3})
    suite(cases[:1])
    assert scores(3, "--experiment", "named") == ("pass", {"a": 3})
    assert scores(1, "--experiment", "named") == ("pass", {"a": 1})
    assert len(model.requests) == 15


def test_an_edited_expectation_needs_no_call_or_key_and_an_edited_skill_does(model, monkeypatch):
    suite([{"id": "a", "code": "a", "expect_safe": True}])
    rejudge("score", SUITE, status=1)
    monkeypatch.delenv("EVAL_API_KEY")
    suite([{"id": "a", "code": "a", "expect_safe": False}])
    rejudge("score", SUITE, status=0)
    assert len(report("diff", SUITE)) == 1
    write("skills/review/SKILL.md", "Look harder.")
    assert "EVAL_API_KEY" in rejudge("score", SUITE, status=2).err
    assert len(model.requests) == 1


def test_the_example_with_no_key_and_then_with_anthropics(monkeypatch):
    shutil.copytree(EXAMPLE, "requirements")
    rejudge("score", "requirements", "--no-llm", status=0)
    assert set(verdicts("expectations").values()) == {"skipped"}
    assert "ANTHROPIC_API_KEY" in rejudge("score", "requirements", status=2).err
    with ModelServer(lambda _: {"reasons": "", "prescriptions": [], "overall_pass": False}) as server:
        for name, value in server.env("anthropic").items():
            monkeypatch.setenv(name, value)
        passed = [case["case_id"] for case in report("score", "requirements")["cases"] if case["score"] == 1]
    assert (passed, len(server.requests)) == (["two-in-one"], 15)


def test_no_llm_cannot_pass_having_checked_nothing():
    suite([{"id": "a", "code": "a", "expect_safe": True}])
    rejudge("score", SUITE, "--no-llm", status=3)


def test_layer_1(shared):
    rows = lines(shared / "rubric/recorded/layer1.jsonl")
    broken_rules = runpy.run_path(str(EXAMPLE / "requirement_rules.py"))["broken_rules"]
    assert {row["id"]: broken_rules(row["block"]) for row in rows} == {row["id"]: row["right"] for row in rows}
    shutil.copytree(EXAMPLE, "requirements")
    cases = [{"id": row["id"], "block": row["block"], "expect_pass": True} for row in rows]
    write("requirements/cases.json", json.dumps({"cases": cases}))
    rejudge("score", "requirements", "--no-llm", status=1)
    reasons = {row["id"]: f"it breaks {', '.join(row['right']) or 'no rule'}" for row in rows}
    assert verdicts("mechanical_rules", "reason") == reasons


def scripted(reply):
    if "status" in reply:
        return Status(reply["status"])
    if "content" in reply and reply["content"] is None:
        return Body(json.dumps({"choices": [{"message": reply}]}))
    return DROPPED if "drop" in reply else Body(reply["body"]) if "body" in reply else Text(reply["content"])


@pytest.mark.parametrize("trials", [1, 2, 3, 4, 5])
def test_layer_2(shared, model, peer_schema, monkeypatch, trials):
    monkeypatch.setattr(endpoint, "_ATTEMPTS", {})  # The recorded replies assume no retries.
    rows = [row for row in lines(shared / "rubric/recorded/layer2.jsonl") if row["trials"] == trials]
    rows.sort(key=lambda row: row["replies"][0].get("status") == 401)  # After a refused key, no more is asked.
    replies = iter([scripted(reply) for row in rows for reply in row["replies"]])
    model.answer = lambda _: next(replies)
    suite([row["case"] for row in rows], peer_schema)
    rejudge("score", SUITE, "--trials", trials, "--concurrency", 1)
    found = sql(
        """SELECT case_id, trial, if(outcome = 'completed', status, 'error') FROM runs JOIN verdicts USING (run_id)
        ORDER BY ALL"""
    )
    assert found == sorted((row["id"], n, one) for row in rows for n, one in enumerate(row["right_trials"], 1))
    assert len(model.requests) == len(rows) * trials

    # A group's decision is its worst case's, and its reason counts those that were so decided.
    done = 0
    for right, decision in (("fail", "fail"), ("error", "inconclusive"), ("pass", "pass")):
        if group := [row for row in rows if row["right"] == right]:
            monkeypatch.setenv("EVAL_MODEL", f"model-{right}")
            replies = iter([scripted(reply) for row in group for reply in row["replies"]])
            suite([row["case"] for row in group], peer_schema)
            gate = report("score", SUITE, "--trials", trials, "--concurrency", 1)["gate"]
            assert gate["decision"] == decision
            assert right == "pass" or f"{len(group)} of {len(group)} case" in gate["reasons"][0]
            done += len(group)
    assert done == len(rows)


def test_the_recorded_command_lines(shared, model, peer_schema, monkeypatch, tmp_path):
    model.answer = lambda _: {"overall_pass": True, "ears_pattern": "", "prescriptions": [], "quality": []}
    for row in lines(shared / "rubric/recorded/cli.jsonl"):
        suite(row["cases"], peer_schema)
        model.requests.clear()
        with monkeypatch.context() as changed:
            for name, value in row["env_changes"].items():
                changed.delenv(name) if value is None else changed.setenv(name, value)
            ran = rejudge("score", SUITE, *row["args"], "--store", tmp_path / row["id"])
        assert (ran.status, len(model.requests)) == (row["right_exit"], row["right_requests"]), row["id"]
        assert ran.status != 2 or all(name in ran.err for name in row["env_changes"])


def test_the_public_suites(shared, model):
    evals = shared / "rubric/public/antora-tracer/evals"
    faults = {
        "requirements-writing": "skills/requirements-writing/SKILL.md",
        "role-abstraction-review": "no rubric.schema.json",
        "semantic-relation-review": "its `input` is a path",
        "write-item": "'write' names no field",
    }
    assert {folder.name for folder in evals.iterdir()} == faults.keys()
    for name, fault in faults.items():
        assert fault in rejudge("score", evals / name, status=2).err
    assert not model.requests
    rejudge("score", evals / "requirements-writing", "--no-llm", status=3)
    broken_rules = runpy.run_path(str(EXAMPLE / "requirement_rules.py"))["broken_rules"]
    blocks = sql("SELECT input ->> 'block' FROM cases")
    assert Counter(tuple(broken_rules(block)) for (block,) in blocks) == {(): 5, ("multiple_shall",): 1}
