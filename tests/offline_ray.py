"""`--engine ray`, on an instance of its own and on two nodes. test_offline.py starts these."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
import yaml

import rejudge as api
from rejudge.ingest import batches
from rejudge.store.views import RUN_VIEWS
from tests.conftest import rejudge, score, sql, verdicts, write
from tests.model_server import Delay
from tests.offline import require_inside
from tests.s3_server import s3_server
from tests.traces import runs, stream

HEAD = "127.0.0.2:6399"
PROJECT_JUDGE = """
import os, pathlib, psutil

def judge(outputs):
    notes, node = pathlib.Path(os.environ.get("NOTES", ".")), os.environ.get("NODE")
    if node:
        (notes / node).touch()
        with open(notes / "calls", "a") as calls:
            print(outputs["case_id"], file=calls)
        # Once each: the judge's own process, and the Ray worker that started it.
        victim = {"c03": psutil.Process(), "c12": psutil.Process().parent()}.get(outputs["case_id"])
        if victim and not (done := notes / outputs["case_id"]).exists():
            done.touch()
            victim.kill()
            victim.wait()
    return "42" in str(outputs["files"]), outputs["final_text"]
"""
JUDGES = [
    {"name": "own", "module": "own", "function": "judge"},
    {"name": "reads", "sql": "SELECT run_id, count(*) > 1 AS value FROM file_access GROUP BY 1", "default": False},
    {"name": "program", "command": "grep -q 42 answer.md"},
]


class Nodes(ExitStack):
    """Two nodes of one core. Both have an empty folder in the place of `hidden`, as another machine would."""

    def start(self):
        self.notes = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp")))
        (self.notes / "hidden").mkdir()
        self.hidden = self.notes / "hidden"
        head = self._start(
            "127.0.0.2", "--head", "--port=6399", "--include-dashboard=false", f"--temp-dir={self.notes}"
        )
        second = self._start("127.0.0.3", f"--address={HEAD}")
        for node in (head, second):
            assert any("Ray runtime started" in line for line in node.stdout)
        self.pids = head.pid, second.pid

    def _start(self, name, *options):
        ray = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--num-cpus=1", *options]
        hiding = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {self.hidden} && exec "$@"', "-"]
        env = os.environ | s3_server().env | {"NODE": name, "NOTES": str(self.notes), "PYTHONUNBUFFERED": "1"}
        node = subprocess.Popen(
            [*hiding, *ray, "--object-store-memory=200000000", f"--node-ip-address={name}"],
            env=env,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.callback(end_tree, node.pid)
        return node

    def kill_ray_workers(self):
        tasks = [one for pid in self.pids for one in psutil.Process(pid).children(recursive=True)]
        for task in [one for one in tasks if "ray::_run_on_node" in "".join(one.cmdline())]:
            task.kill()
            yield task


def end_tree(pid):
    for process in (top := psutil.Process(pid), *top.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)


@pytest.fixture(scope="module")
def nodes():
    require_inside()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", "dummy-ray-token")
        patch.setenv("RAY_ADDRESS", HEAD)
        with Nodes() as started:
            started.start()
            yield started


@pytest.fixture(scope="module")
def connected(nodes):
    """As in a program that has called `ray.init` itself."""
    import ray

    with ray.init(log_to_driver=False):
        yield


def test_an_instance_of_its_own_listens_on_loopback_and_ends_with_the_command():
    require_inside()
    runs("out", a="x")
    looks = """import json, os, pathlib, psutil
if not (killed := pathlib.Path("killed")).exists():
    killed.touch()
    (worker := psutil.Process().parent()).kill()
    worker.wait()
