"""Which runs are the same, and which experiment they belong to. Stored data depends on each of these rules."""

import shutil
from pathlib import Path

from rejudge.schemas.tables import TABLES
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from tests.conftest import rejudge, report, sql, store_files, verdicts, write
from tests.traces import runs, stream

SAYS_YES = """
judges: [{name: yes_, sql: "SELECT run_id, final_text = 'yes' AS value FROM runs"}]
thresholds: {yes_: {min_pass_rate: 1}}
"""


def experiments():
    return dict(sql("SELECT name, runs FROM experiments"))


def test_the_same_folder_again_moved_or_renamed_adds_nothing():
    runs("out", a="yes", b="no")
    rejudge("ingest", "out", status=0)
    before = store_files()
    rejudge("ingest", "out", status=0)
    shutil.move("out", "elsewhere")
    Path("elsewhere/a.jsonl").rename("elsewhere/renamed.jsonl")
    rejudge("ingest", "elsewhere", status=0)
    rejudge("ingest", "elsewhere/b.jsonl", status=0)
    assert store_files() == before


def test_new_files_join_the_experiment_even_after_a_move():
    runs("out", a="yes")
    rejudge("ingest", "out")
    shutil.move("out", "moved")
    runs("moved", b="yes")
    rejudge("ingest", "moved")
    assert experiments() == {"out": 2}


def test_a_replaced_trace_starts_an_experiment_of_all_files_present():
    write("eval.yaml", SAYS_YES)
    runs("out", a="yes", b="yes")
    rejudge("score", "eval.yaml", "out", status=0)
    runs("out", b="no")
    assert report("score", "eval.yaml", "out")["experiment"] == "out@2"
    assert experiments() == {"out": 2, "out@2": 2}
    assert sql("SELECT count(DISTINCT run_id), count(*) FROM runs") == [(3, 4)]
    assert sql("SELECT count(*) FROM verdict_history") == [(3,)]
    rejudge("report", status=1)
    rejudge("report", "--experiment", "out", status=0)


def test_a_night_that_left_only_an_empty_trace_is_not_last_nights_experiment():
    write("eval.yaml", SAYS_YES.replace("min_pass_rate: 1", "min_pass_rate: 0.5"))
    write("out/a/trace.jsonl", stream("a", says="yes"))
    write("out/b/trace.jsonl", "")
    rejudge("score", "eval.yaml", "out", status=0)
    shutil.rmtree("out/a")
    rejudge("score", "eval.yaml", "out", status=3)


