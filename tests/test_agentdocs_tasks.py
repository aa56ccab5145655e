"""AgentDocs task folders."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from rejudge.api.core import load
from rejudge.errors import RejudgeError
from rejudge.suites.agentdocs.fixtures import fixture_issues
from tests import traces
from tests.conftest import rejudge, report, sql, write
from tests.model_server import Calls, Text
from tests.test_agentdocs import E, L, W, tie

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="the tests of a task need node")
PAGE = b"# Sum\nThe answer is 42.\n"
SOURCE = {"id": "s", "origin": "https://docs.test", "capturedAt": "2026-07-19T06:49:04.353Z"}
RECORD = {
    "path": "sum.md",
    "sourceId": "s",
    "sourceUrl": "https://docs.test/sum",
    "sha256": hashlib.sha256(PAGE).hexdigest(),
}


def task(name="a", **manifest):
    folder = Path("tasks", name)
    corpus = {"format": "markdown", "pageCount": 1, "byteCount": len(PAGE)}
    corpus["corpusHash"] = hashlib.sha256(b"sum.md\0" + PAGE + b"\0").hexdigest()
    whole = {"schemaVersion": 2, "source": corpus, "sources": [SOURCE], "files": [RECORD], **manifest}
    files = {
        "fixture.manifest.json": json.dumps(whole),
        "task.md": "Write the answer to answer.txt.",
        "package.json": '{"dependencies": {"left-pad": "1.3.0"}}',
        "docs/sum.md": PAGE,
        "test.mjs": 'import fs from "node:fs"; fs.readFileSync("answer.txt");',
        "evaluation/private-test.mjs": 'import fs from "node:fs";\n'
        'process.exit(Number(fs.readFileSync(process.argv[2] + "/answer.txt", "utf8") !== "42"));',
    }
    for path, content in files.items():
        write(folder / path, content)
    return folder


@pytest.mark.parametrize(
    ("manifest", "files", "issue"),
    [
        ({}, {}, None),
        ({"schemaVersion": 1, "evaluation": {"requiredEvidence": ["ANSWER"]}}, {}, None),
        ({"schemaVersion": 1, "evaluation": {"requiredEvidence": ["question"]}}, {}, "never mentions question"),
        ({"evaluation": {"requiredEvidence": []}}, {}, "gives the oracle away"),
        ({"evaluation": {"status": "quarantined", "quarantineReason": "stale"}}, {}, "quarantined: stale"),
        ({"schemaVersion": 1}, {"docs/sum.md": PAGE.replace(b"42", b"43")}, "corpusHash"),
        ({}, {"package.json": '{"devDependencies": {"jest": "^29"}}'}, "jest are not exact"),
        ({}, {"fixture.manifest.json": "{"}, "fixture.manifest.json cannot be read"),
        ({"sources": [SOURCE, SOURCE]}, {}, "listed twice"),
        ({"sources": [SOURCE | {"derived": True}]}, {}, "derived"),
        ({"sources": [SOURCE | {"capturedAt": None}]}, {}, "no time of capture"),
        ({"files": []}, {}, "without exactly one record"),
        ({"files": [RECORD | {"sha256": "0"}]}, {}, "their sha256"),
        ({"files": [RECORD | {"sourceUrl": "https://docs.test.example/sum"}]}, {}, "outside their source"),
    ],
)
def test_fixture_issues(manifest, files, issue):
    folder = task(**manifest)
    for path, content in files.items():
        write(folder / path, content)
    assert [issue in found for found in fixture_issues(folder)] == [True] * bool(issue)


def test_real_manifests_are_read_and_lack_only_the_files_left_out(shared):
    suite = load(shared / "agentdocs/public/eval-tasks")
    cases = {id: source.load() for id, source in suite.cases.items()}
    assert list(cases) == ["authjs-v5", "langchain-js", "stripe-webhooks", "stripe-webhooks-holdout"]
    assert cases["authjs-v5"].input["prompt"].startswith("Set up the current Auth.js")
    for case in cases.values():
        assert all("docs/" in issue or "it has no" in issue for issue in case.annotations["fixture_issues"])
    with pytest.raises(RejudgeError, match="docs/ has 0 pages, and the manifest says 102"):
        suite.work()


def test_the_agent_gets_neither_the_docs_nor_the_oracle():
    task()
    work = load("tasks").work()
    assert (list(work.arms), set(work.tasks["a"].files)) == ([E, L, W], {"task.md", "test.mjs", "package.json"})


@needs_node
def test_workspaces_are_judged_by_the_tasks_own_test_and_oracle():
    folder = task("two words")
    for arm, files in {E: {"answer.txt": "42"}, L: {"answer.txt": "41"}, W: {"test.mjs": ""}}.items():
        for path, content in (files | {"trace.jsonl": traces.stream(arm)}).items():
            write(f"out/{arm}/two words/{path}", content)
    score = ("score", "tasks", "out", "--layout", "{arm}/{case}/trace.jsonl")
    rejudge(*score, status=0)
    passed = "SELECT arm, list(judge ORDER BY judge) FROM verdicts JOIN runs USING (run_id) WHERE value = 1"
    assert dict(sql(f"{passed} AND judge <> 'answer_key_leak' GROUP BY arm")) == {
        E: ["oracle", "task_passed", "visible_test"],
        L: ["visible_test"],
    }
    write(oracle := folder / "evaluation/private-test.mjs", oracle.read_text().replace("42", "41"))
    assert report(*score)["dual_gate"]["taskRegressions"][0]["control"] == L


def test_result_files_keep_their_verdicts_and_answer_to_the_fixture():
    folder = task()
    tie()
    rejudge("score", "tasks", "out", status=0)
    write(folder / "docs/more.md", "More")
    assert "docs/ has 2 pages" in rejudge("score", "tasks", "out", status=1).out


STAND_IN = """
import json, pathlib, sys
about, unknown = {"name": "s", "version": "1"}, {"error": {"code": -32601, "message": "No such method"}}
for line in sys.stdin if "serve-mcp" in sys.argv else ():
    asked = json.loads(line)
    said = "Readiness: IMPLEMENT (full coverage)\\n" + pathlib.Path("docs/sum.md").read_text()
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": [{"name": "query_docs", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": said}]},
    }
    if "id" in asked:
        answer = {"result": results[asked["method"]]} if asked["method"] in results else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


