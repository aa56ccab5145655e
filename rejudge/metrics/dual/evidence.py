"""The tables `dual_runs` and `dual_tools`: what each counted run's runner stated, else what its trace shows."""

import json
from collections.abc import Collection
from itertools import groupby

import pyarrow as pa

from rejudge.metrics.dual.protocol import followed
from rejudge.schemas.tables import INT, TEXT, table_of
from rejudge.store.database import Database

_N, _S, _B = "BIGINT", "VARCHAR", "BOOLEAN"
_RETURNED = f"STRUCT(calls {_N}, docsBytesReturned {_N}, retrievalPayloadTokenEstimate {_N})"
_RECORD = {
    "provider": _S,
    "corpusHash": _S,
    "tampered": [_S],
    "toolSchemaTokenEstimate": _N,
    "toolSchemaMetrics": {
        **{f"{kind}ToolSchemaTokenEstimate": _N for kind in ("docs", "rawDocs", "total")},
        "toolSchemaByTool": f"MAP({_S}, {_N})",
    },
    "hotTokenEstimates": {"docsSchemaRepeatedTaxEstimate": _N},
    "retrievalPayloadTokenEstimate": _N,
    "docsBytesReturned": _N,
    "rawCorpusFilesLoaded": _N,
    "toolCalls": f"MAP({_S}, {_N})",
    "retrievalPayloadByTool": f"MAP({_S}, {_RETURNED})",
    "tokenBudget": {"maxInputTokens": _N, "peakRequestTokenEstimate": _N},
    "contextDecisions": [{"readiness": {"recommendation": _S}}],
    "evidenceProtocol": {"status": _S, "blockedWriteAttempts": [{"turn": _N}]},
    "completion": {"finishReason": _S, "wroteFiles": _B, "ranTestCommand": _B, "complianceRecoveryUsed": _B},
    "verification": {"privateOraclePresent": _B},
}
"""AgentDocs' names. Any runner may use them in a run's record."""
_DOCS_TOOL = r"(?i)docs?($|[_-])|read_page|web_?search|web_?fetch|fetch_webpage"
_DOCS_FILE = r"(?i)\.(mdx?|rst|adoc|asciidoc)$|llms(-full)?\.txt$"
_TEST_COMMAND = (
    r"(?i)(^|\s)((p?npm|yarn|bun)\s+(run\s+)?test|node\s+(\./)?test\.mjs|vitest|jest|pytest|(cargo|go)\s+test)(\s|$)"
)
_PROTOCOLS = table_of(run_id=TEXT, recommendations=pa.list_(TEXT), protocol=TEXT, early_writes=INT)


def keep_evidence(db: Database, experiment_id: str, unfair_judges: Collection[str]) -> None:
    db.load_keys("indicators", unfair_judges)
    db.keep(
        "stated",
        f"""SELECT *, records_tools AND s.toolCalls IS NULL AS traced FROM (
            SELECT run_id, case_id, arm, trial, outcome, failure_code, stop_reason, model, reading_id, records_tools,
                turns, duration_ms, tokens, output_tokens, from_json(record, '{json.dumps(_RECORD)}') AS s
            FROM suite_members SEMI JOIN (FROM reported WHERE is_last) USING (run_id) WHERE experiment_id = $id)""",
        id=experiment_id,
    )
    _keep_traced(db)
    db.keep(
        "dual_tools",
        """SELECT run_id, tool, count(*) AS calls, NULL::BIGINT AS schema,
            {calls: count(bytes), docsBytesReturned: sum(bytes), retrievalPayloadTokenEstimate: sum(payload)} AS docs
        FROM traced_calls GROUP BY run_id, tool
        UNION ALL
        SELECT run_id, tool, s.toolCalls[tool], s.toolSchemaMetrics.toolSchemaByTool[tool],
            s.retrievalPayloadByTool[tool]
        FROM (SELECT run_id, s, unnest(list_distinct(list_concat(
            map_keys(s.toolCalls), map_keys(s.toolSchemaMetrics.toolSchemaByTool)))) AS tool FROM stated)""",
    )
    db.keep("dual_runs", _RUNS)


def _keep_traced(db: Database) -> None:
    """No trace is read where every runner has stated what it would show."""
    [(any_traced,)] = db.rows("SELECT coalesce(bool_or(traced), false) FROM stated")
    db.keep(
        "traced_calls",
        f"""WITH files AS (
            SELECT reading_id, seq, bool_or(op = 'write') AS writes, bool_or(op = 'write' AND ok) AS wrote,
                bool_or(ok AND op IN ('read', 'search') AND regexp_matches(path, '{_DOCS_FILE}')) AS shows_docs
            FROM raw.file_access a SEMI JOIN (FROM stated WHERE traced) USING (reading_id) GROUP BY ALL)
        SELECT run_id, arm, seq, tool, writes, wrote, regexp_extract(tool, '(query_docs|read_page)$') AS kind,
            regexp_matches(input ->> '$.command', '{_TEST_COMMAND}') AS tests,
            if(kind = 'read_page', coalesce(input ->> '$.ref', input ->> '$.pageId', input ->> '$.chunkId'), '') AS ref,
            if(kind <> '' AND is_error IS NOT true, output, NULL) AS reply,
            is_error IS NOT true AND (shows_docs OR regexp_matches(tool, '{_DOCS_TOOL}')) AS retrieves,
            if(retrieves, strlen(output), NULL) AS bytes,
            -- A token is taken to be four UTF-16 units, and a character past U+FFFF is two of those.
            if(bytes IS NULL, NULL,
                (2 * length(output) - length(regexp_replace(output, '[\\x{{10000}}-\\x{{10FFFF}}]', '', 'g')) + 3) // 4
            ) AS payload
        FROM (FROM stated WHERE traced) JOIN raw.tool_calls c USING (reading_id) LEFT JOIN files USING (reading_id, seq)
        WHERE {any_traced}""",
    )
    steps = db.rows(
        """SELECT run_id, if(writes, 'write', kind), ref, reply FROM traced_calls
        WHERE (reply IS NOT NULL OR writes) AND arm IN (SELECT arm FROM traced_calls WHERE kind = 'query_docs')
        ORDER BY run_id, seq"""
    )
    found = ((id, followed(step[1:] for step in own)) for id, own in groupby(steps, key=lambda step: step[0]))
    rows = [(id, one.recommendations, one.status, one.early_writes) for id, one in found]
    db.load("protocols", _PROTOCOLS.from_tuples(rows))


