"""AgentDocs results and the dual gate. All runs here are synthetic."""

import csv
import io
import json
import random
from fractions import Fraction
from pathlib import Path

import pytest
import yaml

from tests.conftest import SHARED, rejudge, report, sql, tsv, write

E, L, W = "experimental-agentdocs", "control-local-raw", "control-web-raw"
RECORDED = SHARED / "data/agentdocs/recorded"
SCENARIOS = tsv(RECORDED / "expected.tsv") if RECORDED.is_dir() else [{"scenario": "absent"}]
STATUS = {"pass": 0, "do_not_advance": 1, "error": 2, "inconclusive": 3}


def result(task, group, seed=1, passed=True, folder="out", **fields):
    checked = {"publicSmokePassed": True, "privateOraclePresent": True, "privateOraclePassed": passed}
    whole = {"schemaVersion": 5, "task": task, "group": group, "seed": seed, "model": "m", "passed": passed}
    whole |= {"turns": 2, "tokens": {"input": 90, "output": 10}, "verification": checked, **fields}
    return write(f"{folder}/eval-result-{task}-{group}-seed-{seed}.json", json.dumps(whole, indent=2))


def aborted(code, **details):
    return {"outcome": "operational_failure", "failure": {"code": code, "details": details}, "verification": None}


def tie(task="a", folder="out"):
    for group in (E, L, W):
        result(task, group, folder=folder)


def plan(*runs, folder="out", **fields):
    planned = [{"task": task, "group": group, "seed": seed} for task, group, seed in runs]
    write(f"{folder}/suite-manifest.json", json.dumps({"plannedRuns": planned, **fields}))


def rows(ran):
    return list(csv.DictReader(io.StringIO(ran.out)))


def assert_holds(ours, right, place=""):
    if isinstance(right, dict):
        for key, value in right.items():
            assert_holds(ours[key], value, f"{place}.{key}")
    else:
        assert ours == (pytest.approx(right) if isinstance(right, float) else right), place


def said_as_recorded(dual):
    for one in dual["fixtureIssues"]:
        yield f"{one['task']}: {'no oracle' if one['issues'] == ['it has no oracle'] else 'invalid fixture'}"
    yield from (f"{control}: no runs at all" for control in dual["missingControls"])
    yield from (f"{one['task']}: experimental incomplete" for one in dual["experimentalIncompleteTasks"])
    yield from (f"{one['task']}: regression against {one['control']}" for one in dual["taskRegressions"])
    yield from (f"{one['task']}: not comparable with {one['control']}" for one in dual["inconclusiveTasks"])


@pytest.mark.parametrize("row", SCENARIOS, ids=lambda row: row["scenario"])
def test_every_recorded_decision_and_figure(shared, row):
    right = json.loads((RECORDED / row["scenario"] / "right.json").read_text())
    ran = rejudge("score", RECORDED / row["scenario"] / "input", "--format", "json")
    assert ran.status == STATUS[row["right_decision"]]
    if right["decision"] == "error":
        assert "suite-manifest.json" in ran.err and "not valid JSON" in ran.err
        return
    dual = ran.json["dual_gate"]
    assert ran.json["gate"]["decision"] == right["decision"].replace("do_not_advance", "fail")
    assert dual["status"] == right["decision"]
    assert sorted(said_as_recorded(dual)) == sorted(right["reasons"])
    uncounted = (
        f"eval-result-{case}-{arm}-seed-{seed}.json ({why})"
        for _, case, arm, seed, why in map(dict.values, dual["notCounted"])
    )
    assert list(uncounted) == right["notCounted"]
    assert (dual["groups"].keys(), dual["tasks"].keys()) == (right["groups"].keys(), right["tasks"].keys())
    assert_holds(dual, {key: right[key] for key in ("groups", "tasks")})


