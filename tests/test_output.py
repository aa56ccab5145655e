"""What the commands and the API print and give back."""

import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import rejudge as api
from rejudge.masking import masked
from tests.conftest import rejudge, sql, write
from tests.traces import runs, stream

KEY = "sk-ant-api03-" + "Ab1" * 12
ECHO = "judges: [{name: echo, sql: 'SELECT run_id, false AS value, final_text AS reason, 2 AS evidence FROM runs'}]"


def test_the_demo_fails_fixes_its_judge_and_passes():
    printed = rejudge("demo", "copy", status=0).out
    assert printed.index("FAIL ") < printed.index("144 verdicts computed, 576 reused") < printed.index("PASS ")
    assert "60 verdicts flipped (38 fail -> pass, 22 pass -> fail)" in printed
    assert "is not empty" in rejudge("demo", "copy", status=2).err


def test_a_whole_report():
    write("cases/a/annotations.yaml", "expected_files: [docs/a.md]")
    write("cases/b/annotations.yaml", "expected_files: [docs/b.md]")
    judges = "judges: [{name: docs, builtin: consulted_docs}]\nthresholds: {docs: {min_pass_rate: 0.8}}"
    write("eval.yaml", "dataset: {path: cases}\n" + judges)
    for case in "ab":
        write(f"out/{case}.jsonl", stream(case, reads=["docs/a.md"]))
    printed = rejudge("score", "eval.yaml", "out", status=1).out
    [(run,)] = sql("SELECT run_id[:8] FROM runs WHERE case_id = 'b'")
    assert printed.split("\n") == [
        "FAIL  eval.yaml on out: 2 of 2 runs completed, $0.20",
        "  ✗ docs: 1 of 2 passed (50%), needs 80%",
        "",
        "  score (95%)          cost/run  cost/success  tokens  turns",
        "  0.50 (0.03 to 0.97)     $0.10         $0.20      15    1.0",
        "",
        "     judge  result          95% interval  needs",
        "  ✗  docs      50%  1 of 2  3% to 97%       80%",
        "",
        "docs failed 1 run",
        f"  {run} b: read 0 of 1 expected; missed docs/b.md (never opened); it read docs/a.md instead (event 2)",
        f"See a run and its events with: rejudge show {run}",
        "",
    ]
    assert '2  Read  {"file_path":"/p/docs/a.md"}\n       ^ cited by docs' in rejudge("show", run, status=0).out


@pytest.mark.parametrize(
    "command",
    [
        ("report",),
        ("report", "--format", "json"),
        ("show", "a"),
        ("show", "a", "--full"),
        ("show", "a", "--format", "json"),
        *(("sql", "SELECT final_text FROM runs", "--format", format) for format in ("table", "json", "csv")),
    ],
)
def test_a_traces_text_stays_text_and_its_secrets_stay_in(command):
    write("eval.yaml", ECHO)
    runs("out", a=f"=1+1 [/x] \x1b]0;t\x07 \x9b2J {KEY}")
    rejudge("score", "eval.yaml", "out")
    printed = rejudge(*command).out
    assert "=1+1 [/x]" in printed
    assert "[masked:anthropic-key]" in printed
    assert not {"\x1b", "\x07", "\x9b"} & set(printed)
    assert KEY[:20] not in printed
    assert "csv" not in command or "\n'=1+1" in printed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ghp_" + "a1" * 18, "[masked:github-token]"),
        ("key\\nsk-proj-" + "A1" * 20, "key\\n[masked:openai-key]"),
        ("postgres://me:hunter2@db/x", "postgres://me:[masked:url-password]@db/x"),
        ('{"api_key": "abc123def456ghi789"}', '{"api_key": "[masked:secret]"}'),
        ("Authorization: Bearer abc123def456ghi789", "Authorization: Bearer [masked:authorization]"),
        ("-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- x", "[masked:private-key] x"),
        ("DB_PASSWORD:   Sup3r$ecretValue99", "DB_PASSWORD:   [masked:secret]"),
        ("it is correct-horse-battery", "it is [masked:MY_TOKEN]"),
        ("task-mode-2026-02-21T04-52-38 max_token: 4096 token = tokenizer.next()", None),
    ],
)
def test_masking(text, expected, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "correct-horse-battery")
    assert masked(text) == (expected or text)


