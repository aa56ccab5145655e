"""What `run` finds before it spends anything."""

import json
import shutil
from pathlib import Path

import pytest

from rejudge.api.core import load
from rejudge.judges.definition import make_ready
from rejudge.runner import preflight
from rejudge.runner.plan import draft_plan
from rejudge.runner.request import Request
from tests.conftest import rejudge, write
from tests.model_server import Text
from tests.running import suite

TRACKER = "mcp__plugin_kit_Issue_Tracker"


def plugin(grader="type: regex\npattern: x", prompt="Do it.", **files):
    write("kit/.claude-plugin/plugin.json", '{"name": "kit"}')
    write("kit/.mcp.json", json.dumps({"mcpServers": {"Issue Tracker": {"command": "false"}}}))
    write("kit/evals/a/prompt.md", prompt)
    write("kit/evals/a/graders/g.md", f"---\n{grader}\n---\n")
    for path, text in files.items():
        write(f"kit/{path}", text)


def checked(suite="kit", **request):
    loaded = load(suite)
    return preflight.check(draft_plan(loaded, Request(**request), []), make_ready(loaded))


def used(tool, more=""):
    return f"type: tool_used\ntool: {tool}\n{more}"


MOCK = {"evals/mocks/Issue_Tracker/get_ticket.md": "A ticket"}


@pytest.mark.parametrize(
    ("grader", "files", "said", "cure"),
    [
        (
            used("Write"),
            {},
            "g.md:3: judge 'g' needs a call of Write: it is not granted. Pass --allow-tools Write.",
            {"allow_tools": ["Write"]},
        ),
        (used("Bash"), {}, "--allow-tools Bash", {"allow_tools": ["Bash(ls *)"]}),
        ("type: file_exists\npath: out.md", {}, "needs the agent to write out.md", {"allow_tools": ["Edit"]}),
        ("type: regex\npattern: x\ntarget: {source: file, path: a.md}", {}, "write a.md", {"allow_tools": ["Bash"]}),
        ("type: tool_order\nbefore: Read\nafter: write", {}, "no such tool. Did you mean 'Write'?", None),
        (used("Task"), {}, "Did you mean 'Agent'?", None),
        (used("TaskFork"), {}, "no such tool", {"allow_tools": ["TaskFork"]}),
        (used("mcp__Issue_Tracker__get_ticket"), MOCK, f"Did you mean '{TRACKER}__get_ticket'?", None),
        (used(f"{TRACKER}__get_tickets"), MOCK, "has no get_tickets.md. Did you mean 'get_ticket'?", None),
        (
            used(f"{TRACKER}__get"),
            {},
            "--real-server Issue_Tracker",
            {"real_servers": ["Issue_Tracker"], "allow_tools": [TRACKER]},
        ),
        (used("Read"), {"evals/mocks/IssueTracker/get.md": "x"}, "Rename the folder to Issue_Tracker", None),
        (used("Read"), {"evals/mocks/Issue_Tracker/get.md": "---\ntype: x\n---"}, "get.md:2: 'type' should", None),
        (used("Read"), {"evals/mocks/Issue_Tracker/get.md": "---\ntype: agent\n---\nx"}, "needs a model: no key", None),
        (used("Read", "max: 0"), {}, "can never pass: min is 1", None),
        (
            used("Read"),
            {"evals/a/prompt.md": "Look at\nTODO_JIRA_KEY."},
            "a/prompt.md:2: TODO_JIRA_KEY is a placeholder",
            None,
        ),
        ("type: regex\npattern: TODO_ANSWER", {}, "g.md:3: TODO_ANSWER is a placeholder", None),
    ],
)
def test_what_would_score_nothing_is_an_error(grader, files, said, cure):
    plugin(grader, **files)
    [error] = checked().errors
    assert said in error
    assert cure is None or checked(**cure).errors == []


