"""A folder of on-disk transcripts, as a team's real work leaves it."""

import os

import pytest
import yaml

from rejudge.ingest.checkouts import project_name
from tests import formats as f
from tests.conftest import rejudge, score, sql, verdicts, write
from tests.formats import as_bytes, attached, prompt, reading, transcript
from tests.test_file_access import call, rows
from tests.traces import answer, assistant, stream, text, use


def ingest(files, *paths):
    for path, trace in files.items():
        write(f"home/{path}", as_bytes(trace))
    ingested = rejudge("ingest", *(paths or ["home"]), status=0)
    assert "warning" not in ingested.err
    return ingested


def reads():
    return sql("SELECT case_id, path FROM file_access JOIN runs USING (run_id) ORDER BY ALL")


def subagent(id, path):
    return transcript(prompt("look"), *reading(id, path), start=1, isSidechain=True, agentId=id, uuid=None)


def test_skills_and_preloaded_files_however_they_came():
    def slash(name):
        return prompt(f"<command-message>{name}</command-message>\n<command-name>/{name}</command-name>")

    records = transcript(
        attached("instructions", files=[{"path": "/p/CLAUDE.md"}]),
        *(slash("clear"), slash("stats"), prompt("<local-command-stdout>3</local-command-stdout>")),
        *(slash("shop:deploy"), prompt("Deploy so.", isMeta=True), attached("file", filename="/p/docs/api.md")),
        *(assistant("m", use("t", "Skill", skill="tax")), answer("t", "Launching")),
        attached("nested_memory", path="/p/src/CLAUDE.md"),
        attached("edited_text_file", filename="/p/src/a.py"),
        attached("invoked_skills", skills=[{"name": "tax"}]),
    )
    ingest({"s.jsonl": records})
    assert sql("SELECT skill, via FROM skill_uses WHERE ok ORDER BY seq") == [
        ("shop:deploy", "command"),
        ("tax", "tool"),
        ("tax", "attachment"),
    ]
    preloaded = [("CLAUDE.md", "preload"), ("docs/api.md", "preload"), ("src/CLAUDE.md", "preload")]
    assert sql("SELECT path, op FROM file_access WHERE ok ORDER BY seq") == preloaded
    assert sql("SELECT outcome, project, branch FROM runs") == [("completed", "p", "main")]


def test_subagents_files_join_their_session_wherever_they_lie_and_other_files_are_no_runs():
    ingest(
        {
            "p/s.jsonl": transcript(*reading("main", "a.md")),
            "p/agent-beside.jsonl": subagent("beside", "b.md"),
            "p/s/subagents/agent-under.jsonl": subagent("under", "c.md"),
            "p/s/subagents/agent-under.meta.json": {"agentType": "Explore"},
            "p/s/subagents/workflows/w/agent-deep.jsonl": subagent("deep", "d.md"),
            "p/s/subagents/workflows/w/journal.jsonl": [{"type": "started", "agentId": "deep"}],
            "p/s/tool-results/t.txt": "output",
            "p/titles.jsonl": [{"type": "summary", "summary": "Tax", "leafUuid": "x"}],
        }
    )
    assert reads() == [("p/s", f"{name}.md") for name in "abcd"]
    assert sql("SELECT input_tokens, turns FROM runs") == [(40, 1)]


def test_a_trace_that_a_tool_printed_is_no_run():
    ingest({"s.jsonl": transcript(*reading("a", "a.md")), "s/tool-results/toolu_1.txt": stream("printed")})
    assert sql("SELECT case_id FROM runs") == [("s",)]


def test_one_transcript_brings_its_subagents_and_supersedes_itself_as_it_grows():
    first = transcript(*reading("main", "a.md"))
    ingest({"s.jsonl": first, "s/subagents/agent-x.jsonl": subagent("x", "b.md")}, "home/s.jsonl")
    ingest({"s.jsonl": first + transcript(*reading("more", "c.md"), start=5)}, "home/s.jsonl", "home/s")
    assert reads() == [("s", "a.md"), ("s", "b.md"), ("s", "c.md")]