listening = {one.laddr.ip for one in psutil.net_connections() if one.status == "LISTEN"}
settings = [os.environ[name] for name in ("RAY_USAGE_STATS_ENABLED", "RAY_AUTH_MODE")]
return True, json.dumps([sorted(listening), settings, [one.pid for one in psutil.Process().parents()[:2]]])"""
    write("eval.yaml", yaml.safe_dump({"judges": [{"name": "looks", "check": looks}]}))
    command = [sys.executable, "-m", "rejudge", "score", "eval.yaml", "out", "--engine", "ray", "--format", "json"]
    done = subprocess.run(command, env=os.environ | {"RAY_USAGE_STATS_ENABLED": "1"}, stdout=subprocess.PIPE)
    assert json.loads(done.stdout)["gate"]["decision"] == "pass"
    listening, settings, pids = json.loads(verdicts("looks", "reason")["a"])
    assert ({ip.removeprefix("::ffff:") for ip in listening}, settings) == ({"127.0.0.1"}, ["0", "token"])
    for _ in range(100):
        if any(map(is_running, pids)):
            time.sleep(0.1)
    assert not any(map(is_running, pids))


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def tables(store):
    def rows(view):
        found = store.arrow(f"FROM {view}").to_pylist()
        return sorted(str({name: row[name] for name in row.keys() - {"recorded_at", "ingested_at"}}) for row in found)

    return {view: rows(view) for view in (*RUN_VIEWS, "verdicts")}


def test_two_nodes_on_s3_give_the_tables_of_a_local_run_though_workers_are_killed(nodes, monkeypatch, tmp_path):
    s3, out = s3_server(), nodes.hidden / "out"
    for case in range(20):
        write(out / f"c{case:02}/trace.jsonl", stream(str(case), ["a.md", "b.md"][: case % 3], f"said {case}"))
        write(out / f"c{case:02}/answer.md", str(40 + case % 4))
    write("own.py", PROJECT_JUDGE)
    suite = write("eval.yaml", yaml.safe_dump({"judges": JUDGES}))
    (local := api.open(tmp_path / "local")).score(suite, out)
    expected = tables(local)
    assert dict(local.sql("SELECT status, count(*) FROM verdicts GROUP BY 1").rows()) == {"pass": 16, "fail": 44}

    remote, killed, first = api.open(f"{s3.new_bucket(monkeypatch)}/store"), [], threading.Lock()

    def kill_during_ingest(request, serve):
        if request.method == "PUT" and "/tool_calls-" in request.path and first.acquire(blocking=False):
            killed.extend(nodes.kill_ray_workers())
        return serve(request)

    s3.meddle = kill_during_ingest
    monkeypatch.setattr(batches, "BATCH_TRACES", 10)
    remote.score(suite, out, engine="ray")
    assert killed
    assert {"127.0.0.2", "127.0.0.3", "c03", "c12"} <= set(os.listdir(nodes.notes))
    assert len((nodes.notes / "calls").read_text().split()) > 20
    assert tables(remote) == expected
    assert remote.rebuild(engine="ray").traces == 20
    assert tables(remote) == expected


def test_limits_on_model_calls_and_on_time_hold(connected, model):
    at_once = []

    def answer(request):
        at_once.append(time.monotonic())
        return Delay(0.1, {"rationale": "r", "passed": True})

    server = model(answer, "openai")
    runs("out", **{f"c{case}": f"said {case}" for case in range(16)})
    asks = {"name": "asks", "feedback_type": "bool", "prompt": "Polite? {{ conversation }}"}
    hangs = {"name": "hangs", "timeout": 1, "check": "while outputs['case_id'] == 'c3': pass\nreturn True"}
    suite, store = write("eval.yaml", yaml.safe_dump({"judges": [asks, hangs]})), api.open()
    store.ingest("out", suite=suite)
    forecast = store.forecast(suite).most
    # Room for the worst case of one call, and for what a few have really cost.
    cap = forecast.most_usd / 16 + 0.001
    judged = store.judge(suite, engine="ray", concurrency=1, max_cost=cap)
    assert (1 < len(server.requests) < 16, 0 < judged.cost_usd <= cap) == (True, True), judged
    assert min(later - earlier for earlier, later in pairwise(at_once)) >= 0.1
    assert sql("SELECT reason FROM verdicts WHERE judge = 'hangs' AND status <> 'pass'") == [
        ("the judge was stopped: it ran for more than 1 s",)
    ]


def test_a_node_that_lacks_the_store_or_a_judges_code_gives_no_verdict(nodes, connected):
    runs("out", a="x")
    elsewhere = nodes.hidden / "store"
    assert f"lacks the store {elsewhere}" in rejudge("ingest", "out", "--engine", "ray", "--store", elsewhere).err
    rejudge("ingest", "out", status=0)
    write("own.py", "def judge(outputs):\n    import helper\n    return True")
    Path("helper.py").symlink_to(write(nodes.hidden / "helper.py", ""))
    assert "lacks the files of the judge 'own'" in score(JUDGES[0], options=["--engine", "ray"]).err
    assert verdicts("own") == {}


def test_a_wrong_address_is_an_error_at_once(monkeypatch):
    require_inside()
    runs("out", a="x")
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:9")
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    assert "Cannot reach the Ray cluster at 127.0.0.1:9" in rejudge("ingest", "out", "--engine", "ray", status=2).err
