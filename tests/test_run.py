"""`rejudge run` with a command as the agent."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import rejudge as api
from rejudge.agents.interception import Interceptor
from rejudge.runner import schedule
from rejudge.schemas.work import Interception
from tests.conftest import rejudge, report, sql, verdicts, write
from tests.model_server import Text
from tests.running import commit, said, seen, shown, suite

RECORDS = """
import os, rejudge
with rejudge.Recorder() as run:
    run.message("assistant", "yes " + os.environ["REJUDGE_PROMPT"])
    run.end(cost_usd=0.25)
"""
COSTS = """mkdir -p output; echo '{"cost_usd": 0.3, "num_turns": 2}' > output/metrics.json; echo yes"""
TWO_ARMS = {"with": {"model": "x"}, "without": {}}


@pytest.fixture(autouse=True)
def own_temp(tmp_path, monkeypatch):
    (temp := tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temp))
    monkeypatch.setenv("NOTES", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(schedule, "FIRST_WAIT_SECONDS", 0.01)
    return temp


def test_from_a_suite_to_its_report_and_again(own_temp):
    write("CLAUDE.md", "Be good.")
    path = suite(RECORDS, cases="ab", trials=2, thresholds={"yes": {"min_pass_rate": 1}})
    commit()
    ran = rejudge("run", path, "-j", 2, "--model", "m", "--format", "json", status=0)
    assert "2 cases × 2 trials; 4 runs to do" in ran.err and ran.json["experiment"] == "demo"
    assert said() == {(case, "default", trial): f"yes ask {case}" for case in "ab" for trial in (1, 2)}
    assert sql("SELECT DISTINCT model, cost_usd, format FROM runs") == [("m", 0.25, "rejudge")]
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert sql("SELECT planned, commit, branch FROM experiments") == [(4, head, "trunk")]
    assert list(own_temp.glob("*/*")) == []

    again = api.open().run(path, cases="a", trials=1, tell=lambda _: None)
    assert (again.experiment, again.gate.decision) == ("demo@2", "pass")


def test_a_dry_run_starts_and_stores_nothing():
    path = suite('touch "$NOTES/ran"', cases=("one", "two", "three"))
    write("eval/cases/two/annotations.yaml", "tags: [slow]")
    write("eval/cases/three/annotations.yaml", "category: slow")
    rows = report("run", path, "--dry-run", "--tag", "slow", "--case", "t*", "--runs", 3)
    assert [(row["case_id"], row["to_run"]) for row in rows] == [("three", 3), ("two", 3)]
    assert not api.open().exists and not Path(os.environ["NOTES"], "ran").exists()


@pytest.mark.parametrize(
    ("keys", "flags", "message"),
    [
        ({}, ["--case", "b"], "no case matches 'b'"),
        ({}, ["--tag", "x"], "no case has the tag 'x'"),
        ({}, ["--arm", "x"], "There is no arm 'x'"),
        ({}, ["-j", "0"], "--jobs: Input should be greater"),
        ({}, ["--agent", "codx"], "Did you mean 'codex'?"),
        ({}, ["--real-server", "db"], "declares no server 'db'"),
        ({}, ["--against", "mian"], "no experiment or branch 'mian'"),
        ({}, ["--ablation", "with-without"], "no plugin, skill, CLAUDE.md or AGENTS.md to take away"),
        (
            {"execution": {"prompt": "{promt}"}},
            [],
            "Case a: its input has no value for {promt}. Did you mean 'prompt'?",
        ),
        ({"execution": {"prompt": "{{ input.x }}"}}, [], "Case a: its prompt cannot be filled in"),
        ({"execution": {"prompt": "x", "skill": "y"}}, [], "both a skill and a prompt"),
        ({"execution": {"timeout": "soon"}}, [], "'execution.timeout' should be a valid number"),
        ({"arms": {"b": {"modle": "x"}}}, [], "unknown key 'modle'. Did you mean 'model'?"),
        ({"outputs": [{"path": "../up"}]}, [], "should be a path inside the workspace"),
        ({"runner": {"plugin_dirs": ["gone"]}}, [], "there is no 'gone'"),
        ({"runner": {"command": "no-such-agent x"}}, [], "PATH has no such program"),
        ({"dataset": {}}, [], "there are no cases to run"),
        ({"hooks": {"before_all": [{"command": "echo no db >&2; exit 3"}]}}, [], "exit status 3. no db"),
    ],
)
def test_bad_input_costs_nothing(keys, flags, message):
    path = suite('touch "$NOTES/ran"', **keys)
    assert message in rejudge("run", path, *flags, status=2).err
    assert not Path(os.environ["NOTES"], "ran").exists()


def test_failures_are_tried_again_and_stay_on_record():
    agent = """
    case $REJUDGE_CASE in
        flaky) test -e "$NOTES/once" || { touch "$NOTES/once"; echo 'no route' >&2; exit 7; } ;;
        hangs) sleep 60 ;;
        garbled) echo nonsense > "$REJUDGE_TRACE" ;;
    esac
    echo yes
    """
    ran = rejudge(
        "run", suite(agent, ("flaky", "hangs", "garbled"), execution={"timeout": 0.7}), "--retries", 1, "-j", 3
    )
    assert ran.status == 3 and "no route Trying again." in ran.err
    assert sql("SELECT case_id, attempt, failure_code FROM runs ORDER BY ALL") == [
        ("flaky", 1, "crashed"),
        ("flaky", 2, None),
        ("garbled", 1, "bad_trace"),
        ("garbled", 2, "bad_trace"),
        ("hangs", 1, "timeout"),
        ("hangs", 2, "timeout"),
    ]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_loses_no_run_and_leaves_no_process(ending, tmp_path, own_temp):
    agent = f"""
    echo $REJUDGE_CASE >> "$NOTES/started"
    if [ $REJUDGE_CASE = b ] && [ ! -e "$NOTES/pids" ]; then
        {sys.executable} -c 'import os, subprocess; print(os.getppid(), subprocess.Popen(["sleep", "300"],
            start_new_session=True).pid)' > "$NOTES/draft"
        mv "$NOTES/draft" "$NOTES/pids"; sleep 300
    fi
    echo yes
    """
    path = suite(agent, "abc", hooks={"after_all": [{"command": 'touch "$NOTES/cleared"'}]})
    with subprocess.Popen([sys.executable, "-m", "rejudge", "run", path], stderr=subprocess.DEVNULL) as first:
        while not (tmp_path / "pids").exists():
            assert first.poll() is None
            time.sleep(0.02)
        left = [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()]
        assert "running already" in rejudge("run", path, status=2).err
        first.send_signal(ending)
    assert psutil.wait_procs(left, timeout=20)[1] == []
    assert (first.returncode, (tmp_path / "cleared").exists()) == ((-9, False) if ending == 9 else (130, True))

    assert "2 runs to do" in rejudge("run", path, status=0).err
    assert (tmp_path / "started").read_text().split() == ["a", "b", "b", "c"]
    assert sql("SELECT experiment, case_id, attempt FROM runs ORDER BY 2") == [("demo", case, 1) for case in "abc"]
    assert list(own_temp.glob("*/*")) == []


def test_max_cost_stops_in_time_and_the_same_command_goes_on():
    path = suite(COSTS, "abcde")
    ran = rejudge("run", path, "--max-cost", 1, "-j", 4, status=3)
    assert "Stopped with 2 runs to do" in ran.err
    assert sql("SELECT count(*), round(sum(cost_usd), 6), max(turns) FROM runs") == [(3, 0.9, 2)]
    assert "Resuming demo" in rejudge("run", path, "--max-cost", 1, status=0).err
    assert sql("SELECT experiment, count(*) FROM runs GROUP BY 1") == [("demo", 5)]


@pytest.mark.parametrize("thresholds", [{}, {"yes": {"min_pass_rate": 1}}])
def test_an_arm_that_max_cost_never_reached_is_no_pass(thresholds):
    path = suite(COSTS, arms={"one": {}, "two": {"model": "x"}}, thresholds=thresholds)
    assert "arm two has no runs" in rejudge("run", path, "--max-cost", 0.5, status=3).out


def test_max_cost_is_not_pretended_for_an_agent_that_reports_none():
    assert "reports no cost" in rejudge("run", suite("echo yes", "ab"), "--max-cost", 1, status=3).err
    assert len(said()) == 1


def test_an_unchanged_baseline_is_reused():
    skill = write(".claude/skills/folder/SKILL.md", "---\nname: greet\n---\nyes")
    agent = 'echo $REJUDGE_ARM >> "$NOTES/ran"; cat; echo; tail -n 1 .claude/skills/*/SKILL.md; true'
    path = suite(agent, "ab", execution={"skill": "greet", "arguments": "{prompt}"})
    ran = Path(os.environ["NOTES"], "ran")

    def baseline_runs(*flags):
        ran.write_text("")
        return rejudge("run", path, "--ablation", "with-without", "--format", "json", *flags), ran.read_text().count(
            "out"
        )

    first, made = baseline_runs()
    assert said()[("a", "with", 1)] == "/greet ask a\nyes" and said()[("a", "without", 1)] == "ask a" and made == 2
    skill.write_text(skill.read_text() + ", better")
    second, made = baseline_runs()
    assert made == 0 and "Reusing 2 runs of the baseline 'without' from greet" in second.err
    assert second.json["deltas"][0]["value"] == first.json["deltas"][0]["value"] == 1
    assert sql("SELECT count(*), count(DISTINCT run_id) FROM runs WHERE arm = 'without'") == [(4, 2)]
    write("eval/cases/a/input.yaml", "prompt: reworded")
    assert baseline_runs()[1] == 1
    assert baseline_runs("--model", "other")[1] == baseline_runs("--fresh")[1] == 2
    write("CLAUDE.md", "New rules.")
    assert baseline_runs()[1] == 2


def test_arms_change_the_model_the_files_and_the_prompt():
    write("docs/a.md", "x")
    write("AGENTS.md", "x")
    write("raw/b.md", "x")
    arms = {
        "docs": None,
        "raw": {
            "model": "small",
            "remove": ["docs/", "AGENTS.md"],
            "files": {"b.md": "raw/b.md"},
            "prompt": "Do {prompt}",
        },
    }
    agent = 'echo $REJUDGE_MODEL $REJUDGE_PROMPT $(find . -name "*.md" | sort)'
    rejudge("run", suite(agent, arms=arms, runner={"workspace_mode": "repo"}, models={"skill": "big"}))
    assert said() == {
        ("a", "docs", 1): "big ask a ./AGENTS.md ./docs/a.md ./raw/b.md",
        ("a", "raw", 1): "small Do ask a ./b.md ./raw/b.md",
    }


def test_no_workspace_holds_the_key_or_what_an_earlier_run_did():
    for name in ("src/app.py", "src/old.py", "secret/k.txt", "CLAUDE.local.md", ".env", "oracle.sh", "last.json"):
        write(name, "KEY" if name[:3] != "src" else "code")
    write(".gitignore", ".env\nbuild/\n")
    write("cases/a/annotations.yaml", "answer: KEY")
    os.symlink(Path("cases").resolve(), "link-to-key")
    os.symlink(Path("src/app.py").resolve(), "link-to-code")
    os.symlink("..", "up")
    agent = """
    grep -Rl 'K[E]Y' . ; git log -p --all | grep 'K[E]Y'; git status --short; cat src/*; echo; ls
    echo mine > link-to-code; rm src/old.py; mkdir -p build new/deep; touch build/x new/deep/y .gitignore
    git add -A; git -c user.name=a -c user.email=a@b commit -qm mine
    """
    judges = [{"name": "oracle", "command": "sh oracle.sh"}, seen("modified_files"), seen("record")]
    keys = {"permissions": {"deny": [{"path": "secret/"}]}, "judges": judges, "trials": 3}
    path = suite(agent, path="eval.yaml", runner={"workspace_mode": "repo"}, **keys)
    commit()
    rejudge("run", path, "-o", "last.json")
    assert set(said().values()) == {"codecode\nagent.sh\nlink-to-code\nsrc"} and len(said()) == 3
    assert shown("modified_files")["a"] == {"src/app.py": "mine\n", "new/deep/y": ""}
    assert shown("record")["a"]["deleted"] == ["src/old.py"]
    assert Path("src/app.py").read_text() == "code"


def test_a_public_smoke_test_and_a_hidden_oracle():
    write("eval/smoke.sh", "test -s answer")
    write("eval/oracle.sh", "grep -qx 42 answer && test -e data/given.txt")
    write("eval/cases/b/data/given.txt", "x")
    write("eval/cases/a/data/given.txt", "x")
    agent = "test $REJUDGE_CASE = a && echo 42 > answer || echo 7 > answer; sh smoke.sh && ls && cat input.yaml"
    path = suite(
        agent,
        "ab",
        runner={"files": {"smoke.sh": "smoke.sh"}, "keep": "workspace"},
        dataset={"path": "cases", "workspace": {"files": ["data", "absent"]}},
        judges=[{"name": name, "command": f"sh {name}.sh"} for name in ("smoke", "oracle")],
    )
    write("eval/cases/a/input.yaml", "prompt: go\nexpected_answer: 42")
    rejudge("run", path)
    assert said()[("a", "default", 1)].split("\n") == ["answer", "data", "input.yaml", "smoke.sh", "prompt: go"]
    assert (verdicts("smoke"), verdicts("oracle")) == ({"a": "pass", "b": "pass"}, {"a": "pass", "b": "fail"})


def test_steps_and_hooks():
    def note(words):
        return [{"command": f'echo {words} >> "$NOTES/hooks"'}]

    passes_on = "printf 'env: {SEED: s-%s}\\ndata: {key: 5}' $CASE_ID > .hook-outputs.yaml"
    hooks = {
        "before_all": [
            {"command": 'sleep 300 & echo $! > "$NOTES/server"'},
            {"command": "exit 1", "condition": "false"},
        ],
        "before_each": [{"command": 'kill -0 $(cat "$NOTES/server") && test $CASE_ID = a'}, {"command": passes_on}],
        "before_step": note("$STEP_ID"),
        "after_step": note("$STEP_EXIT_CODE"),
        "after_each": [*note("after-$CASE_ID"), {"command": "echo kept > output/state; exit 1"}],
    }
    steps = [
        {"id": "draft", "prompt": "one", "env": {"EXTRA": "$NOTES"}},
        {"id": "lint", "prompt": "fail", "on_failure": "continue"},
        {"id": "polish", "prompt": "{{ steps.draft.output }} {{ steps.lint.exit_code }} {{ steps.draft.files['f'] }}"},
    ]
    agent = """
    test "$REJUDGE_PROMPT" = fail && exit 4
    echo "$REJUDGE_PROMPT/$SEED${EXTRA:++}"; ls -A | grep hook; echo F > f
    """
    judges = [seen("hook_outputs"), seen("files"), seen("conversation") | {"step": "draft", "cases": ["a"]}]
    path = suite(agent, "ab", execution={"steps": steps}, hooks=hooks, outputs=[{"path": "output"}], judges=judges)
    ran = rejudge("run", path, "--retries", 0)
    notes = Path(os.environ["NOTES"])
    assert (notes / "hooks").read_text().split() == ["draft", "0", "lint", "4", "polish", "0", "after-a", "after-b"]
    assert said()[("a", "default", 1)] == "one/s-a+\none/s-a+ 4 F/s-a"
    assert shown("conversation")["a"].strip() == "one/s-a+"
    assert shown("hook_outputs")["a"] == {"key": 5}
    assert shown("files")["a"] == {"output/state": "kept\n", "_modified/f": "F\n"}
    assert sql("SELECT failure_code FROM runs ORDER BY case_id") == [(None,), ("setup_failed",)]
    assert "warning: the after_each hook failed" in ran.err
    assert not psutil.pid_exists(int((notes / "server").read_text()))


def test_the_trace_of_a_run_is_that_of_all_its_steps():
    steps = [{"id": name, "prompt": name} for name in ("one", "two")]
    rejudge("run", suite(RECORDS + "print('log')", execution={"steps": steps}, judges=[seen("conversation")]), status=0)
    assert shown("conversation") == {"a": "yes one\n\nyes two"}
    assert sql("SELECT cost_usd, final_text FROM runs") == [(0.5, "yes two")]


def test_a_run_that_was_interrupted_between_its_steps_is_not_stored():
    hooks = {"after_step": [{"command": f"kill -INT {os.getpid()}; sleep 0.5"}]}
    steps = [{"id": name, "prompt": name} for name in ("one", "two")]
    rejudge("run", suite("echo yes", execution={"steps": steps}, hooks=hooks), status=130)
    assert said() == {}


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
def test_file_names_that_are_not_text():
    write(os.fsdecode(b"old\xff"), "x")
    agent = "rm old*; touch $(printf 'new\\376'); mkfifo pipe; ln -s /nowhere link; echo yes"
    rejudge("run", suite(agent, runner={"workspace_mode": "repo"}, judges=[seen("record")]), status=0)
    assert [shown("record")["a"][key] for key in ("created", "deleted")] == [["new\\xfe"], ["old\\xff"]]


def test_a_batch_is_one_execution_shared_out_by_file_names():
    agent = f"cat batch.yaml; touch output/R-001.md output/R-002.md output/R-003.md output/index; {COSTS}"
    outputs = [{"path": "output", "batch_pattern": "R-{n:03d}"}]
    path = suite(agent, "abc", execution={"mode": "batch"}, outputs=outputs, judges=[seen("files")])
    write("eval/cases/a/input.yaml", "[{prompt: one}, {prompt: two}]")
    rejudge("run", path, status=0)
    assert {case: [name[7:] for name in files] for case, files in shown("files").items()} == {
        "a": ["R-001.md", "R-002.md", "index"],
        "b": ["R-003.md", "index"],
        "c": ["index"],
    }
    assert said()[("c", "default", 1)].count("- prompt:") == 4
    assert sql("SELECT round(sum(cost_usd), 6) FROM runs") == [(0.3,)]


def test_a_cases_text_stays_text_in_a_command():
    path = suite(runner={"type": "cli", "command": ["printf", "%s|", "{prompt}", "{other}", "{unknown}", "${HOME}"]})
    write("eval/cases/a/input.yaml", json.dumps({"prompt": "$(touch x) {other} 'é", "other": ["{{ 1 }}"]}))
    rejudge("run", path)
    assert said()[("a", "default", 1)] == """$(touch x) {other} 'é|["{{ 1 }}"]|{unknown}|${HOME}|"""


def test_a_skill_creator_suite_with_another_agent_from_rejudge_yaml(model, own_temp):
    model(lambda request: {"passed": "Be polite" in request["text"], "rationale": "r"})
    write("SKILL.md", "Be polite")
    write("evals/files/in.csv", "1,2")
    evals = [{"id": 1, "prompt": "Sum in.csv", "files": ["evals/files/in.csv"], "expectations": ["It is right"]}]
    write("evals/evals.json", json.dumps({"evals": evals}))
    write("evals/agent.sh", "cat in.csv; for d in $REJUDGE_SKILL_DIRS; do ls $d; cp $d/SKILL.md out.md; done")
    write("evals/rejudge.yaml", "runner: {type: cli, command: sh agent.sh}\ntrials: 1")
    ran = rejudge("run", "evals/evals.json", "--keep-temp", "--format", "json", status=0)
    assert said() == {("eval-1", "with_skill", 1): "1,2SKILL.md", ("eval-1", "without_skill", 1): "1,2"}
    assert ran.json["deltas"][0]["value"] == 1
    assert len(list(own_temp.glob("rejudge-kept-*/work/project/in.csv"))) == 2


