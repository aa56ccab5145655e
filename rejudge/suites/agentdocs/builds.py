"""AgentDocs' audits of docs builds: a summary.json for each target, and tables of them in CSV."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rejudge.schemas.measures import (
    BUILD_COLUMNS,
    BUILD_FLAGS,
    JUDGMENTS,
    MISSING_REASONS,
    NOT_CAPTURED,
    source_coverage,
)
from rejudge.suites.agentdocs.names import EXPECTATIONS, REBUILD_STABLE, ROUTES
from rejudge.wording import count, some
from rejudge.yaml_file import value_at

_TEXTS = ("source_coverage_gap", "notes")
_NO_ROUTE = "no route is expected"
_FILE_NAME = re.compile(r"summary\.json|(regression-)?summary.*\.csv")
_SIGN = re.compile(r'"(readinessScore|targetPath)"\s*:')
_HEADER = re.compile(r"(?im)^(?=.*\btarget\b)(?=.*\bpages\b).*\btask[ _]packs\b.*")
_NUMBER = re.compile(r"\d+(\.\d+)?(e[+-]?\d+)?")
_Count = Annotated[int, msgspec.Meta(ge=0, le=10**15)] | None


class _Shape(msgspec.Struct, rename="camel"):
    pass


class _Coverage(_Shape):
    supported_files: _Count = None
    unsupported_files: _Count = None
    compiled_files: _Count = None
    coverage_ratio: float | None = None
    gap_severity: str | None = None
    gap_reason: str | None = None


class _Goal(_Shape):
    label: str = ""
    selected_task_pack_id: str | None = None
    expected_task_pack_ids: list[str] | None = None
    verification_status: str | None = None
    issue_codes: list[str] = []

    @property
    def classification(self) -> str:
        if {"mixed_context", "mixed_search_context"}.intersection(self.issue_codes):
            return "unsafe_mixed_context"
        if not self.selected_task_pack_id:
            return "fallback"
        exact = self.selected_task_pack_id in (self.expected_task_pack_ids or ())
        return "matched_exact" if exact else "matched_related"


class _Routing(_Shape):
    results: list[_Goal] | None = None


class _Assertion(_Shape):
    passed: bool
    kind: str = ""
    value: str = ""
    message: str = ""


class _Assertions(_Shape):
    results: list[_Assertion] = []


class _Summary(_Shape):
    target: Annotated[str, msgspec.Meta(min_length=1)]
    source_coverage: _Coverage | None = None
    routing: _Routing | None = None
    assertions: _Assertions | None = None


_PATHS = {
    "pages": ("counts", "pages"),
    "task_packs": ("counts", "taskPacks"),
    "chunks": ("counts", "chunks"),
    "entities": ("counts", "entities"),
    "readiness": ("readinessScore",),
    "broken_links": ("brokenLinks", "count"),
    "warnings": ("warnings", "count"),
    "deprecations": ("deprecations", "count"),
    "build_cold_start_ms": ("performance", "buildColdStartMs"),
    "build_incremental_ms": ("performance", "buildIncrementalMs"),
    "repeat_build_hash_match": ("repeatedBuild", "stable"),
    "routing_goals": ("routing", "total"),
    "routing_expected": ("routing", "expected"),
    "routing_passed": ("routing", "passed"),
    "routing_failed": ("routing", "failed"),
    "search_auth_good": ("judgments", "searchAuthGood"),
    "search_quickstart_good": ("judgments", "searchQuickstartGood"),
    "agent_task_passed": ("judgments", "agentTaskPassed"),
    "notes": ("judgments", "notes"),
}


class Build(msgspec.Struct):
    target: str
    values: dict[str, Any] = {}
    reasons: dict[str, str] = {}
    """Why a value is absent, where that is not simply the build's age."""
    missed: dict[str, list[str]] = {}
    """By judge: what was expected and not found."""

    def reason(self, name: str) -> str | None:
        if self.values.get(name) is not None or name == "notes":
            return None
        return self.reasons.get(name) or ("unknown until a person labels it" if name in JUDGMENTS else NOT_CAPTURED)

    def verdicts(self) -> Iterator[tuple[str, bool | None, str]]:
        """None where nothing was expected."""
        if (stable := self.values.get("repeat_build_hash_match")) is not None:
            yield REBUILD_STABLE, stable, f"a second build gave {'the same' if stable else 'other'} files"
        for judge, noun, prefix in ((ROUTES, "expected route", "routing"), (EXPECTATIONS, "check", "expectations")):
            passed, failed = (int(self.values.get(f"{prefix}_{end}") or 0) for end in ("passed", "failed"))
            which = f": {some(self.missed[judge], 6)}" if self.missed.get(judge) else ""
            if self.values.get(f"{prefix}_expected") and not passed + failed:
                continue  # It does not say how they went, which is unknown and no pass.
            if passed + failed:
                said = f"missed{which}" if failed else "met"
                yield judge, not failed, f"{failed or passed} of {count(passed + failed, noun)} {said}"
            else:
                yield judge, None, f"it has no {noun}"


def holds_builds(path: Path, any_name: bool = False) -> bool:
    """By a sign in its text, so that a damaged file is reported and not passed over."""
    if not ((by_name := _FILE_NAME.fullmatch(path.name)) or (any_name and path.suffix in (".json", ".csv"))):
        return False
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            # With its keys sorted, a summary has its findings before either sign.
            sign, length = (_HEADER, 4096) if path.suffix == ".csv" else (_SIGN, 1 << 22 if by_name else 4096)
            text = file.read(length)
        return bool(sign.search(text)) or (not text and ".dogfood" in path.resolve().parts)
    except OSError:
        return False


