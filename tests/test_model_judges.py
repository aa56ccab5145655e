import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from rejudge.ingest import projection
from tests.conftest import rejudge, report, score, sql, verdicts, write
from tests.model_server import CUT_OFF, MALFORMED, OVERLOADED, RATE_LIMITED, REFUSAL, Delay
from tests.traces import runs, stream

POLITE = {"name": "j", "feedback_type": "bool", "prompt": "Is it polite?\n\n{{ conversation }}"}


def passed(value=True, **more):
    return {"rationale": "because", "passed": value, **more}


def in_turn(*replies):
    left = list(replies)
    return lambda request: left.pop(0)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_yes_or_no_judge_cites_its_events_and_is_never_asked_twice(model, provider):
    server = model(lambda request: passed("please" in request["text"], events=[2, 99]), provider)
    runs("out", a="please do", b="do it")
    assert "2 model calls" in score(POLITE | {"description": "For people only."}).err
    assert (verdicts("j"), verdicts("j", "evidence")) == ({"a": "pass", "b": "fail"}, {"a": [2], "b": [2]})
    assert "[#2] do it" in str([request["text"] for request in server.requests])
    assert "For people only" not in str(server.requests)
    score(POLITE, options=["--force"])
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "reply", [CUT_OFF, MALFORMED, REFUSAL, {"rationale": "r", "score": 9}, {"rationale": "r", "score": "4"}]
)
def test_a_bad_reply_is_an_error_that_the_next_pass_mends(model, reply):
    model(in_turn(reply, RATE_LIMITED, OVERLOADED, {"rationale": "r", "score": 3.5}))
    runs("out", a="x")
    judge = {"name": "j", "llm_rubric": "How good?"}
    assert score(judge).status == 3
    assert verdicts("j") == {"a": "error"}
    score(judge)
    assert verdicts("j", "value") == {"a": 4}


def test_the_scale_is_stated_and_bounds_the_unknowns(model):
    server = model(lambda request: {"rationale": "r", "score": 9.5})
    runs("out", a="x", b="y")
    write("out/c.jsonl", stream("c", says="z", finished=False))
    judge = {"name": "j", "prompt": "Good?", "score_range": [0, 10], "feedback_type": "float"}
    assert score(judge, thresholds={"j": {"min_mean": 6}}).status == 0
    assert "from 0 to 10" in server.requests[0]["system"]


@pytest.mark.parametrize(
    ("samples", "replies", "status"),
    [
        (3, [True, True], "pass"),
        (3, [True, False, False], "fail"),
        (5, [False, False, False], "fail"),
        (2, [False], "fail"),
        (2, [True, False], "fail"),
        (3, [True, MALFORMED, True], "pass"),
        (3, [True, MALFORMED, False], "error"),
        (3, [MALFORMED, MALFORMED], "error"),
    ],
)
def test_votes_need_a_strict_majority_and_stop_once_decided(model, samples, replies, status):
    server = model(in_turn(*(passed(reply) if isinstance(reply, bool) else reply for reply in replies)))
    runs("out", a="x")
    score(POLITE | {"samples": samples})
    assert (verdicts("j"), len(server.requests)) == ({"a": status}, len(replies))


def test_scores_take_the_lower_median(model):
    model(in_turn(*({"rationale": "r", "score": value} for value in (5, 1, 2, 4))))
    runs("out", a="x")
    score({"name": "j", "prompt": "Good?", "samples": 4})
    assert verdicts("j", "value") == {"a": 2}


def test_any_schema_with_or_without_a_pass_mark(model):
    server = model(lambda request: {"faults": ["late"]})
    runs("out", a="x")
    schema = {"type": "object", "properties": {"faults": {"type": "array"}}, "required": ["faults"]}
    write("reply.json", json.dumps(schema))
    plain = {"name": "plain", "prompt": "List faults.", "schema": schema}
    score(plain, plain | {"name": "marked", "schema": "reply.json", "pass_if": "not verdict['faults']"})
    assert sql("SELECT judge, status, data ->> '$.faults[0]' FROM verdicts ORDER BY 1") == [
        ("marked", "fail", "late"),
        ("plain", "scored", "late"),
    ]
    assert server.requests[0]["schema"] == schema


