/*
about: Both tools were called, and the first call of `before` came earlier than the first of `after`.
arguments:
  before: {required: true}
  after: {required: true}
*/
WITH firsts AS (
    SELECT run_id, min(seq) FILTER ($before IN (tool, common_tool)) AS earlier,
        min(seq) FILTER ($after IN (tool, common_tool)) AS later
    FROM tool_calls GROUP BY run_id
)
SELECT
    run_id,
    CASE WHEN NOT records_tools THEN 'missing' END AS status,
    coalesce(earlier < later, false) AS value,
    if(records_tools, concat(
        $before, coalesce(' first at event ' || earlier, ' never called'), '; ',
        $after, coalesce(' first at event ' || later, ' never called')
    ), 'the trace does not record tool calls') AS reason,
    [coalesce(earlier, last_seq), coalesce(later, last_seq)] AS evidence
FROM runs LEFT JOIN firsts USING (run_id)
