"""The variables that an agent, and whatever it starts, is given."""

import os
from collections.abc import Mapping

from rejudge.agents.interface import Job
from rejudge.llm import claude_code
from rejudge.supervision import callers_environment

_SIGN_IN = ("ANTHROPIC_", "CLAUDE_")
_LEAD_TO_KEY = ("AGENT_EVAL_RUNS_DIR", "GITHUB_WORKSPACE", "CI_PROJECT_DIR", "OLDPWD", "INIT_CWD")


def inherited() -> dict[str, str]:
    """For a command, whose keys and tools cannot be guessed: all but rejudge's own, and the ways to the answer key."""
    return {
        name: value
        for name, value in callers_environment().items()
        if not (name.startswith("REJUDGE_") or name in _LEAD_TO_KEY)
    }


def scrubbed(job: Job) -> dict[str, str]:
    """With the job's own home, the suite's variables, and no key of the caller's."""
    own = claude_code.environment(job.home)
    return for_job(job, {name: value for name, value in own.items() if not name.startswith(_SIGN_IN)})


def for_job(job: Job, base: Mapping[str, str]) -> dict[str, str]:
    env = {**base, **job.setup.env}
    # Mocks and interception are served on loopback, which a proxy cannot reach.
    unproxied = ",".join(filter(None, (env.get("NO_PROXY") or env.get("no_proxy"), "127.0.0.1")))
    return env | {"NO_PROXY": unproxied, "no_proxy": unproxied, "PWD": str(job.workspace)}


def resolved(env: Mapping[str, str]) -> dict[str, str]:
    """`$X` takes the caller's X, and is dropped if there is none."""
    values = {name: os.environ.get(text[1:].strip("{}")) if text[:1] == "$" else text for name, text in env.items()}
    return {name: value for name, value in values.items() if value is not None}
