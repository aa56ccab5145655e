"""AgentDocs' summaries of docs builds."""

import csv
import json

import pytest

import rejudge as api
from rejudge.schemas.measures import source_coverage
from tests.conftest import rejudge, report, sql, write
from tests.test_agentdocs import rows, tie


def summary(target, path=None, **fields):
    whole = {"target": target, "targetPath": ".", "counts": {"pages": 3}, "repeatedBuild": {"stable": True}, **fields}
    return write(path or f"out/{target}/results/summary.json", json.dumps(whole, indent=2))


def as_numbers(row, names):
    return {name: float(row[name]) if row[name].replace(".", "").isdigit() else row[name] for name in names}


def assert_same_rows(ours, path):
    with path.open(newline="") as file:
        theirs = list(csv.DictReader(file))
    assert list(ours[0])[: len(theirs[0])] == list(theirs[0])
    assert [as_numbers(row, theirs[0]) for row in ours] == [as_numbers(row, row) for row in theirs]


def test_recorded_summaries_give_the_peers_rows_and_exit_status(shared):
    folder = shared / "agentdocs/recorded/dogfood"
    for target in folder.glob("*/"):
        status = json.loads((target / "input.json").read_text())["peer_exit"]
        assert_same_rows(rows(rejudge("score", target, "--format", "csv", status=status)), target / "summary.csv")
        classes = {
            one["label"]: one["classification"]
            for one in json.loads((target / "summary.json").read_text())["routing"]["results"]
        }
        assert report("report")["targets"][0]["routing_classes"] == classes
    table = rows(rejudge("summary", "--format", "csv", status=0))
    assert_same_rows(table, folder / "regression-summary.csv")
    assert [row["repeat_build_hash_match"] for row in table] == ["true", "true", "true", "false"]


def test_a_damaged_table_loses_its_false_row_and_labels_old_blanks(shared):
    table = shared / "agentdocs/recorded/dogfood/regression-summary-damaged.csv"
    found = {row["target"]: row for row in rejudge("score", table, "--format", "json", status=3).json["targets"]}
    assert list(found) == ["later", "old-target", "two-line-note"]
    old = found["old-target"]
    assert (old["pages"], old["routing_passed"], old["search_quickstart_good"]) == (40, None, "false")
    assert old["missing_metrics"]["routing_passed"] == "historical_metric_not_captured"


def test_judgments_are_unknown_until_a_person_labels_that_build():
    def judged():
        [row] = rejudge("summary", "--format", "json").json
        return row["agent_task_passed"], row["search_auth_good"], row["missing_metrics"]

    summary("site", readinessScore=100)
    assert "rejudge label TARGET agent_task_passed" in rejudge("score", "out", status=0).out
    assert judged()[:2] == ("unknown", "unknown")
    rejudge("label", "site", "agent_task_passed", "true", status=0)
    rejudge("label", "site", "search_auth_good", "retrieval_mismatch", status=0)
    assert judged()[:2] == ("true", "unknown") and "retrieval_mismatch: search_auth_good" in judged()[2]
    summary("site", readinessScore=90)
    rejudge("ingest", "out", status=0)
    assert judged()[0] == "unknown"
    assert sql("SELECT value FROM measurements WHERE name = 'readiness' ORDER BY ALL") == [(90,), (100,)]


def test_our_table_reads_back_with_its_notes_and_stays_text():
    summary("=site", "out/summary.json", judgments={"notes": 'two\nlines, "quoted"'})
    rejudge("score", "out", "--format", "csv", "-o", "table/summary.csv", status=0)
    [row] = report("score", "table")["targets"]
    assert (row["target"], row["notes"], row["repeat_build_hash_match"]) == ("'=site", 'two\nlines, "quoted"', True)


@pytest.mark.parametrize("damage", [lambda text: text[:70], lambda text: text.replace("3", '"many"')])
def test_a_damaged_summary_keeps_the_others_from_passing(damage):
    summary("good")
    write(bad := summary("bad"), damage(bad.read_text()))
    assert "bad/results/summary.json is not a readable summary" in rejudge("score", "out", status=3).err
    rejudge("score", "out", "out/bad", "out/good", status=3)


def test_builds_and_agent_runs_in_one_folder_are_two_experiments():
    tie()
    summary("site", assertions={"results": [{"kind": "expect-top", "value": "auth=Sign in", "passed": False}]})
    assert [one.experiment for one in api.open().ingest("out").experiments] == ["out", "out-builds"]
    rejudge("score", "out", "--experiment", "out", status=0)
    assert "expect-top auth=Sign in" in rejudge("score", "out", "--experiment", "out-builds", status=1).out


def test_a_summary_with_sorted_keys_is_still_gated():
    summary("good")
    path = summary("bad", repeatedBuild={"stable": False}, brokenLinks={"findings": ["a long finding"] * 500})
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    assert "failed for bad" in rejudge("score", "out", status=1).out


def test_what_a_build_leaves_unsaid_is_no_pass():
    summary("good", ".dogfood/good/results/summary.json")
    write(".dogfood/crashed/results/summary.json", "")
    assert "crashed/results/summary.json is not a readable" in rejudge("score", ".dogfood", status=3).err
    summary("untold", routing={"expected": 2})
    summary("misrouted", assertions={"results": [{"kind": "expect-route", "passed": False}]})
    assert report("score", "out")["gate"]["reasons"] == [
        "expectations: failed for misrouted",
        "expected_routes: unknown for untold",
    ]


def test_source_coverage():
    assert source_coverage(0, 0, 0) == (None, "warn", "scope_mismatch")
    assert source_coverage(0, 9, 0) == (0, "fail", None)
    assert source_coverage(5, 5, 5) == (0.5, "warn", "unsupported_format")
    assert source_coverage(1, 9, 1, limited=True) == (0.1, "warn", "scale_limited")


def test_a_table_that_a_spreadsheet_saved():
    write("summary.csv", "Docs audit\r\nPages;Target;Task packs;Routing expected;Routing passed\r\n7; site;2;3;2\r\n")
    [row] = rejudge("score", "summary.csv", "--format", "json", status=1).json["targets"]
    assert (row["target"], row["pages"], row["routing_accuracy"]) == ("site", 7, 0.6667)
    write("summary.csv", "target,pages,task_packs,source_coverage_ratio\nsite,7,2,95\n")
    assert "line 2: source_coverage_ratio should be a number from 0 to 1" in rejudge("ingest", "summary.csv").err
