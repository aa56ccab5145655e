"""A suite's shell commands around its runs."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from msgspec import Struct

from rejudge.agents.interface import Ending, Stop
from rejudge.agents.process import last_words, run_process
from rejudge.errors import RejudgeError
from rejudge.schemas.work import Hook
from rejudge.supervision import callers_environment
from rejudge.yaml_file import parse_yaml

_OUTPUT_FILES = (".hook-outputs.yaml", ".hook-outputs.json")


class SetupError(RejudgeError):
    """The agent could not be started, since what should prepare for it failed."""


class Hooks(Struct):
    phases: Mapping[str, Sequence[Hook]]
    cwd: Path
    log: Path
    variables: dict[str, str]
    background: ExitStack
    """A server that a hook starts lives until this closes."""
    env: dict[str, str] = {}
    """What hooks have passed on for the agent."""
    data: dict[str, Any] = {}
    """And for the judges."""
    warnings: list[str] = []

    def run(self, phase: str, stop: Stop | None = None, **more: object) -> None:
        """Hooks that clear up afterwards cannot be stopped, and never abort anything."""
        env = {
            **callers_environment(),
            **self.env,
            **self.variables,
            **{name: str(value) for name, value in more.items()},
        }
        for hook in self.phases.get(phase, ()):
            if hook.condition and self._shell(hook.condition, hook.timeout, env, stop).exit_code:
                continue
            try:
                if (ending := self._shell(hook.command, hook.timeout, env, stop)).exit_code:
                    raise SetupError(f"the {phase} hook failed: {why(ending, self.log)}")
                self._take_outputs()
            except RejudgeError as error:
                if not (hook.may_fail or phase.startswith("after")):
                    raise SetupError(str(error)) from None
                self.warnings.append(str(error))

    def _shell(self, command: str, timeout: float, env: dict[str, str], stop: Stop | None) -> Ending:
        logs: dict[str, Any] = {"stdout": self.log, "stderr": self.log}
        argv, stop = ["bash", "-c", command], stop or Stop()
        return run_process(argv, cwd=self.cwd, env=env, timeout=timeout, stop=stop, lives_with=self.background, **logs)

    def _take_outputs(self) -> None:
        """The file is removed, as what it tells the judges is not for the agent."""
        for file in filter(
            Path.is_file, (Path(self.variables["AGENT_EVAL_WORKSPACE"], name) for name in _OUTPUT_FILES)
        ):
            written = file.read_bytes()
            file.unlink()
            outputs = parse_yaml(written, file.name) or {}
            parts = [outputs.get(key) or {} for key in ("env", "data")] if isinstance(outputs, dict) else [None]
            if not all(isinstance(part, dict) for part in parts):
                raise SetupError(f"{file.name} should hold the maps `env` and `data`")
            self.env |= {str(name): str(value) for name, value in (outputs.get("env") or {}).items()}
            self.data |= outputs.get("data") or {}


def why(ending: Ending, log: Path) -> str:
    return ending.detail or f"exit status {ending.exit_code}. {last_words(log)}".strip()