@pytest.mark.parametrize("copied_as", ["old", "new"])
def test_history_that_a_resume_or_fork_copied_counts_once(copied_as):
    shared = transcript(*reading("a", "a.md"), id="old")
    copied = [record | {"sessionId": copied_as} for record in shared]
    original = shared + transcript(*reading("b", "b.md"), *reading("c", "c.md"), id="old", start=5)
    files = {"old.jsonl": original, "new.jsonl": copied + transcript(*reading("d", "d.md"), id="new", start=20)}
    ingest(files)
    assert reads() == [("new", "d.md"), ("old", "a.md"), ("old", "b.md"), ("old", "c.md")]
    assert sql("SELECT count(*), sum(input_tokens) FROM runs") == [(2, 40)]
    assert "nothing new" in ingest(files).out


def test_files_that_the_agent_cleaned_up_make_nothing_count_twice_and_nothing_go_missing():
    shared = transcript(*reading("a", "a.md"), id="old")
    fork = [record | {"sessionId": "s"} for record in shared] + transcript(*reading("b", "b.md"), start=9)
    child = [record | {"sessionId": "old"} for record in subagent("c", "c.md")]
    old = {"old.jsonl": shared, "old/subagents/agent-c.jsonl": child}
    ingest(old | {"s.jsonl": fork, "s/subagents/agent-d.jsonl": subagent("d", "d.md")})
    for path in ("old.jsonl", "s/subagents/agent-d.jsonl"):
        os.remove(f"home/{path}")
    assert "nothing new" in ingest({}).out
    ingest({"s.jsonl": fork + transcript(*reading("e", "e.md"), start=20)})
    assert reads() == [("old", "a.md"), ("old", "c.md"), ("s", "b.md"), ("s", "d.md"), ("s", "e.md")]
    assert "nothing new" in ingest({}).out and rejudge("store", "verify").status == 0


def test_trials_forked_from_one_session_each_keep_what_they_saw():
    shared = transcript(*reading("a", "a.md"))
    files = {f"c-{n}.jsonl": shared + transcript(assistant(f"m{n}", text("ok")), start=5 + n) for n in (1, 2)}
    ingest(files, "home", "--layout", "{case}-{trial}.jsonl")
    assert reads() == [("c", "a.md")] * 2


def test_a_codex_thread_is_one_run_with_its_children_and_what_exec_printed():
    def child(id, parent, path):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}
        return f.rollout(*f.exec_command(id, f"cat {path}", "x"), f.counted(5, 0, 1), id=id, start=3, source=source)

    git = {"branch": "fix", "repository_url": "git@example.com:acme/shop.git"}
    skill = ".agents/skills/tax/SKILL.md"
    ingest(
        {
            "01/root.jsonl": f.rollout(*f.exec_command("a", f"cat {skill}", "x"), f.counted(10, 0, 1), git=git),
            "02/child.jsonl": child("c", "t", "b.md"),
            "02/grandchild.jsonl": child("g", "c", "c.md"),
            "printed.jsonl": f.STORIES["codex-exec"],
        }
    )
    assert reads() == [("01/root", path) for path in (skill, "b.md", "c.md")]
    assert sql("SELECT input_tokens, project, branch FROM runs") == [(20, "shop", "fix")]
    assert sql("SELECT skill, via FROM skill_uses") == [("tax", "read")]


def test_a_forked_codex_thread_starts_after_what_it_copied_but_a_like_thread_keeps_all():
    def turn(path, total):
        return *f.exec_command(path, f"cat {path}", "x"), f.counted(total, 0, 1)

    copied = [("session_meta", {"id": "t"}), *turn("a.md", 10)]
    fork = f.rollout(*copied, *turn("c.md", 13), id="fork", start=30, forked_from_id="t")
    fork[1:3] = fork[2], fork[1]
    like = f.rollout(*turn("a.md", 10), id="like", start=60)
    ingest({"z.jsonl": f.rollout(*turn("a.md", 10), *turn("b.md", 30)), "fork.jsonl": fork, "like.jsonl": like})
    assert reads() == [("fork", "c.md"), ("like", "a.md"), ("z", "a.md"), ("z", "b.md")]
    assert sql("SELECT session_id, input_tokens, model FROM runs ORDER BY ALL") == [
        (id, tokens, "gpt-5.2") for id, tokens in (("fork", 3), ("like", 10), ("t", 30))
    ]


