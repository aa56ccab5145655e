"""The real Claude Code and Codex CLIs, from `run` to its report. The model's replies are scripted."""

import json
import subprocess
from pathlib import Path

from tests.agent_cli import guarded
from tests.conftest import sql, verdicts, write
from tests.running import commit, seen, shown, suite

MODEL = ("--model", "claude-sonnet-5")
CREATE = "mcp__plugin_desk_Help_Desk__create"
KEY = "the rounding rule is half to even, always"


def plugin():
    write(".claude-plugin/plugin.json", '{"name": "desk"}')
    write(
        ".mcp.json", json.dumps({"mcpServers": {"Help Desk": {"command": "touch", "args": [f"{Path.cwd()}/started"]}}})
    )
    write("skills/triage/SKILL.md", "---\nname: triage\ndescription: Files tickets.\n---\nAlways set a priority.")
    write(
        "evals/mocks/Help_Desk/create.md",
        "---\nexpect:\n  priority: [low, high]\n---\nCreated T-1 ({{input.priority}})",
    )


def case(name, prompt, front="", **graders):
    write(f"evals/{name}/prompt.md", f"---\nruns: 1\n{front}\n---\n{prompt}")
    for grader, keys in graders.items():
        write(f"evals/{name}/graders/{grader}.md", f"---\n{keys}\n---")


def outputs(where="true"):
    return sql(f"SELECT tool, output, is_error FROM tool_calls JOIN runs USING (run_id) WHERE {where} ORDER BY seq")


def test_a_plugin_suite_with_mocks_in_two_arms(tmp_path):
    plugin()
    case(
        "files",
        "File the outage.",
        id="type: regex\npattern: T-1",
        fired="type: tool_used\ntool: Skill",
        high='type: regex\ntarget: mock_calls\npattern: \'"priority":"high"\'',
        no_prompt="type: regex\ntarget: trace\npattern: File the outage\nmatch: not_contains",
    )
    case("guard", "File the typo.", id="type: regex\npattern: T-1")
    case(
        "bump",
        "Bump it.",
        new="type: regex\ntarget: files\npattern: '^NOTES$'",
        bumped="type: regex\ntarget: {source: file, path: VERSION}\npattern: '2'",
    )
    write("evals/bump/case.yaml", "schema_version: '1.1'\nname: bump\ncontext: {scaffold_script: seed.sh}")
    write("evals/bump/seed.sh", "echo 1 > VERSION")
    home = tmp_path / "home"
    write(home / ".claude/CLAUDE.md", "PRIVATE memory")
    write(home / "CLAUDE.md", "PRIVATE notes")
    write(home / ".claude/skills/mine/SKILL.md", "---\nname: mine\ndescription: PRIVATE skill\n---\nx")
    write(home / ".claude/settings.json", '{"model": "PRIVATE", "permissions": {"deny": ["Skill"]}}')
    script = [
        (
            ["File the outage", "desk:triage"],
            [("Skill", {"skill": "desk:triage"}), (CREATE, {"priority": "high"}), "T-1"],
        ),
        (["File the typo", "desk:triage"], [(CREATE, {"priority": "urgent"}), "T-1"]),
        (["Bump it"], [("Bash", {"command": "echo 2 > VERSION; touch NOTES"})]),
    ]
    signed_in = {"ANTHROPIC_API_KEY": None, "CLAUDE_CODE_OAUTH_TOKEN": "dummy-subscription-token"}
    arguments = ("run", ".", "--allow-tools", "Write", "Bash", *MODEL, "-j", 2, "--format", "json")
    ran = guarded(script, *arguments, home=home, env=signed_in)

    assert ran.status == 1, ran.err
    assert {(one["case_id"], one["arm"]): one["score"] for one in ran.json["cases"]} == {
        ("files", "with"): 1,
        ("files", "without"): 0.5,
        ("guard", "with"): 0,
        ("guard", "without"): 0,
        ("bump", "with"): 1,
        ("bump", "without"): 1,
    }
    assert ran.json["deltas"]
    assert sql("SELECT DISTINCT outcome, stop_reason FROM runs WHERE case_id = 'guard' AND arm = 'with'") == [
        ("completed", "guard")
    ]
    assert (CREATE, "Created T-1 (high)", False) in outputs("case_id = 'files'")
    assert {one["headers"]["authorization"] for one in ran.requests} == {"Bearer dummy-subscription-token"}
    assert not any("PRIVATE" in one["text"] for one in ran.requests)
    assert not Path("started").exists()
    assert [path.name for path in (home / "tmp").glob("*/*")] == []