def test_a_rubric_suite(model):
    server = model(lambda _: {"ok": True}, "openai")
    write("SKILL.md", "Judge.")
    write("rubric.schema.json", json.dumps({"type": "object", "properties": {"ok": {"type": "boolean"}}}))
    write("cases.json", json.dumps({"cases": [{"id": id, "input": id, "expect_ok": id == "a"} for id in "ab"]}))
    rejudge("run", ".", "--case", "a", "--trials", 2, "--model", "local", status=0)
    assert [request["model"] for request in server.requests] == ["local"] * 2


def test_results_alone_cannot_be_run(shared):
    [result, *_] = shared.glob("plugin-eval/recorded/shipnote/evals/results/*/aggregate-result.json")
    write("result/aggregate-result.json", result.read_bytes())
    assert "not the cases to run" in rejudge("run", "result", status=2).err


def test_hooks_around_scoring_and_a_failed_one_costs_no_run():
    notes = Path(os.environ["NOTES"], "notes")
    judges = [{"name": "j", "check": f"return open({str(notes)!r}).read().split()[-1] == 'scoring'"}]

    def run(scoring, status):
        said = {"after_all": "echo after", "before_scoring": scoring, "before_report": "echo report"}
        hooks = {phase: [{"command": f"{command} >> {notes}"}] for phase, command in said.items()}
        return rejudge("run", suite(f"echo agent >> {notes}; echo yes", hooks=hooks, judges=judges), status=status)

    assert "before_scoring hook failed" in run("false", 2).err
    assert "warning" not in run("echo scoring", 0).err
    assert notes.read_text().split() == ["agent", "after", "after", "scoring", "report"]
    assert verdicts("j") == {"a": "pass"}


