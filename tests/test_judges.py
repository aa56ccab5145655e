import json
import sys
from pathlib import Path

import pytest
import yaml

from tests.conftest import rejudge, score, sql, verdicts, write
from tests.traces import runs, stream


def outcomes():
    rows = sql("SELECT judge, status, value, data, reason FROM verdicts")
    return {
        judge: (status, json.loads(data) if data else value, reason or "")
        for judge, status, value, data, reason in rows
    }


def assert_outcomes(kind, table):
    runs("out", a="x")
    score(*({"name": body, kind: body, **extra} for body, extra, *_ in table))
    found = outcomes()
    for body, _, status, value, reason in table:
        assert found[body][:2] == (status, value), (body, found[body])
        assert reason in found[body][2], body


def test_what_a_query_may_give():
    endless = "SELECT run_id, sum(i) AS value FROM runs, range(1e12::BIGINT) t(i) GROUP BY 1"
    assert_outcomes(
        "sql",
        [
            ("SELECT run_id, false AS value, 'no' AS reason FROM runs;", {}, "fail", 0, "no"),
            ("SELECT run_id, count(*) AS Value FROM events GROUP BY ALL -- events", {}, "scored", 3, ""),
            ("SELECT run_id, 0.5 AS value FROM runs", {}, "scored", 0.5, ""),
            ("SELECT run_id, 'raw.runs' AS value FROM runs", {}, "scored", "raw.runs", ""),
            ("SELECT run_id, {a: [1]} AS value FROM runs", {}, "scored", {"a": [1]}, ""),
            ("SELECT run_id, $n > 1 AS value FROM runs", {"arguments": {"n": 2, "spare": 1}}, "pass", 1, ""),
            ("SELECT run_id, ok AS value FROM file_access", {}, "missing", None, "no default"),
            ("SELECT run_id, NULL AS value FROM runs", {"default": False}, "fail", 0, "default"),
            ("SELECT run_id, 0 / 0 AS value FROM runs", {}, "error", None, "nan"),
            ("SELECT run_id, 9 AS value FROM runs", {"score_range": [1, 5]}, "error", None, "1 to 5"),
            ("SELECT run_id, true AS value FROM events", {}, "error", None, "3 rows"),
            ("SELECT case_id AS run_id, false AS value FROM runs", {"default": True}, "error", None, "no run's id"),
            ("SELECT run_id, true AS value, 'fail' AS status FROM runs", {}, "error", None, "status may be"),
            ("SELECT run_id FROM runs", {"default": True}, "error", None, "value column"),
            ("SELECT run_id, nope AS value FROM runs", {}, "error", None, "nope"),
            ("SELECT run_id, true AS value FROM verdicts", {}, "error", None, "no view 'verdicts'"),
            (endless, {"timeout": 0.2}, "error", None, "more than 0.2 s"),
        ],
    )


def test_what_a_check_may_return():
    assert_outcomes(
        "check",
        [
            ("print('noise'); return True", {}, "pass", 1, ""),
            ("return False, 'why', 2", {}, "fail", 0, "why"),
            ("import types; return types.SimpleNamespace(value=3, rationale='r')", {}, "scored", 3, "r"),
            ("return {'k': [1]}", {}, "scored", {"k": [1]}, ""),
            ("pass", {}, "error", None, "no value"),
            ("return None", {"default": 2}, "scored", 2, "default"),
            ("return float('inf')", {}, "error", None, "inf"),
            ("x = 1\nreturn outputs['nope']", {}, "error", None, "KeyError: 'nope' (line 2"),
            ("exit(0)", {}, "error", None, "SystemExit"),
            ("return object()", {}, "error", None, "object"),
            ("return True, '\\ud83d'", {}, "pass", 1, "?"),
            ("outputs['events'].clear(); annotations['x'] = 1; return 1", {}, "scored", 1, ""),
            ("return len(outputs['events']) + len(annotations)", {}, "scored", 3, ""),
            ("import json; return 'events' in json.loads(json.dumps(outputs))", {}, "pass", 1, ""),
            ("return '''a\n b''' == 'a\\n b'", {}, "pass", 1, ""),
            ("return 1", {"if": "len(outputs['conversation']) > 1"}, "skipped", None, "`if`"),
            ("return 2", {"if": "annotations['absent']"}, "error", None, "KeyError"),
        ],
    )
    assert sql("SELECT evidence FROM verdicts WHERE reason = 'why'") == [([2],)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT content FROM read_text('{target}')",
        "FROM '{target}'",
        "WITH x AS (COPY runs TO '{store}/segments/out.csv') SELECT 1",
        "FROM query('SELECT 1')",
        "SELECT 1; SELECT 2",
        "DELETE FROM runs",
        "SET enable_external_access = true",
        "ATTACH '{store}/segments/x.db'",
        "FROM suite_runs",
        "FROM glob('{store}/segments/*')",
    ],
)
def test_sql_can_read_the_views_and_nothing_else(query, tmp_path):
    runs("out", a="x")
    query = query.format(target=write(tmp_path / "x.csv", "a\nhidden"), store=tmp_path / "store")
    score({"name": "j", "sql": query})
    assert verdicts("j") == {"a": "error"}
    assert "hidden" not in rejudge("sql", query, status=2).err
    assert {path.suffix for path in (tmp_path / "store/segments").iterdir()} == {".parquet"}