def test_the_other_figures_are_the_peers_where_it_is_right(shared):
    found = report("score", RECORDED / "01-clear-win/input")
    for task, ours in found["dual_gate"]["tasks"].items():
        theirs = json.loads((RECORDED / f"01-clear-win/peer/eval-summary-{task}.json").read_text())
        assert_holds(ours["comparisons"], theirs["comparisons"])
        for arm, group in theirs["groups"].items():
            del group["successRate"], group["contaminationPassed"]
            del group["completion"]["observedRuns"], group["verification"]["observedRuns"]
            group["toolSchemaByTool"] = {tool: size / group["n"] for tool, size in group["toolSchemaByTool"].items()}
            assert_holds(ours["groups"][arm], group, arm)
    [delta] = [one for one in found["deltas"] if (one["scope"], one["arm"]) == ("suite", E)]
    rates = {arm: group["taskSuccessRate"] for arm, group in found["dual_gate"]["groups"].items()}
    assert (delta["baseline"], delta["value"]) == (L, pytest.approx(rates[E] - rates[L]))
    assert sql("SELECT count(*) FROM tool_calls WHERE tool = 'query_docs'") == [(6,)]
    assert sql("SELECT case_id FROM cases ORDER BY ALL") == [("orders",), ("search",)]


def test_the_gate_follows_its_table_on_random_tasks():
    chance = random.Random(4)
    right = {"experimentalIncompleteTasks": set(), "taskRegressions": set(), "inconclusiveTasks": set()}
    for task in (f"t{number}" for number in range(30)):
        rates = {}
        for group in (E, L, W):
            odds = (1, 3, 0.3) if group == E else (2, 1, 0.8)
            trials = chance.choices([False, True, None], odds, k=chance.randint(1, 3))
            for seed, passed in enumerate(trials, 1):
                result(task, group, seed, bool(passed), **(aborted("provider_api_error") if passed is None else {}))
            rates |= {} if None in trials else {group: Fraction(sum(trials), len(trials))}
        right["experimentalIncompleteTasks"] |= set() if E in rates else {(task, None)}
        for control in (L, W):
            if not {E, control} <= rates.keys():
                right["inconclusiveTasks"].add((task, control))
            elif rates[control] > rates[E]:
                right["taskRegressions"].add((task, control))
    dual = report("score", "out")["dual_gate"]
    assert all(right.values())
    assert {name: {(one["task"], one.get("control")) for one in dual[name]} for name in right} == right


def test_signals_estimates_and_reasons_for_what_is_absent():
    def advised(*words):
        return {"contextDecisions": [{"readiness": word and {"recommendation": word}} for word in words]}

    schema = {"toolSchemaMetrics": {"docsToolSchemaTokenEstimate": 30}, "tokenBudget": {"peakRequestTokenEstimate": 70}}
    result("a", E, 1, False, **advised("stop", "implement"), **schema)
    result("a", E, 2, True, **advised("inspect"), **schema)
    result("a", E, 3, False, **advised("implement", None), **schema)
    for control in (L, W):
        result("a", control, 1, False)
    dual = report("score", "out")["dual_gate"]
    ours = dual["groups"][E]
    assert ours["readiness"] == {"observedRuns": 2, "falseConfidence": 1, "conservative": 1}
    assert [one["signal"] for one in dual["runs"] if one["arm"] == E] == ["false_confidence", "conservative", None]
    assert ours["contextDecisions"]["parseFailures"] == 1
    assert (ours["medians"]["hotAdjustedTotalTokensEstimate"], ours["tokenBudget"]["peakRequestTokenEstimate"]) == (
        40,
        70,
    )
    assert dual["groups"][L]["missing"]["hotAdjustedTotalTokensEstimate"] == "historical_metric_not_captured"
    assert dual["tasks"]["a"]["comparisons"][f"vs_{L}"]["medianHotAdjustedTokenUsageDelta"]["percentSaved"] is None
    shown = rejudge("report", status=0).out
    assert "False confidence: in 1 of 2 runs" in shown and "~40" in shown


