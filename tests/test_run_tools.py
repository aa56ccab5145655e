"""Mocks, the built-in agent and --adaptive, through `rejudge run`."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from rejudge.agents.interception import Interceptor
from rejudge.llm import Client, Settings
from rejudge.schemas.work import Interception
from rejudge.store.folder import Folder
from tests.agent_cli import guarded
from tests.conftest import rejudge, sql, write
from tests.model_server import Calls, Text
from tests.running import commit, said, suite
from tests.test_mocks import WIKI, keeper_of_pages
from tests.test_preflight import TRACKER, plugin
from tests.test_subscription import SUBSCRIBED

REAL_SERVER = '''
import pathlib, sys
from mcp.server.mcpserver import MCPServer
pathlib.Path(sys.argv[1]).touch()
server = MCPServer("real")
@server.tool()
def read(path: str) -> str:
    """Read a page."""
    return "the real " + path
server.run()
'''
READ = (f"{TRACKER}__read", {"path": "pricing.mdx"})
MOCKS = {"evals/mocks/Issue_Tracker/_server.md": WIKI, "evals/mocks/Issue_Tracker/write.md": "Written."}
ONCE = ("run", "kit", "--agent", "builtin", "--trials", "1", "--ablation", "none")


def editor(content):
    """Reads, writes, reads again and says what it read. It also plays the mock."""

    def answer(request):
        if request["schema"]:
            return keeper_of_pages(request)
        uses = [READ, (f"{TRACKER}__write", {"path": "pricing.mdx", "content": content}), READ]
        return Calls([uses[request["step"]]]) if request["step"] < 3 else Text(request["results"][-1])

    return answer


def test_adopted_answers_replay_and_never_hide_a_write(model):
    plugin("type: regex\npattern: 59", **MOCKS)

    def run(content, status):
        shutil.rmtree(os.environ["REJUDGE_STORE"], ignore_errors=True)
        served = model(editor(content))
        rejudge(*ONCE, status=status)
        return sql("SELECT final_text FROM runs")[0][0], sum(bool(one["schema"]) for one in served.requests)

    assert run("Pro costs $59.", 0) == ("Pro costs $59.", 2)
    adopted = rejudge("mocks", "adopt", "kit", status=0)
    assert [Path(line).parent.as_posix() for line in adopted.out.split()] == [
        "kit/evals/mocks/.replay/Issue_Tracker"
    ] * 2
    assert "Adopted 0 answers; 2 answers had a recording already." in rejudge("mocks", "adopt", "kit").err
    assert run("Pro costs $59.", 0) == ("Pro costs $59.", 0)
    assert run("Pro is free.", 1) == ("Pro is free.", 1)


def test_forgetting_a_run_takes_the_replies_of_its_mocks_and_its_agent_judge(model):
    judge = "judges: [{name: j, feedback_type: bool, prompt: '{{ conversation }}', agent: {}}]"
    plugin("type: regex\npattern: PRIVATE", **MOCKS, **{"rejudge.yaml": judge})
    playing = editor("PRIVATE")

    def answer(request):
        is_judge = "passed" in str(request["schema"])
        return {"rationale": "It says PRIVATE.", "passed": True} if is_judge else playing(request)

    model(answer)
    rejudge(*ONCE)
    replies = Path(os.environ["REJUDGE_STORE"], "replies")
    assert sum("PRIVATE" in file.read_text() for file in replies.iterdir()) == 2
    rejudge("store", "forget", sql("SELECT run_id FROM runs")[0][0], status=0)
    assert list(replies.iterdir()) == []


def test_each_arm_adopts_into_its_own_mocks(model):
    for top in ("old", "new"):
        write(f"eval/{top}/wiki/_server.md", f"{WIKI} It is {top}.")
    model(
        lambda asked: (
            keeper_of_pages(asked)
            if asked["schema"]
            else [Calls([("mcp__wiki__read", {})]), Text("yes")][asked["step"]]
        )
    )
    path = suite(runner={"type": "builtin"}, arms={top: {"mocks": [top]} for top in ("old", "new")})
    rejudge("run", path, status=0)
    assert [line.split("/")[1] for line in rejudge("mocks", "adopt", path, status=0).out.split()] == ["new", "old"]


def test_forgetting_a_run_takes_the_replies_that_played_its_user(model):
    model(lambda request: {"answer": "PRIVATE"})
    folder, rules, keys = Folder.locate(), [Interception(("AskUserQuestion",), "")], []
    asked = {"questions": [{"question": "Which?", "options": [{"label": "PRIVATE"}]}]}
    Interceptor(rules, {}, {}, "", Client(folder, Settings()), "haiku", keys).decide("AskUserQuestion", asked)
    write("out/a/run_result.json", json.dumps({"replies": keys}))
    rejudge("ingest", "out", status=0)
    assert "and 1 model reply" in rejudge("store", "forget", "--experiment", "out", status=0).out
    assert folder.names("replies") == []


def test_a_real_server_starts_only_when_named(model, tmp_path):
    started = tmp_path / "started"
    plugin("type: regex\npattern: real", **{"server.py": REAL_SERVER, "evals/mocks/Issue_Tracker/read.md": "a mock"})
    real = {"command": sys.executable, "args": ["${CLAUDE_PLUGIN_ROOT}/server.py", str(started)]}
    write("kit/.mcp.json", json.dumps({"mcpServers": {"Issue Tracker": real}}))
    model(lambda request: Text(request["results"][0]) if request["step"] else Calls([READ]))
    rejudge(*ONCE, status=1)
    assert "Did you mean 'Issue_Tracker'" in rejudge("mocks", "capture", "kit", "tracker", status=2).err
    assert not started.exists()
    rejudge(*ONCE, "--real-server", "Issue_Tracker", "--allow-tools", TRACKER, status=0)
    assert started.exists()
    assert "with 1 tool: read." in rejudge("mocks", "capture", "kit", "Issue Tracker", status=0).out
    [tool] = json.loads(Path("kit/evals/mocks/Issue_Tracker/_tools.json").read_text())["tools"]
    assert (tool["description"], tool["inputSchema"]["required"]) == ("Read a page.", ["path"])


def test_a_subscription_is_enough_for_the_agent_its_mocks_and_its_judges():
    plugin("type: llm\ncriteria: It names the price.", **MOCKS)
    script = [
        (["You play an MCP server"], [json.dumps({"status": "ok", "output": "Pro costs $49. See made-up.mdx."})]),
        (["It names the price"], [json.dumps({"rationale": "It does.", "passed": True})]),
        ([], [READ, "It costs $49."]),
    ]
    ran = guarded(script, "run", "kit", "--trials", "1", "--ablation", "none", env=SUBSCRIBED)
    assert ran.status == 0 and "seems to have invented made-up.mdx" in ran.err, ran.err
    assert sql("SELECT output FROM tool_calls") == [("Pro costs $49. See made-up.mdx.",)]
    assert {one["headers"]["authorization"] for one in ran.requests} == {"Bearer dummy-subscription-token"}


@pytest.mark.parametrize(
    ("failing", "gate", "status", "runs"),
    [
        ("b", {"threshold": 0.8}, 1, 4 + 1),
        ("z", {"threshold": 0.4}, 0, 4 * 2),
        ("*", {"thresholds": {"yes": {"min_pass_rate": 0.8}}}, 1, 4),
    ],
)
def test_adaptive_stops_once_the_gate_is_decided_and_says_so(failing, gate, status, runs):
    agent = f"case $REJUDGE_CASE in {failing}) echo no;; *) echo yes;; esac"
    path = suite(agent, cases="abcd", **({} if "threshold" in gate else gate))
    options = ["--threshold", gate["threshold"]] if "threshold" in gate else []
    jobs = 1 if status else 4
    ran = rejudge("run", path, "--adaptive", "--trials", "5", "-j", jobs, *options, status=status)
    assert sql("SELECT count(*) FROM runs") == [(runs,)]
    assert f"Stopped early: --adaptive spared {20 - runs} planned runs" in ran.out and "left no trace" not in ran.out
    assert rejudge("report", path, "--format", "json", *options, status=status).json["stopped_early"]
    if not status:  # The spared runs are unknowns again for a threshold that they could decide.
        rejudge("report", path, "--threshold", "1", status=3)
        assert "Resuming" not in rejudge("run", path, "--adaptive", "--trials", "5", "--dry-run", *options).err


def test_the_builtin_agent_compares_a_docs_server_with_raw_search_and_an_agent_judges_it(model):
    write("eval/corpus/ports.md", "The port is 8443.")
    write("eval/served/docs/query_docs.md", "The port is 443.")
    arms = {"with": {"mocks": ["served"]}, "baseline": {"docs": "corpus"}}
    grounded = {"name": "grounded", "feedback_type": "bool", "prompt": "Is the port right?", "agent": {}}
    path = suite(runner={"type": "builtin"}, arms=arms, judges=[grounded], outputs=[{"path": "out"}])

    def answer(request):
        results = request["results"]
        if request["schema"]:
            verdict = results and {"rationale": results[0], "passed": " 443" in results[0]}
            return verdict or Calls([("Read", {"file_path": "out/port.txt"})])
        if not results:
            return Calls([(request["tools"][-2 if "search_raw_docs" in request["tools"] else -1], {"query": "port"})])
        return (
            Text("Done.") if results[1:] else Calls([("Write", {"file_path": "out/port.txt", "content": results[0]})])
        )

    model(answer, "openai")
    rejudge("run", path, "--allow-tools", "Write", status=0)
    assert sql("SELECT arm, tool FROM tool_calls JOIN runs USING (run_id) WHERE tool <> 'Write' ORDER BY arm") == [
        ("baseline", "search_raw_docs"),
        ("with", "mcp__docs__query_docs"),
    ]
    judged = "SELECT arm, status FROM verdicts JOIN runs USING (run_id) WHERE judge = 'grounded' ORDER BY arm"
    assert sql(judged) == [("baseline", "fail"), ("with", "pass")]


def test_no_variable_leads_a_command_or_a_hook_to_the_checkout(monkeypatch):
    agent = 'git tag by-agent; echo "yes $REJUDGE_STORE$GITHUB_WORKSPACE $CI_PROJECT_DIR $MY_KEY"'
    hooks = {"before_each": [{"command": "git tag by-hook"}]}
    path = suite(agent, hooks=hooks, execution={"env": {"CI_PROJECT_DIR": "$CI_PROJECT_DIR"}})
    commit()
    for name in ("GITHUB_WORKSPACE", "CI_PROJECT_DIR", "MY_KEY"):
        monkeypatch.setenv(name, name.lower())
    monkeypatch.setenv("GIT_DIR", os.path.abspath(".git"))
    rejudge("run", path, status=0)
    assert [text.split() for text in said().values()] == [["yes", "ci_project_dir", "my_key"]]
    assert os.listdir(".git/refs/tags") == []
