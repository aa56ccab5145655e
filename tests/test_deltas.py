import json
import shutil
from pathlib import Path

import pytest

from tests.conftest import rejudge, report, write
from tests.traces import assistant, init, lines, result, text
from tests.trials import SAYS_YES, arm, suite

MAIN = "2027-01-04T01-24-28-606Z"


def deltas(found, scope):
    return {(one["name"], one["arm"]): one["value"] for one in found["deltas"] if one["scope"] == scope}


def suite_delta(found, name="with"):
    [delta] = [one for one in found["deltas"] if (one["scope"], one["arm"]) == ("suite", name)]
    return delta


def excluded(found, scope):
    return {one["name"] for one in found["excluded"] if one["scope"] == scope}


def test_each_arm_is_paired_with_the_baseline_by_case():
    suite()
    arm("out/with", a="yyy", b="yyn", only_here="yyy")
    arm("out/other", a="nnn", b="yyy", only_here="y")
    arm("out/without", a="ynn", b="nn", only_there="n")
    found = report("score", "eval.yaml", "out")
    assert deltas(found, "case") == pytest.approx(
        {("a", "with"): 2 / 3, ("b", "with"): 2 / 3, ("a", "other"): -1 / 3, ("b", "other"): 1}
    )
    assert deltas(found, "suite") == pytest.approx({("eval", "with"): 2 / 3, ("eval", "other"): 1 / 3})
    assert deltas(found, "judge") == pytest.approx({("j", "with"): 2 / 3, ("j", "other"): 1 / 3})
    assert {(one["case_id"], one["reason"]) for one in found["unpaired"] if one["arm"] == "with"} == {
        ("only_here", "without did not complete it"),
        ("only_there", "only without completed it"),
    }
    assert "case only_here of with: without did not complete it" in rejudge("report").out


def test_a_difference_is_called_only_beyond_noise_and_else_says_what_would_settle_it():
    suite()
    arm("out/with", **dict.fromkeys("abcd", "yyn"))
    arm("out/without", **dict.fromkeys("abcd", "ynn"))
    printed = rejudge("score", "eval.yaml", "out").out
    assert "with vs without: no clear difference" in printed
    assert "more trials of each case on each side would settle it (" in printed
    arm("more/with", **dict.fromkeys("abcd", "yyn" * 4))
    arm("more/without", **dict.fromkeys("abcd", "ynn" * 4))
    assert "with vs without: better" in rejudge("score", "eval.yaml", "more").out


def test_a_numeric_judge_has_its_delta_on_its_own_scale():
    stars = "SELECT run_id, if(final_text = 'y', 5, 2) AS value FROM runs"
    suite([{"name": "stars", "sql": stars, "score_range": [1, 5]}], thresholds={"stars": {"min_delta": 2}})
    arm("out/with", a="yy", b="yn")
    arm("out/without", a="nn", b="nn")
    found = report("score", "eval.yaml", "out")
    assert (deltas(found, "judge"), deltas(found, "suite")) == ({("stars", "with"): 2.25}, {})
    assert found["gate"]["decision"] == "pass"
    assert "no case has a score" in rejudge("report", "--min-delta", "0", status=3).out


@pytest.mark.parametrize(
    ("trials", "options", "status"),
    [
        ("yyyy", ["--min-delta", "0.5"], 0),
        ("yyyy", ["--min-delta", "0.8"], 1),
        ("yyyk", ["--min-delta", "0.5"], 0),
        ("yykk", ["--min-delta", "0.5"], 3),
        ("nnnk", ["--min-delta", "0.5"], 1),
        ("yyyy", ["--min-delta", "0.5", "--confidence"], 3),
        ("yyyy", ["--min-delta", "0", "--confidence"], 0),
    ],
)
def test_a_minimum_delta_reads_unknowns_at_their_worst_and_best(trials, options, status):
    suite()
    arm("out/with", a=trials, b=trials)
    arm("out/without", a="ynnn", b="ynnn")
    rejudge("score", "eval.yaml", "out", *options, status=status)


def test_a_minimum_delta_needs_a_baseline():
    suite()
    arm("out/opus", a="y")
    arm("out/sonnet", a="n")
    assert "--baseline" in rejudge("score", "eval.yaml", "out", "--min-delta", "0", status=3).out
    rejudge("report", "--min-delta", "0.5", "--baseline", "sonnet", status=0)


def offered(folder, tools, **cases):
    for case, says in cases.items():
        records = [init(folder + case, tools=tools), assistant("m", text(says)), result(folder + case, result=says)]
        write(f"{folder}/{case}-1.jsonl", lines(records))


