/*
about: The score that came with the run, from Inspect, Harbor or an OpenTelemetry evaluation, is at least at_least.
arguments:
  score: {required: true}  # Its name there.
  at_least: {default: 1.0}
*/
SELECT
    run_id,
    CASE WHEN i.value IS NULL THEN 'missing' END AS status,
    i.value >= $at_least AS value,
    CASE
        WHEN i.judge IS NULL THEN 'the run came with no score named ' || $score
        ELSE concat(recorded_by, ' gave ', coalesce(i.value::VARCHAR, data::VARCHAR, 'no value'), ': ' || i.reason)
    END AS reason
FROM runs LEFT JOIN (FROM imported_verdicts WHERE judge = $score) i USING (run_id)
