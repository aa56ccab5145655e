/*
about: The share of the case's expected_files whose content reached the agent is at least min_coverage.
arguments:
  min_coverage: {default: 0.8, min: 0, max: 1}
  match: {default: suffix, choices: [suffix, basename, exact]}
  include_subagents: {default: true}
  include_grep: {default: true}
  preloaded_files: {default: []}
*/
WITH keyed AS (
    SELECT run_id, cwd, records_tools, last_seq, coalesce(
        nullif(annotations -> 'expected_files', 'null'), annotations -> 'expected_documentation'
    ) AS answer_key,
    list_filter(json_keys(annotations), lambda name: levenshtein(lower(name), 'expected_files') <= 1)[1] AS key_name
    FROM runs LEFT JOIN cases USING (case_id)
), expected AS (
    SELECT DISTINCT run_id, cwd, regexp_replace(replace(nfc_normalize(trim(listed)), '\', '/'), '^(\./)+', '') AS doc
    FROM (
        SELECT run_id, cwd, unnest(
            if(json_type(answer_key) = 'ARRAY', answer_key ->> '$[*]', [answer_key ->> '$'])
        ) AS listed
        FROM keyed
    )
    WHERE trim(listed) <> ''
), opened AS (
    SELECT run_id, seq, nfc_normalize(path) AS path, ok, false AS preloaded,
        ($include_grep OR op <> 'search') AND ($include_subagents OR agent_id IS NULL) AS counts
    FROM file_access WHERE op IN ('read', 'search', 'preload')
    UNION ALL
    SELECT run_id, NULL, regexp_replace(replace(unnest($preloaded_files::VARCHAR[]), '\', '/'), '^(\./)+', ''),
        true, true, true
    FROM runs
), per_doc AS (
    SELECT e.run_id, doc, coalesce(bool_or(ok AND counts), false) AS seen,
        coalesce(min(seq) FILTER (ok AND counts), min(seq) FILTER (ok), min(seq)) AS shown_at,
        CASE
            WHEN bool_or(ok) THEN 'seen only by a search or subagent that this judge leaves out, event ' || shown_at
            WHEN shown_at IS NOT NULL THEN 'tried at event ' || shown_at || ', but nothing of it came back'
            ELSE 'never opened'
        END AS why_not
    FROM expected e
    LEFT JOIN opened o ON o.run_id = e.run_id AND split_part(path, '/', -1) = split_part(doc, '/', -1) AND CASE $match
        WHEN 'basename' THEN true
        WHEN 'exact' THEN doc IN (path, cwd || '/' || path)
        -- A path from the project's root is whole, so README.md there is no suffix match for docs/README.md.
        ELSE ends_with(concat('/', if(path ^@ '/', NULL, cwd), '/', path), '/' || ltrim(doc, '/'))
            OR ((preloaded OR cwd IS NULL OR doc ^@ '/') AND ends_with(doc, '/' || path))
    END
    GROUP BY e.run_id, doc
), per_run AS (
    SELECT run_id, count(*) AS wanted, count(*) FILTER (seen) AS found,
        array_to_string(list_sort(list(doc || ' (' || why_not || ')') FILTER (NOT seen)), ', ') AS missed,
        list_sort(list_distinct(list(shown_at))) AS shown_at
    FROM per_doc GROUP BY run_id
), instead AS (
    SELECT run_id, count(DISTINCT path) AS files, arg_min(path, seq) AS first_path, min(seq) AS first_seq
    FROM file_access WHERE ok AND op = 'read' GROUP BY run_id
)
SELECT
    run_id,
    CASE
        WHEN wanted IS NULL THEN if(key_name <> 'expected_files', 'error', 'skipped')
        WHEN NOT records_tools THEN 'missing'
    END AS status,
    found / wanted >= $min_coverage - 1e-9 AS value,
    CASE
        WHEN status = 'error' THEN 'the case has ' || key_name || '. Did you mean expected_files?'
        WHEN wanted IS NULL THEN 'the case has no expected_files'
        WHEN NOT records_tools THEN 'the trace does not record tool calls'
        ELSE concat(
            'read ', found, ' of ', wanted, ' expected', '; missed ' || missed,
            CASE WHEN found > 0 THEN '' WHEN files IS NULL THEN '; it read no file'
                ELSE concat('; it read ', first_path, if(files > 1, ' and ' || files - 1 || ' more', ''), ' instead') END
        )
    END AS reason,
    CASE WHEN len(shown_at) > 0 THEN shown_at WHEN wanted IS NOT NULL THEN [coalesce(first_seq, last_seq)] END
        AS evidence,
    wanted IS NULL AS by_case
FROM keyed LEFT JOIN per_run USING (run_id) LEFT JOIN instead USING (run_id)