def test_the_verdicts_of_another_judge_model_are_reported_again(model):
    server = model(lambda _: {"rationale": "It is.", "passed": True})
    judges = [{"name": "j", "prompt": "Polite? {{ final_text }}", "feedback_type": "bool", "model": "sonnet"}]
    path = suite("echo yes", judges=judges, thresholds={"j": {"min_pass_rate": 1}})
    for command in ("run", "report", "judge"):
        rejudge(command, path, "--judge-model", "haiku", status=0)
    assert ["haiku" in request["model"] for request in server.requests] == [True]


def test_a_linked_folder_is_copied_and_hashed(tmp_path):
    shared = write(tmp_path / "sibling/notes.md", "old")
    os.symlink(shared.parent, "docs")
    path = suite("echo mine >> docs/notes.md; cat docs/notes.md", runner={"workspace_mode": "repo"}, arms=TWO_ARMS)
    rejudge("run", path)
    assert (set(said().values()), shared.read_text()) == ({"oldmine"}, "old")
    shared.write_text("new")
    assert [row["to_run"] for row in api.open().plan(path).rows] == [1, 1]


@pytest.mark.parametrize("command", ["on-path", "sh -c '. {config_dir}/../bin/on-path'", "{python} -m mine"])
def test_a_baseline_is_not_reused_once_its_program_changed(command, monkeypatch):
    files = [write("bin/on-path", "#!/bin/sh\necho yes"), write("bin/mine.py", "print('yes')")]
    files[0].chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(Path("bin").resolve()))
    path = suite(runner={"type": "cli", "command": command.replace("{python}", sys.executable)}, arms=TWO_ARMS)
    rejudge("run", path, status=0)
    assert [row["to_run"] for row in api.open().plan(path).rows] == [1, 0]
    for file in files:
        file.write_text(file.read_text().replace("yes", "no"))
    assert [row["to_run"] for row in api.open().plan(path).rows] == [1, 1]


