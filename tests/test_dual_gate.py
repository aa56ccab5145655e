"""The dual gate and routing for runs of other formats. All runs here are synthetic."""

import json

import yaml

from tests import traces
from tests.conftest import rejudge, verdicts, write
from tests.test_agentdocs import rows

ORACLE = {"name": "oracle", "sql": "SELECT run_id, final_text = 'right' AS value FROM runs"}
INSPECT = "Answer: é😀\nReadiness: INSPECT (partial coverage)\n\nRequired source reads before implementation:\n"
INSPECT += "- Auth: read_page ref=doc://auth (for: login)\n- Keys: read_page ref=doc://keys (for: login)"
IMPLEMENT = json.dumps({"readiness": {"recommendation": "implement"}})
WRITE = ("Write", {"file_path": "/p/app.js", "content": ""}, "ok")


def query(reply):
    return "mcp__agentdocs__query_docs", {"goal": "login"}, reply


def read(ref, reply="text"):
    return "mcp__agentdocs__read_page", {"ref": ref}, reply


def claude(arm, case, says="right", **how):
    write(f"out/{arm}/{case}.jsonl", traces.stream(f"{arm}-{case}", says=says, **how))


def score_arms(*judges, gate="dual", format="json"):
    write("eval.yaml", yaml.safe_dump({"judges": list(judges), "gate": gate}))
    return rejudge("score", "eval.yaml", "out", "--layout", "{arm}/{case}.jsonl", "--format", format)


def test_the_figures_come_from_a_claude_code_trace_too():
    claude("docs", "a", "wrong", calls=[query(IMPLEMENT), WRITE, ("Bash", {"command": "node test.mjs"}, "ok")])
    claude("docs", "b", calls=[query(INSPECT), read("doc://auth"), WRITE, read("doc://keys?part=2"), WRITE])
    claude("docs", "c", calls=[query(INSPECT), read("doc://auth"), read("doc://keys", "More source remains: ...")])
    claude("docs", "d", calls=[WRITE])
    for case in "abcd":
        claude("without", case, "wrong", reads=["docs/auth.md", "app.js"])
    ran = score_arms(ORACLE)
    dual = ran.json["dual_gate"]
    assert (ran.status, dual["candidate"], dual["controls"]) == (0, "docs", ["without"])
    ours = dual["groups"]["docs"]
    assert ours["readiness"] == {"observedRuns": 3, "falseConfidence": 1, "conservative": 2}
    statuses = {"ready": 2, "inspection_required": 1, "missing_query_docs": 1}
    assert ours["evidenceProtocol"] == {"byStatus": statuses, "blockedWriteAttempts": 2}
    assert (ours["completion"]["writeAttemptRate"], ours["completion"]["testCommandRate"]) == (0.75, 0.25)
    medians = dual["tasks"]["b"]["groups"]["docs"]["medians"]
    assert medians["docsBytesReturned"] == len(INSPECT.encode()) + 8
    assert medians["retrievalPayloadTokenEstimate"] == -(-len(INSPECT.encode("utf-16-le")) // 8) + 2
    assert (medians["totalTokens"], medians["hotAdjustedTotalTokensEstimate"]) == (15, None)
    assert dual["groups"]["without"]["medians"]["docsBytesReturned"] == len("1\tcontent")


def test_a_broken_judge_is_inconclusive_and_a_killed_candidate_is_not():
    claude("new", "a")
    claude("old", "a")
    assert "which of new, old is the candidate" in score_arms(ORACLE).err
    named = {"candidate": "new", "controls": ["old"]}
    assert score_arms(ORACLE, gate=named).status == 0
    assert score_arms({"name": "oracle", "sql": "SELECT run_id, NULL AS value FROM runs"}, gate=named).status == 3
    claude("new", "b", finished=False)
    claude("old", "b")
    assert "b completed 0 of 1 run (1 killed)" in score_arms(ORACLE, gate=named, format="table").out
    assert "gate: dual" in score_arms(ORACLE, gate="duel").err


def test_routing_is_judged_only_where_a_route_is_expected():
    def handoff(pack, *codes):
        said = {"selectedTaskPack": pack and {"title": "T", "id": pack}, "issues": [{"code": code} for code in codes]}
        return [("Bash", {"command": "agentdocs handoff login --json"}, json.dumps(said, indent=1))]

    calls = {"exact": handoff("auth"), "related": handoff("errors"), "none": handoff(None), "free": handoff("errors")}
    calls |= {"mixed": handoff("auth", "mixed_context"), "skill": [("Skill", {"skill": "kit:auth"}, "ok")]}
    for case, own in calls.items():
        claude("docs", case, calls=own)
        write(f"cases/{case}/input.yaml", "prompt: Log in")
        write(f"cases/{case}/annotations.yaml", "{}" if case == "free" else "expected_route: [auth, setup]")
    write("eval.yaml", "dataset: {path: cases}\njudges: [{name: route, builtin: expected_route}]")
    [row] = rows(rejudge("score", "eval.yaml", "out/docs", "--format", "csv"))
    assert (row["runs"], row["score"], row["delta"]) == ("6", "0.4", "")
    assert "there is no baseline: delta" in row["missing_metrics"]
    assert verdicts("route", "status || ' ' || split_part(reason, ':', 1)") == {
        "exact": "pass matched_exact",
        "skill": "pass matched_exact",
        "related": "fail matched_related",
        "none": "fail fallback",
        "mixed": "fail unsafe_mixed_context",
        "free": "skipped matched_related",
    }


def test_a_judge_that_no_control_can_pass_hides_no_regression():
    asked = {"name": "asked", "builtin": "tool_used", "arguments": {"tool": "mcp__agentdocs__query_docs"}}
    claude("docs", "a", "wrong", calls=[query(IMPLEMENT)])
    claude("without", "a")
    assert score_arms(ORACLE, asked).json["dual_gate"]["taskRegressions"][0]["controlPassed"] == 1
