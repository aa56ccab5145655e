"""`rejudge validate`, the published schema, and the plugin."""

import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from rejudge.cli import cli
from rejudge.suites.eval_yaml import _TOP_KEYS
from tests.conftest import rejudge, store_files, write
from tests.projects import general_docs, release_skills, skill, suite
from tests.traces import stream

REPOSITORY = Path(__file__).parents[1]


def problems(path="eval.yaml", status=2):
    found = rejudge("validate", path, "--format", "json", status=status).json
    return {(one["level"], f"{one['file']}:{one['line']}"): one["message"] for one in found}


def has(found, expected):
    assert found.keys() == expected.keys()
    for place, words in expected.items():
        assert words in found[place]


def test_all_problems_at_once_with_their_lines():
    skill("hidden", "Answer.", "tools/skills")
    write("checks.py", "def right(outputs): ...")
    write(
        "eval.yaml",
        """\
execution: {skill: hidden}
colour: red
judges:
  - {name: a, builtin: consulted_doc}
  - {name: b, module: checks, function: rigth}
  - {name: c, module: absent, function: f}
  - {name: d, prompt_file: gone.md}
  - name: e
    context: [lost.md]
    prompt: |
      Is it right?
      {{ conversaton }}
  - {name: f, prompt: "{% if %}"}
thresholds: {z: {min_mean: 1}}
generation:
  strategy: synthetic
  seeds:
    - {category: x, builtin: docs/navigaton}
""",
    )
    expected = {
        ("error", "eval.yaml:1"): "skill_dirs: [tools/skills/hidden]",
        ("warning", "eval.yaml:2"): "unknown key 'colour'",
        ("error", "eval.yaml:4"): "Did you mean 'consulted_docs'",
        ("error", "eval.yaml:5"): "Did you mean 'right'",
        ("error", "eval.yaml:6"): "no module absent",
        ("error", "eval.yaml:7"): "gone.md does not exist",
        ("warning", "eval.yaml:9"): "lost.md does not exist",
        ("error", "eval.yaml:12"): "Did you mean 'conversation'",
        ("error", "eval.yaml:13"): "no valid template",
        ("error", "eval.yaml:14"): "no judge of this suite",
        ("error", "eval.yaml:18"): "Did you mean 'docs/navigation'",
    }
    has(problems(), expected)


def test_the_cases_are_checked():
    general_docs()
    rejudge("analyze", status=0)
    for name, input, key in (
        ("a", "prompt: Days off?", "category: x\nexpected_files: [handbook/gone.md]"),
        ("b", "prompt: Laptops?", "expected_paths: [handbook/kit.md]"),
        ("c", "prompt: Trains?", "expected_files: [handbook/travel.md]\nexpected_mentions: [ferry]"),
        ("d", "question: Attic?", ""),
        ("e", "prompt: [", ""),
        ("f", "prompt: days off\nexpected_files: [handbook/leave.md]", ""),
    ):
        write(f"eval/cases/{name}/input.yaml", input)
        write(f"eval/cases/{name}/annotations.yaml", key)
    expected = {
        ("error", "eval/cases/a/annotations.yaml:2"): "there is no handbook/gone.md",
        ("error", "eval/cases/b/annotations.yaml:1"): "not expected_paths",
        ("warning", "eval/cases/c/annotations.yaml:2"): "never mention 'ferry'",
        ("error", "eval/cases/d/input.yaml:1"): "it has no prompt",
        ("error", "eval/cases/e/input.yaml:2"): "not valid YAML",
        ("warning", "eval/cases/f/input.yaml:1"): "nearly the same as a",
        ("warning", "eval/cases/f/input.yaml:2"): "move expected_files",
    }
    has(problems(), expected)


@pytest.mark.parametrize(
    ("query", "is_sound"),
    [
        ("SELECT run_id, cost_usd <= (SELECT avg(cost_usd) FROM runs) AS value FROM runs", False),
        ("SELECT run_id, rank() OVER (ORDER BY cost_usd) AS value FROM runs", False),
        ("SELECT run_id, true AS value FROM runs ORDER BY cost_usd LIMIT 2", False),
        ("SELECT run_id, count(*) OVER (PARTITION BY arm) > 1 AS value FROM runs", False),
        ("SELECT run_id, max(cost_usd) OVER (PARTITION BY run_id) / 3 AS value FROM runs", True),
        ("SELECT run_id, count(*) > 0 AS value FROM file_access GROUP BY run_id", True),
    ],
)
def test_a_query_whose_verdict_depends_on_other_runs(query, is_sound):
    for number in range(4):
        write(f"out/c{number}.jsonl", stream(f"s{number}", reads=["a.md"] * (number % 2), cost=0.1 + number))
    write("eval.yaml", f"runs: true\njudges:\n  - name: q\n    sql: {query}\n")
    rejudge("ingest", "out", status=0)
    expected = {} if is_sound else {("error", "eval.yaml:3"): "depends on other runs"}
    has(problems(status=0 if is_sound else 2), expected)


