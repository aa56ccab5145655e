import csv
import json
import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import settings

from rejudge.cli import cli
from tests.model_server import ModelServer

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")

SHARED = Path(__file__).resolve().parents[2] / "shared"
_MODEL_VARIABLES = ("ANTHROPIC_", "EVAL_", "OPENAI_", "CLAUDE_", "AWS_", "AGENT_EVAL_", "REJUDGE_STORE")


@pytest.fixture(autouse=True)
def own_project(tmp_path, monkeypatch):
    """Each test has its own folder and store, and none of the developer's keys or agents."""
    for name in [name for name in os.environ if name.startswith(_MODEL_VARIABLES)]:
        monkeypatch.delenv(name)
    for name in ("REJUDGE_CLAUDE", "REJUDGE_CODEX"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("REJUDGE_STORE", str(tmp_path / "store"))


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the reference data in ../shared is absent")
    return SHARED / "data"


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def rejudge(*arguments, status=None):
    result = CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)
    assert "Traceback" not in result.stderr, result.stderr
    assert status is None or result.exit_code == status, result.output
    return Ran(result.exit_code, result.stdout, result.stderr)


def sql(query):
    return [tuple(row.values()) for row in rejudge("sql", query, "--format", "json", status=0).json]


def verdicts(judge, column="status"):
    """By case."""
    return dict(sql(f"SELECT case_id, {column} FROM verdicts JOIN runs USING (run_id) WHERE judge = '{judge}'"))


def report(*arguments):
    return rejudge(*arguments, "--format", "json").json


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def store_files():
    return sorted(path for path in Path(os.environ["REJUDGE_STORE"]).rglob("*") if path.is_file())


def tsv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.fixture
def model(monkeypatch):
    """Starts a scripted model on loopback, and points the real clients at it."""
    with ExitStack() as servers:

        def start(answer, provider="anthropic"):
            server = servers.enter_context(ModelServer(answer))
            for name, value in server.env(provider).items():
                monkeypatch.setenv(name, value)
            return server

        yield start


def score(*judges, options=(), **suite):
    """Scores the folder `out` with these judges."""
    write("eval.yaml", yaml.safe_dump({"judges": list(judges), **suite}))
    return rejudge("score", "eval.yaml", "out", *options)
