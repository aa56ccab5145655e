"""The JSON Schema of eval.yaml, made from the models that load it."""

import json
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field
from pydantic.json_schema import GenerateJsonSchema

from rejudge.authoring.generation import Generation
from rejudge.judges.builtins import builtin_names
from rejudge.judges.model.rubric import MODEL_BUILTINS
from rejudge.schemas.suite import Defaults, DualGate, Judge, Reward, Threshold
from rejudge.suites.execution_keys import Running

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


class SuiteFile(Running):
    """An eval.yaml or a rejudge.yaml."""

    model_config = ConfigDict(title="rejudge suite")

    id: Annotated[str | None, Field(description="The suite's identity. By default, its path in the project.")] = None
    name: str | None = None
    description: Any = None
    runs: Annotated[str | bool | None, Field(description="A SQL condition that picks stored runs.")] = None
    judges: tuple[Judge, ...] = ()
    thresholds: Annotated[dict[str, Threshold] | None, Field(description="By the name of a judge.")] = None
    gate: Literal["dual"] | DualGate | None = None
    reward: Reward | None = None
    defaults: Defaults | None = None
    generation: Generation | None = None
    traces: dict[Literal["stdout", "stderr", "events", "metrics"], bool] | None = None
    tools: dict[str, Any] | None = None
    mlflow: dict[str, Any] | None = None


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_text() -> str:
    schema = _with_bounds(SuiteFile.model_json_schema(schema_generator=_Untitled, union_format="primitive_type_array"))
    shapes = schema["$defs"]
    shapes["Judge"]["properties"]["builtin"]["examples"] = sorted([*builtin_names(), *MODEL_BUILTINS])
    # Elsewhere an unknown key is only a warning, since real suites carry other tools' keys.
    for name in ("Threshold", "Arm"):
        shapes[name]["additionalProperties"] = False
    return json.dumps({"$schema": _Untitled.schema_dialect, **schema}, indent=2) + "\n"


def _with_bounds(node: Any) -> Any:
    """pydantic leaves a bound under its own name where a validator comes before it."""
    if isinstance(node, dict):
        return {_BOUNDS.get(key, key): _with_bounds(value) for key, value in node.items() if value is not None}
    return list(map(_with_bounds, node)) if isinstance(node, list) else node
