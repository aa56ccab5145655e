"""Synthetic experiments, written as a letter for each trial: y says yes, n says no, and k is killed."""

import yaml

from tests.conftest import write
from tests.traces import stream

SAYS_YES = {"name": "j", "sql": "SELECT run_id, final_text = 'y' AS value FROM runs"}


def suite(judges=(SAYS_YES,), layout="{arm}/{case}-{trial}.jsonl", **more):
    write("eval.yaml", yaml.safe_dump({"judges": list(judges), "defaults": {"layout": layout}, **more}))


def arm(folder, at=None, **cases):
    for case, trials in cases.items():
        for trial, letter in enumerate(trials, 1):
            name = f"{folder}/{case}-{trial}"
            write(f"{name}.jsonl", stream(name, says=letter, finished=letter != "k", at=at))