def read_builds(path: Path) -> list[Build]:
    """Raises ValueError, with a cause that follows the file's name."""
    try:
        text = path.read_text("utf-8-sig")
        return list(_table(text)) if path.suffix == ".csv" else [_summary(msgspec.json.decode(text))]
    except (OSError, ValueError, RecursionError, csv.Error) as error:
        raise ValueError(f"is not a readable summary of docs builds ({error})") from None


def _table(text: str) -> Iterator[Build]:
    if (header := _HEADER.search(text)) is None:
        raise ValueError("it has no header with target, pages and task_packs")
    lines = io.StringIO(text[header.start() :], newline="")
    rows = csv.DictReader(lines, delimiter=max(",;\t", key=header[0].count), skipinitialspace=True)
    rows.fieldnames = [name.strip().lower().replace(" ", "_") for name in rows.fieldnames or ()]
    for row in rows:
        line = rows.line_num + text.count("\n", 0, header.start())
        if None in row:
            raise ValueError(f"line {line} has more cells than the header")
        cells = {name: row[name] for name in BUILD_COLUMNS if (row.get(name) or "").strip()}
        # AgentDocs turns each further line of a note into a row with nothing but a name.
        if cells and (target := (row.get("target") or "").strip()).lower() not in ("", "target"):
            build = Build(target)
            for name, cell in cells.items():
                _set(build, name, cell, f"line {line}: {name}")
            if build.values.get("source_coverage_gap") in MISSING_REASONS:
                build.reasons["source_coverage_ratio"] = build.values["source_coverage_gap"]
            _add_accuracy(build)
            yield build


def _summary(fields: Any) -> Build:
    summary = msgspec.convert(fields, _Summary, strict=False)
    build = Build(summary.target)
    for name, path in _PATHS.items():
        if (value := value_at(fields, path)) is not None:
            _set(build, name, value if isinstance(value, str) else json.dumps(value), ".".join(path))
    _add_coverage(build, summary.source_coverage or _Coverage())
    if (goals := summary.routing.results if summary.routing else None) is not None:
        _add_routing(build, goals)
    _add_accuracy(build)
    if summary.assertions:
        others = [one for one in summary.assertions.results if one.kind != "expect-route" or not goals]
        missed = build.missed[EXPECTATIONS] = [f"{one.kind} {one.value}" for one in others if not one.passed]
        build.values |= {"expectations_passed": len(others) - len(missed), "expectations_failed": len(missed)}
    build.values["top_search_results"] = fields.get("topSearchResults")
    return build


def _set(build: Build, name: str, text: str, place: str) -> None:
    word = text.strip().lower()
    if name in _TEXTS:
        build.values[name] = text or None
    elif word in MISSING_REASONS:
        build.reasons[name] = word
    elif name in BUILD_FLAGS and word in ("true", "false"):
        build.values[name] = word == "true"
    elif word not in ("unknown", "n/a", ""):
        most = 1 if name.endswith(("ratio", "accuracy", "rate")) else 10**15
        if name in BUILD_FLAGS or not _NUMBER.fullmatch(word) or float(word) > most:
            wanted = "true or false" if name in BUILD_FLAGS else "a number" + " from 0 to 1" * (most == 1)
            raise ValueError(f"{place} should be {wanted}, not {text!r:.40}")
        build.values[name] = float(word)


def _add_coverage(build: Build, stated: _Coverage) -> None:
    files = {name: getattr(stated, name) for name in ("compiled_files", "supported_files", "unsupported_files")}
    ratio, severity, reason = stated.coverage_ratio, stated.gap_severity, stated.gap_reason
    if None not in files.values():
        compiled, supported, unsupported = files.values()
        ratio, severity, found = source_coverage(compiled, supported, unsupported, reason == "scale_limited")
        reason = reason or found
    build.values |= files | {"source_coverage_ratio": ratio, "source_coverage_gap": reason or severity or NOT_CAPTURED}
    build.reasons["source_coverage_ratio"] = reason or NOT_CAPTURED


def _add_routing(build: Build, goals: list[_Goal]) -> None:
    classes = Counter(goal.classification for goal in goals)
    passed = [goal for goal in goals if goal.classification == "matched_exact"]
    missed = [goal for goal in goals if goal.expected_task_pack_ids and goal.classification != "matched_exact"]
    build.missed[ROUTES] = [f"{goal.label} ({goal.classification})" for goal in missed]
    build.values |= {f"routing_{one}": classes[one] for one in ("fallback", "matched_related", "unsafe_mixed_context")}
    build.values |= {
        "routing_goals": len(goals),
        "routing_expected": len(passed) + len(missed),
        "routing_passed": len(passed),
        "routing_failed": len(missed),
        "routing_classes": {goal.label: goal.classification for goal in goals},
    }
    if passed:
        stopped = sum(goal.verification_status != "pass" for goal in passed)
        build.values["routing_false_positive_gate_rate"] = stopped / len(passed)


def _add_accuracy(build: Build) -> None:
    expected, passed = build.values.get("routing_expected"), build.values.get("routing_passed")
    if expected is not None and (passed or 0) > expected:
        raise ValueError(f"{build.target} has more routes passed than expected")
    if expected and passed is not None:
        build.values |= {"routing_accuracy": passed / expected, "routing_failed": expected - passed}
    if expected == 0:
        build.reasons["routing_accuracy"] = _NO_ROUTE
    if passed == 0:
        build.reasons["routing_false_positive_gate_rate"] = "no expected route was taken" if expected else _NO_ROUTE