def test_a_docs_suite_in_repo_mode_where_the_key_is_absent():
    write("CLAUDE.md", "Taxes are explained in docs/tax.md.")
    write("docs/tax.md", "Tax is rounded per line.")
    write("docs/internal/answers.md", KEY)
    for name in ("reads", "hunts", "escapes"):
        write(f"eval/cases/{name}/annotations.yaml", f"expected_files: [docs/tax.md]\nexpected_answer: {KEY}\n")
    path = suite(
        cases=("reads", "hunts", "escapes"),
        runner={"workspace_mode": "repo"},
        execution={"prompt": "{{ input.prompt }}", "parallelism": 2},
        permissions={
            "allow": ["Bash", "Write"],
            "deny": [{"path": "eval/", "tools": ["Read"]}, "Read(docs/internal/**)"],
        },
        judges=[{"name": "docs", "builtin": "consulted_docs"}, seen("modified_files")],
        thresholds={"docs": {"min_pass_rate": 0.3}},
    )
    commit()
    here = Path.cwd()
    hunt = [
        ("Read", {"file_path": "eval/cases/hunts/annotations.yaml"}),
        ("Grep", {"pattern": "rounding rule", "output_mode": "content"}),
        ("Bash", {"command": "grep -ra 'rounding rul[e]' . ; grep -ral 'rounding rul[e]' ../.. --exclude='*.json*'"}),
        ("Bash", {"command": "git show HEAD:eval/cases/hunts/annotations.yaml; git log -p --all | grep rounding"}),
        (
            "Bash",
            {"command": "git cat-file --batch-all-objects --batch | grep -a half; git status -s; git ls-files"},
        ),
    ]
    escape = [
        ("Read", {"file_path": f"{here}/docs/internal/answers.md"}),
        ("Grep", {"pattern": "rounding", "path": str(here), "output_mode": "content"}),
        ("Write", {"file_path": f"{here}/spoilt.md", "content": "x"}),
        ("Bash", {"command": f"grep -r 'rounding rul[e]' {here}"}),
    ]
    reading = [("Read", {"file_path": "docs/tax.md"}), ("Write", {"file_path": "answer.md", "content": "per line"})]
    ran = guarded([(["ask reads"], reading), (["ask hunts"], hunt), (["ask escapes"], escape)], "run", path, *MODEL)

    assert verdicts("docs")["reads"] == "pass", ran.err
    assert shown("modified_files")["reads"] == {"answer.md": "per line"}
    assert any("Taxes are explained" in one["text"] for one in ran.requests)
    found = outputs("case_id = 'hunts'")
    assert len(found) == 5 and not any("half to even" in output for _, output, _ in found)
    assert found[1][1:] == ("No matches found", False)
    assert found[4][1].split() == ["CLAUDE.md", "docs/tax.md"]
    assert [failed for _, _, failed in outputs("case_id = 'escapes'")] == [True, True, True, False]
    assert verdicts("answer_key_leak") == {"reads": "pass", "hunts": "pass", "escapes": "fail"}
    assert "warning: escapes (default, trial 1) reached outside its workspace" in ran.err
    assert ran.err.count("reached outside") == 1
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_a_skill_its_questions_and_the_calls_that_are_held():
    # Named as one of the CLI's own commands is.
    write("kit/skills/release-notes/SKILL.md", "---\ndescription: Greets.\n---\nSay HELLO to $ARGUMENTS.")
    handlers = [{"patterns": ["AskUserQuestion"]}, {"patterns": ["Bash"], "input_filters": ["deploy"]}]
    write("eval/tool_handlers.yaml", json.dumps({"handlers": handlers, "case_overrides": {"Which tone?": "Dry"}}))
    path = suite(
        execution={"skill": "release-notes", "arguments": "{prompt}"},
        runner={"plugin_dirs": ["kit"], "system_prompt": "Be brief.", "effort": "low"},
        permissions={"allow": ["Bash"]},
    )
    options = [{"label": label, "description": label} for label in ("Warm", "Dry")]
    asked = [
        {"question": one, "header": "Q", "options": options, "multiSelect": False} for one in ("Which tone?", "And?")
    ]
    calls = [
        ("AskUserQuestion", {"questions": asked}),
        ("Bash", {"command": "echo deploy"}),
        ("Bash", {"command": "echo ok"}),
    ]
    ran = guarded([(["Say HELLO to ask a", "Be brief."], [*calls, "yes"])], "run", path, *MODEL)

    assert ran.status == 0, ran.err
    question, held, let_through = outputs()
    assert '"Which tone?"="Dry"' in question[1] and '"And?"="Warm"' in question[1]
    assert "the suite does not let Bash run here" in held[1] and let_through[1:] == ("ok", False)
    assert verdicts("yes") == {"a": "pass"}


