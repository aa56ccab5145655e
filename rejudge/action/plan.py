"""What one job is to do, from the action's inputs and the event that started it."""

import json
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from rejudge.cli import cli
from rejudge.digests import id_of
from rejudge.errors import RejudgeError, suggest

_SET_BY_ACTION = {"paths", "store", "format", "output", "dry_run", "against", "no_llm", "commit", "branch"}


@dataclass(frozen=True)
class Plan:
    """Passed from step to step as JSON. It holds no secret."""

    suite: str
    command: str
    paths: list[str]
    options: dict[str, Any]
    against: str | None
    base_branch: str | None
    """Of a pull request, if history is kept."""
    restricted: bool
    """Whether GitHub withholds secrets from the job, and the right to write."""
    keyless: bool
    tolerates_inconclusive: bool
    own_store: str | None
    pull_request: int | None
    comments: bool
    name: str
    id: str
    """Of this job's comment and history."""

    @property
    def folder(self) -> Path:
        """The same in every job, since the cache tells entries apart by their paths."""
        return Path(os.environ["RUNNER_TEMP"], f"rejudge-{self.id}")

    @property
    def store(self) -> str:
        return self.own_store or str(self.folder / "store")

    @property
    def sealed(self) -> Path:
        return self.folder / "history.sealed"

    @property
    def reports(self) -> Path:
        return self.folder / "reports"


def make_plan() -> Plan:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    pull = event.get("pull_request") or {}
    # The repository is null once a fork has been deleted.
    from_fork = bool(pull) and (pull["head"]["repo"] or {}).get("full_name") != os.environ["GITHUB_REPOSITORY"]
    if from_fork and os.environ["GITHUB_EVENT_NAME"] == "pull_request_target":
        raise RejudgeError(
            "A suite is code, and pull_request_target would run a fork's with your secrets. Use `on: pull_request`."
        )
    restricted = from_fork or os.environ.get("GITHUB_ACTOR") == "dependabot[bot]"
    suite, command = _input("suite"), _choice("command", "score", "run")
    paths = [line.strip() for line in _input("paths").splitlines() if line.strip()]
    if not suite:
        raise RejudgeError("The input `suite` is empty. Give the suite's file or folder.")
    if paths and command == "run":
        raise RejudgeError("The input `paths` is for `command: score`; `run` makes its own traces.")
    llm = _choice("llm", "", "true", "false")
    keyless = llm == "false" if llm else restricted
    policy = _choice("on-inconclusive", "fail", "warn", "warn-if-keyless")
    has_history = bool(_input("store") or os.environ.get("HISTORY_KEY"))
    return Plan(
        suite,
        command,
        paths,
        _options(command),
        against=_input("against") or None,
        base_branch=pull["base"]["ref"] if pull and has_history else None,
        restricted=restricted,
        keyless=keyless,
        tolerates_inconclusive=policy == "warn" or (policy == "warn-if-keyless" and keyless),
        own_store=None if restricted else _input("store") or None,
        pull_request=pull.get("number"),
        comments=_choice("comment", "true", "false") == "true" and bool(pull) and not restricted,
        name=_input("name"),
        id=id_of(os.path.normpath(Path(_input("working-directory"), suite)), _input("name"))[:12],
    )


def _input(name: str) -> str:
    return os.environ.get(f"INPUT_{name.upper().replace('-', '_')}", "").strip()


def _choice(name: str, *choices: str) -> str:
    """Left empty, it is the first."""
    if (value := _input(name) or choices[0]) not in choices:
        raise RejudgeError(f"The input `{name}` cannot be '{value}'. {suggest(value, filter(None, choices))}")
    return value


def _options(command: str) -> dict[str, Any]:
    """As the command line reads them, but for those that the action sets itself."""
    try:
        context = cli.commands[command].make_context(command, ["SUITE", *shlex.split(_input("options"))])
    except (click.UsageError, ValueError) as error:
        why = error.format_message() if isinstance(error, click.UsageError) else f"{error}."
        raise RejudgeError(f"The input `options` is not valid for `{command}`: {why}") from None
    typed = click.core.ParameterSource.COMMANDLINE
    given = {
        name: value
        for name, value in context.params.items()
        if name != "suite" and value != () and context.get_parameter_source(name) is typed
    }
    if taken := sorted(given.keys() & _SET_BY_ACTION):
        name = taken[0].replace("_", "-")
        raise RejudgeError(f"The input `options` cannot set {name}: the action does that, by its other inputs.")
    return given