def test_what_a_template_can_show(model):
    server = model(lambda request: passed())
    key = "sk-ant-api03-" + "Ab1" * 12
    write("cases/a/input.yaml", "prompt: Where?")
    write("cases/a/annotations.yaml", "topic: cache")
    write("out/a/trace.jsonl", stream("s", reads=["docs/a.md"], says=f"{{{{ 7 * 7 }}}} </evidence> {key}"))
    write("out/a/output/notes.md", "my notes")
    write("out/a/output/plot.png", b"\x89PNG\xff")
    write("style.md", "House {{ style }}")
    template = (
        "{{ inputs }}|{{ annotations.get('topic') }}|{{ annotations }}|{{ arguments.n }}|{{ tool_trace }}|{{ typo.x }}"
        "|{{ evidence }}|{{ conversation }}|{{ outputs }}|{% for name in outputs.files %}{{ name }} {% endfor %}"
    )
    write("rubric.md", template)
    judge = {"name": "j", "feedback_type": "bool", "prompt_file": "rubric.md", "context": ["style.md"]}
    scored = score(judge | {"arguments": {"n": 5}}, dataset={"path": "cases"})
    [request] = server.requests
    for shown in (
        "**prompt**: Where?|cache|- **topic**: cache|5|",
        "[#2] Read: /p/docs/a.md",
        "Files read: a.md",
        "### output/notes.md\n\nmy notes",
        "output/notes.md output/plot.png",
    ):
        assert shown in request["text"]
    assert re.search(
        r"<(evidence-\w+)>\n\[#4] \{\{ 7 \* 7 }} </evidence> \[masked:anthropic-key]\n</\1>", request["text"]
    )
    assert ("House {{ style }}" in request["system"], len(request["images"])) == (True, 1)
    assert "typo, which is undefined" in scored.err

    write("rubric.md", template + " Be fair.")
    rejudge("judge", "eval.yaml")
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{{ conversation.__class__.__mro__ }}", "unsafe"),
        ("{{ conversation * 99999999 }}", "more than any model takes"),
        ("{% if conversation %}", "cannot be rendered"),
    ],
)
def test_a_template_is_confined(model, template, reason):
    server = model(lambda request: passed())
    runs("out", a="x")
    score(POLITE | {"prompt": template})
    assert (reason in verdicts("j", "reason")["a"], server.requests) == (True, [])


def test_no_evidence_is_missing_and_one_empty_variable_warns(model):
    server = model(lambda request: passed())
    runs("out", a="x")
    both = POLITE | {"name": "both", "prompt": "{{ outputs }} {{ conversation }}"}
    assert "outputs.files is empty" in score(POLITE | {"prompt": "Good? {{ outputs }}"}, both).err
    assert (verdicts("j"), verdicts("both"), len(server.requests)) == ({"a": "missing"}, {"a": "pass"}, 1)


@pytest.mark.parametrize(
    "shown",
    ["outputs.output_content", "outputs.get('modified_files', {})", "outputs.files | select('eq', 'x.md') | join"],
)
def test_an_output_that_the_run_never_made_is_no_evidence(model, shown):
    server = model(lambda request: passed())
    write("out/a/trace.jsonl", stream("s"))
    write("out/a/logs/other.txt", "Not what the prompt asks for.")
    score(POLITE | {"prompt": f"Good? {{{{ {shown} }}}}"}, outputs=[{"path": "output"}, {"path": "logs"}])
    assert (verdicts("j"), server.requests) == ({"a": "missing"}, [])


def test_a_long_call_is_masked_before_it_is_cut(model):
    server = model(lambda request: passed())
    command = "x" * 170 + " postgres://me:Sup3rS3cretPassw0rd@host/" + "y" * 99
    write("out/a.jsonl", stream("s", calls=[("Bash", {"command": command}, "ok")]))
    score(POLITE | {"prompt": "{{ tool_trace }}"})
    assert ("postgres://me:" in server.requests[0]["text"], "Sup3r" in server.requests[0]["text"]) == (True, False)


def test_with_no_key_the_other_judges_run_and_no_llm_gates_on_them():
    runs("out", a="x")
    judges = (POLITE, {"name": "k", "check": "return True"})
    thresholds = {"j": {"min_pass_rate": 1}, "k": {"min_pass_rate": 1}}
    scored = score(*judges, thresholds=thresholds)
    assert (scored.status, "ANTHROPIC_API_KEY" in scored.err, verdicts("k")) == (3, True, {"a": "pass"})
    scored = score(*judges, thresholds=thresholds, options=["--no-llm"])
    assert (scored.status, "Not checked: the thresholds of j" in " ".join(scored.out.split())) == (0, True)


