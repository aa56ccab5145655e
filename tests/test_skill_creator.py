import json
from statistics import mean

import pytest

from tests.conftest import rejudge, report, sql, tsv, write
from tests.model_server import ModelServer

WORKSPACE = "sorter-workspace"


def means(result):
    arms = {case["arm"] for case in result["cases"]}
    return {arm: mean(case["score"] for case in result["cases"] if case["arm"] == arm) for arm in arms}


def run(place, graded=None, answer="a, b, c", **timing):
    folder = f"{WORKSPACE}/{place}"
    write(f"{folder}/outputs/answer.md", answer)
    write(f"{folder}/timing.json", json.dumps(timing))
    if graded is not None:
        listed = [{"text": text, "passed": passed, "evidence": "seen"} for text, passed in graded]
        write(f"{folder}/grading.json", json.dumps({"expectations": listed}))


def evals(*listed):
    write("sorter/evals/evals.json", json.dumps({"skill_name": "sorter", "evals": listed}))


@pytest.fixture
def model(monkeypatch):
    with ModelServer(lambda request: {"rationale": "read", "passed": "a, b, c" in request["text"]}) as server:
        for name, value in server.env("openai").items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_recorded_workspaces(shared, model, monkeypatch, tmp_path):
    recorded = shared / "rubric/recorded/skill-creator"
    for row in tsv(recorded / "expected.tsv"):
        monkeypatch.setenv("REJUDGE_STORE", str(tmp_path / row["scenario"]))
        rates = means(rejudge("score", recorded / row["scenario"] / "input", "--format", "json", status=0).json)
        tokens = dict(sql("SELECT arm, avg(tokens) FROM runs GROUP BY arm"))
        baseline = next((arm for arm in rates if arm != "with_skill"), None)
        deltas = ("null", "null")
        if baseline:
            deltas = f"{rates['with_skill'] - rates[baseline]:+.2f}", f"{tokens['with_skill'] - tokens[baseline]:+.0f}"
        assert deltas == (row["right_pass_rate_delta"], row["right_tokens_delta"]), row["scenario"]
    assert not model.requests


@pytest.mark.parametrize(
    ("suite", "without", "runs"),
    [
        ("gke-upgrades-skill/workspace", 0.7759, 6),
        ("AI_PM_Skills/evals/workspace/iteration-1", 0.88, 20),
        ("AI_PM_Skills", 0.88, 20),
    ],
)
def test_the_public_workspaces(shared, model, suite, without, runs):
    result = rejudge("score", shared / "rubric/public/skill-creator" / suite, "--format", "json", status=0).json
    assert means(result) == {"with_skill": 1, "without_skill": pytest.approx(without, abs=5e-5)}
    assert sql("SELECT count(duration_ms), count(input_tokens) FROM runs WHERE outcome = 'completed'") == [(runs, 0)]
    assert not model.requests


def test_every_public_evals_file_loads(shared):
    public = shared / "rubric/public/skill-creator"
    for file in public.rglob("evals.json"):
        assert "No runs found" in rejudge("judge", file, status=2).err
    assert "grading.json" in rejudge("score", public / "roast-my-code/evals/iteration-2", status=2).err


def test_each_run_answers_to_its_own_grading(model):
    run("iteration-1/runs/eval-1/new_skill/run-0", [("Old wording", False)])
    run("iteration-2/eval-1-sorts/new_skill/run-1", [("Sorted", True), ("Sorted", False)], elapsed_ms=1500)
    run("iteration-2/eval-1-sorts/new_skill/run-2", [("Is sorted", True)])
    run("iteration-2/eval-1-sorts/old_skill/run-1", [("In order", False)])
    result = report("score", WORKSPACE)
    assert (result["experiment"], means(result)) == ("iteration-2", {"new_skill": 0.75, "old_skill": 0})
    assert sql("SELECT DISTINCT case_id, min(trial), max(duration_ms) FROM runs GROUP BY 1") == [("eval-1", 1, 1500)]
    assert "; 0 new" in rejudge("score", WORKSPACE, "--threshold", 0.7, status=0).err
    rejudge("report", WORKSPACE, "--threshold", 0.8, status=1)
    assert not model.requests


def test_only_a_reworded_or_ungraded_expectation_is_put_to_the_model(model):
    run("iteration-1/sorts/with_skill", [("Sorted", False), ("Short", True)])
    write(f"{WORKSPACE}/iteration-1/sorts/eval_metadata.json", '{"eval_id": 7}')
    run("iteration-1/sorts/without_skill", answer="c, a, b")
    write(f"{WORKSPACE}/iteration-1/sorts/without_skill/transcript.md", "I shuffled them.")
    evals({"id": 7, "prompt": "Sort these.", "expected_output": "Three letters", "assertions": ["Short", "Sorted"]})
    assert means(report("score", "sorter")) == {"with_skill": 0.5, "without_skill": 0}
    assert len(model.requests) == 2
    assert all(text in model.requests[0]["text"] for text in ("Sort these.", "Three letters", "I shuffled", "c, a, b"))
    assert "expectations" not in model.requests[0]["text"]

    evals({"id": 7, "prompt": "Sort these.", "expectations": ["Short", {"text": "Has no {{ 6 * 7 }}"}]})
    assert means(report("score", "sorter"))["with_skill"] == 1
    assert sum("Has no {{ 6 * 7 }}" in request["text"] for request in model.requests) == 2


def test_what_is_unknown_keeps_a_workspace_from_passing():
    run("iteration-1/eval-1/with_skill", [("Sorted", True)])
    run("iteration-1/eval-2/without_skill", [("Sorted", True)])
    assert "absent run" in rejudge("score", WORKSPACE, status=3).out
    run("iteration-1/eval-2/with_skill")
    assert "ANTHROPIC_API_KEY" in rejudge("score", WORKSPACE, status=3).err
    write(f"{WORKSPACE}/iteration-1/eval-2/with_skill/grading.json", '{"expectations": [')
    assert "grading.json cannot be used" in rejudge("score", WORKSPACE, "--no-llm", status=3).err
    run("iteration-1/eval-2/with_skill", [("Sorted", True)])
    rejudge("score", WORKSPACE, status=0)


@pytest.mark.parametrize(
    ("listed", "said"),
    [
        ([], "no evals"),
        ([{"id": 1, "expectations": ["x"]}], "no `prompt`"),
        ([{"id": 1, "prompt": "p", "expectation": ["x"]}], "Write 'expectations'"),
        ([{"id": 1, "prompt": "p", "expectations": "x"}], "should be a list"),
        ([{"id": 1, "prompt": "p", "expectations": ["x"]}] * 2, "another eval has this id"),
    ],
)
def test_a_faulty_evals_file_is_refused(listed, said):
    evals(*listed)
    assert said in rejudge("score", "sorter", status=2).err
