import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from rejudge.suites.plugin_eval.patterns import glob_matches, matches
from tests.conftest import rejudge, report, sql, write
from tests.model_server import ModelServer

MAIN = "2027-01-04T01-24-28-606Z"


@pytest.fixture(autouse=True)
def temp(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    return tmp_path / "temp"


@pytest.fixture
def model(monkeypatch):
    with ModelServer(lambda request: {"rationale": "scripted", "passed": True}) as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def recorded(shared):
    return shared / "plugin-eval/recorded"


def result_of(recorded, name):
    return recorded / "shipnote/evals/results" / name


def recorded_runs(folder):
    for case in json.loads((folder / "aggregate-result.json").read_text())["cases"]:
        for arm, runs in case["arms"].items():
            yield from (((case["name"], arm, trial), case, run) for trial, run in enumerate(runs, 1))


def stored(experiment):
    rows = sql(
        f"""SELECT case_id, arm, trial, judge, v.status, recorded_by FROM verdicts v JOIN runs USING (run_id)
        JOIN verdict_history USING (run_id, judge, judge_version) WHERE experiment = '{experiment}'"""
    )
    return {row[:4]: row[4:] for row in rows}


def assert_same_case_scores(reported, folder):
    scores = {}
    for (name, arm, _), _, run in recorded_runs(folder):
        if not run["error"] or "maximum number of turns" in run["error"]:
            scores.setdefault((name, arm), []).append(run["score"])
    assert {(one["case_id"], one["arm"]): one["score"] for one in reported["cases"]} == pytest.approx(
        {key: sum(own) / len(own) for key, own in scores.items()}
    )


def test_recomputed_verdicts_and_scores_equal_the_recorded(recorded, model):
    assert report("score", recorded / "shipnote", recorded)["experiment"] == "single-arm"
    assert sql("SELECT count(DISTINCT experiment), count(*) FROM runs") == [(3, 58)]
    compared = 0
    for name in (MAIN, "single-arm"):
        ours = stored(name)
        for key, case, run in recorded_runs(result_of(recorded, name)):
            types = {grader["name"]: grader["type"] for grader in case["graders"]}
            for verdict in run["graders"]:
                by = "claude plugin eval" if types[verdict["name"]] in ("llm", "baseline") else None
                assert ours[*key, verdict["name"]] == ("pass" if verdict["passed"] else "fail", by), (key, verdict)
                compared += 1
        assert_same_case_scores(
            report("report", recorded / "shipnote", "--experiment", name), result_of(recorded, name)
        )
    assert compared == 182
    assert not model.requests
    assert sql("SELECT count(*) FROM verdicts WHERE judge = 'answer_key_leak' AND status = 'fail'") == [(0,)]
    assert sorted(sql("SELECT failure_code FROM runs WHERE outcome <> 'completed'")) == [("api_error",), ("timeout",)]
    rejudge("report", recorded / "shipnote", "--experiment", MAIN, status=1)
    rejudge("report", recorded / "shipnote/evals", "--experiment", "single-arm", status=0)
    rejudge("report", recorded / "shipnote", "--experiment", "cost-ceiling", status=3)
    assert sql("SELECT count(DISTINCT suite) FROM verdicts") == [(1,)]


def test_each_completed_run_has_its_recorded_score(recorded):
    """One trial of each case at a time, so that a case's score is that run's."""
    rejudge("ingest", recorded)
    runs = list(recorded_runs(result_of(recorded, MAIN)))
    plugin = shutil.copytree(recorded / "shipnote", "shipnote", copy_function=shutil.copyfile)
    Path(plugin).chmod(0o755)
    for trial in (1, 2, 3):
        write("shipnote/rejudge.yaml", f"runs: trial = {trial}\njudges: []\n")
        rejudge("judge", plugin)
        cases = report("report", plugin, "--experiment", MAIN)["cases"]
        ours = {(one["case_id"], one["arm"], trial): one["score"] for one in cases if one["score"] is not None}
        assert len(ours) >= 15
        assert ours == pytest.approx({key: run["score"] for key, _, run in runs if key in ours})


def test_traces_may_come_and_go(recorded, model):
    plugin, result = recorded / "shipnote", result_of(recorded, MAIN)
    assert_same_case_scores(report("score", plugin, result), result)
    assert stored(MAIN)["bumps-version", "with", 1, "no-new-files"] == ("pass", "claude plugin eval")
    for paths in ([result, recorded / "kept"], [result]):
        rejudge("score", plugin, *paths)
        assert stored(MAIN)["bumps-version", "with", 1, "no-new-files"] == ("pass", None)
        assert sql(f"SELECT name, runs FROM experiments WHERE name ^@ '{MAIN}'") == [(MAIN, 48)]
    assert not model.requests


@pytest.mark.parametrize("name", [MAIN, "single-arm", "single-arm/aggregate-result.json"])
def test_a_result_is_its_own_suite(recorded, name):
    folder = result_of(recorded, name.partition("/")[0])
    assert_same_case_scores(report("score", result_of(recorded, name)), folder)
    assert_same_case_scores(report("score", result_of(recorded, name), recorded, "--experiment", folder.name), folder)


def test_a_skipped_grader_is_recorded_as_an_error(recorded):
    rejudge("score", result_of(recorded, "cost-ceiling"), status=3)
    assert sql("SELECT status FROM verdict_history WHERE reason = 'skipped: cost ceiling'") == [("error",)]
    assert stored("cost-ceiling")["explains-versioning", "without", 1, "gives-reason"] == ("missing", None)


def test_edits_and_additions_judge_the_stored_runs(recorded, model):
    shutil.copytree(recorded / "shipnote", "shipnote", copy_function=shutil.copyfile)
    Path("shipnote").chmod(0o755)
    rejudge("score", "shipnote", "shipnote", recorded / "kept")
    write("shipnote/rejudge.yaml", "judges:\n  - name: short\n    check: return len(outputs['final_text']) < 9000\n")
    write("shipnote/evals/explains-versioning/graders/gives-reason.md", "---\ntype: llm\n---\nIt says {{ why }}.")
    rejudge("judge", "shipnote/evals", status=0)
    assert model.requests
    assert all("It says {{ why }}." in request["text"] for request in model.requests)
    assert stored(MAIN)["explains-versioning", "without", 1, "gives-reason"] == ("pass", None)
    assert stored(MAIN)["files-ticket", "with", 1, "short"] == ("pass", None)
    assert stored("cost-ceiling")["explains-versioning", "with", 1, "gives-reason"] == ("missing", None)


def test_public_suites_load(shared):
    public = shared / "plugin-eval/public"
    suites = [one for one in public.iterdir() if one.is_dir()]
    assert len(suites) == 3
    for suite in suites:
        assert "No runs found" in rejudge("judge", suite, status=2).err
    scores = report("score", public / "skill-eval-harness", *public.glob("*/aggregate-result*.json"))["cases"]
    assert {one["arm"]: one["score"] for one in scores} == {"with": 1, "without": 0}


def plugin(files="", **graders):
    write("plugin/evals/one/prompt.md", "Do it.")
    write("plugin/evals/one/case.yaml", f"schema_version: '1.1'\nname: one\n{files}")
    for name, keys in graders.items():
        write(f"plugin/evals/one/graders/{name}.md", f"---\n{keys}\n---\n")


def result(trace_path, graders=(), verdicts=()):
    run = {"error": None, "tracePath": str(trace_path), "graders": list(verdicts)}
    case = {"name": "one", "dir": "evals/one", "graders": list(graders), "arms": {"with": [run]}}
    write(
        "plugin/evals/results/r/aggregate-result.json", json.dumps({"schemaVersion": 1, "suite": {}, "cases": [case]})
    )


def kept(parent, calls=(), files=()):
    folder = parent / "claude-eval-abc123"
    records = [{"type": "system", "subtype": "init", "session_id": "s"}]
    for id, (tool, input, output) in enumerate(calls):
        use = {"type": "tool_use", "id": f"t{id}", "name": tool, "input": input}
        records.append({"type": "assistant", "message": {"id": f"m{id}", "content": [use]}})
        returned = {"type": "tool_result", "tool_use_id": f"t{id}", "content": output}
        records.append({"type": "user", "message": {"content": [returned]}})
    records.append({"type": "assistant", "message": {"id": "last", "content": [{"type": "text", "text": "Done."}]}})
    records.append({"type": "result", "subtype": "success", "total_cost_usd": 0, "result": "Done."})
    write(folder / "out/trace.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    for name, content in dict(files).items():
        write(folder / "sealed/home/cwd" / name, content)
    return folder / "out/trace.jsonl"


def statuses():
    return dict(sql("SELECT judge, status FROM verdicts WHERE judge <> 'answer_key_leak'"))


def test_a_sealed_workspace_is_missing_until_opened(temp, monkeypatch):
    plugin(made="type: file_exists\npath: a.md", said="type: regex\npattern: Done")
    result(kept(temp, files={"a.md": "A"}))
    listing = os.scandir

    def refusing(path):
        if str(path).endswith("/sealed"):
            raise PermissionError(13, "Permission denied")
        return listing(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        assert f"chmod 700 {temp}/claude-eval-*/ " in rejudge("score", "plugin", status=3).err
    assert statuses() == {"made": "missing", "said": "pass"}
    rejudge("score", "plugin", status=0)
    assert sql("SELECT name, runs FROM experiments") == [("r", 1)]


def test_a_trace_path_is_never_followed(temp, tmp_path):
    plugin(said="type: regex\npattern: Done")
    result(trace := kept(tmp_path / "elsewhere"))
    (temp / "claude-eval-abc123").symlink_to(trace.parents[1])
    assert "found no trace of 1 run" in rejudge("score", "plugin", status=3).err
    rejudge("score", "plugin", "plugin", tmp_path / "elsewhere", status=0)
    assert sql("SELECT count(*) FROM runs") == [(1,)]


def test_created_files_leave_out_the_scaffold(temp):
    exists = {name: f"type: file_exists\npath: {name}" for name in ("seeded", "written", "either", "known")}
    plugin("context: {scaffold_script: seed.sh}", **exists)
    calls = [
        ("Read", {"file_path": "/t/home/cwd/seeded"}, "1"),
        ("Bash", {"command": "make"}, ""),
        ("Write", {"file_path": "/t/home/cwd/written"}, "File created successfully"),
    ]
    known = {"name": "known", "type": "file_exists", "config": {"path": "known"}}
    result(kept(temp, calls, dict.fromkeys(exists, "x")), [known], [{"name": "known", "passed": True}])
    rejudge("score", "plugin")
    assert statuses() == {"seeded": "fail", "written": "pass", "either": "missing", "known": "pass"}


def test_a_model_is_shown_images_and_the_whole_reference(temp, model):
    on_file = "type: llm\ncriteria: Fine.\nfocus: {source: file, path: %s}"
    compared = "type: baseline\ncriteria: Fine.\nbaseline_file: good.jsonl"
    plugin(image=on_file % "a.png", binary=on_file % "a.bin", absent=on_file % "no", compared=compared)
    write("plugin/evals/one/good.jsonl", "".join(f'{{"line":{number}}}\n' for number in range(60)))
    result(kept(temp, files={"a.png": b"\x89PNG\r\n", "a.bin": b"\0\1"}))
    rejudge("score", "plugin", status=1)
    assert statuses() == {"image": "pass", "binary": "error", "absent": "fail", "compared": "pass"}
    assert any(request["images"] for request in model.requests)
    assert any('{"line":30}' in request["text"] for request in model.requests)


def test_reading_a_grader_passes_nothing(temp):
    plugin(said="type: regex\npattern: Done")
    result(kept(temp, [("Read", {"file_path": "/p/evals/one/graders/said.md"}, "pattern: Done")]))
    rejudge("score", "plugin", status=1)


def test_a_case_is_a_suite_too(temp):
    plugin(said="type: regex\npattern: Done")
    write("plugin/evals/two/prompt.md", "It has no grader.")
    result(kept(temp))
    for given in ("plugin/evals/one", "plugin/evals/one/prompt.md"):
        rejudge("score", given, status=0)
    assert "two/prompt.md:1: the case has no grader" in rejudge("score", "plugin", status=2).err


def test_load_errors_come_together_with_their_lines():
    plugin(
        "graders:\n  - {name: twice, type: file_exists, path: a}\n",
        twice="type: file_exists\npath: a",
        light="type: tool_used\ntool: Read\nweight: 0",
        aimed="type: llm\ncriteria: x\ntarget: trace",
        flagged="type: regex\npattern: a\nflags: x\nmatch: all\narm: one",
        typed="type: script",
        bare="type: tool_used",
        broken="type: [",
    )
    write("plugin/evals/one/prompt.md", "---\nschema_version: '2.0'\nmax_turn: 3\n---\nDo it.")
    said = rejudge("score", "plugin", status=2).err
    for expected in (
        "twice.md:1: the case already has",
        "light.md:4: 'weight'",
        "aimed.md:4: unknown key 'target'",
        "flagged.md:4: 'flags'",
        "flagged.md:5: 'match'",
        "flagged.md:6: 'arm'",
        "typed.md:2: 'type'",
        "bare.md:2: a grader of type tool_used needs 'tool'",
        "broken.md:3: not valid YAML",
        "prompt.md:2: schema_version 2.0",
        "prompt.md:3: unknown key 'max_turn'. Did you mean 'max_turns'?",
    ):
        assert expected in said


def test_traps_are_warned_of(temp):
    traps = {
        "capped": ("type: tool_used\ntool: Read\nmax: 0", "can never pass"),
        "free": ("type: tool_used\ntool: Read\nmin: 0", "can never fail"),
        "quiet": ("type: tool_used\ntool: Skill\nmin: 0\nmax: 0", "is not scored"),
        "task": ("type: tool_used\ntool: Task", "matches no call"),
        "python": ("type: regex\npattern: (?i)done", "can never pass: /(?i)done/ is not a JavaScript regex"),
        "anchor": ("type: regex\npattern: '\\ADone'", "has \\A"),
        "empty": ("type: regex\npattern: 'a|'", "can never fail"),
        "braces": ("type: file_exists\npath: '*.{md,txt}'", "takes {a,b}"),
        "mocks": ("type: regex\npattern: a\ntarget: mock_calls", "can never pass"),
    }
    plugin(fine="type: regex\npattern: '^(?!.*sorry)'", **{name: keys for name, (keys, _) in traps.items()})
    result(kept(temp))
    said = rejudge("score", "plugin").err
    for name, (_, warning) in traps.items():
        assert f"grader '{name}' {warning}" in said
    assert "'fine'" not in said
    assert statuses()["python"] == "error"


@pytest.mark.parametrize(
    ("pattern", "flags", "text", "found"),
    [
        (r"\d", "", "٣3", ["3"]),
        (r"a$", "", "a\n", []),
        (r"a$", "m", "a\n", ["a"]),
        (r"(?<n>é)\k<n>", "", "ééé", ["éé"]),
        (r"\p{Lu}", "u", "aÉ", ["É"]),
        (r"a", "y", "aaba", ["a", "a"]),
        (r"a", "gi", "Aa", ["A", "a"]),
    ],
)
def test_regexes_are_javascript(pattern, flags, text, found):
    assert list(matches(pattern, flags, text)) == found


def test_globs():
    for glob, path in [("**/a.*", "a.md"), ("**/a.*", ".x/y/a.md"), ("x/**", "x/y/z"), ("?.md", "a.md")]:
        assert glob_matches(glob, path)
    for glob in ["*.md", "./x/a.md", "x", "x/{a,b}.md", "x/[ab].md", "x/A.md", "x?a.md"]:
        assert not glob_matches(glob, "x/a.md")
