"""The built-in agent, against scripted models of both providers."""

import os
import sys
import threading
from pathlib import Path

import pytest

from rejudge.agents import builtin
from rejudge.agents.interface import Job, Stop
from rejudge.errors import RejudgeError
from rejudge.llm import endpoint
from rejudge.schemas.work import Setup
from tests.conftest import rejudge, sql, write
from tests.model_server import DROPPED, Calls, Delay, Status, Text, script
from tests.test_mocks import running, server

DONE = Text("Done.")
both = pytest.mark.parametrize("provider", ["anthropic", "openai"])


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_DELAY_SECONDS", 0)


def run(job=None, **setup):
    Path("work").mkdir(exist_ok=True)
    places = (Path(name).resolve() for name in ("work", "home", "out/case.jsonl"))
    return builtin.run(Job("Do it.", Setup("builtin", **setup), *places, case_id="case", arm="with", **job or {}))


def stored(columns, table="runs"):
    rejudge("ingest", "out", status=0)
    return sql(f"SELECT {columns} FROM {table}")


def results(model, uses, job=None, **setup):
    served = model(script(Calls(uses), DONE))
    assert run(job, **setup).failure is None
    return served.requests[-1]["results"]


@both
def test_a_run_from_prompt_to_views(model, provider):
    write("work/docs/a.md", "alpha\nbeta\n")
    write("work/AGENTS.md", "Read the docs first.")
    edit = {"file_path": "out/x.txt", "old_string": "one", "new_string": "two"}
    served = model(
        script(
            Calls(
                [("Glob", {"pattern": "**/*.{md,rst}"}), ("Grep", {"pattern": "(?i)BET.", "output_mode": "content"})]
            ),
            Calls([("Read", {"file_path": "docs/a.md", "offset": "2"}), ("Read", {"file_path": "no"})], "Reading."),
            Calls([("Write", {"file_path": "out/x.txt", "content": "one\r\n"}), ("Edit", edit), ("Bash", {})]),
            DONE,
        ),
        provider,
    )
    assert run(allow=("Write", "Edit"), system_prompt="Be brief.").exit_code == 0
    last = served.requests[-1]
    assert last["tools"] == ["Read", "Glob", "Grep", "Write", "Edit"]
    assert "Read the docs first." in last["system"] and last["system"].endswith("Be brief.")
    assert last["results"][:4] == ["AGENTS.md\ndocs/a.md", "docs/a.md:2:beta", "2\tbeta", "File does not exist."]
    assert last["results"][-1] == "No such tool: Bash"
    assert Path("work/out/x.txt").read_bytes() == b"two\r\n"
    assert stored("outcome, turns, final_text, cost_usd > 0, model") == [("completed", 4, "Done.", True, last["model"])]
    accesses = sql("SELECT DISTINCT path, op, ok FROM file_access WHERE op <> 'list' ORDER BY ALL")
    assert {("docs/a.md", "read", True), ("no", "read", False), ("out/x.txt", "write", True)} <= set(accesses)
    if provider == "anthropic":
        assert str(last["body"]).count("cache_control") == 2


def test_file_tools_stay_in_the_workspace_whatever_the_path_or_link(model):
    key = write("outside/key.txt", "SECRET").resolve()
    write("work/eval/answers.md", "SECRET")
    write("work/open.md", "no secret")
    write("work/.git/config", "")
    Path("work/link.txt").symlink_to(key)
    Path("work/folder").symlink_to(key.parent)
    Path("work/dangling").symlink_to(key.with_name("new.txt"))
    Path("work/alias.md").symlink_to("eval/answers.md")
    paths = [
        str(key),
        "../outside/key.txt",
        "link.txt",
        "folder/key.txt",
        "eval/answers.md",
        "EVAL/answers.md",
        "alias.md",
    ]
    refused = [("Read", {"file_path": path}) for path in paths]
    refused += [
        ("Write", {"file_path": path, "content": ""}) for path in (*paths, "dangling", "folder/n", ".git/config")
    ]
    refused += [("Edit", {"file_path": path, "old_string": "S", "new_string": ""}) for path in paths]
    refused += [(tool, {"pattern": ".", "path": path}) for tool in ("Grep", "Glob") for path in ("..", "folder", "/")]
    empty = [("Grep", {"pattern": "SECRET", "output_mode": "content"}), ("Glob", {"pattern": "../**"})]
    said = results(
        model, [*refused, *empty, ("Glob", {"pattern": "**"})], allow=("Write", "Edit"), deny=("Read(eval/**)",)
    )
    assert [text.startswith("Permission") for text in said] == [True] * len(refused) + [False] * 3
    assert said[-3:] == ["No matches found", "No files found", "open.md"]
    assert (os.listdir("outside"), key.read_text()) == (["key.txt"], "SECRET")


