"""Judges that look through a run's files with tools."""

from pathlib import Path

import pytest

from tests.conftest import rejudge, score, verdicts, write
from tests.model_server import Calls, Status, Text, script
from tests.traces import stream

PASS = {"rationale": "It agrees.", "passed": True}
LOOK = Calls([("Glob", {"pattern": "**"}), ("Grep", {"pattern": "port", "output_mode": "content"})])
TOKEN = "ghp_" + "a1" * 18


def judge(**agent):
    return {"name": "j", "feedback_type": "bool", "prompt": "Check the plan against the docs.", "agent": agent}


def a_run(case="a", **files):
    write(f"out/{case}/trace.jsonl", stream(case))
    for path, text in (files or {"plan/a.md": f"port 80 {TOKEN}", "other/b.md": "port 1"}).items():
        write(f"out/{case}/{path}", text)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_it_sees_the_files_and_the_context_and_is_paid_for_once(model, provider):
    a_run()
    write("ref/arch/ports.md", "port 443")
    served = model(script(LOOK, PASS), provider)
    grounded = judge(context=["ref/arch"], inputs=["plan"])
    assert "1 model call, $" in score(grounded).err
    assert (verdicts("j"), verdicts("j", "reason")) == ({"a": "pass"}, {"a": "It agrees."})
    last = served.requests[-1]
    assert last["tools"] == ["Read", "Glob", "Grep"] and "plan/a.md" in last["text"]
    assert last["results"] == [
        ".context/arch/ports.md\nplan/a.md",
        ".context/arch/ports.md:1:port 443\nplan/a.md:1:port 80 [masked:github-token]",
    ]
    score(judge(context=["ref/arch"], inputs=["plan"], max_budget_usd=9), options=["--force"])
    assert len(served.requests) == 2
    write("ref/arch/ports.md", "port 80")
    score(grounded)
    assert len(served.requests) == 4


def test_context_is_followed_through_links_masked_and_free_of_what_changes_by_itself(model):
    a_run()
    for path in ("ref/.env", "ref/.DS_Store", "ref/.rejudge/log", "real/l.md", "v1/real/l.md"):
        write(path, f"port {TOKEN}")
    Path("ref/link").symlink_to("../real")
    Path("ref/up").symlink_to("..")
    served = model(script(LOOK, PASS))
    score(judge(context=["ref"], inputs=["other"]))
    listed, found = served.requests[-1]["results"]
    assert listed.split() == [".context/ref/.env", ".context/ref/link/l.md", "other/b.md"] and TOKEN not in found
    assert "two files for .context/real/l.md" in score(judge(context=["real", "v1/real"])).err
    score(judge(inputs=["plna"]))
    assert "no text files in plna" in verdicts("j", "reason")["a"]


def test_runs_with_the_same_names_and_other_content_get_their_own_verdicts(model):
    a_run("a", **{"plan.md": "port 80"})
    a_run("b", **{"plan.md": "port 443", ".context/arch/ports.md": "port 443"})
    a_run("c", **{"plan.md": "port 443"})
    a_run("d", **{"plan.bin": b"\xff"})
    served = model(lambda asked: PASS | {"passed": "80" in asked["results"][1]} if asked["step"] else LOOK)
    score(judge() | {"samples": 3}, options=["--batch"])
    assert verdicts("j") == {"a": "pass", "b": "fail", "c": "fail", "d": "missing"}
    assert len(served.requests) == 3 * 2 * 2 and not served.batches
    assert not any(text.startswith(".context") for asked in served.requests for text in asked["results"])


@pytest.mark.parametrize(
    ("replies", "agent", "reason"),
    [
        ([LOOK, Text("It passes."), PASS], {}, "It agrees."),
        ([LOOK, Text("It passes."), Text("Truly.")], {}, "the reply is not JSON"),
        ([LOOK, Status(400, "no")], {}, "HTTP 400"),
        ([LOOK] * 50, {"max_budget_usd": 0.01}, "it reached its max_budget_usd of 0.01 with no verdict"),
    ],
)
def test_only_a_verdict_is_a_verdict_and_every_call_is_charged(model, replies, agent, reason):
    a_run()
    model(script(*replies))
    assert "1 model call, $0.0" in score(judge(**agent)).err
    assert reason in verdicts("j", "reason")["a"]
    assert verdicts("j") == {"a": "pass" if "agrees" in reason else "error"}


def test_nothing_is_spent_on_a_judge_that_cannot_work_or_could_pass_the_cap(model):
    a_run()
    served = model(script(PASS))
    assert "Did you mean 'Grep'" in score(judge(allowed_tools=["Grepp"])).err
    assert "agent.inputs: Input should be a valid list" in score(judge(inputs="plan")).err
    assert "agent.context nowhere does not exist" in score(judge(context=["nowhere"])).err
    said = score(judge(input=["plan"]), options=["--max-cost", "1"]).err
    assert "this call could cost $2.0000" in said and "agent.input is ignored" in said
    assert "at most $2.0000" in rejudge("judge", "eval.yaml", "--dry-run").out
    assert not served.requests and verdicts("j") == {"a": "error"}
