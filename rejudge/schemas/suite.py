"""The one model of a suite. Every dialect's loader produces it, and nothing past a loader knows of dialects."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from msgspec import Struct, field
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rejudge.errors import RejudgeError
from rejudge.schemas.capture import Capture, ToolRead

if TYPE_CHECKING:
    from rejudge.schemas.work import Work


def _not_true_or_false(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number = Annotated[float, BeforeValidator(_not_true_or_false), Field(allow_inf_nan=False)]
Share = Annotated[Number, Field(ge=0, le=1)]
Kind = Literal["builtin", "sql", "check", "module", "command", "agent", "prompt", "pairwise", "reward"]
Shape = TypeVar("Shape", bound=BaseModel)
MANY_CASES = 500
"""From so many, reading their files is worth doing beside other work."""


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True, validate_by_name=True)


def without_empty(block: Any) -> Any:
    """A key or an option with no value counts as absent."""
    return {key: value for key, value in block.items() if value is not None} if isinstance(block, dict) else block


def options_as(shape: type[Shape], given: Mapping[str, Any]) -> Shape:
    """A fault is named as the command line spells its option."""
    try:
        return shape.model_validate(without_empty(dict(given)))
    except ValidationError as error:
        [fault, *_] = error.errors()
        raise RejudgeError(f"--{str(fault['loc'][0]).replace('_', '-')}: {fault['msg']}.") from None


class Reward(Model):
    """One number from 0 to 1 for each run, made of the other judges' verdicts."""

    judge: str | None = None
    normalize: bool = False
    formula: str | None = None
    weights: dict[str, Annotated[Number, Field(ge=0)]] = {}
    raw: list[str] = []
    score_range: tuple[Number, Number] | None = None
    gate: bool | None = None


class Judge(Model):
    name: Annotated[str, Field(min_length=1)]
    description: str = ""
    condition: str | None = Field(default=None, alias="if")
    arguments: dict[str, Any] = {}
    step: str | None = None
    score_range: tuple[Number, Number] | None = None
    feedback_type: Literal["bool", "int", "float"] | None = None
    default: bool | Number | None = None
    """The value for a run that the judge gives none for."""
    weight: Annotated[Number, Field(ge=0)] = 1.0
    timeout: Annotated[Number, Field(gt=0, le=86400)] = 60.0
    arm: Literal["both", "with-only"] | None = None

    builtin: str | None = None
    sql: str | None = None
    check: str | None = None
    module: str | None = None
    function: str | None = None
    command: str | list[str] | None = None
    reward: Reward | None = None
    agent: dict[str, Any] | None = None
    llm_rubric: str | None = None
    prompt: str | None = None
    prompt_file: str | None = None
    context: list[str] | str = []
    model: str | None = None
    samples: Annotated[int, Field(ge=1, le=99)] = 1
    reply_schema: dict[str, Any] | str | None = Field(default=None, alias="schema")
    """A JSON Schema for the model's reply, or the file that holds one."""
    pass_if: str | None = None
    pairwise: bool = False
    prepare: str | None = None
    """`module:function` that gives a prompt more variables, from `outputs` and the judge's arguments."""

    cases: tuple[str, ...] | None = None
    """The only cases that it judges. Judges of different cases may share a name."""
    recorded_as: str | None = None
    """The hash under which another tool's result records this very definition."""

    @property
    def builtin_name(self) -> str:
        """Without the category that may precede it. Empty for any other judge."""
        return (self.builtin or "").rpartition("/")[2]

    @property
    def kind(self) -> Kind | None:
        asks_model = self.llm_rubric or self.prompt or self.prompt_file
        kinds: tuple[tuple[Kind, object], ...] = (
            ("pairwise", self.pairwise or self.name == "pairwise"),
            ("builtin", self.builtin),
            ("check", self.check),
            ("agent", asks_model and self.agent is not None),
            ("prompt", asks_model),
            ("module", self.module),
            ("command", self.command),
            ("sql", self.sql),
            ("reward", self.reward),
        )
        return next((kind for kind, present in kinds if present), None)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.score_range is not None:
            low, high = self.score_range
            if low >= high:
                raise ValueError("score_range must be [low, high], with low below high")
            if self.feedback_type == "bool":
                raise ValueError("a judge with feedback_type bool takes no score_range")
            if self.feedback_type == "int" and not (low.is_integer() and high.is_integer()):
                raise ValueError("feedback_type int needs whole numbers in score_range")
        return self