@pytest.mark.parametrize(
    ("grader", "files", "warned"),
    [
        (used(f"{TRACKER}__get_ticket"), MOCK, None),
        (used("Write", "min: 0\nmax: 0"), {}, None),
        ("type: file_exists\npath: a\nexists: false", {}, None),
        (used("Skill"), {"evals/a/prompt.md": "Rename `TODO_LIST` and MY_TODO_LIST."}, None),
        (used("Wirte", "min: 0\nmax: 0"), {}, "can never fail"),
        (used("Zzyzx"), {}, "no such tool"),
        (used("Bash"), {"skills/s/SKILL.md": "---\nallowed-tools: Bash(git *)\n---\n"}, "not granted"),
        (used("mcp__weather__today"), {"evals/mocks/weather/today.md": "Rain"}, "so every arm gets it"),
        (
            used("Read"),
            {"evals/a/prompt.md": "---\nallowed_tools: [Write]\n---\nGo."},
            "prompt.md:2: its allowed_tools",
        ),
        ("type: llm\ncriteria: Polite.", {}, "g will give no verdict: no key"),
    ],
)
def test_what_may_be_meant_is_not(grader, files, warned):
    plugin(grader, **files)
    errors, warnings = checked()
    assert errors == [] and [warned in one for one in warnings] == [True] * bool(warned)


def test_a_native_suite_is_checked_too():
    judges = [{"name": "searched", "builtin": "tool_used", "arguments": {"tool": "WebSearch"}}]
    path = suite(execution={"skill": "reveiw"}, judges=judges)
    write("eval/cases/a/annotations.yaml", "ticket: TODO_JIRA_KEY")
    errors, [warning] = checked(path)
    assert ["--allow-tools WebSearch" in errors[0], "annotations.yaml:1: TODO_JIRA_KEY" in errors[1]] == [True, True]
    assert "no arm has a skill or command 'reveiw'" in warning
    errors, [warning] = preflight.findings(load(write("judges.yaml", json.dumps({"judges": judges}))))
    assert errors == [] and "there are no cases to run" in warning


def test_real_suites_pass_with_the_flags_that_their_authors_give(shared, model):
    model(lambda _: Text("unused"))
    shipnote = shared / "plugin-eval/recorded/shipnote"
    assert checked(shipnote, allow_tools=["Write", "Edit"]) == ([], [])
    [error] = checked(shipnote).errors
    assert "writes-changelog/graders" in error and "Pass --allow-tools Write, for 3 other judges too." in error
    assert checked(shipnote, cases=["files-ticket"]).errors == []
    errors, warnings = preflight.findings(load(shipnote))
    assert errors == [] and error in warnings

    shutil.copytree(shared / "plugin-eval/public/mintlify-docs/evals", "docs/evals")
    servers = {name: {"type": "http", "url": "http://127.0.0.1:9"} for name in ("Mintlify Admin", "Mintlify Search")}
    write("docs/.mcp.json", json.dumps({"mcpServers": servers}))
    write("docs/.claude-plugin/plugin.json", '{"name": "mintlify"}')
    assert checked("docs", allow_tools=["Write"]).errors == []
    assert ["--allow-tools Write" in error for error in checked("docs").errors] == [True]
    write("docs/.claude-plugin/plugin.json", '{"name": "mintlify-claude-plugin"}')
    assert "Did you mean 'mcp__plugin_mintlify-claude-plugin_" in checked("docs", allow_tools=["Write"]).errors[0]


def test_run_refuses_before_any_call_and_then_says_what_it_will_cost(model):
    served = model(lambda request: Text("x") if request["tools"] else {"rationale": "", "passed": True})
    plugin("type: file_exists\npath: out.md", **{"evals/a/graders/polite.md": "---\ntype: llm\n---\nPolite."})
    run = ("run", "kit", "--agent", "builtin")
    assert "--allow-tools Write" in rejudge(*run, status=2).err and not served.requests
    run += ("--allow-tools", "Write")
    planned = rejudge(*run, "--dry-run", "--format", "json", status=0)
    assert "for agents (a guess from list prices)" in planned.err and "for 12 judge calls" in planned.err
    assert not served.requests and not Path("out.md").exists()
    spent = sum(arm["cost_usd"] for arm in rejudge(*run, "--format", "json", status=1).json["arms"])
    planned = rejudge(*run, "--dry-run", "--fresh", "--format", "json", status=0)
    assert "going by stored runs" in planned.err
    assert sum(row["likely_usd"] for row in planned.json) == pytest.approx(spent, abs=1e-4)