def test_failure_codes_and_limits():
    turn = {"turn": 1, "toolCalls": [{"name": "write_file", "args": {"content": "\ud83d"}}]}
    blocked = {"evidenceProtocol": {"blockedWriteAttempts": [{"turn": 1, "code": "missing_query_docs"}]}}
    result("a", E, 1, False, turnsBreakdown=[turn], **aborted("provider_tpm_limit", limitTokens=500, requestedTokens=1))
    result("a", E, 2, False, **aborted("provider_tpm_limit", limitTokens=500, requestedTokens=501))
    result("a", E, 3, False, completion={"finishReason": "turn_limit"}, turnsBreakdown=[turn], **blocked)
    result("a", E, 4, False, schemaVersion=2, turns=0, tokens={}, testOutput="Dry run completed.", verification=None)
    rejudge("ingest", "out", status=0)
    assert sql("SELECT outcome, failure_code, stop_reason, turns FROM runs ORDER BY trial") == [
        ("operational_failure", "provider_rate_limit", None, 1),
        ("operational_failure", "provider_tpm_limit", None, 2),
        ("completed", None, "max_turns", 2),
        ("dry_run", None, None, 0),
    ]
    assert sql("SELECT denied FROM tool_calls JOIN runs USING (run_id) ORDER BY trial") == [(False,), (True,)]
    assert rejudge("score", "out", status=1).out.startswith("DO NOT ADVANCE")


def test_dry_runs_alone_do_not_advance():
    result("a", E, dryRun=True)
    [row] = rows(rejudge("score", "out", "--format", "csv", status=1))
    assert (row["planned_runs"], row["task_success_rate"]) == ("0", "")


def test_an_unreadable_result_is_named_and_keeps_the_gate_from_passing():
    tie()
    texts = dict(enumerate(["", '{"task": "a", "pas', "[]", '{"passed": "perhaps"}', '{"task": "a"}'], 2))
    for seed, text in texts.items():
        write(f"out/eval-result-a-{E}-seed-{seed}.json", text)
    ran = rejudge("score", "out", "--format", "json", status=3)
    assert f"{E}-seed-2.json is not a readable AgentDocs result" in ran.err
    assert len(ran.json["left_out"]) == len(texts)


def test_the_manifest_as_it_is_now_decides():
    tie("access-control")
    runs = [("access-control", group, 1) for group in (E, L, W)]
    for status, issues in ((0, []), (1, ["corpus hash mismatch"]), (0, [])):
        plan(*runs, validations=[{"task": "access-control", "valid": not issues, "issues": issues}])
        rejudge("score", "out", *["--experiment", "out"] * status, status=status)
    plan(*runs, ("never-ran", E, 1))
    assert "never-ran has no runs" in rejudge("score", "out", "--experiment", "nightly", status=1).out
    assert "never-ran has no runs" in rejudge("report", "--experiment", "nightly", status=1).out


def test_first_schema_files_give_way_to_seeded_ones_and_seeds_may_start_at_0():
    for group in (E, L, W):
        result("a", group, 0)
    plan(*(("a", group, 0) for group in (E, L, W)))
    write("out/eval-result-a-experimental.json", '{"task": "a", "control": false, "passed": false}')
    assert "eval-result-a-experimental.json" in rejudge("score", "out", status=0).err


def test_folders_of_results_files_given_singly_and_added_judges():
    tie(folder="evals/monday")
    tie(folder="evals/tuesday")
    write("evals/tuesday/stderr.log", "npm warn")
    result("a", E, 1, False, "evals/tuesday")
    rejudge("score", "evals", "--experiment", "tuesday", status=1)
    rejudge("score", "evals", *Path("evals/monday").iterdir(), status=0)
    table = rows(rejudge("summary", "evals", "--format", "csv", status=0))
    assert {(row["experiment"], row["dual_gate"], row["delta"]) for row in table} == {
        ("monday", "PASS", "0.0"),
        ("tuesday", "DO NOT ADVANCE", "-1.0"),
    }
    short = {"name": "short", "sql": "SELECT run_id, turns < 2 AS value FROM runs", "weight": 0}
    write("evals/rejudge.yaml", yaml.safe_dump({"judges": [short], "thresholds": {"short": {"min_pass_rate": 1}}}))
    assert [
        one["arm"] for one in report("score", "evals", "--experiment", "monday")["gate"]["checks"] if one["judge"]
    ] == [E]