def test_a_gemini_session_that_was_written_anew_supersedes_itself():
    mention = {"id": "u", "type": "user", "content": [{"text": "see @a.md"}, {"text": "\nContent from @a.md:\n"}]}
    said = [mention, f.gemini_reply("m", content="ok")]
    ingest({"chats/s.json": f.GEMINI_HEADER | {"messages": said}})
    more = f.gemini_reply("n", ("read_file", {"file_path": "/p/b.md"}, {"output": "x"}))
    ingest({"chats/s.json": f.GEMINI_HEADER | {"messages": [*said, more]}})
    assert reads() == [("chats/s", "a.md"), ("chats/s", "b.md")]


def test_a_resumed_gemini_session_finds_its_folder_in_what_it_copied():
    first = f.gemini_reply("m", ("read_file", {"absolute_path": "/p/a.md"}, {"output": "x"}))
    later = f.gemini_reply("n", content="done") | {"timestamp": f.at(2)}
    ingest({"a.jsonl": [f.GEMINI_HEADER, first], "b.jsonl": [f.GEMINI_HEADER, first, later]})
    assert (sql("SELECT project FROM runs"), reads()) == ([("p",)] * 2, [("a", "a.md")])


def test_an_export_ingests_with_its_subagents_still_part_of_their_run():
    step = {"source": "agent", "observation": {"results": [{"subagent_trajectory_ref": [{"session_id": "c"}]}]}}
    child = f.atif(f.atif_step(("1", "read_file", {"path": "a.md"}, "x")), id="c")
    ingest({"main.json": f.atif(step), "child.json": child})
    rejudge("store", "export", "backup", "--exact", status=0)
    assert "home: 1 run " in ingest({}, "backup/home", "--store", "other").out


def test_paths_agree_across_worktrees():
    inner, named = "/w/shop/.claude/worktrees/fix", "/w/shop/.worktrees/ann/tax"
    sessions = {
        "a": transcript(*reading("a", f"{inner}/docs/a.md"), *reading("b", "/w/shop/docs/a.md"), id="a", cwd="/w/shop"),
        "b": transcript(*reading("a", f"{inner}/docs/a.md"), *reading("b", "/w/shop/docs/a.md"), id="b", cwd=inner),
        "c": transcript(
            prompt("go"), *reading("a", f"{named}/docs/a.md", cwd=named, gitBranch="ann/tax"), id="c", cwd="/w/shop"
        ),
        "d": transcript(*reading("a", "C:\\w\\shop\\docs\\a.md"), id="d", cwd="c:\\w\\shop"),
    }
    ingest({f"{name}.jsonl": records for name, records in sessions.items()})
    assert sql("SELECT project, path, count(*) FROM file_access JOIN runs USING (run_id) GROUP BY ALL") == [
        ("shop", "docs/a.md", 6)
    ]


@pytest.mark.parametrize(
    "cwd",
    ["/w/shop/", "/w/shop-worktrees/x", "/w/shop.worktrees/x", "/h/.codex/worktrees/1a/shop", "/w/shop-fix-tax"],
)
def test_a_project_has_one_name(cwd):
    assert project_name(cwd, "fix/tax") == "shop"


PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n*** Add File: b.py\n+x\n*** End Patch"
WINDOWS_CODEX = "\"C:\\\\Windows\\\\powershell.exe\" -NoProfile -Command 'Get-Content -Raw docs\\a.md'"


