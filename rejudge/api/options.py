"""The options of each stage, as keyword arguments, and how a suite's defaults fill those left out."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, TypedDict

from rejudge.errors import RejudgeError
from rejudge.judges.standing import Rivals
from rejudge.llm import Settings
from rejudge.metrics.counting import Only
from rejudge.metrics.intervals import CONFIDENCE
from rejudge.schemas.suite import Defaults, Suite, options_as

if TYPE_CHECKING:
    from rejudge.metrics.lineup import ReportOptions


class Working(TypedDict, total=False):
    engine: str | None


class Ingesting(Working, total=False):
    layout: str | None
    experiment: str | None
    commit: str | None
    branch: str | None


class Comparing(TypedDict, total=False):
    baseline: str | None
    against: str | None
    judge_model: str | None


class Judging(Comparing, Working, total=False):
    force: bool
    no_llm: bool | None
    batch: bool | None
    max_cost: float | None
    concurrency: int | None


class Reporting(Comparing, total=False):
    threshold: float | None
    min_delta: float | None
    confidence: float | None
    no_llm: bool | None


class Scoring(Ingesting, Judging, Reporting, total=False):
    trials: int | None


def settled(suite: Suite | None, given: Mapping[str, Any], known: Any) -> dict[str, Any]:
    """Every option of `known`: as given, else the suite's default, else None."""
    if unknown := given.keys() - known.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    stated = {name: value for name, value in given.items() if value is not None}
    if isinstance(stated.get("confidence"), bool):
        stated["confidence"] = CONFIDENCE if stated["confidence"] else None
    options_as(Defaults, stated)
    return dict.fromkeys(Scoring.__optional_keys__) | (suite.defaults.model_dump() if suite else {}) | stated


def rivals(options: Mapping[str, Any]) -> Rivals:
    return Rivals(options["baseline"], options["against"], options.get("given_experiments", ()))


def model_settings(options: Mapping[str, Any]) -> Settings:
    return Settings(options["max_cost"], bool(options["batch"]), options["concurrency"] or Settings().concurrency)


def moment(given: str | datetime | None) -> datetime | None:
    """In UTC, as `recorded_at` is. A date means its end, and `2h` or `3d` so long ago."""
    if isinstance(given, str):
        text = given.strip()
        if ago := re.fullmatch(r"(\d{1,5})([mhd])", text):
            given = datetime.now(UTC) - timedelta(minutes=int(ago[1]) * {"m": 1, "h": 60, "d": 1440}[ago[2]])
        else:
            try:
                return moment(datetime.fromisoformat(f"{text}T23:59:59.999999" if len(text) == 10 else text))
            except (ValueError, OverflowError):
                raise RejudgeError(f"--as-of '{text}' is no time. Write 2027-01-04, 2027-01-04T09:30Z or 3d.") from None
    return given.astimezone(UTC).replace(tzinfo=None) if given and given.tzinfo else given


def report_options(options: Mapping[str, Any], only: Only) -> "ReportOptions":
    from rejudge.metrics.lineup import ReportOptions

    gating = {name: options[name] for name in ("threshold", "min_delta", "confidence")}
    return ReportOptions(rivals(options), no_llm=bool(options["no_llm"]), only=only, **gating)
