"""What measurements of a docs build share: why one may be absent, and when source coverage has a gap."""

from typing import Literal, NamedTuple

NOT_CAPTURED = "historical_metric_not_captured"
MISSING_REASONS = (
    "unsupported_format",
    "scale_limited",
    "scope_mismatch",
    "retrieval_mismatch",
    NOT_CAPTURED,
    "preparation_blocked",
)
JUDGMENTS = ("search_auth_good", "search_quickstart_good", "agent_task_passed")
"""Only a person can give these."""
BUILD_FLAGS = (*JUDGMENTS, "repeat_build_hash_match")
BUILD_COLUMNS = (
    *("pages", "task_packs", "readiness", "source_coverage_ratio", "source_coverage_gap"),
    *("routing_goals", "routing_expected", "routing_passed", "routing_failed", "routing_accuracy"),
    *("routing_false_positive_gate_rate", "build_cold_start_ms", "build_incremental_ms", *JUDGMENTS, "notes"),
    *("repeat_build_hash_match", "chunks", "entities", "broken_links", "warnings", "deprecations"),
    *("supported_files", "unsupported_files", "compiled_files", "expectations_passed", "expectations_failed"),
    *("routing_fallback", "routing_matched_related", "routing_unsafe_mixed_context"),
)
"""AgentDocs' own come first, in its order."""

# Measurements of a whole experiment.
STATED_PLAN = "plan"
"""The only runs that count, where a manifest says so."""
FIXTURE_ISSUES = "fixture_issues"
"""By case. It is also the annotation in which a suite says the same of its own cases."""


class SourceCoverage(NamedTuple):
    ratio: float | None
    severity: Literal["none", "warn", "fail"]
    reason: str | None


def source_coverage(compiled: int, supported: int, unsupported: int, limited: bool = False) -> SourceCoverage:
    """`limited` says that a limit on size stopped the build early."""
    if not supported + unsupported:
        return SourceCoverage(None, "warn", "scope_mismatch")
    ratio = compiled / (supported + unsupported)
    if limited:
        return SourceCoverage(ratio, "warn", "scale_limited")
    severity: Literal["none", "warn", "fail"] = "fail" if ratio < 0.5 else "warn" if ratio < 1 else "none"
    return SourceCoverage(ratio, severity, "unsupported_format" if unsupported else None)