def test_a_query_that_fails_on_one_run_still_judges_the_others():
    runs("out", a="1", b="2", c="three", d="4", e="5")
    score({"name": "j", "sql": "SELECT run_id, final_text::INT AS value FROM runs"})
    assert verdicts("j", "coalesce(value, -1)") == {"a": 1, "b": 2, "c": -1, "d": 4, "e": 5}


def test_a_querys_condition_may_look_at_the_run():
    runs("out", a="1", b="two")
    score({"name": "j", "if": "outputs['conversation'].isdigit()", "sql": "SELECT run_id, true AS value FROM runs"})
    assert verdicts("j") == {"a": "pass", "b": "skipped"}


@pytest.mark.parametrize(
    ("mischief", "reason"),
    [
        ("import re; re.match('(a+)+$', 'a' * 99 + 'b')", "more than 1 s"),
        ("import os; os._exit(7)", "exit status 7"),
        pytest.param("bytearray(6 << 30)", "memory", marks=pytest.mark.skipif(sys.platform != "linux", reason="Linux")),
        ("import os; os.kill(os.getpid(), 9)", "signal 9"),
    ],
)
def test_a_judge_that_hangs_or_dies_costs_only_its_own_verdict(mischief, reason):
    runs("out", a="fine", b="bad", c="fine")
    check = f"if outputs['conversation'] == 'bad': {mischief}\nreturn True"
    score({"name": "risky", "check": check, "timeout": 1}, {"name": "safe", "check": "return True"})
    assert verdicts("risky") == {"a": "pass", "b": "error", "c": "pass"}
    assert reason in verdicts("risky", "reason")["b"]
    assert set(verdicts("safe").values()) == {"pass"}


def test_a_judge_that_always_dies_is_given_up_on():
    runs("out", **dict.fromkeys("abcdefg", "x"))
    score({"name": "j", "check": "import os; os._exit(1)"})
    assert sorted(reason[:9] for reason in verdicts("j", "reason").values()) == ["not tried"] * 2 + ["the judge"] * 5


def test_only_what_changed_is_judged_again_and_an_unchanged_error_adds_no_history():
    runs("out", a="x", b="x")
    write("lib/limits.py", "LIMIT = 1")
    write("lib/judge.py", "from .limits import LIMIT\ndef short(outputs): return len(outputs['conversation']) <= LIMIT")
    judges = [{"name": "short", "module": "lib.judge", "function": "short"}, {"name": "broken", "check": "1 / 0"}]
    assert "4 verdicts computed" in score(*judges).err
    judges[0] |= {"name": "renamed", "description": "New words.", "weight": 2}
    assert "2 verdicts computed, 2 reused" in score(*judges).err
    assert sql("SELECT count(*) FROM verdict_history") == [(4,)]
    write("lib/limits.py", "LIMIT = 0")
    score(*judges)
    assert verdicts("renamed") == {"a": "fail", "b": "fail"}
    assert not list(Path().rglob("__pycache__"))


def test_an_error_is_tried_again():
    runs("out", a="x")
    judge = {"name": "j", "check": "return open('flag').read() == 'up'"}
    score(judge)
    write("flag", "up")
    score(judge)
    assert verdicts("j") == {"a": "pass"}


def test_python_judges_get_annotations_as_yaml_gave_them():
    write("cases/a/annotations.yaml", "due: 2027-01-04\nlines: {1: one}\nreference: ../common.md")
    write("cases/common.md", "shared")
    runs("out", a="x")
    check = "return [annotations['due'].year, annotations['lines'][1], outputs['annotation_reference_content']]"
    for words in ("shared", "edited"):
        write("cases/common.md", words)
        score({"name": "j", "check": check}, dataset={"path": "cases"})
        assert outcomes()["j"][1] == [2027, "one", words]