def test_bad_calls_are_errors_for_the_model_and_never_hang(model):
    write("work/a.txt", "a" * 50_000 + "!\n")
    write("work/a.bin", b"\0")
    os.mkfifo("work/pipe")
    uses = [("Read", {"file_path": path}) for path in ("pipe", "a.bin", ".", "a\0", "x" * 5000, 7)]
    uses += [("Read", {}), ("Grep", {"pattern": "("}), ("Write", {"file_path": "pipe", "content": ""})]
    *_, slow, long = results(
        model, [*uses, ("Grep", {"pattern": "^(a+)+$"}), ("Read", {"file_path": "a.txt"})], allow=("Write",)
    )
    assert slow == "No matches found" and long.endswith("more characters. Ask for a part.]")
    assert stored("count(*) FILTER (is_error)", "tool_calls") == [(len(uses),)]


def test_windows_lines_and_odd_globs(model):
    write("work/app/[user-id]/a.md", b"one\r\ntwo\r\n")
    page = "app/[user-id]/a.md"
    uses = [
        ("Grep", {"pattern": "one$", "glob": "{app,lib}/**/*.{md,txt}"}),
        ("Glob", {"pattern": page}),
        ("Glob", {"pattern": "app/\\[user-id]/*"}),
        ("Grep", {"pattern": "one", "path": "ap"}),
        ("Edit", {"file_path": page, "old_string": "one\ntwo", "new_string": "1\n2"}),
    ]
    found, refused, escaped, absent, _ = results(model, uses, allow=("Edit",))
    assert (found, escaped, absent) == (page, page, "Path does not exist: ap") and "is no glob" in refused
    assert Path("work", page).read_bytes() == b"1\r\n2\r\n"


def test_the_end_of_a_very_long_line_can_be_read(model):
    write("work/a.json", "a" * 50_000 + "end")
    assert results(model, [("Read", {"file_path": "a.json", "column": 50_001})]) == ["1\tend"]


def test_the_shell_needs_a_grant_and_has_no_key(model):
    commands = ["echo $ANTHROPIC_API_KEY.", "ls nothing", "echo a; touch b", "echo `touch b`", "echo a > b", "ls -R"]
    uses = [("Bash", {"command": command}) for command in commands]
    said = results(model, uses, allow=("Bash(echo *)", "Bash(ls:*)"), deny=("Bash(ls -R)",))
    assert said[0] == "." and said[1].startswith("Exit code")
    assert all(text.startswith("Permission") for text in said[2:]) and not os.listdir("work")


def test_skills_are_listed_and_loaded(model):
    write("kit/.claude-plugin/plugin.json", '{"name": "kit"}')
    write("kit/skills/notes/SKILL.md", "---\ndescription: Use when: notes are wanted\n---\nSee ref.md for $ARGUMENTS.")
    reference = write("kit/skills/notes/ref.md", "the reference").resolve()
    uses = [("Skill", {"skill": "kit:notes", "args": "1.0"}), ("Read", {"file_path": str(reference)})]
    served = model(script(Calls(uses), DONE))
    run({"skill": "notes"}, plugins=(Path("kit").resolve(),))
    last = served.requests[-1]
    assert "- kit:notes: description: Use when: notes are wanted" in last["system"]
    assert last["text"].endswith("See ref.md for Do it..")
    assert last["results"][0].endswith("See ref.md for 1.0.") and last["results"][1] == "1\tthe reference"
    assert stored("skill", "skill_uses") == [("notes",), ("kit:notes",)]


def test_the_control_tools_reach_docs_that_the_workspace_lacks(model):
    write("docs/auth tokens.md", "# Auth\nRotate a token with rotate().\n" + "x" * 13_000)
    write("docs/intro.md", "A token is mentioned.")
    write("private.md", "rotate SECRET")
    Path("docs/link.md").symlink_to("../private.md")
    docs = Path("docs").resolve()
    uses = [("search_raw_docs", {"query": "rotate token"}), ("read_raw_doc", {"path": "auth tokens.md"})]
    found, page, *refused = results(
        model, uses + [("read_raw_doc", {"path": p}) for p in ("../private.md", "link.md")], docs=docs
    )
    assert found == "auth tokens.md\n  Rotate a token with rotate().\n\nintro.md\n  A token is mentioned."
    assert page.endswith("[The page goes on at offset 12000.]") and refused == ["There is no such page."] * 2
    url = "https://docs.invalid/auth%20tokens.md"
    uses = [("web_search", {"query": "rotate"}), ("fetch_webpage", {"url": url}), uses[0]]
    found, page, other = results(model, uses, docs=docs, tools=("web_search", "fetch_webpage"))
    assert found.startswith(url) and page.startswith("# Auth") and other.startswith("No such tool")


