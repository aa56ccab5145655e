"""Small suites for `rejudge run`."""

import json
import subprocess
import sys
from textwrap import dedent

import yaml

from tests.conftest import sql, write

SAYS_YES = {"name": "yes", "check": "return 'yes' in outputs['conversation']"}


def suite(agent=None, cases=("a",), path="eval/eval.yaml", runner=(), **keys):
    """`agent` is a shell script, or Python if it starts with an import. Each case's prompt is `ask <case>`."""
    folder = path.rpartition("/")[0] or "."
    for case in cases:
        write(f"{folder}/cases/{case}/input.yaml", f"prompt: ask {case}\n")
    runner = dict(runner)
    if agent is not None:
        program, name = (sys.executable, "agent.py") if agent.lstrip().startswith("import ") else ("sh", "agent.sh")
        write(f"{folder}/{name}", dedent(agent))
        runner = {"type": "cli", "command": [program, name]} | runner
    usual = {"name": "demo", "dataset": {"path": "cases"}, "judges": [SAYS_YES], "runner": runner}
    write(path, yaml.safe_dump(usual | keys, sort_keys=False))
    return path


def commit(message="work"):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q", "-b", "trunk"], ["add", "-A"], ["commit", "-qm", message]):
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def said(where="true"):
    """Each run's answer, by case, arm and trial."""
    rows = sql(f"SELECT case_id, arm, trial, final_text FROM runs WHERE {where} ORDER BY attempt")
    return {(case, arm, trial): (text or "").strip() for case, arm, trial, text in rows}


def seen(key):
    """A judge that shows one part of a run's record."""
    return {"name": key, "check": f"import json\nreturn True, json.dumps(outputs.get({key!r}), default=str)"}


def shown(key):
    rows = sql(f"SELECT case_id, reason FROM verdicts JOIN runs USING (run_id) WHERE judge = '{key}' AND value")
    return {case: json.loads(reason) for case, reason in rows}
