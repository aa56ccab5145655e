"""The keys of an eval.yaml that say how its agents are run."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, model_validator

from rejudge.schemas.suite import Model, Number, without_empty

Phase = Literal[
    "before_all",
    "before_each",
    "before_step",
    "after_step",
    "after_each",
    "after_all",
    "before_scoring",
    "before_report",
]
PHASES = get_args(Phase)
CONCLUDING = ("before_scoring", "before_report")
"""The phases of hooks that come once the runs are stored."""
ONLY_IN_RUN = "only `rejudge run` runs this hook."
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Variables = dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], str | bool | None]
OnFailure = Literal["fail", "continue"]


class Block(Model):
    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, block: Any) -> Any:
        return without_empty(block)


class PathRule(Block):
    path: str
    tools: list[str] = ["Read"]
    reason: Any = None


class Permissions(Block):
    allow: list[str | PathRule] | None = None
    deny: list[str | PathRule] | None = None


class Limits(Block):
    timeout: Positive | None = None
    max_budget_usd: Positive | None = None
    max_turns: Count | None = None
    max_input_tokens: Count | None = None
    max_output_tokens: Count | None = None
    env: Variables | None = None


class Agent(Block):
    type: str | None = None
    command: str | list[str] | None = None
    effort: Literal["minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    permission_mode: Literal["default", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"] | None = None
    settings: dict[str, Any] | None = None
    env: Variables | None = None
    system_prompt: str | None = None
    plugin_dirs: list[str] | None = None
    skill_dirs: list[str] | None = None
    tools: list[str] | None = None
    docs: str | None = None
    mcp_servers: dict[str, dict[str, Any]] | None = None
    mocks: list[str] | None = None


class Runner(Agent):
    workspace_mode: Literal["repo"] | None = None
    files: dict[str, str] | None = None
    keep: Literal["changes", "workspace"] | None = None


class Arm(Agent, Limits, Permissions):
    model: str | None = None
    prompt: str | None = None
    files: dict[str, str] | None = None
    remove: list[str] | None = None


class Asking(Limits):
    skill: str | None = None
    arguments: str | None = None
    prompt: str | None = None


class Step(Asking):
    id: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    name: str | None = None
    runner: Agent | None = None
    on_failure: OnFailure = "fail"


class Execution(Asking):
    mode: Literal["case", "batch"] = "case"
    parallelism: Count | None = None
    steps: list[Step] = []


class Models(Block):
    skill: str | None = None
    subagent: str | None = None
    judge: str | None = None
    hook: str | None = None


class Placed(Block):
    source: str
    dest: str | None = None


class Workspace(Block):
    files: list[str | Placed] | None = None


class Dataset(Block):
    path: str | None = None
    schema_: Any = Field(default=None, alias="schema")
    workspace: Workspace | None = None


class Output(Block):
    path: str | None = None
    tool: str | None = None
    schema_: Any = Field(default=None, alias="schema")
    types: Any = None
    batch_pattern: str | None = None


class Intercepted(Block):
    match: str
    prompt: str = ""
    prompt_file: str | None = None


class Inputs(Block):
    tools: list[Intercepted] = []


class Hook(Block):
    command: str
    timeout: Positive = 120
    on_failure: OnFailure = "fail"
    condition: str | None = None
    description: Any = None


class Running(Block):
    """A whole eval.yaml, but for its judges and thresholds."""

    skill: str | None = None
    execution: Execution | None = None
    runner: Runner | None = None
    models: Models | None = None
    permissions: Permissions | None = None
    dataset: Dataset | None = None
    inputs: Inputs | None = None
    outputs: list[Output] = []
    hooks: dict[Phase, list[Hook] | None] = {}
    arms: dict[Annotated[str, Field(min_length=1)], Arm | None] = {}
    trials: Annotated[Count, Field(le=1000)] | None = None


class EnvCheck(Block):
    must_contain: str | list[str]


class Handler(Block):
    patterns: list[str]
    prompt: str = ""
    input_filters: list[str] = []
    env_checks: dict[str, EnvCheck] = {}


class Handlers(Block):
    """A tool_handlers.yaml."""

    handlers: list[Handler] = []
    case_overrides: dict[str, str] = {}


def keys_of(shape: type[Model]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in shape.model_fields.items())


BLOCKS: dict[str, type[Model]] = {
    "execution": Execution,
    "runner": Runner,
    "models": Models,
    "permissions": Permissions,
    "dataset": Dataset,
    "inputs": Inputs,
}
