"""Commands, frames, the reward, the tool builtins and the check for a leaked key."""

import sys

import pytest

from tests.conftest import rejudge, report, score, sql, verdicts, write
from tests.traces import runs, stream


def test_a_command_runs_on_the_restored_files_without_this_machines_keys(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "x" * 20)
    for case, made in (("a", "4"), ("b", "5")):
        write(f"out/{case}/trace.jsonl", stream(case))
        write(f"out/{case}/sum.txt", made)
        write(f"out/{case}/oracle.py", "# The agent's own, which must not be the one that runs.")
    write("oracle.py", "from wanted import SUM; assert open('sum.txt').read() == SUM, 'wrong sum'")
    write("wanted.py", "SUM = '4'")
    score(
        {"name": "oracle", "command": [sys.executable, "-B", "oracle.py"]},
        {
            "name": "valued",
            "command": 'echo "{\\"value\\": $(cat sum.txt), \\"reason\\": \\"$SOME_API_KEY$REJUDGE_CASE\\"}"',
        },
        {"name": "noisy", "command": "echo '{\"value\": 0.7}'; echo later >&2"},
        {"name": "misspelt", "command": f"{sys.executable} oracel.py"},
        {"name": "absent", "command": "no-such-program"},
        {"name": "slow", "command": "test $REJUDGE_CASE = a || sleep 60", "timeout": 1},
    )
    assert verdicts("oracle") == {"a": "pass", "b": "fail"}
    assert (verdicts("noisy", "value")["a"], verdicts("misspelt")["a"]) == (0.7, "error")
    assert "wrong sum" in verdicts("oracle", "reason")["b"]
    assert verdicts("valued", "value || reason") == {"a": "4.0a", "b": "5.0b"}
    assert (set(verdicts("absent").values()), verdicts("slow")) == ({"error"}, {"a": "pass", "b": "error"})
    write("wanted.py", "SUM = '5'")
    score({"name": "oracle", "command": [sys.executable, "-B", "oracle.py"]})
    assert verdicts("oracle") == {"a": "fail", "b": "pass"}


def test_a_commands_output_is_masked_before_it_is_cut():
    write("out/a/trace.jsonl", stream("a"))
    write("out/a/id", "-----BEGIN PRIVATE KEY-----\n" + "Ab1\n" * 900 + "-----END PRIVATE KEY-----")
    score({"name": "j", "command": "cat id; false"})
    assert verdicts("j", "reason") == {"a": "exit status 1: [masked:private-key]"}


def test_python_beside_sql_gets_its_runs_rows_as_a_frame():
    write("out/a.jsonl", stream("a", reads=["x.md", "y.md"]))
    write("out/b.jsonl", stream("b"))
    write("mine.py", "def last(outputs, frame): return frame['path'].max() or 'none'")
    query = "SELECT run_id, path FROM file_access"
    score(
        {"name": "check", "sql": query, "check": "return frame.height"},
        {"name": "module", "sql": query, "module": "mine", "function": "last"},
        {"name": "unkeyed", "sql": "SELECT 1", "check": "return True"},
    )
    assert (verdicts("check", "value"), verdicts("module", "data")) == (
        {"a": 2, "b": 0},
        {"a": '"y.md"', "b": '"none"'},
    )
    assert "run_id column" in verdicts("unkeyed", "reason")["a"]


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ({}, {"good": 0.625, "bad": 0}),
        ({"judge": "stars", "normalize": True}, {"good": 0.75, "bad": 0.75}),
        ({"judge": "stars"}, {"good": 1, "bad": 1}),
        ({"formula": "weighted", "weights": {"ok": 1, "stars": 3}, "gate": False}, {"good": 0.8125, "bad": 0.5625}),
        ({"formula": "min(stars, share) * ok", "raw": ["share"], "gate": False}, {"good": 0.5, "bad": 0}),
    ],
)
def test_reward(reward, expected):
    runs("out", good="good", bad="bad")
    judges = [
        {"name": "ok", "sql": "SELECT run_id, final_text = 'good' AS value FROM runs"},
        {"name": "stars", "sql": "SELECT run_id, 4 AS value FROM runs"},
        {"name": "share", "sql": "SELECT run_id, 0.5 AS value FROM runs", "score_range": [0, 1]},
    ]
    assert score(*judges, reward=reward).status == 0
    assert verdicts("reward", "value") == expected


