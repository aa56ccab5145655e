/*
about: The run cost at most max_cost_usd.
arguments:
  max_cost_usd: {default: 1.0, min: 0}
*/
WITH costs AS (
    SELECT run_id, batch_size, last_seq, cost_usd * batch_size AS cost, cost <= $max_cost_usd + 1e-9 AS within,
        printf('$%.4f', cost) || if(cost_estimated, ' (estimated)', '') AS spent, '$' || $max_cost_usd::DOUBLE AS budget
    FROM runs
)
SELECT
    run_id,
    CASE WHEN cost IS NULL OR (batch_size > 1 AND NOT within) THEN 'missing' END AS status,
    within AS value,
    CASE
        WHEN cost IS NULL THEN 'the run''s cost is unknown'
        WHEN batch_size > 1 AND within THEN 'the whole batch cost ' || spent || ', within ' || budget
        WHEN batch_size > 1 THEN 'the batch of ' || batch_size || ' cost ' || spent || '; this case''s part is unknown'
        ELSE 'cost ' || spent || if(within, ', within ', ', over the budget of ') || budget
    END AS reason,
    CASE WHEN NOT within THEN [last_seq] END AS evidence
FROM costs
