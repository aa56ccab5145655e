"""The notebooks run as scripts, the HTML report, and what they are made from."""

import re
import runpy
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import marimo as mo
import pytest

import rejudge as api
from rejudge.metrics.grids import of_arm
from rejudge.metrics.run_list import Filters
from rejudge.metrics.trends import Knob
from rejudge.notebooks import PAGES
from rejudge.notebooks.page import Page
from rejudge.notebooks.server import BUNDLED
from rejudge.reports.html import experiment, transcript
from rejudge.reports.html.elements import Clipped, markup
from tests import hostile
from tests.conftest import rejudge, score, write
from tests.traces import runs, stream

SAYS_YES = {"name": "yes", "sql": "SELECT run_id, final_text = 'yes' AS value, last_seq - 1 AS evidence FROM runs"}


class Parsed(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text, self.addresses = [], "", []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data if self.lasttag != "style" else ""


def page_text(name):
    outputs, _ = runpy.run_path(str(BUNDLED / f"{name}.py"))["app"].run()
    return Parsed("".join(mo.as_html(output).text for output in outputs if output is not None)).text


def test_an_empty_store_then_a_run_with_no_suite_then_one_judged_run():
    assert all("No runs yet" in page_text(name) for name in PAGES)
    assert "No suite has judged" in page_text("starter")
    write("out/only.jsonl", stream("s", says="no", cost=None))
    rejudge("ingest", "out", status=0)
    assert [name for name in PAGES if "needs a suite" not in page_text(name)] == ["coverage", "runs"]
    score(SAYS_YES)
    shown = {name: page_text(name) for name in (*PAGES, "starter")}
    assert "0%, n = 1" in shown["thresholds"] and "0%, n = 1" in shown["starter"]
    assert "one arm" in shown["delta"] and "Tokens per run" in shown["delta"]
    assert "The runs record no such value" in shown["trends"]
    assert "not recorded" in shown["runs"] and "no docs" in shown["coverage"] and "no labels" in shown["judge_lab"]


def test_long_and_right_to_left_names_stay_legible():
    long = "a-long-name-" * 10
    runs("out/with", **{f"{long}alpha": "yes", f"{long}beta": "yes", "تثبيت": "no"})
    runs("out/without", **{f"{long}alpha": "yes", f"{long}beta": "yes", "تثبيت": "yes"})
    score(SAYS_YES, options=("--layout", "{arm}/{case}.jsonl"))
    listed = page_text("runs")
    assert "name-alpha" in listed and "name-beta" in listed
    assert "تثبيت\N{LEFT-TO-RIGHT MARK} -1.00" in page_text("delta")


def test_pages_of_runs_that_all_broke_off():
    write("out/with/a.jsonl", stream("s", finished=False))
    write("out/without/a.jsonl", stream("t", finished=False))
    score(SAYS_YES, thresholds={"yes": {"min_pass_rate": 1}}, options=["--layout", "{arm}/{case}.jsonl"])
    shown = {name: page_text(name) for name in PAGES}
    assert "no value: no run completed" in shown["thresholds"] and "killed" in shown["thresholds"]
    assert "No arm has both" in shown["delta"] and "no run completed" in shown["trends"]


def test_the_cross_target_table(shared):
    rejudge("score", shared / "agentdocs/recorded/dogfood")
    measured = page_text("trends").partition("Measurements by target")[2]
    assert all(target in measured for target in api.open().summary()["target"]) and "source_coverage_ratio" in measured
    assert "not captured" in measured and "{'" not in measured
    runs("out", a="yes")
    score(SAYS_YES)
    assert api.open().explorer("eval.yaml").targets() == []


def test_a_share_is_not_rounded_up_to_its_threshold():
    runs("out", a="yes", b="yes", c="no")
    score(SAYS_YES, thresholds={"yes": {"min_pass_rate": 0.67}})
    assert "66.7%, n = 3 ✗" in markup(experiment.thresholds(api.open().report().findings))


def test_a_graded_judge_that_broke_is_not_treated_as_pass_or_fail():
    runs("out", a="yes")
    graded = {"name": "stars", "score_range": [1, 5], "sql": "SELECT run_id, 9 AS value FROM runs"}
    score(graded, thresholds={"stars": {"min_mean": 3}})
    store = api.open()
    assert "upright bar" not in markup(experiment.thresholds(store.report().findings))
    assert store.explorer("eval.yaml").open("a").graded == {"stars"}


def test_judges_that_apply_to_no_case_leave_the_chart_to_the_others():
    runs("out", a="yes")
    score(*(SAYS_YES | {"name": f"idle{number}", "if": "False"} for number in range(10)), SAYS_YES)
    assert "100%, n = 1" in markup(experiment.thresholds(api.open().report().findings))


def test_the_report_is_one_file_with_the_gate_first_and_says_what_it_left_out():
    runs("out", **{f"case{number}": "yes" if number < 10 else f"no {number}" for number in range(130)})
    score(SAYS_YES, thresholds={"yes": {"min_pass_rate": 0.5}})
    rejudge("report", "--format", "html", "-o", "report.html", status=1)
    page = Parsed(Path("report.html").read_text().partition("<body")[2])
    assert "svg" in page.tags and "script" not in page.tags and page.addresses == []
    said = ["FAIL", "10 of 130 passed", "8%, n = 130", "100 of 130 cases are shown", "after the first 15", "no 10"]
    assert sorted(said, key=page.text.index) == said


def test_hostile_text_stays_text_in_the_report_and_every_result():
    hostile.project()
    store = api.open()
    suite = Path("eval.yaml")
    suite.write_text(suite.read_text().replace("false AS", "true AS"))
    report, run_id = store.report(), store.sql("SELECT min(run_id) FROM runs").item()
    store.judge(suite)
    store.label(run_id, hostile.JUDGE, "fail", note=hostile.TEXT)
    results = (
        report,
        store.show(run_id),
        store.search("bold"),
        store.diff(suite),
        store.calibrate(suite),
        store.coverage(suite=suite),
    )
    for written in (report.render("html"), *(result._repr_html_() for result in results)):
        page = Parsed(written)
        hostile.assert_inert(page.text, written, page.tags, page.text[:200])
        assert all(address.startswith("#event-") for address in page.addresses)


@pytest.mark.parametrize("length", range(550, 600, 15))
def test_a_key_is_masked_wherever_text_is_cut(length):
    text = f"{'x' * length} {hostile.KEY} {'y' * 50}"
    assert "sk-ant" not in markup([Clipped(text, 600), Clipped(text, 600, as_line=False)])


def test_a_transcript_keeps_the_cited_steps_of_a_long_run():
    with api.Recorder("out/long.jsonl") as run:
        for number in range(1600):
            run.message("assistant", f"step {number}.")
    score({"name": "cites", "sql": "SELECT run_id, false AS value, 1590 AS evidence FROM runs"})
    shown = api.open().show("long")._repr_html_()
    [target] = Parsed(shown).addresses
    assert "step 1588." in shown.partition(f'id="{target[1:]}"')[2][:300]
    assert "step 1589." not in shown and re.search(r"10\d later steps left out", unescape(shown))


def test_moved_thresholds_agree_with_reports_and_judge_changes_are_placed():
    for night, answers in enumerate((["yes", "no", "no"], ["yes", "yes", "no"], ["yes"] * 3)):
        for case, words in enumerate(answers):
            write(
                f"out/n{night}/{case}.jsonl", stream(f"{night}{case}", says=words, at=f"2027-01-0{night + 1}T00:00:00Z")
            )
        judge = SAYS_YES | {"sql": SAYS_YES["sql"] + " WHERE true" * (night > 0)}
        score(judge, thresholds={"yes": {"min_pass_rate": 0.9}}, options=["--layout", "{experiment}/{case}.jsonl"])
    store = api.open()
    explorer = store.explorer("eval.yaml")
    assert explorer.history(Filters()).changes == {"n0": ["yes"]}
    assert [one.experiment for one in explorer.history(Filters("n1")).findings] == ["n0", "n1"]
    moved = explorer.regated(Filters(), Knob("yes", "min_pass_rate", 0.9), 0.6)
    assert [gate.decision for gate in moved] == ["fail", "pass", "pass"]
    on_cases = explorer.regated(Filters(), Knob(None, "case_score", None), 1.0)
    assert on_cases == [store.report(experiment=f"n{night}", threshold=1.0).gate for night in range(3)]


def three_arms():
    for arm, words in (("new", "yes"), ("old", "no"), ("without", "yes")):
        runs(f"out/{arm}", a=words, b=words)
    unfair = {"name": "unfair", "arm": "with-only", "sql": "SELECT run_id, false AS value FROM runs"}
    score(SAYS_YES, unfair, thresholds={"yes": {"min_pass_rate": 1}}, options=["--layout", "{arm}/{case}.jsonl"])
    return api.open().explorer("eval.yaml")


def test_a_chosen_arm_changes_no_number():
    explorer, report = three_arms(), api.open().report().findings
    for arm in report.arms.to_pylist():
        [shown] = explorer.history(Filters(arm=arm["arm"])).findings
        assert shown.arms.to_pylist() == [arm] and shown.gate == report.gate
        assert explorer.grid(shown).arms == [arm["arm"]]
    deltas = of_arm(report, "old", with_baseline=True).deltas.scores
    assert {(one.arm, one.baseline, one.value) for one in deltas} == {("old", "without", -1)}


def test_runs_are_listed_as_their_scores_count_them():
    explorer = three_arms()
    passed = explorer.runs(Filters(), result="passed every judge").rows
    assert [run["arm"] for run in passed] == ["without"] * 2
    assert "But the verdict does not count" in markup(transcript.verdicts(explorer.open(passed[0]["run_id"]).view))


def test_a_run_that_broke_a_guard_is_listed_as_failing(shared):
    rejudge("score", shared / "plugin-eval/recorded/shipnote", shared / "plugin-eval/recorded", "--no-llm")
    store = api.open()
    explorer, guarded = store.explorer(store.suites()[0]), store.sql("FROM runs WHERE stop_reason = 'guard'")
    [run] = [one for one in explorer.runs(Filters(arm="with"), case="files-ticket").rows if one["trial"] == 3]
    assert run["run_id"] in guarded["run_id"] and "skill-fired" in run["failed"]
    assert "broke a mock" in markup(transcript.verdicts(explorer.open(run["run_id"]).view))


def test_the_grid_gives_no_tick_beside_a_verdict_that_is_missing():
    runs("out", a="yes")
    score(SAYS_YES, {"name": "mute", "sql": "SELECT run_id, NULL::BOOLEAN AS value FROM runs"})
    assert "? 100%" in page_text("thresholds")


def test_filters_choose_the_newest_experiment_that_meets_them_or_say_that_none_does(monkeypatch):
    write("out/n1/without/a.jsonl", stream("s", says="yes", at="2027-01-01T00:00:00Z"))
    write("out/n2/with/a.jsonl", stream("t", says="yes", at="2027-01-02T00:00:00Z"))
    score(SAYS_YES, options=["--layout", "{experiment}/{arm}/{case}.jsonl"])
    asked = {"arm": "without"}
    monkeypatch.setattr(Page, "asked", lambda _, key: asked.get(key))
    assert "eval.yaml on n1" in page_text("thresholds")
    asked["experiment"] = "n2"
    assert all("meets these filters" in page_text(name) for name in ("thresholds", "delta", "runs"))
    asked = {"model": api.open().sql("SELECT min(model) FROM runs").item()}
    assert "Of the filtered runs only" in page_text("thresholds")


def test_an_explorer_outlives_a_label_but_not_new_runs():
    runs("out", a="yes")
    score(SAYS_YES)
    store = api.open()
    first = store.explorer("eval.yaml")
    store.label("a", "yes", "fail")
    assert store.explorer("eval.yaml") is first and first.agreements(Filters())[0].agreement == 0
    runs("out", b="no")
    score(SAYS_YES)
    assert store.explorer("eval.yaml").runs(Filters(), result="failed a judge").total == 1


def test_the_labs_yaml_is_the_judge_that_was_tried():
    runs("out", a="yes", b="no")
    score({"name": "cheap", "builtin": "cost_budget", "arguments": {"max_cost_usd": 0.05}, "weight": 2})
    store = api.open()
    lab = store.explorer("eval.yaml").lab()
    edited = lab.source("cheap").text.replace("$max_cost_usd", "($max_cost_usd * 10)")
    tried = lab.trial("cheap", edited, Filters())
    assert tried.moves == [("fail", "pass", 2)]
    write("eval.yaml", "judges:\n" + lab.as_yaml("cheap", edited))
    assert store.judge("eval.yaml", try_out=True).flips == tried.flips


def test_the_lab_masks_a_judges_secrets_and_still_judges_with_them():
    first, second = "sk-ant-" + "a1" * 10, "sk-ant-" + "b2" * 10
    runs("out", a=first, b=second, c=second)
    score({"name": "leak", "sql": f"SELECT run_id, final_text <> '{first}' AS value FROM runs -- '{second}'"})
    lab = api.open().explorer("eval.yaml").lab()
    edited = lab.source("leak").text.replace("#1", "#2")
    assert "sk-ant" not in edited + lab.as_yaml("leak", edited)
    assert sorted(lab.trial("leak", edited, Filters()).moves) == [("fail", "pass", 1), ("pass", "fail", 2)]


def test_the_lab_offers_no_call_whose_price_is_unknown(model):
    server = model(lambda request: {"rationale": "scripted", "passed": True})
    runs("out", a="yes")
    score({"name": "tone", "feedback_type": "bool", "model": "claude-unheard-of", "llm_rubric": "Old rubric"})
    lab = api.open().explorer("eval.yaml").lab()
    with pytest.raises(api.RejudgeError, match="price of claude-unheard-of is unknown"):
        lab.forecast("tone", "A new rubric", Filters())
    assert len(server.requests) == 1


def test_the_lab_spends_nothing_unless_allowed(model):
    server = model(lambda request: {"rationale": "scripted", "passed": "new" in request["system"] + request["text"]})
    runs("out", a="yes", b="no")
    score({"name": "tone", "feedback_type": "bool", "model": "claude-sonnet-4-5", "llm_rubric": "Old rubric"})
    lab = api.open().explorer("eval.yaml").lab()
    assert lab.trial("tone", "A new rubric", Filters()).errors == 2
    calls = lab.forecast("tone", "A new rubric", Filters())
    assert (calls.least.calls, len(server.requests)) == (2, 2)
    assert lab.trial("tone", "A new rubric", Filters(), calls.most.most_usd).moves == [("fail", "pass", 2)]
    write("eval.yaml", "judges:\n" + lab.as_yaml("tone", "A new rubric"))
    assert api.open().judge("eval.yaml").model_calls == 0
