/*
about: The agent was routed to a task pack, or else a skill, that the case's `expected_route` names. The reason starts with the route's class.
arguments:
  key: {default: expected_route}  # The annotation with the id, or the list of ids.
*/
WITH replies AS (
    SELECT run_id, seq,
        nullif(regexp_extract(output, '"selectedTaskPack(?:Id"\s*:|"\s*:\s*\{[^{}]*?"id"\s*:)\s*"([^"]+)"', 1), '') AS route,
        regexp_matches(output, '"code"\s*:\s*"mixed_(search_)?context"') AS mixed
    FROM tool_calls WHERE contains(output, 'selectedTaskPack') OR contains(output, '"mixed_')
), routes AS (
    SELECT run_id, arg_min(route, (is_skill, seq)) AS route, arg_min(seq, (is_skill, seq)) AS seq FROM (
        SELECT run_id, seq, route, false AS is_skill FROM replies WHERE route IS NOT NULL
        UNION ALL SELECT run_id, seq, skill, true FROM skill_uses WHERE ok
    ) GROUP BY run_id
), classed AS (
    SELECT run_id, route, seq, records_tools, annotations -> ('/' || $key) AS entry,
        coalesce(if(json_type(entry) = 'ARRAY', entry ->> '$[*]', list_filter([entry ->> '$'], lambda id: id <> '')), []) AS expected,
        CASE
            WHEN run_id IN (SELECT run_id FROM replies WHERE mixed) THEN 'unsafe_mixed_context'
            WHEN route IS NULL THEN 'fallback'
            -- A plugin's skill is called `plugin:skill`.
            WHEN route IN expected OR split_part(route, ':', -1) IN expected THEN 'matched_exact'
            ELSE 'matched_related'
        END AS class
    FROM runs LEFT JOIN cases USING (case_id) LEFT JOIN routes USING (run_id)
)
SELECT
    run_id,
    CASE WHEN len(expected) = 0 THEN 'skipped' WHEN NOT records_tools THEN 'missing' END AS status,
    class = 'matched_exact' AS value,
    if(records_tools, class || ': routed to ' || coalesce(route, 'nothing'), 'the trace records no tool calls')
        || if(len(expected) = 0, ', and no route is expected', ', expected ' || array_to_string(expected, ' or ')) AS reason,
    [seq] AS evidence,
    len(expected) = 0 AS by_case
FROM classed
