-- Each view starts with a `view:` line. `raw.NAME` is a stored table and `live.NAME` a view of this file; both are
-- expanded as text. `live.subject` is the runs that a per-run view covers: all of them, or those being judged.

-- view: experiment_facts
SELECT * FROM raw.experiments
QUALIFY row_number() OVER (PARTITION BY experiment_id ORDER BY recorded_at DESC) = 1

-- view: member_facts
SELECT * FROM raw.members m ANTI JOIN raw.tombstones t USING (run_id)
QUALIFY row_number() OVER (PARTITION BY experiment_id, run_id ORDER BY recorded_at DESC) = 1

-- view: readings
-- Racing writers may read one trace twice. One reading counts, and the rows of the others join to nothing.
SELECT * FROM raw.readings
WHERE reading_id IN (SELECT arg_max(reading_id, (revision, reading_id)) FROM raw.readings GROUP BY trace_id, part)

-- view: run_details
-- Runs that came from one execution share out its totals, so that sums count them once.
SELECT
    run_id, experiment, case_id, arm, trial, attempt, format, source_path, model,
    CASE WHEN dry_run THEN 'dry_run' WHEN failure_code IS NULL THEN 'completed' ELSE 'operational_failure' END
        AS outcome,
    failure_code, started_at, (duration_ms + spare) // batch_size AS duration_ms, turns,
    (COLUMNS('^(.*_tokens)$') + spare) // batch_size AS '\1', cost_usd / batch_size AS cost_usd, final_text,
    (coalesce(stated_total, list_sum([input_tokens, output_tokens, cache_read_tokens, cache_write_tokens])::BIGINT)
        + spare) // batch_size AS tokens,
    stop_reason, exit_code, bad_lines, damage, records_tools, last_seq, session_id, cwd, batch_size, experiment_id,
    cost_estimated, project, branch, unknown_records, mcp_servers, skills,
    recorded_at, reading_id, revision, share, steps, record, ran_at
FROM (
    SELECT
        run_id, experiment_id, e.name AS experiment, m.source_path, m.recorded_at,
        f.case_id, f.arm, f.trial, f.attempt, f.exit_code, f.share, f.steps, f.record,
        f.shares AS batch_size, f.shares - 1 - f.share AS spare,
        r.reading_id, r.revision, r.format, r.dry_run, r.final_text,
        r.bad_lines, r.damage, r.records_tools, r.last_seq, r.session_id, r.cwd,
        r.project, coalesce(r.branch, e.branch) AS branch, r.unknown_records, r.mcp_servers, r.skills,
        coalesce(f.stated_stop_reason, r.stop_reason) AS stop_reason,
        coalesce(r.model, f.stated_model) AS model,
        coalesce(r.started_at, f.stated_started_at) AS started_at, coalesce(r.turns, f.stated_turns) AS turns,
        coalesce(r.started_at, f.stated_started_at, m.modified_at) AS ran_at, f.stated_total_tokens AS stated_total,
        CASE
            -- The runner knows why it ended the agent.
            WHEN f.stated_failure IN ('timeout', 'mock_error', 'over_budget', 'auth_error', 'setup_failed', 'not_started')
                THEN f.stated_failure
            -- An agent that stops at its own limit, or breaks a mock's guard, exits with 1. That is its result.
            WHEN f.stated_stop_reason IS NOT NULL THEN NULL
            WHEN r.format = 'text' AND (f.exit_code = 0 OR f.stated_failure IS NOT NULL) THEN f.stated_failure
            WHEN r.stop_reason IN ('max_turns', 'max_cost') THEN r.failure_code
            ELSE coalesce(r.failure_code, f.stated_failure)
        END AS failure_code,
        coalesce(f.stated_cost_usd, r.cost_usd, r.estimated_cost_usd, f.estimated_cost_usd) AS cost_usd,
        coalesce(f.stated_cost_usd, r.cost_usd) IS NULL
            AND coalesce(r.estimated_cost_usd, f.estimated_cost_usd) IS NOT NULL AS cost_estimated,
        -- The runner's own counts stand in where the trace has none to give, or is only the last of several steps.
        r.format IN ('text', 'harness-events') OR len(f.steps) > 1 AS stated,
        if(stated, f.stated_duration_ms, coalesce(r.duration_ms, f.stated_duration_ms)) AS duration_ms,
        if(stated, f.stated_input_tokens, r.input_tokens) AS input_tokens,
        if(stated, f.stated_output_tokens, r.output_tokens) AS output_tokens,
        if(stated, f.stated_cache_read_tokens, r.cache_read_tokens) AS cache_read_tokens,
        if(stated, f.stated_cache_write_tokens, r.cache_write_tokens) AS cache_write_tokens
    FROM live.member_facts m
    JOIN live.experiment_facts e USING (experiment_id)
    JOIN raw.runs f USING (run_id)
    JOIN live.readings r USING (trace_id, part)
    WHERE m.active
)