def test_a_trace_that_grew_supersedes_itself_and_its_earlier_copy_changes_nothing():
    whole = stream("s", reads=["a.md"])
    write("out/a.jsonl", whole[: len(whole) // 2])
    shutil.copytree("out", "backup")
    rejudge("ingest", "out")
    assert sql("SELECT failure_code FROM runs") == [("truncated",)]
    write("out/a.jsonl", whole)
    assert "1 updated" in rejudge("ingest", "out").out
    rejudge("ingest", "backup")
    assert sql("SELECT experiment, outcome, trial FROM runs") == [("out", "completed", 1)]
    assert sql("SELECT count(*) FROM tool_calls") == [(1,)]


def test_an_empty_trace_did_not_grow_it_was_replaced():
    write("out/a/trace.jsonl", "")
    rejudge("ingest", "out")
    write("out/a/trace.jsonl", stream("s"))
    rejudge("ingest", "out")
    assert experiments() == {"out": 1, "out@2": 1}


def test_output_files_that_arrive_later_join_their_run_and_deleting_them_loses_nothing():
    write("out/a/trace.jsonl", stream("s"))
    rejudge("ingest", "out")
    write("out/a/answer.md", "42")
    rejudge("ingest", "out")
    Path("out/a/answer.md").unlink()
    rejudge("ingest", "out")
    assert sql("SELECT experiment, path FROM runs JOIN artifacts USING (run_id)") == [("out", "answer.md")]


def test_two_byte_identical_trials_both_count():
    for trial in (1, 2):
        write(f"out/a-r{trial}.json", stream("same"))
    rejudge("ingest", "out", "--layout", "{case}-r{trial}.json")
    assert sql("SELECT count(DISTINCT run_id), list(trial ORDER BY trial) FROM runs") == [(2, [1, 2])]


def test_a_layout_corrects_guessed_labels_but_a_guess_never_undoes_a_layout():
    write("out/with/a-r0.json", stream("s"))
    for options in ((), ("--layout", "{arm}/{case}-r{trial}.json"), ()):
        rejudge("ingest", "out", *options, status=0)
    assert sql("SELECT experiment, case_id, arm, trial FROM runs") == [("out", "a", "with", 1)]


def test_reruns_keep_their_trial_numbers_when_an_earlier_name_arrives():
    for stamp in ("9", "1"):
        write(f"out/a.{stamp}.jsonl", stream(stamp))
        rejudge("ingest", "out", "--layout", "{case}.*.jsonl")
    assert sql("SELECT session_id, trial FROM runs ORDER BY trial") == [("9", 1), ("1", 2)]


def test_the_last_attempt_counts_for_scores_and_all_for_reliability():
    write("eval.yaml", SAYS_YES)
    write("out/a-1.jsonl", stream("first", finished=False))
    write("out/a-2.jsonl", stream("second", says="yes"))
    result = report("score", "eval.yaml", "out", "--layout", "{case}-{attempt}.jsonl")
    assert (result["gate"]["decision"], result["arms"][0]["reliability"]) == ("pass", 0.5)


def test_a_reused_baseline_run_serves_two_experiments():
    for night in ("monday", "tuesday"):
        write(f"{night}/without/a.jsonl", stream("baseline"))
        write(f"{night}/with/a.jsonl", stream(night))
        rejudge("ingest", night, "--layout", "{arm}/{case}.jsonl")
    assert sql("SELECT count(DISTINCT run_id), count(DISTINCT experiment) FROM runs WHERE arm = 'without'") == [(1, 2)]


def test_a_parent_folder_leaves_its_ingested_subfolders_their_own_experiments():
    runs("all/monday", a="yes")
    rejudge("ingest", "all/monday")
    rejudge("ingest", "all")
    assert experiments() == {"monday": 1}


def test_a_subfolder_of_an_ingested_folder_gets_its_own_case_names():
    runs("all/monday", a="yes")
    runs("all/tuesday", a="no")
    for path in ("all", "all/tuesday"):
        rejudge("ingest", path)
    assert sql("SELECT case_id FROM runs WHERE experiment = 'tuesday'") == [("a",)]


def test_score_gates_only_the_files_that_it_was_given():
    write("eval.yaml", SAYS_YES)
    runs("out", a="yes", b="no")
    rejudge("score", "eval.yaml", "out", status=1)
    rejudge("score", "eval.yaml", "out/a.jsonl", status=0)


def test_score_gates_the_newest_experiment_by_run_start():
    write("eval.yaml", SAYS_YES)
    write("all/a-new/x.jsonl", stream("new", says="no", at="2027-01-02T00:00:00Z"))
    write("all/z-old/x.jsonl", stream("old", says="yes", at="2027-01-02T01:00:00+02:00"))
    assert report("score", "eval.yaml", "all", "--layout", "{experiment}/{case}.jsonl")["experiment"] == "a-new"


def test_a_suite_is_its_path_from_the_project_wherever_the_command_runs(monkeypatch):
    Path(".git").mkdir()
    write("evals/docs.yaml", SAYS_YES)
    write("named.yaml", SAYS_YES + "id: mine")
    runs("out", a="yes")
    rejudge("ingest", "out")
    rejudge("score", "named.yaml", "out", status=0)
    monkeypatch.chdir("evals")
    rejudge("score", "docs.yaml", "../out", status=0)
    assert sql("SELECT suite FROM verdicts ORDER BY 1") == [("evals/docs.yaml",), ("mine",)]


def test_two_projects_that_share_a_store_keep_their_suites_apart(monkeypatch, tmp_path):
    for name in ("one", "two"):
        monkeypatch.chdir(write(tmp_path / name / "eval.yaml", f"name: {name}{SAYS_YES}").parent)
        runs(name, a="yes")
        assert "Judged 1 run" in rejudge("score", "eval.yaml", name, status=0).err


def test_a_suite_can_pick_stored_runs():
    runs("out", a="yes", b="no")
    rejudge("ingest", "out")
    write("eval.yaml", SAYS_YES)
    assert "runs:" in rejudge("judge", "eval.yaml", status=2).err
    for picked, status in (("a", 0), ("b", 1)):
        write("eval.yaml", SAYS_YES + f"runs: case_id = '{picked}'")
        rejudge("score", "eval.yaml", status=status)
        assert list(verdicts("yes_")) == [picked]


def test_a_reverted_judge_computes_nothing_and_shows_the_first_version():
    runs("out", a="yes")
    for wanted, computed, status in (("yes", 1, "pass"), ("no", 1, "fail"), ("yes", 0, "pass")):
        write("eval.yaml", SAYS_YES.replace("'yes'", f"'{wanted}'"))
        assert f"{computed} verdict" in rejudge("score", "eval.yaml", "out").err
        assert verdicts("yes_") == {"a": status}
    assert sql("SELECT count(*) FROM verdict_history") == [(2,)]


def test_report_uses_the_files_version_and_the_views_the_last_applied():
    runs("out", a="yes")
    write("eval.yaml", SAYS_YES)
    rejudge("score", "eval.yaml", "out", status=0)
    write("eval.yaml", SAYS_YES.replace("'yes'", "'no'"))
    before = store_files()
    assert "not yet judged" in rejudge("report", "eval.yaml", status=3).out
    rejudge("report", status=0)
    assert store_files() == before


KEYED = """
dataset: {path: cases}
judges:
  - {name: python, check: 'return outputs["conversation"] == annotations["answer"]'}
  - name: query
    sql: SELECT run_id, final_text = (annotations ->> 'answer') AS value FROM runs JOIN cases USING (case_id)
"""


def by_experiment():
    return dict(sql("SELECT experiment, list(DISTINCT status) FROM verdicts JOIN runs USING (run_id) GROUP BY ALL"))


def test_editing_a_key_judges_again_but_a_run_of_an_older_task_keeps_its_last_key():
    write("eval.yaml", KEYED)
    write("cases/a/input.yaml", "prompt: 2 + 2")
    write("cases/a/annotations.yaml", "answer: five")
    runs("monday", a="four")
    rejudge("score", "eval.yaml", "monday")
    write("cases/a/annotations.yaml", "answer: four")
    write("cases/a/input.yaml", "# Only a comment is new.\nprompt: '2 + 2'")
    rejudge("judge", "eval.yaml")
    assert by_experiment() == {"monday": ["pass"]}

    write("cases/a/input.yaml", "prompt: 3 + 3")
    write("cases/a/annotations.yaml", "answer: six")
    runs("tuesday", a="six")
    rejudge("score", "eval.yaml", "tuesday", "--force")
    assert by_experiment() == {"monday": ["pass"], "tuesday": ["pass"]}
    assert "keep its last answer key" in rejudge("report", "--experiment", "monday").out

    write("late/a/trace.jsonl", stream("late", says="four"))
    write("late/a/input.yaml", "prompt: 2 + 2\n")
    rejudge("score", "eval.yaml", "late")
    assert by_experiment()["late"] == ["pass"]


def test_moving_a_misplaced_key_to_the_annotations_changes_no_verdict():
    write("eval.yaml", "dataset: {path: cases}\njudges: [{name: docs, builtin: consulted_docs}]")
    write("cases/a/input.yaml", "prompt: hi\nexpected_files: docs/a.md")
    write("out/a.jsonl", stream("s", reads=["docs/a.md"]))
    assert "move it to annotations.yaml" in rejudge("score", "eval.yaml", "out", status=0).err
    write("cases/a/input.yaml", "prompt: hi")
    write("cases/a/annotations.yaml", "expected_files: docs/a.md")
    judged = rejudge("judge", "eval.yaml")
    assert ("0 verdicts computed" in judged.out, judged.err, verdicts("docs")) == (True, "", {"a": "pass"})


def test_a_tombstone_hides_its_run_from_every_view():
    write("eval.yaml", SAYS_YES)
    runs("out", a="yes", b="no")
    rejudge("score", "eval.yaml", "out")
    [(run_id,)] = sql("SELECT run_id FROM runs WHERE case_id = 'b'")
    with Database(Folder.locate()) as db:
        db.stage("tombstones", TABLES["tombstones"].from_dicts([{"run_id": run_id}]))
        db.commit("forget")
    rejudge("ingest", "out")
    for view in ("runs", "events", "verdicts", "verdict_history"):
        assert sql(f"SELECT count(DISTINCT run_id) FROM {view}") == [(1,)]


def test_files_given_by_a_wildcard_across_folders_are_all_gated():
    write("eval.yaml", SAYS_YES)
    runs("out/first", a="no")
    runs("out/last", a="yes")
    result = report("score", "eval.yaml", *sorted(Path().glob("out/*/*.jsonl")))
    assert (result["experiment"], result["gate"]["decision"], result["judges"][0]["n"]) == ("out", "fail", 2)


def test_a_folder_that_is_back_to_an_earlier_state_is_the_newest_again():
    write("eval.yaml", SAYS_YES)
    for says, status in (("no", 1), ("yes", 0), ("no", 1)):
        runs("out", a=says)
        rejudge("score", "eval.yaml", "out", status=status)
        rejudge("report", status=status)
    assert experiments() == {"out": 1, "out@2": 1}


def test_a_renamed_trace_gets_its_new_case_and_a_deleted_one_leaves_the_gate_but_not_the_store():
    write("eval.yaml", SAYS_YES)
    runs("out", typo="yes", b="no")
    rejudge("score", "eval.yaml", "out", status=1)
    Path("out/typo.jsonl").rename("out/a.jsonl")
    Path("out/b.jsonl").unlink()
    assert "The stored experiment has more" in rejudge("score", "eval.yaml", "out", status=0).out
    assert verdicts("yes_") == {"a": "pass", "b": "fail"}