def test_a_skill_is_found_by_the_name_in_its_frontmatter(model):
    server = model(lambda _: Text("yes"))
    write("skills/folder/SKILL.md", "---\nname: greet\n---\nSay HELLO.")
    ran = rejudge("run", suite(execution={"skill": "greet"}, runner={"type": "builtin"}), status=0)
    assert "warning" not in ran.err and "Say HELLO." in server.requests[0]["text"]


def test_questions_go_to_the_hook_model_and_env_checks_let_calls_through(model):
    server = model(lambda _: {"answer": "Dry"})
    rules = [
        Interception(("AskUserQuestion",), prompt="Be terse."),
        Interception(("mcp__*",), env_checks={"DB": ("test",)}),
    ]
    client = api.open()._client({"max_cost": None, "batch": None, "concurrency": None})

    def decided(tool, input, **env):
        return Interceptor(rules, {}, env, "the case", client, "haiku", []).decide(tool, input)

    asked = {"questions": [{"question": "Tone?", "options": [{"label": "Warm"}, {"label": "Dry"}]}]}
    assert decided("AskUserQuestion", asked)["updatedInput"]["answers"] == {"Tone?": "Dry"}
    assert "Be terse." in server.requests[0]["text"]
    assert decided("mcp__db__drop", {}, DB="db.test.local") == {}
    assert [decided("mcp__db__drop", {}, **env)["permissionDecision"] for env in ({"DB": "prod"}, {})] == ["deny"] * 2