_RUNS = """
WITH judged AS (
    SELECT run_id, bool_or(is_leak_check AND status = 'fail') AS leaked,
        bool_or(weight > 0 AND status = 'fail') AS lost, bool_or(weight > 0 AND status = 'pass') AS won,
        bool_or(weight > 0 AND low IS NULL AND coalesce(status IN ('error', 'missing'), true)) AS open,
        any_value(status = 'pass') FILTER (judge = 'oracle' AND status IN ('pass', 'fail')) AS oracle,
        any_value(status = 'pass') FILTER (judge = 'visible_test' AND status IN ('pass', 'fail')) AS visible
    FROM (SELECT * REPLACE (if(judge IN (FROM indicators), 0, weight) AS weight) FROM counted) GROUP BY run_id
), calls AS (
    SELECT run_id, sum(bytes) AS bytes, sum(payload) AS payload, bool_or(wrote) AS wrote, bool_or(tests) AS tested,
        bool_or(retrieves) AS asked
    FROM traced_calls GROUP BY run_id
), requests AS (
    SELECT run_id, max(input_tokens + coalesce(cache_read_tokens, 0) + coalesce(cache_write_tokens, 0)) AS peak
    FROM (FROM stated WHERE s.tokenBudget.peakRequestTokenEstimate IS NULL)
    JOIN raw.model_calls c USING (reading_id) GROUP BY run_id
)
SELECT
    run_id, case_id, arm, trial, model, s.provider, s.corpusHash AS corpus,
    CASE WHEN outcome <> 'completed' THEN failure_code
        WHEN leaked OR len(s.tampered) > 0 THEN 'contaminated' END AS code,
    CASE WHEN code IS NOT NULL THEN 'operational_failure' WHEN lost THEN 'task_failure'
        WHEN won AND NOT open THEN 'success' ELSE 'unjudged' END AS result,
    result IN ('success', 'task_failure') AS completed, visible, oracle,
    s.verification.privateOraclePresent AS has_oracle,
    turns, duration_ms AS durationMs, tokens - output_tokens AS inputTokens, output_tokens AS outputTokens,
    tokens AS totalTokens,
    coalesce(s.toolSchemaMetrics.totalToolSchemaTokenEstimate, s.toolSchemaTokenEstimate) AS toolSchemaTokenEstimate,
    s.toolSchemaMetrics.docsToolSchemaTokenEstimate, s.toolSchemaMetrics.rawDocsToolSchemaTokenEstimate,
    coalesce(s.toolSchemaMetrics.docsToolSchemaTokenEstimate::HUGEINT * turns,
        s.hotTokenEstimates.docsSchemaRepeatedTaxEstimate) AS docsSchemaRepeatedTaxEstimate,
    inputTokens - docsSchemaRepeatedTaxEstimate AS hot_input, tokens - docsSchemaRepeatedTaxEstimate AS hot,
    if(hot_input < 0, 0, hot_input) AS hotAdjustedInputTokensEstimate,
    if(hot < 0, 0, hot) AS hotAdjustedTotalTokensEstimate,
    if(traced AND asked IS NOT true, 0, NULL) AS none_returned,
    coalesce(s.retrievalPayloadTokenEstimate, payload, none_returned) AS retrievalPayloadTokenEstimate,
    coalesce(s.docsBytesReturned, bytes, none_returned) AS docsBytesReturned, s.rawCorpusFilesLoaded,
    coalesce(s.tokenBudget.peakRequestTokenEstimate, requests.peak) AS peak, s.tokenBudget.maxInputTokens AS budget,
    coalesce(s.completion.wroteFiles, calls.wrote, if(traced, false, NULL)) AS wrote,
    coalesce(s.completion.ranTestCommand, calls.tested, if(traced, false, NULL)) AS tested,
    s.completion.complianceRecoveryUsed AS reminded, coalesce(s.completion.finishReason, stop_reason) AS finish,
    coalesce(list_transform(s.contextDecisions, lambda one: one.readiness.recommendation), p.recommendations) AS advice,
    coalesce(s.evidenceProtocol.status, p.protocol) AS protocol,
    coalesce(len(s.evidenceProtocol.blockedWriteAttempts), p.early_writes) AS early_writes,
    coalesce(oracle, result = 'success') AS held,
    CASE WHEN completed AND advice[-1] = 'implement' AND NOT held THEN 'false_confidence'
        WHEN completed AND advice[-1] IN ('inspect', 'stop') AND held THEN 'conservative'
    END AS signal
FROM stated LEFT JOIN judged USING (run_id) LEFT JOIN calls USING (run_id) LEFT JOIN requests USING (run_id)
LEFT JOIN protocols p USING (run_id)
"""
