"""AgentDocs task folders."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from rejudge.api.core import load
from rejudge.errors import RejudgeError
from rejudge.suites.agentdocs.fixtures import fixture_issues
from tests import traces
from tests.conftest import rejudge, report, sql, write
from tests.test_agentdocs import E, L, W, tie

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


@pytest.mark.skipif(not shutil.which("node"), reason="the tests of a task need node")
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