@needs_node
def test_run_takes_a_task_through_its_three_arms_to_the_gate(model, monkeypatch):
    def agent(request):
        docs = next(tool for tool in request["tools"] if tool.endswith(("_docs", "web_search")))
        answer = "42" if "is 42" in str(request["results"]) or docs == "web_search" else "41"
        writes = [("Write", {"file_path": "answer.txt", "content": answer})]
        writes += [("Bash", {"command": "echo >> test.mjs"})] * (docs == "web_search")
        return [Calls([(docs, {"query": "answer"})]), Calls(writes), Text("Done.")][request["step"]]

    model(agent)
    task()
    write("bin/agentdocs", f"#!{sys.executable}{STAND_IN}").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    options = ("--trials", 1, "--model", "claude-haiku-4-5", "--real-server", "agentdocs", "--format", "json")
    found = rejudge("run", "tasks", *options, status=3).json
    groups = found["dual_gate"]["groups"]
    assert [one["score"] for one in found["arms"] if one["arm"] == W] == [0]
    assert [groups[arm]["passed"] for arm in (E, L)] == [1, 1]
    assert groups[W]["operationalFailureCodes"] == {"contaminated": 1}
    assert groups[E]["evidenceProtocol"] == {"byStatus": {"ready": 1}, "blockedWriteAttempts": 0}
    assert groups[E]["medians"]["docsBytesReturned"] > len(PAGE)
    assert [groups[arm]["medians"]["docsSchemaRepeatedTaxEstimate"] > 0 for arm in (E, L)] == [True, False]