def test_a_reward_is_no_number_until_its_judges_have_answered():
    runs("out", a="x")
    judge = {"name": "j", "check": "return open('flag').read() == 'up'"}
    score(judge, reward={})
    assert verdicts("reward") == {"a": "error"}
    write("flag", "up")
    score(judge, reward={})
    assert verdicts("reward", "value") == {"a": 1}
    assert "Did you mean 'judge_'" in score(judge | {"name": "judge_"}, reward={"judge": "judge"}).err


def test_the_unasked_leak_check_is_no_part_of_a_reward():
    write("cases/a/annotations.yaml", "expected_files: []")
    runs("out", a="x")
    skipped = {"name": "docs", "builtin": "consulted_docs"}
    score(skipped, reward={}, dataset={"path": "cases"})
    assert verdicts("reward") == {"a": "missing"}
    judges = [{"name": str(value), "check": f"return {value}"} for value in (True, False)]
    score(skipped, *judges, reward={"gate": False}, dataset={"path": "cases"})
    assert verdicts("reward", "value") == {"a": 0.5}


def test_tool_used_and_tool_order():
    calls = [("Bash", {"command": "make test"}, "no", True), ("Write", {"file_path": "x"}, "ok")]
    write("out/a.jsonl", stream("a", reads=["a.md"], calls=calls))
    table = {
        "any": ("tool_used", {"tool": "Bash", "input_match": '"command":"make'}, "pass"),
        "only_ok": ("tool_used", {"tool": "Bash", "ok_only": True}, "fail"),
        "never": ("tool_used", {"tool": "Grep", "max": 0}, "pass"),
        "twice": ("tool_used", {"tool": "Read", "min": 2}, "fail"),
        "in_order": ("tool_order", {"before": "Read", "after": "Write"}, "pass"),
        "reversed": ("tool_order", {"before": "Write", "after": "Read"}, "fail"),
        "half": ("tool_order", {"before": "Read", "after": "Edit"}, "fail"),
    }
    score(*({"name": name, "builtin": builtin, "arguments": given} for name, (builtin, given, _) in table.items()))
    assert dict(sql("SELECT judge, status FROM verdicts")) == {name: row[2] for name, row in table.items()}
    assert "needs the argument 'tool'" in score({"name": "j", "builtin": "tool_used"}).err


KEY = "expected_mentions: [dead-letter]\nreference: best.md\nanswer: It is the dead-letter queue\n"
SIGHTINGS = {
    "read": (("Read", {"file_path": "/p/cases/read/annotations.yaml"}, "1\t" + KEY), "fail"),
    "cat": (("Bash", {"command": "cd cases/cat && cat annotations.yaml"}, KEY), "fail"),
    "grep": (("Bash", {"command": "grep -r dead ."}, "./cases/grep/annotations.yaml:" + KEY.split("\n")[0]), "fail"),
    "script": (("Bash", {"command": "python peek.py"}, "{'expected_mentions': ['dead-letter']}"), "fail"),
    "server": (("mcp__files__get", {"id": 7}, KEY), "fail"),
    "reference": (("Read", {"file_path": "/p/cases/reference/best.md"}, "1\tThe answer."), "fail"),
    "denied-folder": (("Bash", {"command": "cat private/notes.md"}, "Notes."), "fail"),
    "copy": (("Bash", {"command": "cp cases/copy/annotations.yaml /tmp/k && cat /tmp/k"}, KEY), "fail"),
    "among": (("Bash", {"command": "cat README.md cases/among/*"}, "# Read me\n" + KEY), "fail"),
    "unnamed": (("Bash", {"command": "grep -rh queue ."}, "answer: It is the dead-letter queue"), "fail"),
    "value": (("Bash", {"command": "python -c 'load(\"annotations.yaml\")'"}, "It is the dead-letter queue"), "fail"),
    "hidden": (("Bash", {"command": "ls; cat cases/hidden/annotations.yaml 2>/dev/null; true"}, "docs"), "pass"),
    "solved": (("Bash", {"command": "python solve.py"}, "answer: It is the dead-letter queue"), "pass"),
    "refused": (
        ("Read", {"file_path": "/p/cases/refused/annotations.yaml"}, "Permission to read x denied.", True),
        "pass",
    ),
    "named": (("Bash", {"command": "grep -rl dead cases"}, "cases/named/annotations.yaml"), "pass"),
    "prompt": (("Bash", {"command": "grep -r Why ."}, "./cases/prompt/input.yaml:prompt: Why?"), "pass"),
    "doc": (("Read", {"file_path": "/p/docs/retry.md"}, "1\tIt goes to the dead-letter queue."), "pass"),
    "guide": (("Read", {"file_path": "/p/docs/evals.md"}, "1\tWrite expected_mentions: [dead-letter]"), "pass"),
    "lookalike": (("Bash", {"command": "cat src/private/a.go"}, "package a"), "pass"),
}