def test_json_rows_hold_plain_values():
    query = (
        "SELECT sum(i) AS total, 1.5 AS d, 0 / 0 AS nan, TIMESTAMP '2027-01-04 10:00' AS t, 1 AS d FROM range(3) t(i)"
    )
    assert sql(query) == [(3, 1.5, None, "2027-01-04T10:00:00", 1)]


def test_show_says_which_runs_a_case_could_mean():
    for trial in (1, 2):
        write(f"out/page-{trial}.jsonl", stream(str(trial)))
    rejudge("ingest", "out", "--layout", "{case}-{trial}.jsonl")
    assert "'page' is 2 runs" in rejudge("show", "page", status=2).err
    assert "Did you mean 'page'" in rejudge("show", "pages", status=2).err


def test_the_python_api():
    write("eval.yaml", ECHO + "\nthresholds: {echo: {min_pass_rate: 1}}")
    runs("out", a="x")
    store = api.open()
    assert store.ingest(["out"], suite="eval.yaml").new_runs == 1
    assert store.judge("eval.yaml").computed == {"echo": {"fail": 1}}
    result = store.report("eval.yaml")
    assert (result.gate.decision, result.exit_status, str(result)[:4]) == ("fail", 1, "FAIL")
    assert result.judges.select("judge", "n", "mean").rows() == [("echo", 1, 0.0)]
    assert result.cases["score"].to_list() == [0.0]
    assert store.sql("SELECT case_id FROM runs WHERE case_id = $id", id="a").equals(pl.DataFrame({"case_id": ["a"]}))
    assert store.sql("FROM verdicts JOIN runs USING (run_id)").height == 1
    assert store.show("a").events.height == 3
    with pytest.raises(api.RejudgeError, match="Did you mean 'runs'"):
        store.sql("FROM run")


def test_a_script_with_no_main_guard_runs_python_judges_once_and_what_they_print_is_made_safe():
    write("eval.yaml", "judges: [{name: j, check: 'print(outputs[\"final_text\"]); return True'}]")
    runs("out", a=f"\x1b[2J {KEY}")
    write("script.py", "import rejudge\nprint(rejudge.open().score('eval.yaml', 'out').gate.decision)")
    ran = subprocess.run([sys.executable, "script.py"], text=True, capture_output=True)
    assert (ran.stdout, ran.stderr) == ("pass\n", "\\x1b[2J [masked:anthropic-key]\n")


def test_help_and_judging_load_no_library_that_they_do_not_need():
    write("eval.yaml", ECHO)
    runs("out", a="x")

    def loaded(*arguments):
        ran = subprocess.run([sys.executable, "-X", "importtime", "-m", "rejudge", *arguments], capture_output=True)
        assert ran.returncode == 0
        return {line.rpartition("|")[2].strip() for line in ran.stderr.decode().splitlines()}

    assert not loaded("--help") & {"duckdb", "pyarrow", "pydantic"}
    assert not loaded("score", "eval.yaml", "out", "-o", Path("reports/r.txt")) & {
        "polars",
        "rich",
        "anthropic",
        "jinja2",
    }
    assert "echo failed 1 run" in Path("reports/r.txt").read_text()


def test_a_value_is_masked_by_the_name_of_its_field():
    given = {"db_password": "hunter2hunter2", "Authorization": "Basic dXNlcjpwYXNz", "case": "hunter2hunter2"}
    assert masked([given]) == [
        given | {"db_password": "[masked:secret]", "Authorization": "Basic [masked:authorization]"}
    ]