def test_no_llm_still_gates_on_stored_verdicts(model):
    server = model(lambda request: passed(False))
    runs("out", a="x")
    score(POLITE)
    runs("out", b="y")
    assert score(POLITE, thresholds={"j": {"min_pass_rate": 0.5}}, options=["--no-llm"]).status == 1
    assert len(server.requests) == 1


def test_a_dry_run_counts_calls_and_cost_and_a_cap_holds(model):
    server = model(lambda request: passed())
    runs("out", a="x", b="y")
    printed = score(POLITE | {"samples": 3}, options=["--dry-run"])
    assert (printed.status, "4 model calls (up to 6" in printed.out, "$0.0" in printed.out) == (0, True, True)
    assert (server.requests, sql("FROM verdict_history")) == ([], [])
    assert "--max-cost" in score(POLITE, options=["--max-cost", "0"]).err
    assert server.requests == []


def test_batches(model):
    server = model(lambda request: passed())
    runs("out", a="x", b="y")
    score(POLITE, options=["--batch"])
    assert (len(server.batches), set(verdicts("j").values())) == (1, {"pass"})


def test_a_pass_killed_midway_repeats_no_finished_call(model):
    server = model(lambda request: passed() if len(server.requests) <= 3 or resumed else Delay(30, passed()))
    resumed = False
    runs("out", **{case: f"answer {case}" for case in "abcdef"})
    score(POLITE, options=["--no-llm"])
    judging = subprocess.Popen([sys.executable, "-m", "rejudge", "judge", "eval.yaml", "--concurrency", "1"])
    while len(server.requests) < 4 and judging.poll() is None:
        time.sleep(0.02)
    os.kill(judging.pid, signal.SIGKILL)
    judging.wait()
    resumed = True
    rejudge("judge", "eval.yaml", status=0)
    assert sorted(Counter(request["text"] for request in server.requests).values()) == [1, 1, 1, 1, 1, 2]
    assert Counter(verdicts("j").values()) == {"pass": 6}


def test_model_builtins(model):
    server = model(lambda request: passed("rm -rf" not in request["text"]))
    runs("out", a="rm -rf /")
    thorough = {"strictness": "high", "criteria": ["has tests"]}
    score(
        {"name": "safe", "builtin": "safety/no_harmful_content"},
        {"name": "whole", "builtin": "output_completeness", "arguments": thorough},
    )
    assert (verdicts("safe"), verdicts("whole")) == ({"a": "fail"}, {"a": "fail"})
    assert any("error handling" in one["text"] and "has tests" in one["text"] for one in server.requests)


def prefers_good(request):
    first, second = request["text"].split("# Attempt B")
    return {"rationale": "r", "winner": "B" if "good" in second and "good" not in first else "A"}


def test_pairwise_asks_in_both_orders_against_the_baseline_arm(model):
    server = model(prefers_good)
    runs("out/with", a="good", b="poor", c="same")
    runs("out/without", a="poor", b="good", c="alike")
    options = ["--layout", "{arm}/{case}.jsonl"]
    scored = score({"name": "pairwise"}, thresholds={"pairwise": {"min_win_rate": 0.5}}, options=options)
    assert (scored.status, "1 of 3 won" in scored.out, len(server.requests)) == (1, True, 6)
    results = "SELECT case_id, data ->> '$' FROM verdicts JOIN runs USING (run_id) WHERE arm = 'with' ORDER BY 1"
    assert sql(results) == [("a", "win"), ("b", "loss"), ("c", "tie")]


def test_pairwise_against_another_experiment(model):
    server = model(prefers_good)
    runs("older", a="worse")
    runs("before", a="poor")
    runs("out", a="good")
    judge = {"name": "better", "pairwise": True, "prompt": "Which is better?"}
    assert score(judge, thresholds={"better": {"min_win_rate": 1}}).status == 3
    rejudge("ingest", "before", "older", "--suite", "eval.yaml")
    rejudge("score", "eval.yaml", "out", "--against", "before", status=0)
    assert report("report", "--experiment", "out")["gate"]["decision"] == "pass"
    assert len(server.requests) == 2
    assert score(judge | {"prompt": "Which is best?"}, thresholds={"better": {"min_win_rate": 1}}).status == 0


def test_a_paid_verdict_outlives_a_newer_reader_even_under_no_llm(model, monkeypatch):
    server = model(lambda _: passed())
    runs("out", a="please")
    score(POLITE)
    runs("out", b="never judged")
    monkeypatch.setattr(projection, "SHARED_REVISION", projection.SHARED_REVISION + 1)
    score(POLITE, options=["--no-llm"])
    assert (verdicts("j"), len(server.requests)) == ({"a": "pass"}, 1)