-- view: subject
SELECT DISTINCT run_id, reading_id, revision, share
FROM raw.runs f JOIN live.readings r USING (trace_id, part)
WHERE run_id IN (SELECT run_id FROM live.member_facts WHERE active)

-- view: runs
SELECT * EXCLUDE (reading_id, revision, share, steps, record, ran_at) FROM live.run_details

-- view: events
SELECT run_id, seq, kind, role, agent_id, timestamp, text, NULL::VARCHAR AS tool
FROM raw.messages m JOIN live.subject s USING (reading_id)
UNION ALL
SELECT run_id, seq, 'tool_call', 'assistant', agent_id, timestamp, input, tool
FROM raw.tool_calls c JOIN live.subject s USING (reading_id)
UNION ALL
SELECT run_id, result_seq, 'tool_result', 'tool', agent_id, result_timestamp, output, tool
FROM raw.tool_calls c JOIN live.subject s USING (reading_id) WHERE result_seq IS NOT NULL

-- view: tool_calls
SELECT run_id, seq, agent_id, tool, input::JSON AS input, output, is_error, denied, result_seq, call_id, timestamp,
    coalesce(common_tool, tool) AS common_tool
FROM raw.tool_calls c JOIN live.subject s USING (reading_id)

-- view: file_access
FROM live.parsed_access UNION ALL FROM live.mapped_access

-- view: parsed_access
SELECT run_id, seq, agent_id, path, op, tool, ok FROM raw.file_access a JOIN live.subject s USING (reading_id)

-- view: tool_map
SELECT unnest((definition::JSON -> 'tools')::VARCHAR[][]) AS rule FROM live.suite_facts

-- view: mapped_access
-- The reads that a `tools:` map tells of. A rule is a schemas.capture.ToolRead.
SELECT DISTINCT run_id, seq, agent_id,
    regexp_replace(if(doc ^@ root, doc[length(root) + 1:], doc), '^(\./)+', '') AS path, 'read' AS op, tool, ok
