"""The steps of action.yml, run as a runner would, with a folder for the cache and a loopback server for GitHub."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from rejudge.action.__main__ import main
from rejudge.action.workflow import cut
from tests.conftest import sql, write
from tests.traces import runs

ROOT = Path(__file__).resolve().parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
KEY = "0123456789abcdef" * 4
BOT = {"login": "github-actions[bot]", "type": "Bot"}
SUITE = {
    "judges": [{"name": "polite", "check": "return 'please' in outputs['final_text'], outputs['final_text']"}],
    "thresholds": {"polite": {"min_pass_rate": 0.1}},
}


class GitHubApi(BaseHTTPRequestHandler):
    def respond(self):
        url, comments = urlsplit(self.path), self.server.comments
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        status, reply = 200, {}
        if self.headers["Authorization"] != "Bearer token" or url.path == "/user":
            status = 403
        elif (self.command, url.path) == ("GET", "/repos/us/docs/issues/7/comments"):
            size, page = (int(parse_qs(url.query)[name][0]) for name in ("per_page", "page"))
            reply = [{"id": id, **one} for id, one in enumerate(comments)][size * (page - 1) : size * page]
        elif (self.command, url.path) == ("POST", "/repos/us/docs/issues/7/comments"):
            comments.append({"user": BOT, **sent})
        else:
            comments[int(url.path.removeprefix("/repos/us/docs/issues/comments/"))].update(sent)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *_):
        pass


@dataclass
class Job:
    status: int = 0
    log: str = ""
    summary: str = ""
    values: dict = field(default_factory=dict)

    def expand(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: self.values.get(match[1], ""), str(text))

    def holds(self, condition):
        name, operator, value = re.fullmatch(r"(\S+) (==|!=) '(.*)'", condition).groups()
        return (self.values.get(name, "") == value) == (operator == "==")

    def output(self, name):
        return self.expand(ACTION["outputs"][name]["value"])


class Runner:
    def __init__(self, folder, api):
        self.temp, self.api, self.comments, self.cache = folder / "runner", api, api.comments, {}

    def job(self, head=None, event=None, in_bash=False, **inputs):
        """A push to main, or with `head` a pull request from that repository."""
        shutil.rmtree(self.temp, ignore_errors=True)
        pull = {"number": 7, "head": {"repo": {"full_name": head}}, "base": {"ref": "main"}}
        context = {
            "EVENT_NAME": event or ("pull_request" if head else "push"),
            "EVENT_PATH": write(self.temp / "event.json", json.dumps({"pull_request": pull} if head else {})),
            "STEP_SUMMARY": write(self.temp / "summary", ""),
            "OUTPUT": self.temp / "output",
            "API_URL": f"http://127.0.0.1:{self.api.server_port}",
            "SERVER_URL": "https://github.example",
            "REPOSITORY": "us/docs",
            "ACTOR": "someone",
            "REF_NAME": "7/merge" if head else "main",
            "HEAD_REF": "topic" if head else "",
            "SHA": "c0ffee",
            "RUN_ID": "1",
        }
        env = {f"GITHUB_{name}": str(value) for name, value in context.items()} | {"RUNNER_TEMP": str(self.temp)}
        job = Job(values={"github.token": "token", "steps.install.outputs.python": sys.executable})
        given = {"suite": "eval.yaml", "paths": "out"} | {name.replace("_", "-"): one for name, one in inputs.items()}
        assert given.keys() <= ACTION["inputs"].keys()
        for name, about in ACTION["inputs"].items():
            job.values[f"inputs.{name}"] = given.get(name, job.expand(about.get("default", "")))
        for step in ACTION["runs"]["steps"]:
            if job.status or step["id"] in ("python", "install") or ("if" in step and not job.holds(step["if"])):
                continue
            self._use_cache(job, step) if "uses" in step else self._run(job, step, env, in_bash)
        job.summary = context["STEP_SUMMARY"].read_text()
        return job

    def _use_cache(self, job, step):
        given = {name: job.expand(value) for name, value in step["with"].items()}
        if "/save@" in step["uses"]:
            assert (given["key"], given["path"]) not in self.cache
            self.cache[given["key"], given["path"]] = Path(given["path"]).read_bytes()
            return
        for (key, path), content in self.cache.items():
            if key.startswith(given["restore-keys"]) and path == given["path"]:
                write(path, content)

    def _run(self, job, step, env, in_bash):
        outputs, log = write(env["GITHUB_OUTPUT"], ""), io.StringIO()
        env = env | {name: job.expand(value) for name, value in step["env"].items()}
        with patch.dict(os.environ, env), chdir(job.expand(step.get("working-directory", "."))):
            if in_bash:
                done = subprocess.run(["bash", "-ec", step["run"]], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
                job.status, log = done.returncode, io.StringIO(done.stdout.decode())
            else:
                with redirect_stdout(log), redirect_stderr(log):
                    try:
                        main(re.search(r"rejudge.action (\w+)", step["run"])[1])
                    except SystemExit as ending:
                        job.status = ending.code
        job.log += log.getvalue()
        for name, _, value in re.findall(r"(\S+)<<(\w+)\n(.*?)\n\2\n", outputs.read_text(), re.DOTALL):
            job.values[f"steps.{step['id']}.outputs.{name}"] = value


@pytest.fixture
def github(tmp_path):
    write("eval.yaml", yaml.safe_dump(SUITE))
    runs("out", one="yes please")
    with HTTPServer(("127.0.0.1", 0), GitHubApi) as api:
        api.comments = []
        threading.Thread(target=api.serve_forever, args=(0.01,), daemon=True).start()
        yield Runner(tmp_path, api)
        api.shutdown()


def test_a_job_in_bash_keeps_inputs_as_text_and_secrets_from_judges(github):
    odd = "a b'\"; $(touch ran) `touch ran`"
    check = "import os\nreturn not {'HISTORY_KEY', 'TOKEN'} & set(os.environ), 'looked'"
    write(f"sub/{odd}.yaml", yaml.safe_dump({**SUITE, "judges": [{"name": "polite", "check": check}]}))
    write("rejudge/__init__.py", "raise SystemExit('the checkout shadows the package')")
    runs(f"sub/{odd}", one="private words")
    job = github.job(in_bash=True, suite=f"{odd}.yaml", paths=odd, name=odd, working_directory="sub", history_key=KEY)
    assert (job.status, job.output("decision")) == (0, "pass"), job.log
    assert {path.name for path in Path(job.output("reports")).iterdir()} == {"report.md", "summary.json", "junit.xml"}
    assert "PASS" in job.summary and KEY not in job.log + job.summary
    assert not list(Path().rglob("ran"))
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


def test_one_comment_is_kept_up_to_date(github):
    assert github.job("us/docs").status == 0
    [first] = github.comments
    forged = {"user": {"login": "eve", "type": "User"}, "body": first["body"]}
    github.comments[:0] = [dict(forged), *({"user": None, "body": "chat"} for _ in range(120))]
    runs("out", one="no\n::error::said @everyone")
    job = github.job("us/docs")
    assert (job.status, len(github.comments), github.comments[0]) == (1, 122, forged)
    assert "FAIL" in first["body"] and first["body"].endswith(job.summary) and "` @everyone `" in job.summary
    assert re.search(r"::stop-commands::(\w+)\n.*::error::said.*\n::\1::\n", job.log, re.DOTALL)
    write("eval.yaml", "judges: [")
    assert github.job("us/docs").status == 2
    assert "ERROR" in first["body"] and "not valid YAML" in first["body"]
    github.job("us/docs", name="other")
    assert len(github.comments) == 123
    assert not github.cache


def test_a_comment_that_is_refused_only_warns(github):
    job = github.job("us/docs", token="read-only")
    assert (job.status, github.comments) == (0, [])
    assert "::warning" in job.log and "pull-requests: write" in job.log


def test_history_is_encrypted_and_gates_a_pull_request_against_its_base(github):
    def says(words, passing=0):
        runs("out", **{f"case-{number}": "please" if number < passing else words for number in range(12)})

    says("yes please")
    assert "Not compared with main" in github.job("us/docs", history_key=KEY).summary
    assert not github.cache
    assert github.job(history_key=KEY).status == 0
    [sealed] = github.cache.values()
    assert not re.search(b"segments|please", sealed)
    says("no", passing=2)
    worse = github.job("us/docs", history_key=KEY)
    assert (worse.status, len(github.cache)) == (1, 1), worse.log
    assert github.job("us/docs", history_key=KEY, against="none").status == 0
    assert "Not compared with main" in github.job("us/docs", history_key=KEY[::-1]).summary
    github.cache = dict.fromkeys(github.cache, sealed[:-1] + bytes([sealed[-1] ^ 1]))
    damaged = github.job("us/docs", history_key=KEY)
    assert "history is damaged" in damaged.log and "Not compared with main" in damaged.summary


def test_a_pull_request_with_its_base_branchs_own_traces_leaves_them_to_it(github):
    github.job(store=os.environ["REJUDGE_STORE"])
    job = github.job("us/docs", store=os.environ["REJUDGE_STORE"])
    assert job.status == 0 and "its own traces" in job.summary, job.log
    assert sql("SELECT branch FROM experiments") == [("main",)]


def test_an_own_store_keeps_history_with_nothing_in_the_cache(github, tmp_path):
    github.job(store=str(tmp_path / "own"))
    runs("out", one="please, again")
    job = github.job("us/docs", store=str(tmp_path / "own"), against="main")
    assert (job.status, github.cache) == (0, {}), job.log
    assert "Not compared" not in job.summary
    assert github.job("us/docs", store=str(tmp_path / "own"), against="mian").status == 2


def test_run_starts_the_agent_and_is_compared_with_the_base_branch(github):
    def agent_says(words):
        running = {
            "runner": {"type": "cli", "command": ["printf", words]},
            "execution": {"prompt": "{{ input.prompt }}"},
        }
        write("eval.yaml", yaml.safe_dump({**SUITE, **running, "dataset": {"path": "cases"}}))

    write("cases/one/input.yaml", "prompt: hello")
    given = {"command": "run", "paths": "", "options": "--trials 2 --allow-tools Write Edit", "history_key": KEY}
    agent_says("please")
    assert (job := github.job(**given)).status == 0, job.log
    agent_says("no")
    job = github.job("us/docs", **given)
    assert job.status == 1 and "1.00 to 0.00" in job.summary, job.log


def test_options_reach_the_command(github):
    runs("out", one="yes please", two="no")
    assert [github.job(options=options).status for options in ("", "--threshold 0.5")] == [0, 1]


def test_a_fork_asks_no_model_and_gets_no_history_or_comment(github, model, tmp_path):
    server = model(lambda _: pytest.fail("a model was asked"))
    judges = [*SUITE["judges"], {"name": "kind", "prompt": "Kind? {{ conversation }}", "feedback_type": "bool"}]
    write("eval.yaml", yaml.safe_dump({**SUITE, "judges": judges}))
    job = github.job("them/docs", store=str(tmp_path / "own"), history_key=KEY, against="main")
    assert (job.status, github.comments, github.cache, server.requests) == (0, [], {}, []), job.log
    assert "Not compared with main" in job.summary and not (tmp_path / "own").exists()
    unrun = github.job("them/docs", command="run", paths="", on_inconclusive="warn-if-keyless")
    assert (unrun.status, unrun.output("decision")) == (0, "inconclusive")
    assert github.job("them/docs", event="pull_request_target").status == 2


@pytest.mark.parametrize(("policy", "status"), [("fail", 3), ("warn-if-keyless", 3), ("warn", 0)])
def test_the_policy_for_an_inconclusive_gate(github, policy, status):
    write(
        "eval.yaml",
        yaml.safe_dump({**SUITE, "judges": [{"name": "polite", "sql": "SELECT run_id, NULL AS value FROM runs"}]}),
    )
    job = github.job(on_inconclusive=policy)
    assert (job.status, job.output("decision")) == (status, "inconclusive")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"history_key": "short"}, "32 characters"),
        ({"history_key": KEY, "store": "own"}, "not both"),
        ({"on_inconclusive": "wran\n::x"}, "cannot be 'wran%0A::x'"),
        ({"options": "--threshold high"}, "'high' is not a valid float"),
        ({"options": "--layout 'a"}, "No closing quotation"),
        ({"options": "--store elsewhere"}, "cannot set store"),
        ({"options": "--threshold 7"}, "--threshold"),
        ({"command": "run"}, "`paths` is for"),
        ({"suite": ""}, "`suite` is empty"),
    ],
)
def test_bad_inputs(github, inputs, message):
    job = github.job(**inputs)
    assert job.status == 2 and message in job.log


def test_long_text_is_cut_at_a_line():
    short = cut("é line\n" * 100, 100)
    assert len(short.encode()) <= 100 and short.endswith("é line\n\nThe rest is too long to show here.\n")


def test_actionlint_passes_the_example_and_the_actions_own_steps():
    if not shutil.which("actionlint"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("actionlint is not installed")

    def lint(workflow):
        write(".github/workflows/one.yml", workflow)
        return subprocess.run(["actionlint"], capture_output=True, text=True)

    Path(".git").mkdir()
    shutil.copy(ROOT / "action.yml", ".")
    example = (ROOT / "examples/workflow.yml").read_text().replace("OWNER/rejudge@REF", "./")
    # actionlint reads an action's inputs but not its steps, so those are checked as a workflow.
    calling = {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}
    outputs = {name: about["value"] for name, about in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    for workflow in (example, yaml.safe_dump({"on": {"workflow_call": calling}, "jobs": {"job": job}})):
        assert (done := lint(workflow)).returncode == 0, done.stdout + done.stderr
        assert "history-kye" in lint(workflow.replace("history-key", "history-kye", 1)).stdout
