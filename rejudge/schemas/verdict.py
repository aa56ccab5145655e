"""What a judge says of one run, before the suite's default and range are applied."""

from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from rejudge.schemas.tables import BOOL, FLOAT, INT, TEXT, table_of

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

STATUSES = ("pass", "fail", "scored", "skipped", "missing", "error")
MAX_REASON_CHARACTERS = 10_000


class Answer(NamedTuple):
    """One of `flag`, `number` and `data` is the value. With none, `status` says why."""

    status: str | None = None
    flag: bool | None = None
    number: float | None = None
    data: str | None = None
    """JSON: a label or a structured verdict."""
    reason: str | None = None
    evidence: list[int] | None = None
    """The `seq` of the events that show it."""
    by_case: bool = False
    """The case alone decided it, so it would hold had the run gone any other way."""
    recorded_by: str | None = None
    """The other tool whose verdict this is."""


def broken(reason: str) -> Answer:
    return Answer("error", reason=reason)


def dialect_of(schema: dict[str, Any]) -> "type[Validator]":
    """The validator class for the JSON Schema of a structured verdict or a rubric's reply."""
    from jsonschema.validators import Draft202012Validator, validator_for

    named = isinstance(schema.get("$schema"), str)
    return validator_for(schema, default=Draft202012Validator) if named else Draft202012Validator


ANSWERS = table_of(
    judge=TEXT,
    run_id=TEXT,
    status=TEXT,
    flag=BOOL,
    number=FLOAT,
    data=TEXT,
    reason=TEXT,
    evidence=pa.list_(INT),
    by_case=BOOL,
    recorded_by=TEXT,
)
