/*
about: A tool was called between min and max times, subagents included.
arguments:
  tool: {required: true}  # Its own name, or its common one.
  input_match: {default: ""}  # A regular expression (RE2) over the call's input as compact JSON.
  min: {min: 0}  # 1, or 0 if max is 0.
  max: {min: 0}
  ok_only: {default: false}  # Leave out calls that failed, were denied or got no result.
*/
WITH used AS (
    SELECT run_id, count(*) AS calls, list_sort(list(seq))[:20] AS evidence FROM tool_calls
    WHERE $tool IN (tool, common_tool) AND regexp_matches(input::VARCHAR, $input_match)
        AND (NOT $ok_only OR is_error IS false)
    GROUP BY run_id
), bounds AS (
    SELECT coalesce($min::BIGINT, if($max::BIGINT = 0, 0, 1)) AS least_calls, $max::BIGINT AS most_calls
)
SELECT
    run_id,
    CASE WHEN NOT records_tools THEN 'missing' END AS status,
    coalesce(calls, 0) >= least_calls AND coalesce(calls <= most_calls, true) AS value,
    if(records_tools, concat(
        coalesce(calls, 0), ' matching calls of ', $tool, '; wanted ', least_calls, coalesce(' to ' || most_calls, ' or more')
    ), 'the trace does not record tool calls') AS reason,
    coalesce(evidence, [last_seq]) AS evidence
FROM runs CROSS JOIN bounds LEFT JOIN used USING (run_id)
