"""Mocks, called through the official MCP client as an agent would call them."""

import json
import os
import re
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import pytest

from rejudge.agents.interface import Server, Stop
from rejudge.agents.mcp_client import connected
from rejudge.agents.mocks import digest, mocking, playing, recordings
from rejudge.agents.mocks.calls import Call
from rejudge.agents.mocks.files import load
from rejudge.errors import RejudgeError
from rejudge.llm import Client, Settings
from rejudge.store.folder import Folder
from tests.conftest import write
from tests.model_server import Status

WIKI = "---\ntools: [read]\n---\nThe only page is pricing.mdx, which says: Pro costs $49."


def server(files, name="wiki", top="mocks"):
    for path, text in files.items():
        write(f"{top}/{name}/{path}", text)
    return Server(name, name, None, (Path(top, name).resolve(),))


class Run:
    def __init__(self, mocked, stop, connections):
        self.mocked, self.stop, self.connections = mocked, stop, connections

    def __call__(self, tool, on=0, **arguments):
        return self.connections[on].call(tool, arguments).result(20)

    @property
    def log(self):
        return [json.loads(line) for line in Path("logs/mock-calls.jsonl").read_text().splitlines()]


@contextmanager
def running(*servers, max_turns=10, settings=None):
    stop, client = Stop(), Client(Folder.locate(None), settings or Settings())
    with ExitStack() as stack:
        mocked = stack.enter_context(
            mocking(servers, logs=Path("logs"), stop=stop, client=client, model="haiku", max_turns=max_turns)
        )
        yield Run(mocked, stop, [stack.enter_context(connected(*one, Path.cwd())) for one in mocked.servers.items()])


def keeper_of_pages(request):
    """Plays a server rightly: the last write, else the page as described."""
    written = re.findall(r'"content":"(.*?)"', request["text"])
    return {"status": "ok", "output": written[-1] if written else "Pro costs $49."}


def adopt(*servers, completed=True):
    adopted = recordings.Adopted()
    recordings.adopt(Path("logs/mock-calls.jsonl").read_bytes(), map(load, servers), completed, adopted)
    return adopted


def test_a_real_suites_mocks_answer_as_the_peers_did(shared):
    evals = shared / "plugin-eval/recorded/shipnote/evals"
    folders = (evals / "mocks/Issue_Tracker", evals / "asks-before-closing/mocks/Issue_Tracker")
    with running(Server("plugin_shipnote_Issue_Tracker", "Issue_Tracker", None, folders)) as run:
        tools = {tool.name: tool for tool in run.connections[0].tools}
        assert tools["get_ticket"].description == "One ticket"
        assert tools["get_ticket"].input_schema["required"] == ["id"]
        assert sorted(run.mocked.tools) == [f"mcp__plugin_shipnote_Issue_Tracker__{name}" for name in sorted(tools)]
        assert run("get_ticket", id="SHIP-7") == (
            '{"id": "SHIP-7", "title": "Login loop", "state": "in review"}\n',
            False,
        )
        assert run("get_ticket", id="SHIP-8") == ("Not found: SHIP-8.json", True)
        assert run("close_ticket", id="SHIP-7") == ("Ticket SHIP-7 is locked until its owner signs off.", True)
        assert run("create_ticket", title="CSV", priority="high") == ("Created SHIP-42 (high): CSV", False)
        assert run.stop.reason is None
        refusal, _ = run("create_ticket", title="CSV", priority="urgent")
        assert run.stop.reason == "guard"
        assert "priority is 'urgent', and must be 'low' or 'normal' or 'high'" in run.stop.detail
        assert "low" not in refusal
        assert run("get_ticket", id="SHIP-7")[1]
        assert [call["verdict"] for call in run.log] == ["ok", "tool_error", "tool_error", "ok", "abort"]


def test_arguments_are_data_and_cannot_reach_other_files():
    write("graders/key.json", "the key")
    files = {"echo.md": "{{input.a.b}}|{{ input.n }}|{{input.no}}|{{input.list.1}}", "secret.json": "no"}
    files |= {"any.md": "{{file:{input.name}}}", "typo.md": "{{file:pages/b.json}}"}
    wiki = server(files | {"get.md": "{{file:pages/{input.id}.json}}", "pages/a.json": "{{input.id}}"})
    Path("mocks/wiki/pages/link.json").symlink_to(Path("graders/key.json").resolve())
    with running(wiki) as run:
        said, _ = run("echo", a={"b": "{{file:secret.json}}"}, n={"é": 1}, list=[1, True])
        assert said == '{{file:secret.json}}|{"é":1}||true'
        assert run("get", id="a") == ("{{input.id}}", False)
        for name in ("../secret", "../../../graders/key", str(Path("graders/key").resolve()), "link", "\0", "x" * 999):
            assert run("get", id=name)[1], name
        assert run("any", name="get.md") == ("Not found: get.md", True)
        assert "typo.md:1: the file b.json does not exist" in load(wiki).warnings[0]
        assert run("absent") == ("Unknown tool: absent", True)
        assert run.stop.reason is None


