"""The queries behind each table of `Coverage`, over the runs in `cov_chosen`."""

USES = ("read", "preloaded", "searched", "unrecorded", "never")
"""A file's fullest use, by any run. Few traces record what an agent loads by itself, and some no tool calls at all,
hence `unrecorded`."""

PER_RUN = """SELECT run_id, doc, case_id, judged, bool_or(op IN ('read', 'invoke')) AS read,
        bool_or(op = 'preload') AS preloaded, NOT (read OR preloaded) AS searched, max(used_at) AS used_at,
        min(seq) FILTER (op IN ('read', 'invoke')) AS read_at
    FROM cov_uses JOIN cov_chosen USING (run_id)
    WHERE NOT guest OR from_anywhere GROUP BY run_id, doc, case_id, judged"""

EXPECTED = """SELECT f.*, c.case_id, w.path FROM cov_found f JOIN cov_chosen c USING (run_id)
    JOIN cov_wanted w USING (id, name)"""

DOCS = f"""SELECT path, kind, format, skill,
        CASE WHEN read_runs > 0 THEN 'read' WHEN preloaded_runs > 0 THEN 'preloaded' WHEN runs > 0 THEN 'searched'
            WHEN present AND (kind = 'entry_point' OR blind) THEN 'unrecorded' ELSE 'never' END AS use,
        coalesce(COLUMNS('^(runs|(read|searched|preloaded)_runs)$'), 0) AS '\\0', last_used,
        if($suite, coalesce(cases, 0), NULL) AS cases, expected_runs, found_runs, present AS "exists"
    FROM cov_files CROSS JOIN (SELECT NOT bool_or(records_tools) AS blind FROM cov_chosen) LEFT JOIN (
        SELECT doc AS path, count(*) AS runs, count(*) FILTER (read) AS read_runs,
            count(*) FILTER (searched) AS searched_runs, count(*) FILTER (preloaded) AS preloaded_runs,
            max(used_at) AS last_used
        FROM cov_per_run GROUP BY doc) u USING (path)
    LEFT JOIN (SELECT path, count(DISTINCT case_id) AS cases FROM cov_asked GROUP BY path) USING (path)
    LEFT JOIN (
        SELECT path, count(DISTINCT run_id) AS expected_runs, count(DISTINCT run_id) FILTER (found) AS found_runs
        FROM cov_expected GROUP BY path) USING (path)
    WHERE listed OR u.runs > 0 ORDER BY list_position({list(USES)}, use), u.runs DESC NULLS LAST, path"""

SKILLS = """WITH used AS (
        SELECT run_id, skill, used_at, via FROM cov_skill_uses JOIN cov_chosen USING (run_id)
        WHERE NOT guest OR skill IN (SELECT skill FROM cov_files WHERE published)
        UNION ALL SELECT run_id, skill, used_at, 'read' FROM cov_per_run JOIN cov_files ON doc = path
        WHERE kind = 'skill' AND read AND (run_id, skill) NOT IN (SELECT (run_id, skill) FROM cov_skill_uses))
    SELECT skill, path, coalesce(runs, 0) AS runs, coalesce(via, []) AS via, last_used
    FROM (SELECT skill, arg_min(path, (NOT listed, len(path), path)) AS path, bool_or(listed) AS listed
        FROM cov_files WHERE kind = 'skill' AND present GROUP BY skill)
    FULL JOIN (
        SELECT skill, count(DISTINCT run_id) AS runs, list_sort(list(DISTINCT via)) AS via, max(used_at) AS last_used
        FROM used GROUP BY skill) u USING (skill)
    WHERE listed OR u.runs > 0 ORDER BY path IS NULL, 3 DESC, skill"""

CASE_DOCS = """WITH seen AS (
        SELECT case_id, path, run_id, how FROM cov_expected
        UNION ALL SELECT case_id, doc, run_id,
            CASE WHEN preloaded THEN 'preloaded' WHEN read THEN 'read' ELSE 'searched' END
        FROM cov_per_run p ANTI JOIN cov_expected e ON e.run_id = p.run_id AND path = doc
        WHERE judged AND case_id IS NOT NULL
        UNION ALL SELECT case_id, path, NULL, NULL FROM cov_asked)
    SELECT case_id, path, (case_id, path) IN (SELECT (case_id, path) FROM cov_asked) AS expected,
        coalesce(any_value(runs), 0) AS runs, count(DISTINCT run_id) FILTER (how = 'read') AS read_runs,
        count(DISTINCT run_id) FILTER (how = 'searched') AS searched_runs,
        count(DISTINCT run_id) FILTER (how = 'preloaded') AS preloaded_runs
    FROM seen LEFT JOIN (SELECT case_id, count(*) AS runs FROM cov_chosen WHERE judged GROUP BY ALL) USING (case_id)
    GROUP BY case_id, path ORDER BY case_id, path"""

MISSED = """WITH others AS (
        SELECT e.path, coalesce(doc, t.path) AS other, count(DISTINCT run_id) AS runs
        FROM cov_expected e JOIN (
            FROM cov_touches t ANTI JOIN (SELECT run_id, unnest(paths) AS path FROM cov_expected) USING (run_id, path)
        ) t USING (run_id)
        WHERE NOT found AND op = 'read' GROUP BY ALL)
    SELECT path, coalesce(present, false) AS "exists", runs, missed_runs, tried_runs, cases,
        coalesce(instead, []) AS instead
    FROM (
        SELECT path, count(DISTINCT run_id) AS runs, count(DISTINCT run_id) FILTER (NOT found) AS missed_runs,
            count(DISTINCT run_id) FILTER (how = 'tried') AS tried_runs,
            list_sort(list(DISTINCT case_id) FILTER (NOT found)) AS cases
        FROM cov_expected GROUP BY path HAVING missed_runs > 0)
    JOIN cov_files USING (path)
    LEFT JOIN (
        SELECT path, list({path: other, runs: runs} ORDER BY runs DESC, other)[:5] AS instead FROM others GROUP BY path
    ) USING (path)
    ORDER BY missed_runs DESC, missed_runs / runs DESC, path"""

_EFFORT = """count(run_id) AS runs, count(found_at) AS found_runs, median(steps)::DOUBLE AS steps,
    median(tokens)::DOUBLE AS tokens"""
EFFORT = f"SELECT {_EFFORT} FROM cov_firsts JOIN cov_chosen USING (run_id)"
CASES = f"""SELECT case_id, category, expected, coalesce(runs, 0) AS runs, found_runs, steps, tokens,
        CASE WHEN e.runs IS NULL THEN 'no completed run that records tool calls'
            WHEN found_runs = 0 THEN 'no run found an expected file'
            WHEN tokens IS NULL THEN 'the traces do not record tokens per model call' END AS reason
    FROM (SELECT case_id, category, list_sort(list(DISTINCT path)) AS expected FROM cov_asked GROUP BY ALL)
    LEFT JOIN (SELECT case_id, {_EFFORT} FROM cov_firsts JOIN cov_chosen USING (run_id) GROUP BY ALL) e USING (case_id)
    ORDER BY case_id"""

PATHS = """SELECT coalesce(route, []) AS route, count(*) AS runs,
        if(count(f.run_id) > 0, count(found_at), NULL) AS found_runs
    FROM (FROM cov_chosen WHERE records_tools AND NOT guest) LEFT JOIN (
        SELECT run_id, list(doc ORDER BY read_at, doc)[:6] AS route FROM cov_per_run WHERE read GROUP BY run_id
    ) USING (run_id) LEFT JOIN cov_firsts f USING (run_id)
    GROUP BY 1 ORDER BY runs DESC, 1"""
