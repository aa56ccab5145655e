"""The figures of each arm, for each task and over all of them, under the names that AgentDocs gives them."""

import math
from typing import Any

from rejudge.schemas.measures import NOT_CAPTURED
from rejudge.store.database import Database

Group = dict[str, Any]
MEDIANS = (
    *("turns", "durationMs", "inputTokens", "outputTokens", "totalTokens"),
    *("toolSchemaTokenEstimate", "docsToolSchemaTokenEstimate", "rawDocsToolSchemaTokenEstimate"),
    *("docsSchemaRepeatedTaxEstimate", "hotAdjustedInputTokensEstimate", "hotAdjustedTotalTokensEstimate"),
    *("retrievalPayloadTokenEstimate", "docsBytesReturned", "rawCorpusFilesLoaded"),
)
# A FILTER on each of so many aggregates doubles the time of the whole query.
_MEDIANS = ", ".join(f"{name}: median(if(completed, {name}::DOUBLE, NULL))" for name in MEDIANS)
_RANGES = ", ".join(
    f"{name}: {{min: min(if(completed, {name}, NULL)), max: max(if(completed, {name}, NULL))}}"
    for name in ("totalTokens", "turns", "durationMs")
)
_BOTH_LEVELS = "GROUP BY GROUPING SETS ((case_id, arm{0}), (arm{0}))"
_GROUPS = f"""
WITH trials AS (
    FROM dual_runs UNION ALL BY NAME SELECT case_id, arm, trial FROM absent_runs
    UNION ALL BY NAME SELECT case_id, arm FROM (SELECT case_id FROM dual_runs UNION SELECT case_id FROM absent_runs),
        unnest($arms) AS gated(arm)
    UNION ALL BY NAME SELECT unnest($arms) AS arm
)
SELECT case_id, arm, count(trial) AS plannedN, count(run_id) AS n, count(*) FILTER (completed) AS completedN,
    count(*) FILTER (result = 'success') AS passed, plannedN - passed AS failed,
    count(*) FILTER (result = 'unjudged') AS unjudgedN,
    completedN / nullif(plannedN, 0) AS executionCompletionRate, passed / nullif(plannedN, 0) AS serviceSuccessRate,
    passed / nullif(completedN, 0) AS taskSuccessRate,
    count(code) AS operationalFailureCount, coalesce(histogram(code), MAP {{}}) AS operationalFailureCodes,
    list_sort(list_distinct(list(trial) FILTER (run_id IS NOT NULL))) AS seeds,
    {{
        provider: list_sort(list_distinct(list(provider) FILTER (completed))),
        model: list_sort(list_distinct(list(model) FILTER (completed))),
        corpusHash: list_sort(list_distinct(list(corpus) FILTER (completed)))
    }} AS conditions,
    {{{_MEDIANS}}} AS medians, {{{_RANGES}}} AS minMax,
    {{peakRequestTokenEstimate: max(peak), maxInputTokens: min(budget)}} AS tokenBudget,
    {{
        writeAttemptRate: avg(wrote::INT), testCommandRate: avg(tested::INT),
        complianceRecoveryRate: avg(reminded::INT), finishReasons: coalesce(histogram(finish), MAP {{}})
    }} AS completion,
    {{
        publicSmokePassRate: avg(visible::INT) FILTER (completed), privateOraclePresentRate: avg(has_oracle::INT),
        privateOraclePassRate: avg(oracle::INT) FILTER (completed)
    }} AS verification,
    {{
        observedQueries: sum(len(advice))::BIGINT, parseFailures: sum(len(advice) - list_count(advice))::BIGINT,
        byRecommendation: coalesce(list_histogram(flatten(list(advice))), MAP {{}})
    }} AS contextDecisions,
    {{
        observedRuns: count(advice[-1]) FILTER (completed),
        falseConfidence: if(count(advice[-1]) FILTER (completed), count(*) FILTER (signal = 'false_confidence'), NULL),
        conservative: if(count(advice[-1]) FILTER (completed), count(*) FILTER (signal = 'conservative'), NULL)
    }} AS readiness,
    {{
        byStatus: coalesce(histogram(protocol), MAP {{}}), blockedWriteAttempts: sum(early_writes)::BIGINT
    }} AS evidenceProtocol
FROM trials {_BOTH_LEVELS.format("")} HAVING grouping(case_id) = 1 OR case_id IS NOT NULL
ORDER BY case_id NULLS FIRST, arm
"""
_RETURNED = ", ".join(
    f"{name}: sum(docs.{name})::BIGINT" for name in ("calls", "docsBytesReturned", "retrievalPayloadTokenEstimate")
)
_TOOLS = f"""SELECT case_id, arm, tool, sum(calls)::BIGINT, max(schema), if(sum(docs.calls) > 0, {{{_RETURNED}}}, NULL)
FROM dual_tools JOIN dual_runs USING (run_id) {_BOTH_LEVELS.format(", tool")} ORDER BY tool"""
_BY_TOOL = ("toolCalls", "toolSchemaByTool", "retrievalPayloadByTool")


def groups_of(db: Database, gated_arms: list[str]) -> dict[str | None, dict[str, Group]]:
    """By task, then arm. The task None pools them all. An arm that is gated has a group even with no runs."""
    groups: dict[str | None, dict[str, Group]] = {None: {}}
    for row in db.dicts(_GROUPS, arms=gated_arms):
        row |= {name: {} for name in _BY_TOOL} | {"missing": _missing(row)}
        groups.setdefault(row.pop("case_id"), {})[row.pop("arm")] = row
    for task, arm, tool, *values in db.rows(_TOOLS):
        for name, value in zip(_BY_TOOL, values, strict=True):
            groups[task][arm][name] |= {tool: value} if value else {}
    return groups


def _missing(group: Group) -> dict[str, str]:
    """Why each null is so."""
    blocked = "no_oracle" in group["operationalFailureCodes"]
    reason = NOT_CAPTURED if group["completedN"] else "preparation_blocked" if blocked else "no run completed"
    parts = ("medians", "tokenBudget", "completion", "verification", "readiness")
    return {name: reason for part in parts for name, value in group[part].items() if value is None}


def compare(ours: Group, control: Group) -> dict[str, Any]:
    def gain(name: str) -> float | None:
        return _less(ours[name], control[name])

    def saved(name: str) -> float | None:
        return _less(control["medians"][name], ours["medians"][name])

    def tokens(name: str) -> dict[str, float | None]:
        raw, whole = saved(name), control["medians"][name]
        return {"raw": raw, "percentSaved": math.floor(100 * raw / whole + 0.5) if raw is not None and whole else None}

    return {
        "experimentalN": ours["n"],
        "controlN": control["n"],
        "successRateDelta": gain("serviceSuccessRate"),
        "taskSuccessRateDelta": gain("taskSuccessRate"),
        "medianTurnsSaved": saved("turns"),
        "medianDurationMsSaved": saved("durationMs"),
        "medianTokenUsageDelta": tokens("totalTokens"),
        "medianHotAdjustedTokenUsageDelta": tokens("hotAdjustedTotalTokensEstimate"),
    }


def _less(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one - other