def test_judges_are_tried_with_no_model_and_no_record(model):
    served = model(lambda _: {})
    judges = """\
runs: true
judges:
  - {name: typo, sql: "SELECT run_id, costs AS value FROM runs"}
  - {name: always_breaks, check: "return outputs['nope']"}
  - {name: once, check: "return 1 / (outputs['case_id'] != 'c0') > 0"}
  - {name: never_passes, check: "return False"}
  - {name: asks, prompt: "{{ conversation }}"}
"""
    write("eval.yaml", judges)
    has(problems(), {("error", "eval.yaml:3"): "costs"})
    for number in range(5):
        write(f"out/c{number}.jsonl", stream(f"s{number}"))
    rejudge("ingest", "out", status=0)
    before = store_files()
    expected = {
        ("error", "eval.yaml:3"): "costs",
        ("error", "eval.yaml:4"): "broke on 5 of 5 runs",
        ("warning", "eval.yaml:5"): "broke on 1 of 5 runs",
        ("warning", "eval.yaml:6"): "fails all 5 runs",
    }
    has(problems(), expected)
    assert store_files() == before and not served.requests


def test_what_would_stop_a_run_is_an_error():
    write("cases/a/input.yaml", "prompt: Go.")
    start = "execution: {prompt: '{prompt}'}\ndataset: {path: cases}\nthresholds: {j: {min_pass_rate: 1}}\n"
    write("eval.yaml", start + "runner: {plugin_dirs: [gone]}\njudges: [{name: j, check: return True}]")
    has(problems(), {("error", "eval.yaml:4"): "there is no 'gone'"})
    write("eval.yaml", start + "judges: [{name: j, builtin: tool_used, arguments: {tool: mcp__desk__file}}]")
    has(problems(), {("error", "eval.yaml:4"): "mcp__desk__file"})
    write("cases/b/input.yaml", "other: 1")
    has(problems(), {("error", "eval.yaml:4"): "mcp__desk__file", ("error", "cases/b/input.yaml:1"): "no prompt"})


def test_the_other_dialects():
    shutil.copytree(REPOSITORY / "examples/requirements", "rubric")
    assert rejudge("validate", "rubric", status=0).out.startswith("VALID")
    text = Path("rubric/cases.json").read_text()
    write("rubric/cases.json", text.replace('"technology"', '"magic"'))
    write("rubric/rejudge.yaml", Path("rubric/rejudge.yaml").read_text().replace("function: judge", "function: jugde"))
    has(problems("rubric"), {("error", "rubric/cases.json:9"): "magic", ("error", "rubric/rejudge.yaml:5"): "'judge'"})

    write("plugin/.claude-plugin/plugin.json", '{"name": "p"}')
    write("plugin/evals/one/prompt.md", "Say hello.")
    write("plugin/evals/one/graders/a.md", "---\ntype: regex\npattern: hello\n---")
    assert not [place for place in problems("plugin", 0) if place[0] == "error"]
    write("plugin/evals/one/graders/a.md", "---\ntype: regex\npattern: hello\nmatch: nearly\n---")
    assert ("error", "plugin/evals/one/graders/a.md:4") in problems("plugin")

    write("mine/evals/evals.json", '{"skill_name": "mine",\n "evals": [}')
    has(problems("mine/evals/evals.json"), {("error", "mine/evals/evals.json:2"): "not valid JSON"})


def test_the_published_schema_is_that_of_the_models(shared):
    text = rejudge("validate", "--schema", status=0).out
    assert (REPOSITORY / "docs/suite.schema.json").read_text() == text, (
        "rejudge validate --schema > docs/suite.schema.json"
    )
    schema = json.loads(text)
    assert set(schema["properties"]) == set(_TOP_KEYS)
    validator = jsonschema.Draft202012Validator(schema)
    general_docs()
    release_skills()
    rejudge("analyze", "--docs", status=0)
    rejudge("analyze", "--skill", "launch-notes", status=0)
    public = [one for one in (shared / "harness/public").rglob("eval*.yaml") if "runs" not in one.parts]
    for path in ("eval.yaml", "eval/launch-notes/eval.yaml", REPOSITORY / "rejudge/example/eval.yaml", *public):
        validator.validate(suite(path))
    for wrong in ("thresholds: {a: {min_pass_rate: 2}}", "thresholds: {a: {min_rate: 1}}", "execution: {mode: all}"):
        assert not validator.is_valid(yaml.safe_load(wrong))


def test_the_plugin_names_only_commands_and_options_that_exist():
    skills = sorted(REPOSITORY.glob("plugin/skills/*/SKILL.md"))
    assert [path.parent.name for path in skills] == ["eval-analyze", "eval-dataset", "eval-run"]
    for path in skills:
        text = path.read_text()
        assert yaml.safe_load(text.split("---")[1])["name"] == path.parent.name
        commands = [cli.commands[name] for name in re.findall(r"[`(]rejudge (\w+)", text)]
        known = {spelling for command in commands for option in command.params for spelling in option.opts}
        assert set(re.findall(r"--[a-z][\w-]+", text)) <= known