@pytest.mark.parametrize(
    ("expect", "good", "bad"),
    [
        ("number", [1, 1.5], ["1", True, None]),
        ("boolean", [False], [0]),
        ("1", [1, "1", 1.0], [2, True]),
        ("[no, 1.10]", ["no", "1.10"], [False, 1.1]),
        (r"/^ship-\d+$/i", ["SHIP-7"], ["SHIP-7\n", "SHIP-\u0667"]),
        ("/b/", ["abc"], ["x"]),
    ],
)
def test_guards(expect, good, bad):
    [guard] = load(server({"t.md": f"---\nexpect:\n  a.b: {expect}\n---\nok"})).mocks["t"].guards
    assert [guard.breach({"a": {"b": value}}) for value in good] == [None] * len(good)
    assert all(guard.breach({"a": {"b": value}}) for value in bad)
    assert "missing" in guard.breach({"a": 1})


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("t.md", "---\nexpects: {a: 1}\n---", "t.md:2: unknown key 'expects'. Did you mean 'expect'?"),
        ("t.md", "---\nexpect:\n  a: /(/\n---", "t.md:3: expect.a: /(/ is not a JavaScript regex"),
        ("t.md", "---\nexpect:\n  a: {b: 1}\n---", "Write a.b"),
        ("t.md", "---\ntype: model\n---", "t.md:2: 'type' should be 'fixed' or 'agent'"),
        ("t.md", "---\ntype: agent\n---", "needs a body"),
        ("t.md", "---\ntype: agent\nbody", "a closing `---`"),
        ("t.md", "---\r\nexpect:\r\n  a: 1\r\nbody", "a closing `---`"),
        ("t.md", "\n---\n# why\nerror: true\n---\nbody", "`---` as line 1"),
        ("t.md", "---\ntype: agent\n---\n{{file:typo.txt}}", "typo.txt, which it names, does not exist"),
        ("t.md", "---\n- a\n---", "should hold `key: value` lines"),
        ("t.md", b"\xff\xfe-", "UTF-8"),
        ("a b.md", "x", "only letters"),
        ("_server.md", "text", "it needs `tools`"),
        ("_server.md", "---\ntools: [a, b]\nexpect: {a: 1}\n---\nx", "`expect` is for one tool"),
        ("t.md", "---\n<<: {expect: {a: 1}}\n---", "no YAML merge"),
        ("_tools.json", '{"tools": [{"name": "t", "inputSchema": {"required": "a"}}]}', "the inputSchema of t"),
        ("_tools.json", '{"tools": [{}]}', "_tools.json: Object missing required field `name`"),
    ],
)
def test_a_bad_mock_is_named(name, content, said):
    with pytest.raises(RejudgeError, match=re.escape(said)):
        load(server({name: content}))


def test_a_read_after_a_write_is_never_answered_from_before_it(model, monkeypatch):
    played = model(keeper_of_pages)
    wiki, admin = server({"_server.md": WIKI}), server({"write.md": "Written."}, "admin")

    def visit(content):
        with running(wiki, admin) as run:
            before, _ = run("read", path="pricing.mdx")
            run("write", on=1, path="pricing.mdx", content=content)
            after, _ = run("read", path="pricing.mdx")
            return before, after, [call.get("replay") for call in run.log]

    assert visit("Pro costs $59.") == ("Pro costs $49.", "Pro costs $59.", ["miss", None, "miss"])
    assert "The world is closed" in played.requests[0]["system"]
    unrecorded = digest([wiki])
    assert len(adopt(wiki, admin).written) == 2
    assert adopt(wiki, admin).present == 2
    assert digest([wiki]) != unrecorded

    shutil.rmtree(os.environ["REJUDGE_STORE"])
    with monkeypatch.context() as keyless:
        keyless.delenv("ANTHROPIC_API_KEY")
        assert visit("Pro costs $59.") == ("Pro costs $49.", "Pro costs $59.", ["hit", None, "hit"])
    assert visit("Pro is free.") == ("Pro costs $49.", "Pro is free.", ["hit", None, "miss"])
    assert len(played.requests) == 3

    write("mocks/wiki/_server.md", f"{WIKI} Or so.")
    assert adopt(wiki, admin).outdated == 2
    assert visit("Pro costs $59.")[2] == ["miss", None, "miss"]