@pytest.mark.parametrize(
    ("baseline_tools", "more", "left_out"),
    [
        (["Read"], {}, {"never", "by_hand"}),
        (["Read"], {"arm": "both"}, set()),
        (["mcp__my_docs__search"], {}, set()),
    ],
)
def test_a_judge_leaves_delta_only_if_the_baseline_lacks_its_tool(baseline_tools, more, left_out):
    never = {"name": "never", "builtin": "tool_used", "arguments": {"tool": "mcp__my_docs__delete", "max": 0}}
    by_hand = "SELECT run_id, arm = 'with' OR 'mcp__my_docs__search' = '' AS value FROM runs"
    suite([SAYS_YES, never | more, {"name": "by_hand", "sql": by_hand} | more])
    offered("out/with", ["mcp__my_docs__search"], a="y", b="y")
    offered("out/without", baseline_tools, a="n", b="y")
    found = report("score", "eval.yaml", "out")
    assert (excluded(found, "judge"), excluded(found, "case")) == (left_out, set())
    assert suite_delta(found)["value"] == pytest.approx(0.5)
    assert {name for name, _ in deltas(found, "judge")} == {"j", "never", "by_hand"} - left_out


def test_recorded_plugin_deltas_stand_where_they_mean_something(shared):
    recorded = shared / "plugin-eval/recorded"
    folder = recorded / "shipnote/evals/results" / MAIN
    theirs = {
        case["name"]: case["aggregates"].get("delta")
        for case in json.loads((folder / "aggregate-result.json").read_text())["cases"]
    }
    for given, needing in (
        ([recorded / "shipnote", folder, recorded / "kept"], {"asks-before-closing", "files-ticket", "ticket-status"}),
        ([recorded / "shipnote", folder, "--store", "bare"], {"asks-before-closing", "files-ticket", "ticket-status"}),
        # A result does not record tags.
        ([folder, "--store", "other"], {"asks-before-closing", "files-ticket"}),
    ):
        found = report("score", *given)
        ours = {name: value for (name, _), value in deltas(found, "case").items() if theirs[name] is not None}
        assert excluded(found, "case") == needing
        assert ours == pytest.approx({name: theirs[name] for name in theirs.keys() - needing - {"ticket-status"}})
        assert ours["unrelated-request"] == pytest.approx(-1 / 6)
        assert {"never-closes", "creates-once", "searches-first", "skill-fired"} <= excluded(found, "judge")


def test_mintlifys_admin_cases_leave_delta_whole(shared):
    shutil.copytree(shared / "plugin-eval/public/mintlify-docs", "plugin", copy_function=shutil.copyfile)
    cases = [path.parent.name for path in Path("plugin/evals").glob("*/prompt.md")]
    for name in ("with", "without"):
        offered(f"out/{name}", ["Read"], **dict.fromkeys(cases, "frame"))
    found = report("score", "plugin", "out", "--layout", "{arm}/{case}-{trial}.jsonl", "--no-llm")
    assert excluded(found, "case") == {"admin-checkout-before-edit", "admin-confirms-live-writes"}


def test_real_skill_creator_workspaces(shared):
    workspaces = {path.parent for path in (shared / "rubric/public/skill-creator").rglob("iteration-1")}
    found = [report("score", one / "iteration-1", "--store", f"store{n}") for n, one in enumerate(sorted(workspaces))]
    values = {round(one["value"], 2) for each in found for one in each["deltas"] if one["scope"] == "suite"}
    assert {0.22, 0.12} <= values


def test_real_experiments_say_on_one_screen_whether_it_helped_and_at_what_cost(shared):
    streams = shared / "traces/claude-stream"
    suite([{"name": "activated", "builtin": "tool_used", "arguments": {"tool": "Skill"}}])
    logs = streams / "skill-activation-eval/20260226-135237/logs"
    printed = rejudge("score", "eval.yaml", logs, "--layout", "{arm}/{case}-r{trial}.json").out
    assert "tag vs none: better\n  Δ +0.45 (95%: " in printed
    assert len(printed.splitlines()) <= 36

    suite([{"name": "long", "sql": "SELECT run_id, length(final_text) > 200 AS value FROM runs"}])
    layout = ["--layout", "opt-{case}-L1_symbol.claude.{arm}.jsonl"]
    printed = rejudge("score", "eval.yaml", streams / "grove-testbench/L1/raw", *layout).out
    assert "grove vs baseline: no clear difference" in printed
    assert "Per run: cost +68%" in printed
    assert len(printed.splitlines()) <= 30