class Threshold(Model):
    min_pass_rate: Share | None = None
    min_mean: Number | None = None
    min_win_rate: Share | None = None
    min_delta: Number | None = None
    max_error_rate: Share | None = None


class DualGate(Model):
    """Reliability and capability, task by task. Arms left out are told by their names."""

    candidate: str | None = None
    controls: tuple[str, ...] = ()


class Defaults(Model):
    """Values for options that the command line leaves out."""

    layout: str | None = None
    baseline: str | None = None
    threshold: Share | None = None
    min_delta: Annotated[Number, Field(ge=-1, le=1)] | None = None
    confidence: Annotated[Number, Field(ge=0.5, le=0.999)] | None = None
    trials: Annotated[int, Field(ge=1, le=1000)] | None = None
    no_llm: bool | None = None
    batch: bool | None = None
    max_cost: Annotated[Number, Field(ge=0)] | None = None
    concurrency: Annotated[int, Field(ge=1, le=256)] | None = None


class Case(Struct, frozen=True):
    input: Any
    """The case's input, whole."""
    input_hash: str
    task_hash: str
    """Of all that the agent saw: the input, and the files put in its workspace."""
    annotations: dict[Any, Any]
    key_files: dict[str, str] = {}
    """The text of each file that an annotation names."""
    input_digest: str | None = None
    misplaced_keys: tuple[str, ...] = ()


class CaseSource(Struct, frozen=True):
    """Parsing thousands of cases takes longer than judging them, so it waits until the store lacks one."""

    fingerprint: str | None
    """Equal only if the case is. None if it cannot be told without loading."""
    load: Callable[[], Case]
    has_key: bool = False


class Suite(Struct, frozen=True):
    id: str
    has_own_id: bool
    path: Path
    name: str
    workdir: Path
    """Where judges run, and the first place where their modules and files are looked for."""
    search_path: tuple[Path, ...]
    judges: tuple[Judge, ...]
    thresholds: dict[str, Threshold] = {}
    cases: Mapping[str, CaseSource] = {}
    cases_absent: str | None = None
    """Why its cases cannot be read, if so. Stored runs keep their stored keys, but a new run would have none."""
    hash_input: Callable[[bytes], tuple[Any, str]] | None = None
    """Turns a run's own copy of its input into the input and its `input_hash`."""
    capture: Capture = field(default_factory=Capture)
    tool_map: tuple[ToolRead, ...] = ()
    runs: str | None = None
    defaults: Defaults = field(default_factory=Defaults)
    case_threshold: float | None = None
    """The score that every case needs, where the dialect gates on cases and nothing else sets it."""
    majority: bool = False
    """Whether a case passes when more than half of its trials do, unless a threshold is given."""
    dual_gate: DualGate | None = None
    key_paths: tuple[str, ...] = ()
    """Globs of what the agent must not see. With any, `answer_key_leak` judges every run unasked."""
    key_files: tuple[Path, ...] = ()
    """Files of the key that are no annotations, by whose lines a search that came upon them is known."""
    task: object = None
    """What a runner needs to make the suite's runs, for a dialect that has one."""
    work: Callable[[], "Work"] | None = None
    """What `run` has agents do. It is read only then, so that a fault in it cannot stop stored runs being judged."""
    usual_runs: tuple[Path, ...] = ()
    """Where its runs are looked for when no path is given, best place first."""
    warnings: tuple[str, ...] = ()