@pytest.mark.parametrize(
    ("expected", "read", "arguments", "status"),
    [
        ("docs/README.md", "README.md", {}, "fail"),
        ("./docs\\a.md", "docs/a.md", {"match": "exact"}, "pass"),
        ("/p/docs/a.md", "docs/a.md", {}, "pass"),
        ("a_b%.md", "aXbY.md", {}, "fail"),
        (["a.md", "a.md", "b.md"], "a.md", {"min_coverage": 0.6}, "fail"),
        ("AGENTS.md", "b.md", {"preloaded_files": "AGENTS.md"}, "pass"),
        ([], "a.md", {}, "skipped"),
        ("caf\u00e9.md", "cafe\u0301.md", {}, "pass"),
    ],
)
def test_consulted_docs(expected, read, arguments, status):
    write("cases/a/annotations.yaml", yaml.safe_dump({"expected_files": expected}))
    write("out/a.jsonl", stream("s", reads=[read]))
    copied = rejudge("builtins", "consulted_docs", status=0).out
    score(
        {"name": "builtin", "builtin": "consulted_docs", "arguments": arguments},
        {"name": "copy", "sql": copied + "-- Mine now.", "arguments": arguments},
        dataset={"path": "cases"},
    )
    assert verdicts("builtin") == verdicts("copy") == {"a": status}


@pytest.mark.parametrize(
    ("suite", "line", "message"),
    [
        ("judges:\n- {name: a, builtin: consulted_doc}", 2, "Did you mean 'consulted_docs'"),
        ("judges:\n- name: a\n  builtin: consulted_docs\n  arguments: {match: exakt}", 4, "Did you mean 'exact'"),
        ("judges:\n- name: a\n  builtin: consulted_docs\n  arguments:\n    min_coverage: 80", 5, "from 0 to 1"),
        ("judges:\n- name: a\n  check: |\n    x = 1\n    return (", 5, "not valid Python"),
        ("judges:\n- {name: a, check: pass}\n- {name: a, check: pass}", 3, "already a judge"),
        ("judges:\n- {name: a, check: pass}\nthreshold:\n  a: {min_mean: 1}", 3, "Did you mean 'thresholds'"),
        ("judges:\n- {name: a, check: pass}\nthresholds:\n  a: {min_pass_rate: 80}", 4, "less than or equal to 1"),
        ("judges:\n- {name: a, check: pass}\nthresholds:\n  a: 0.8", 4, "`key: value`"),
        ("judges:\n- {name: a, check: pass, score_range: [5, 1]}", 2, "low below high"),
        ("judges:\n- {name: a, check: pass}\njudges: []", 3, "already set on line 1"),
        ("judges:\n- {name: a, check: pass}\ndataset: {path: nowhere}", 3, "no folder 'nowhere'"),
        ("judges:\n\t- name: a", 2, "not valid YAML"),
        ("judges:\n- name: a\n  check: pass\n  min_pass_rate: 1", 4, "belongs under"),
        ("judges:\n- {name: a, check: pass, cases: [oot]}\ndataset: {path: .}", 2, "Did you mean 'out'"),
        ("name: x", 1, "no judges"),
    ],
)
def test_a_faulty_suite_is_refused_with_its_line(suite, line, message):
    write("eval.yaml", suite)
    runs("out", a="x")
    error = rejudge("score", "eval.yaml", "out", status=2).err
    assert f"eval.yaml:{line}: " in error
    assert message in error


@pytest.mark.parametrize(
    "text",
    [
        "x: " + "[" * 200 + "]" * 200,
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
    ],
    ids=["deep", "aliases"],
)
def test_yaml_past_a_limit_is_refused(text):
    write("eval.yaml", text)
    assert "the limit" in rejudge("judge", "eval.yaml", status=2).err


def test_a_misspelt_key_is_an_error_rather_than_nothing_to_check():
    write("cases/a/annotations.yaml", "expected_file: a.md")
    runs("out", a="x")
    score({"name": "j", "builtin": "consulted_docs"}, dataset={"path": "cases"})
    assert "Did you mean expected_files?" in verdicts("j", "reason")["a"]


def test_a_broken_annotation_file_is_named():
    write("cases/a/annotations.yaml", "a: 1\nb: [")
    runs("out", a="x")
    scored = score({"name": "j", "check": "return True"}, dataset={"path": "cases"})
    assert (scored.status, "a/annotations.yaml:3: not valid YAML" in scored.err) == (2, True)
