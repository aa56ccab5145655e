from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from rejudge.schemas.suite import MANY_CASES
from tests.conftest import rejudge, report, write
from tests.traces import stream
from tests.trials import SAYS_YES, arm, suite

ONE_ARM = "{case}-{trial}.jsonl"


def test_pass_at_k_usage_and_groups():
    suite(layout=ONE_ARM, dataset={"path": "cases"})
    for case, category in (("c2", "easy"), ("c10", "hard"), ("c11", "hard")):
        write(f"cases/{case}/annotations.yaml", f"category: {category}")
    arm("out", c2="yyy", c10="ynn", c11="nnk")
    found = report("score", "eval.yaml", "out")
    assert [(one["k"], one["cases"], one["pass_at_k"], one["pass_all_k"]) for one in found["passes"]] == [
        (1, 3, pytest.approx(4 / 9), pytest.approx(4 / 9)),
        (2, 3, pytest.approx(5 / 9), pytest.approx(1 / 3)),
        (3, 2, 1, 0.5),
    ]
    [own] = found["arms"]
    # The killed run states no cost, and is taken to have cost as much as the others.
    assert (own["successes"], own["tokens_per_run"]) == (4, 15)
    assert (own["cost_usd_per_run"], own["cost_usd_per_success"]) == pytest.approx((0.1, 0.9 / 4))
    assert own["duration_ms_per_run"] is None
    assert [(one["by"], one["name"], one["n"], one["score"]) for one in found["groups"]] == [
        ("category", "easy", 3, 1),
        ("category", "hard", 5, pytest.approx(1 / 6)),
        ("model", "m", 8, pytest.approx(4 / 9)),
    ]
    assert [(one["case_id"], one["flaky"]) for one in found["cases"]] == [("c2", False), ("c10", True), ("c11", False)]
    assert all(one["low"] <= one["score"] <= one["high"] for one in (*found["cases"], *found["groups"]))


@pytest.mark.parametrize(
    ("trials", "required", "status", "said"),
    [
        ("yyy", 0.8, 3, "about 2 more trials of each case would settle it (8 runs, $0.80)"),
        ("yyy", 0.5, 0, "interval is"),
        ("yyy", 1, 0, "12 of 12 passed"),
        ("yyn", 1, 1, "8 of 12 passed"),
        ("yyn", 0.8, 3, "more trials"),
        ("ynn", 0.8, 1, "interval is"),
        ("yn", 0.5, 3, "too near 0.5"),
        ("yyyyyyk", 0.8, 3, "4 failed runs could change that"),
    ],
)
def test_with_confidence_the_gate_reads_the_intervals_ends(trials, required, status, said):
    suite(layout=ONE_ARM, thresholds={"j": {"min_pass_rate": required}})
    arm("out", **dict.fromkeys("abcd", trials))
    printed = rejudge("score", "--confidence", "eval.yaml", "out", status=status).out
    assert said in " ".join(printed.split())


def test_confidence_takes_a_level_and_holds_for_cases():
    suite(layout=ONE_ARM)
    arm("out", a="y" * 8, b="y" * 30)
    found = report("score", "eval.yaml", "out", "--threshold", "0.7", "--confidence")["gate"]
    assert (found["decision"], found["checks"][0]["cases"]) == ("inconclusive", ["a"])
    assert "more trials each would settle 1 of them" in found["reasons"][0]
    rejudge("report", "--threshold", "0.7", "--confidence", "0.7", status=0)
    assert "--confidence" in rejudge("report", "--confidence", "95", status=2).err


def test_an_inconclusive_gate_says_which_judge_to_mend():
    broken = {"name": "broken", "check": "return outputs['no_such_field']"}
    suite([SAYS_YES, broken], ONE_ARM, thresholds={"broken": {"min_pass_rate": 0.5}})
    arm("out", a="yy")
    [step] = report("score", "eval.yaml", "out")["gate"]["advice"]
    assert step.startswith("Mend broken, which broke on 2 runs (")
    assert "no_such_field" in step


HOSTILE = "<img src=x> **b** [l](http://e.test) @octocat #12 | `x` \x1b[31m \ufffe sk-ant-api03-abcdefgh12345678"


@pytest.fixture
def hostile():
    suite([{"name": "j|*", "sql": "SELECT run_id, false AS value, final_text AS reason FROM runs"}], "{case}.jsonl")
    write("out/<b>&c|d.jsonl", stream("s", says=HOSTILE))


def test_markdown_keeps_text_as_text(hostile):
    printed = rejudge("score", "eval.yaml", "out", "--threshold", "1", "--format", "markdown", status=1).out
    assert printed.startswith("### FAIL")
    blocks = MarkdownIt().enable("table").parse(printed)
    inline = [child for block in blocks for child in block.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline"}
    plain = "".join(child.content for child in inline if child.type == "text")
    assert "<img src=x> **b**" in plain
    assert not any(live in plain for live in ("@octocat", "#12", "http://", "\x1b", "sk-ant"))
    assert "<b>&c|d" in [block.children[0].content for block in blocks if block.children]


def test_junit_fails_exactly_when_the_gate_does(hostile):
    def parsed(*options):
        return ElementTree.fromstring(rejudge("score", "eval.yaml", "out", "--format", "junit", *options).out)

    assert [parsed().get(name) for name in ("tests", "failures", "errors")] == ["2", "0", "0"]
    failing = parsed("--threshold", "1")
    assert failing.get("failures") == "3"
    [case] = failing.findall("testsuite[@name='cases']/testcase")
    assert case.get("name") == "<b>&c|d"
    assert "<img src=x>" in case.find("failure").text
    assert "sk-ant" not in case.find("failure").text


def test_a_report_on_many_cases_sees_an_edited_key():
    judge = {
        "name": "j",
        "sql": "SELECT run_id, (annotations ->> 'ok')::BOOL AS value FROM runs JOIN cases USING (case_id)",
    }
    suite([judge], ONE_ARM, dataset={"path": "cases"}, thresholds={"j": {"min_pass_rate": 1}})
    for case in range(MANY_CASES):
        write(f"cases/c{case}/annotations.yaml", "ok: true")
    arm("out", c499="y")
    rejudge("score", "eval.yaml", "out", status=0)
    rejudge("report", "eval.yaml", status=0)
    write("cases/c499/annotations.yaml", "ok: false")
    rejudge("report", "eval.yaml", status=3)
