/*
about: Every captured tool call of the main agent came back without an error.
arguments:
  tools: {default: []}  # Parts of tool names. Unless given here, those that the suite's `outputs` lists.
*/
WITH captured AS (
    SELECT run_id, seq, tool, is_error IS NOT false AS bad,
        CASE WHEN denied THEN 'was denied' WHEN is_error THEN 'failed' ELSE 'got no result' END AS fate
    FROM tool_calls
    WHERE agent_id IS NULL AND tool IN (
        SELECT tool FROM (SELECT DISTINCT tool, common_tool FROM tool_calls), unnest($tools::VARCHAR[]) AS wanted(part)
        WHERE contains(tool, part) OR common_tool = part
    )
), per_run AS (
    SELECT run_id, count(*) AS calls, count(*) FILTER (bad) AS bad_calls,
        arg_min(tool || ' at event ' || seq || ' ' || fate, seq) FILTER (bad) AS first_bad,
        list_sort(list(seq) FILTER (bad))[:20] AS evidence
    FROM captured GROUP BY run_id
)
SELECT
    run_id,
    CASE WHEN calls IS NULL THEN 'skipped' END AS status,
    bad_calls = 0 AS value,
    CASE
        WHEN len($tools::VARCHAR[]) = 0 THEN 'no tool is captured: add `- tool: NAME` to the suite''s outputs'
        WHEN calls IS NULL THEN 'the main agent called no captured tool'
        ELSE concat(calls - bad_calls, ' of ', calls, ' calls succeeded', '; ' || first_bad)
    END AS reason,
    evidence
FROM runs LEFT JOIN per_run USING (run_id)