def test_an_agent_mock_is_given_its_files_and_replays_exactly_until_they_change(model):
    answer = '{"nextPageToken": "abc123def456ghi"}'
    played = model(lambda _: {"status": "ok", "output": answer})
    wiki = server({"t.md": "---\ntype: agent\n---\nIt holds {{file:../../site.txt}}"})

    def visit():
        with running(wiki) as run:
            assert [run("t", password="hunter2hunter2")[0] for _ in range(2)] == [answer] * 2
            return [call["replay"] for call in run.log]

    write("site.txt", "one page")
    assert visit() == ["miss", "miss"] and "It holds one page" in played.requests[0]["system"]
    assert not any("hunter2" in file.read_text() for file in adopt(wiki).written)
    assert visit() == ["hit", "hit"]
    before = digest([wiki])
    write("site.txt", "two pages")
    assert digest([wiki]) != before and visit() == ["miss", "miss"]


def test_an_invented_page_is_flagged_and_never_adopted(model):
    model(lambda _: {"status": "ok", "output": "See pricing.mdx and settings/ai-chat.mdx."})
    wiki = server({"_server.md": WIKI})
    with running(wiki) as run:
        run("read", path="pricing")
    assert run.log[0]["invented"] == run.mocked.record["invented"] == ["settings/ai-chat.mdx"]
    assert "mocks/wiki/_server.md: the mock of read seems to have invented" in run.mocked.warnings[0]
    assert (adopt(wiki).written, adopt(wiki).unclean_runs) == ([], 1)


@pytest.mark.parametrize(
    ("tool", "asked", "output", "invented"),
    [
        ("read", "pricing.mdx", "Pro costs $49. See /guides/authentication and docs.json.", []),
        ("read", "ai.mdx", "# The AI widget\n\nSet it in docs.json.", ["ai.mdx"]),
        ("read", "ai.mdx", "cat: ai.mdx: No such file or directory", []),
        ("read", "new.mdx", "What was written", []),
        ("read", "missed.mdx", "Here it is after all", ["missed.mdx"]),
        ("search", "ai.mdx", "1. https://acme.mintlify.app/pricing", []),
        ("search", "widget", "1. https://acme.mintlify.app/ai/widget.", ["https://acme.mintlify.app/ai/widget"]),
        ("search", "widget", '{"hits": ["/settings/chat"]}', ["/settings/chat"]),
        ("update_config", "other.json", "Updated other.json", []),
        ("list_nodes", "", "index.mdx, quickstart.mdx and/or $0/month, e.g. v1.2", []),
    ],
)
def test_what_counts_as_invented(shared, tool, asked, output, invented):
    folder = shared / "plugin-eval/public/mintlify-docs/evals/mocks/Mintlify_Admin"
    earlier = [
        Call(0, "s", "write_page", "fixed", {"path": "new.mdx"}, "ok", "Written."),
        Call(1, "s", "read", "agent", {"path": "missed.mdx"}, "tool_error", "Not found"),
    ]
    call = Call(2, "s", tool, "agent", {"path": asked}, "ok", output)
    assert playing.invented(call, [load(Server("s", "s", None, (folder,)))], earlier) == invented


def test_an_agent_mock_may_abort_only_if_it_is_told_when(model):
    played = model(lambda _: {"status": "abort", "output": "another company"})
    with running(server({"t.md": "---\ntype: agent\nabort_when: It pries.\n---\nx"})) as run:
        run("t")
    assert (run.stop.reason, run.stop.detail) == ("guard", "wiki/t: another company")
    assert "It pries." in played.requests[0]["system"]
    with running(server({"t.md": "---\ntype: agent\n---\nx"})) as run:
        run("t")
    assert run.stop.reason == "mock_error"


def test_a_mocks_outage_is_not_the_agents_fault_but_a_loop_is(model):
    model(lambda _: Status(401))
    with running(server({"_server.md": WIKI})) as run:
        assert run("read")[1]
    assert run.stop.reason == "mock_error"
    assert "ANTHROPIC_API_KEY" in run.stop.detail
    played = model(keeper_of_pages)
    with running(server({}), max_turns=1, settings=Settings(batch=True)) as run:
        assert [run("read")[1] for _ in range(5)] == [False] * 4 + [True]
    assert (run.stop.reason, len(played.requests), played.batches) == ("guard", 4, {})
    assert run.mocked.record["cost_usd"] > 0


def test_a_mock_answers_only_at_its_own_address_and_during_its_run():
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    with httpx2.Client(trust_env=False, verify=False, headers={"Accept": "application/json"}) as http:
        with running(server({"t.md": "x"})) as run:
            url = run.mocked.servers["wiki"]["url"]
            assert http.post(url, json=listing).json()["result"]["tools"][0]["name"] == "t"
            assert http.post(url[:-1], json=listing).status_code == 404
        assert http.post(url, json=listing).status_code == 404
