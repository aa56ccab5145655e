"""One loader per suite dialect. Each gives a `Suite`."""

import os
from pathlib import Path

from rejudge.errors import RejudgeError
from rejudge.schemas.suite import Suite
from rejudge.suites import eval_yaml
from rejudge.suites.problems import JudgeCheck
from rejudge.wording import some


def load_suite(given: str | os.PathLike[str], check_judge: JudgeCheck) -> Suite:
    """`check_judge` finds the faults that only a judge's own kind can, so that all are reported at once."""
    path = Path(given)
    if not path.exists():
        raise RejudgeError(f"There is no suite at {path}. Give the path of an eval.yaml, or of its folder.")
    if path.is_dir():
        found = eval_yaml.find_in(path)
        if not found:
            raise RejudgeError(f"{path} holds no suite: looked for {', '.join(eval_yaml.USUAL_PLACES)}.")
        if len(found) > 1:
            raise RejudgeError(f"{path} holds several suites. Give one of {some(map(str, found), 10)}.")
        path = found[0]
    return eval_yaml.load(path, check_judge)