FROM (
    SELECT reading_id, seq, agent_id, tool, rule, is_error IS false AS ok, input::JSON -> rule[2] AS argument,
        unnest(if(json_type(argument) = 'ARRAY', argument ->> '$[*]', [argument ->> '$'])) AS given
    FROM raw.tool_calls c JOIN live.tool_map m ON rule[1] IN (tool, common_tool) OR ends_with(tool, '__' || rule[1])
) JOIN live.subject s USING (reading_id)
JOIN (SELECT reading_id, replace(cwd, '\', '/') || '/' AS root FROM raw.readings) USING (reading_id),
    LATERAL (SELECT rtrim(regexp_replace(replace(given, '\', '/'), '^(\w+://[^?#]*).*', '\1'), '/') AS named),
    LATERAL (SELECT regexp_replace(named, rule[3], rule[4]) AS doc)
WHERE regexp_matches(named, rule[3])

-- view: skill_uses
SELECT run_id, seq, agent_id, skill, via, ok FROM raw.skill_uses u JOIN live.subject s USING (reading_id)

-- view: model_calls
SELECT run_id, seq, agent_id, message_id, model, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens
FROM raw.model_calls c JOIN live.subject s USING (reading_id) WHERE share = 0

-- view: artifacts
SELECT run_id, path, size, digest AS sha256 FROM raw.files f JOIN live.subject s ON owner = run_id WHERE role = 'output'

-- view: experiments
SELECT
    e.name, experiment_id, count(DISTINCT r.run_id) AS runs, len(any_value(plan)) AS planned,
    coalesce(min(ran_at), any_value(modified_at)) AS started_at,
    coalesce(max(ran_at), any_value(modified_at)) AS last_started_at,
    any_value(commit) AS commit, any_value(e.branch) AS branch, any_value(location) AS location,
    any_value(left_out) AS left_out, any_value(e.recorded_at) AS recorded_at
FROM live.experiment_facts e LEFT JOIN live.run_details r USING (experiment_id)
GROUP BY e.name, experiment_id

-- view: suite_facts
SELECT * FROM raw.suite_versions QUALIFY row_number() OVER (PARTITION BY suite ORDER BY recorded_at DESC) = 1

-- view: case_facts
-- The last key of each task that a case has had.
SELECT * FROM raw.cases QUALIFY row_number() OVER (PARTITION BY suite, case_id, task_hash ORDER BY recorded_at DESC) = 1

-- view: cases
SELECT suite, case_id, input::JSON AS input, annotations::JSON AS annotations, case_version, task_hash, key_hash,
    misplaced_keys
FROM live.case_facts WHERE current

-- view: bindings
SELECT * FROM raw.bindings QUALIFY row_number() OVER (PARTITION BY suite, run_id ORDER BY recorded_at DESC) = 1

-- view: verdict_details
SELECT run_id, b.suite, j.judge, j.judge_version, v.* EXCLUDE (run_id, suite, judge, judge_version)
FROM live.bindings b
JOIN live.subject s USING (run_id)
JOIN (SELECT run_id, case_id FROM raw.runs) USING (run_id)
JOIN (SELECT suite, unnest(judges, max_depth := 2) FROM live.suite_facts) j USING (suite)
JOIN raw.verdicts v USING (run_id, revision, judge_version, case_version)
WHERE b.active AND (j.cases IS NULL OR case_id IN j.cases)
QUALIFY row_number() OVER (PARTITION BY b.suite, run_id, j.judge ORDER BY v.recorded_at DESC) = 1

-- view: verdicts
SELECT run_id, suite, judge, judge_version, status, value, data::JSON AS data, reason, evidence, case_version, recorded_at
FROM live.verdict_details
UNION ALL BY NAME
SELECT * EXCLUDE (recorded_by) FROM live.imported_verdicts i ANTI JOIN (
    SELECT run_id, unnest(judges).judge AS judge FROM live.bindings b JOIN live.suite_facts USING (suite) WHERE b.active
) USING (run_id, judge)

-- view: imported_verdicts
-- The scores that came with a run. In `verdicts` they give way to a suite's judge of the same name.
SELECT * REPLACE (data::JSON AS data) FROM (
    SELECT run_id, 'imported' AS suite, 'imported' AS judge_version,
        unnest(coalesce(f.stated_scores, r.scores), max_depth := 2),
        if(f.stated_scores IS NULL, r.format, 'harbor') AS recorded_by, f.recorded_at
    FROM live.subject s JOIN raw.runs f USING (run_id) JOIN raw.readings r USING (reading_id)
    QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY f.recorded_at) = 1
)

-- view: recorded_verdicts
-- What other tools' results said.
SELECT * FROM raw.verdicts WHERE judge_version ^@ 'recorded'
QUALIFY row_number() OVER (PARTITION BY run_id, judge ORDER BY recorded_at DESC) = 1

-- view: verdict_history
SELECT
    run_id, suite, judge, judge_version, status, value, data::JSON AS data, reason, evidence, case_version, recorded_at,
    revision, recorded_by, partner
FROM raw.verdicts v ANTI JOIN raw.tombstones t USING (run_id)
UNION ALL BY NAME
FROM live.imported_verdicts

-- view: labels
SELECT * REPLACE (data::JSON AS data) FROM raw.labels l ANTI JOIN raw.tombstones t USING (run_id)
QUALIFY row_number() OVER (PARTITION BY run_id, judge ORDER BY recorded_at DESC) = 1

-- view: measurements
SELECT * REPLACE (data::JSON AS data) FROM raw.measurements m ANTI JOIN raw.tombstones t USING (run_id)