@both
def test_mcp_tools_and_a_guard(model, provider):
    wiki = server({"get.md": "---\nexpect: {id: number}\n---\nPage {{input.id}}", "drop.md": "Dropped"})
    served = model(script(*(Calls([("mcp__wiki__get", {"id": id})]) for id in (1, "one")), DONE), provider)
    with running(wiki) as mocks:
        run(
            {"servers": mocks.mocked.servers, "stop": mocks.stop},
            allow=("mcp__wiki",),
            deny=("mcp__wiki__drop",),
            tools=(),
        )
    assert (served.requests[-1]["tools"], served.requests[-1]["results"]) == (["mcp__wiki__get"], ["Page 1"])
    assert mocks.stop.reason == "guard"


def test_a_long_tool_name_is_shortened_only_on_the_wire(model):
    name = "query_" * 12
    served = model(lambda asked: DONE if asked["step"] else Calls([(asked["tools"][0], {})]), "openai")
    with running(server({f"{name}.md": "Found."})) as mocks:
        run({"servers": mocks.mocked.servers}, allow=("mcp__wiki",), tools=())
    assert len(served.requests[0]["tools"][0]) == 64
    assert stored("tool, output", "tool_calls") == [(f"mcp__wiki__{name}", "Found.")]


def test_a_server_that_dies_or_is_badly_described_is_no_crash(model):
    dying = "import os\nfrom mcp.server.mcpserver import MCPServer\ns = MCPServer('s')\n"
    dying += "s.tool('die')(lambda: os._exit(1))\ns.run()"
    job = {"servers": {"s": {"command": sys.executable, "args": ["-c", dying]}}}
    said = results(model, [("mcp__s__die", {})] * 2, job, allow=("mcp__s",))
    assert ["closed" in text for text in said] == [True, True]
    for config in ({}, {"url": 5}, {"command": "no-such-program"}):
        assert run({"servers": {"s": config}}).failure == "not_started"


READING = Calls([("Read", {"file_path": "big"})])


@pytest.mark.parametrize(
    ("reply", "setup", "ending", "requests"),
    [
        (READING, {"max_turns": 2}, (None, "max_turns"), 2),
        (READING, {"max_cost": 0.01}, (None, "max_cost"), 1),
        (READING, {"max_input_tokens": 3000}, ("context_budget_exceeded", None), 1),
        (Status(400, "maximum context length"), {}, ("context_budget_exceeded", None), 1),
        (Status(429, "tokens per min (TPM): Limit 30,000, Requested 30,001."), {}, ("provider_tpm_limit", None), 1),
        (Status(429, "tokens per min: Limit 500, Used 500, Requested 1."), {}, ("provider_rate_limit", None), 8),
        (Status(400, "Invalid 'messages[2].tool_calls': empty array"), {}, ("provider_protocol_error", None), 1),
        (Calls([("Read", '{"file')]), {}, ("provider_protocol_error", None), 1),
        (Status(500), {}, ("provider_api_error", None), 6),
        (DROPPED, {}, ("provider_api_error", None), 3),
        (Delay(30, DONE), {"timeout": 0.5}, ("timeout", None), 1),
        (Text("", "refusal"), {}, (None, None), 1),
    ],
)
def test_endings(model, reply, setup, ending, requests):
    write("work/big", "word " * 5000)
    served = model(lambda _: reply, "openai")
    assert run(**setup).failure == ending[0]
    assert (stored("failure_code, stop_reason"), len(served.requests)) == ([ending], requests)


@both
def test_a_call_that_was_cut_off_is_not_run(model, provider):
    served = model(script(Calls([("Write", {"file_path": "a", "content": "hal"})], stop="max_tokens"), DONE), provider)
    assert run(allow=("Write",)).failure is None
    assert not os.listdir("work") and "cut off" in str(served.requests[-1]["body"]["messages"][-1])


def test_an_unknown_price_is_null_and_the_model_is_the_one_that_answered(model, monkeypatch):
    model(script(DONE), "openai")
    monkeypatch.setenv("EVAL_MODEL", "my-local-model")
    run(model="claude-sonnet-5", max_cost=1)
    assert stored("model, cost_usd, input_tokens > 0") == [("my-local-model", None, True)]


def test_it_returns_when_stopped_without_waiting_for_the_model(model):
    stop, release = Stop(), threading.Event()
    model(lambda _: (stop("interrupted"), release.wait(60)) and DONE)
    assert run({"stop": stop}).failure == "killed"
    release.set()


def test_what_cannot_work_is_said_before_any_run(model):
    with pytest.raises(RejudgeError, match="ANTHROPIC_API_KEY"):
        builtin.version(Setup())
    assert run().failure == "provider_auth_missing"
    model(script(DONE))
    with pytest.raises(RejudgeError, match="Did you mean 'web_search'"):
        builtin.version(Setup(tools=("WebSearch",)))
    with pytest.raises(RejudgeError, match="needs `docs`"):
        builtin.version(Setup(tools=("web_search",)))
    ending = run({"servers": {"docs": {"command": "sh", "args": ["-c", "echo no index >&2"]}}})
    assert ending.failure == "not_started" and "'docs' did not start" in ending.detail and "no index" in ending.detail