@pytest.mark.parametrize(
    ("tool", "given", "output", "expected"),
    [
        ("apply_patch", {"input": PATCH}, "Success", "write a.py, write b.py"),
        (
            "shell",
            {"command": ["bash", "-lc", "cd docs; cat a.md"]},
            '{"output": "x", "metadata": {}}',
            "read docs/a.md",
        ),
        ("exec_command", {"cmd": "cat a.md"}, "Wall time: 1 seconds\nOutput:\n", "!read a.md"),
        ("bash_command", {"keystrokes": "cat a.md\n"}, "New Terminal Output:\nroot@h:/p# cat a.md\nx\n", "read a.md"),
        ("bash_command", {"keystrokes": "cat a.md\n"}, "New Terminal Output:\nroot@h:/p# cat a.md\n", "!read a.md"),
        ("grep", {"pattern": "x"}, "Found 1 matches\nC:/p/a.md:\n  Line 3: x", "search a.md"),
        ("grep_search", {"pattern": "x", "dir_path": "docs"}, "Found 1\n---\nFile: a.md\nL3: x", "search docs/a.md"),
        ("read_many_files", {"include": ["*"]}, "--- C:/p/a.md ---\nx\n--- End of content ---", "read a.md"),
        ("read", {"filePath": "docs"}, "<path>docs</path>\n<type>directory</type>", "list docs"),
        ("open", {"url": "a.md"}, "x", ""),
        ("Read", {"file_path": "\\\\?\\c:\\P\\docs\\a.md"}, "x", "read docs/a.md"),
        ("Bash", {"command": "cat /c/p/docs/a.md 'C:\\p\\b.md'"}, "x", "read docs/a.md, read b.md"),
        ("PowerShell", {"command": "Get-Content -Path .\\docs\\a.md -TotalCount 5"}, "x", "read docs/a.md"),
        ("PowerShell", {"command": "cd docs; type a.md | Select-Object -First 9"}, "x", "read docs/a.md"),
        ("command_execution", {"command": WINDOWS_CODEX}, "x", "read docs/a.md"),
        ("shell", {"command": ["powershell.exe", "-Command", "gc 'docs\\a b.md'"]}, "x", "read docs/a b.md"),
    ],
)
def test_other_agents_tools_and_windows_paths(tool, given, output, expected):
    assert rows(call(tool, given, output), root="C:\\p") == expected


def test_codex_starts_each_command_afresh():
    assert rows(call("exec_command", {"cmd": "cd docs"}), call("exec_command", {"cmd": "cat a.md"})) == "read a.md"


TOOLS = {
    "read_page": "page.paths",
    "WebFetch": [{"argument": "url", "from": "https://raw.example.com/v*/*", "to": "docs/*/*.md"}],
}


def test_a_tools_map_makes_reads_of_stored_calls():
    calls = [
        ("mcp__docs__read_page", {"page": {"paths": ["/p/docs/a.md", "./docs/b.md"]}}, "text"),
        ("mcp__docs__read_page", {"page": {"paths": "docs/gone.md"}}, "no", True),
        ("WebFetch", {"url": "https://raw.example.com/v2/it's/#top"}, "text"),
        ("WebFetch", {"url": "https://rawXexample.com/v2/other"}, "text"),
    ]
    write("out/c.jsonl", stream("s", calls=calls))
    write("cases/c/input.yaml", "prompt: go")
    write("cases/c/annotations.yaml", yaml.safe_dump({"expected_files": ["docs/a.md", "docs/b.md", "docs/2/it's.md"]}))
    judges = {"name": "docs", "builtin": "consulted_docs"}, {"name": "first", "builtin": "cost_budget"}
    score(*judges, dataset={"path": "cases"})
    assert (verdicts("docs"), reads()) == ({"c": "fail"}, [])
    score(*judges, dataset={"path": "cases"}, tools=TOOLS)
    assert verdicts("docs") == {"c": "pass"}
    assert sql("SELECT path FROM file_access WHERE NOT ok") == [("docs/gone.md",)]
    assert len(reads()) == 4


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        (["read_page"], "`read_page: path`"),
        ({"WebFetch": {"argumnet": "url"}}, "Did you mean 'argument'"),
        ({"WebFetch": {"argument": "url", "from": "x", "to": "*.md"}}, "each * in 'to'"),
    ],
)
def test_a_bad_tools_map_is_refused_with_its_line(tools, message):
    refused = score({"name": "docs", "builtin": "consulted_docs"}, tools=tools)
    assert (refused.status, message in refused.err, "eval.yaml:" in refused.err) == (2, True, True), refused.err