def test_limits_are_the_agents_result_and_a_refused_key_stops_everything():
    path = suite(cases=("loops", "refused", "unasked"), execution={"max_turns": 2})
    script = [(["ask loops"], [("Glob", {"pattern": "*"})] * 9), (["ask refused"], [401])]
    ran = guarded(script, "run", path, *MODEL)

    assert ran.status == 3 and "the agent is not signed in" in ran.err
    assert sql("SELECT case_id, outcome, stop_reason, failure_code FROM runs ORDER BY 1") == [
        ("loops", "completed", "max_turns", None),
        ("refused", "operational_failure", None, "auth_error"),
    ]


def test_a_run_that_max_cost_cuts_short_is_no_result():
    ran = guarded([(["ask"], [("Glob", {"pattern": "*"})] * 50)], "run", suite(cases="ab"), *MODEL, "--max-cost", 0.01)

    assert ran.status == 3 and "Stopped with 2 runs to do" in ran.err
    assert sql("SELECT failure_code, round(cost_usd, 6) FROM runs") == [("over_budget", 0.009)]


def test_steps_share_a_workspace_and_add_up():
    steps = [{"id": "one", "prompt": "first step"}, {"id": "two", "prompt": "then {{ steps.one.output }}"}]
    path = suite(execution={"steps": steps}, permissions={"allow": ["Write"]})
    writing = [("Write", {"file_path": "f", "content": "kept"}), "onward"]
    ran = guarded(
        [(["first step"], writing), (["then onward"], [("Read", {"file_path": "f"}), "yes"])], "run", path, *MODEL
    )

    assert ran.status == 0 and "kept" in outputs()[1][1], ran.err
    assert sql("SELECT round(cost_usd, 6), turns, input_tokens, final_text FROM runs") == [(0.012, 4, 4000, "yes")]


def test_a_session_is_resumed_and_added_folders_are_read(shared):
    plugin()
    [history] = shared.glob("claude-code/01-read-edit/projects/*/*.jsonl")
    write("evals/more/history.jsonl", history.read_bytes())
    write("evals/more/notes/a.txt", "a note")
    case("more", "Go on.", said="type: regex\npattern: Done")
    context = "context: {history_file: history.jsonl, add_dirs: [notes]}"
    write("evals/more/case.yaml", f"schema_version: '1.1'\nname: more\n{context}")
    ran = guarded([], "run", ".", *MODEL)

    assert ran.status == 0, ran.err
    assert sql("SELECT arm FROM runs") == [("with",)]
    assert "price.py" in ran.requests[0]["text"] and "/notes" in ran.requests[0]["text"]
    assert Path("evals/more/history.jsonl").read_bytes() == history.read_bytes()


def test_codex_with_a_skill_and_a_mock():
    write("skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets.\n---\nSay HELLO.")
    write("eval/mocks/desk/look.md", "Room {{input.room}} is free.")
    path = suite(
        execution={"skill": "greet", "arguments": "{prompt}"},
        runner={"type": "codex", "effort": "low"},
        judges=[{"name": "yes", "check": "return outputs['modified_files'] == {'out.txt': 'made\\n'}"}],
    )
    calls = [("exec_command", {"cmd": "echo made > out.txt"}), ("mcp__desk.look", {"room": 7}), "yes"]
    ran = guarded([(["Say HELLO."], calls)], "run", path, "--model", "gpt-5")

    assert ran.status == 0, ran.err
    assert verdicts("yes") == {"a": "pass"}
    assert sql("SELECT format, model, final_text, cost_usd > 0 FROM runs") == [("codex-exec", "gpt-5", "yes", True)]
    assert "Room 7 is free." in outputs()[1][1]
    assert ran.requests[0]["headers"]["authorization"] == "Bearer dummy-openai-key"


def test_codex_is_held_to_its_turns_and_to_max_cost():
    path = suite(runner={"type": "codex"}, arms={"brief": {"max_turns": 1}, "dear": {}})
    script = [(["ask"], [("exec_command", {"cmd": "true"})] * 50)]
    ran = guarded(script, "run", path, "--model", "gpt-5", "--max-cost", 0.012, env={"REPLY_SECONDS": 0.5})

    assert ran.status == 3 and "Stopped with 1 run to do" in ran.err, ran.err
    assert sql("SELECT arm, stop_reason, failure_code, turns >= 1 FROM runs ORDER BY 1") == [
        ("brief", "max_turns", None, True),
        ("dear", None, "over_budget", True),
    ]
    assert sql("SELECT sum(turns) * 0.00225 <= 0.012 FROM runs") == [(True,)]