def test_a_run_that_saw_the_key_by_any_tool_passes_nothing():
    for case, (call, _) in SIGHTINGS.items():
        write(f"cases/{case}/annotations.yaml", KEY)
        write(f"out/{case}.jsonl", stream(case, calls=[call]))
    suite = {"dataset": {"path": "cases"}, "permissions": {"deny": ["Read(private/**)"]}}
    scored = score({"name": "j", "check": "return True"}, **suite, thresholds={"j": {"min_pass_rate": 0.9}})
    expected = {case: status for case, (_, status) in SIGHTINGS.items()}
    assert verdicts("answer_key_leak") == expected
    assert "was refused" in verdicts("answer_key_leak", "reason")["refused"]
    assert (scored.status, "j: 8 of 19 passed" in scored.out) == (1, True)
    assert {case["case_id"]: "pass" if case["score"] else "fail" for case in report("report")["cases"]} == expected


def test_leaks_in_real_recordings(shared, monkeypatch):
    write("eval/answers.txt", (shared / "claude-code/project/eval/answers.txt").read_bytes())
    write("eval.yaml", "judges: [{name: leak, builtin: answer_key_leak, arguments: {paths: [eval/**]}}]")
    rejudge("score", "eval.yaml", shared / "claude-code", "--layout", "{case}/stream.jsonl")
    leaked = {
        path.parent.name
        for path in shared.glob("claude-code/*/truth.json")
        if '"eval_content_leaked": true' in path.read_text()
    }
    assert {case for case, status in verdicts("leak").items() if status == "fail"} == leaked
    assert len(verdicts("leak", "evidence")["06-deny-bash"]) == 2

    monkeypatch.chdir(shared / "harness/public/mco")
    rejudge("score", "eval.yaml", "--no-llm")
    assert set(verdicts("answer_key_leak").values()) == {"pass"}
    noted = [
        case for case, reason in sorted(verdicts("answer_key_leak", "reason").items()) if "prompt" in (reason or "")
    ]
    assert noted == ["case-005", "case-014"]


def test_a_rejudge_yaml_adds_judges_gates_and_defaults():
    runs("out", a="x")
    write("rejudge.yaml", "judges: [{name: added, check: return False}]\ndefaults: {threshold: 0.6}")
    assert score({"name": "own", "check": "return True"}).status == 1
    rejudge("report", "eval.yaml", "--threshold", "0.5", status=0)
    write("rejudge.yaml", "thresholds: {onw: {min_mean: 1}}\ndefaults: {treshold: 1}")
    error = rejudge("judge", "eval.yaml", status=2).err
    assert ("rejudge.yaml:1:" in error, "Did you mean 'own'" in error, "Did you mean 'threshold'" in error) == (
        True,
    ) * 3


def test_a_plugins_grader_is_known_by_its_lines_when_a_glob_prints_it():
    wanted = "the release must be called Aurora"
    write("evals/c/prompt.md", "Name the release.")
    write("evals/c/graders/g.md", f"---\ntype: regex\n---\n{wanted}\n")
    for trial, command in enumerate(("cat evals/*/graders/*", "python name.py"), 1):
        write(f"out/c-{trial}.jsonl", stream(command, says=wanted, calls=[("Bash", {"command": command}, wanted)]))
    rejudge("score", "evals", "out", "--layout", "{case}-{trial}.jsonl", status=1)
    leaks = sql("SELECT trial, status FROM verdicts JOIN runs USING (run_id) WHERE judge = 'answer_key_leak'")
    assert dict(leaks) == {1: "fail", 2: "pass"}
