import json
import random
import re
from pathlib import Path

import pytest
import yaml

import rejudge as api
from tests.conftest import rejudge, report, tsv, verdicts, write
from tests.model_server import Calls, Text
from tests.traces import answer, assistant, init, lines, result, stream, use


def coverage(*arguments, by="path"):
    return {row[by]: row for row in rejudge("coverage", *arguments, "--format", "json", status=0).json}


def uses(*arguments):
    return {path: row["use"] for path, row in coverage(*arguments).items()}


def docs(*paths):
    Path(".git").mkdir(exist_ok=True)
    for path in paths:
        write(path, "# Title\n")


def ran(name, *reads, cwd="/p", **how):
    write(f"out/{name}.jsonl", stream(name, reads, **how).replace('"/p', f'"{cwd}'))


def read(path):
    return "Read", {"file_path": path}, "1\tcontent"


def skill(name):
    return "Skill", {"skill": name}, "Launching skill"


def suite(cases, *judges, layout=None):
    for case, annotations in cases.items():
        write(f"cases/{case}/input.yaml", f"prompt: {case}")
        write(f"cases/{case}/annotations.yaml", yaml.safe_dump(annotations))
    judges = list(judges) or [{"name": "docs", "builtin": "consulted_docs"}]
    write("eval.yaml", yaml.safe_dump({"dataset": {"path": "cases"}, "judges": judges}))
    rejudge("score", "eval.yaml", "out", *(("--layout", layout) if layout else ()))
    return "--suite", "eval.yaml"


def test_each_doc_has_its_use_and_last_use_with_no_suite():
    docs("docs/read.md", "docs/grepped.md", "docs/refused.md", "docs/never.md", "docs/imported.md", "evals/a/prompt.md")
    write("CLAUDE.md", "See @docs/imported.md, not `@docs/never.md`.")
    grep = "Grep", {"pattern": "x", "path": "docs", "output_mode": "content"}, "docs/grepped.md:1:x\ndocs/read.md:1:x"
    refused = "Read", {"file_path": "/p/docs/refused.md"}, "denied", True
    ran("old", "docs/read.md", "docs/read.md", "main.py", at="2020-01-02T10:00:00Z")
    ran("new", calls=[grep, refused], at="2020-03-04T10:00:00Z")
    rejudge("ingest", "out", status=0)
    assert uses() == {
        "docs/read.md": "read",
        "docs/grepped.md": "searched",
        "CLAUDE.md": "unrecorded",
        "docs/imported.md": "unrecorded",
        "docs/never.md": "never",
        "docs/refused.md": "never",
    }
    row = coverage()["docs/read.md"]
    assert (row["runs"], row["read_runs"], row["searched_runs"], row["cases"]) == (2, 1, 1, None)
    assert row["last_used"] == "2020-03-04T10:00:00"
    assert uses("--since", "2020-03-04")["docs/read.md"] == "searched"
    assert "No stored run meets these options" in rejudge("coverage", "--since", "30d").out
    assert uses("docs")["read.md"] == "read"
    printed = rejudge("coverage").out
    assert "6 docs: 1 read, 1 only searched, 2 never used, 2 unknown." in printed
    assert printed == repr(api.open().coverage())


def test_a_file_is_known_however_it_was_reached_and_no_namesake_counts():
    docs(
        "README.md",
        "AGENTS.md",
        "pkg/README.md",
        "docs/index.md",
        "docs/far.md",
        "docs/copied.md",
        "docs/cafe\u0301.md",
    )
    docs("skills/pdf/SKILL.md", "skills/pdf/forms.md", "skills/idle/SKILL.md", ".claude/commands/ship.md")
    Path("CLAUDE.md").symlink_to("AGENTS.md")
    outside = ["/usr/share/docs/index.md", "/ci/project/docs/far.md", "/home/me/.claude/skills/pdf/forms.md"]
    ran("below", "README.md", cwd="/ci/project/pkg", calls=[*map(read, outside), skill("kit:pdf"), skill("theirs")])
    ran("top", "CLAUDE.md", "vendor/README.md", "docs/caf\u00e9.md", cwd="/ci/project", calls=[skill("ship")])
    ran("stranger", "README.md", "docs/index.md", "lib/theirs.py", cwd="/ci/other", calls=[skill("ship")])
    ran("guest", "README.md", cwd="/ci/customer", calls=[skill("pdf"), skill("theirs")])
    ran("copy", "docs/copied.md", cwd="/tmp/workspace-1")
    rejudge("ingest", "out", status=0)
    assert {path for path, use in uses().items() if use == "never"} == {
        "README.md",
        "docs/index.md",
        "skills/idle/SKILL.md",
    }
    assert "Left out: 1 run of other projects (/ci/other)" in rejudge("coverage").out
    assert uses("--experiment", "out")["README.md"] == "read"
    skills = {name: (row["path"], row["runs"]) for name, row in coverage("--list", "skills", by="skill").items()}
    assert skills == {
        "pdf": ("skills/pdf/SKILL.md", 2),
        "ship": (".claude/commands/ship.md", 1),
        "idle": ("skills/idle/SKILL.md", 0),
        "theirs": (None, 1),
    }


def test_a_repository_that_is_one_skill_gets_only_its_own_files_reads_from_elsewhere():
    docs("SKILL.md", "README.md", "forms.md")
    write("more/tables/SKILL.md", "---\nname: sheets\n---\n")
    ran("home", cwd="/ci/project", calls=[skill("tables")])
    ran("away", "README.md", cwd="/ci/other", calls=[skill("project"), read("/me/.claude/skills/project/forms.md")])
    rejudge("ingest", "out", status=0)
    assert uses() == {"SKILL.md": "read", "forms.md": "read", "more/tables/SKILL.md": "read", "README.md": "never"}


def test_the_outputs_of_ingested_runs_are_no_docs():
    docs("answer.md", "runs/NOTES.md", "runs/night/cases/one/output/answer.md")
    write("runs/night/cases/one/stdout.log", stream("one"))
    write("runs/night/cases/one/run_result.json", '{"exit_code": 0}')
    assert len(uses()) == 3
    rejudge("ingest", "runs", status=0)
    assert list(uses()) == ["answer.md", "runs/NOTES.md"]


def test_a_tools_map_counts_reads_through_other_tools():
    docs("docs/a.md")
    write("rejudge.yaml", "tools: {read_page: path}")
    ran("one", calls=[("mcp__docs__read_page", {"path": "docs/a.md"}, "text")])
    rejudge("ingest", "out", status=0)
    assert uses() == {"docs/a.md": "read"}


def test_missed_docs_what_was_read_instead_and_files_that_are_gone():
    docs("docs/a.md", "docs/b.md", "docs/decoy.md", "docs/idle.md", "AGENTS.md", "src/api.py")
    ran("with/one-r1", "docs/decoy.md", "docs/b.md")
    ran("with/one-r2", "docs/decoy.md", "docs/a.md", "docs/b.md")
    ran("with/one-r3", finished=False)
    ran("with/two-r1", "src/api.py")
    ran("without/one-r1")
    cases = {
        "one": {"expected_files": ["./docs/a.md", "b.md"], "category": "find"},
        "two": {"expected_files": ["docs/gone.md", "src/api.py"]},
    }
    judge = {"name": "docs", "builtin": "consulted_docs", "arguments": {"preloaded_files": ["AGENTS.md"]}}
    given = suite(cases, judge, layout="{arm}/{case}-r{trial}.jsonl")
    rows = coverage(*given)
    assert {path: (row["use"], row["cases"], row["found_runs"], row["exists"]) for path, row in rows.items()} == {
        "docs/a.md": ("read", 1, 1, True),
        "docs/b.md": ("read", 1, 2, True),
        "docs/decoy.md": ("read", 0, None, True),
        "docs/idle.md": ("never", 0, None, True),
        "docs/gone.md": ("never", 1, 0, False),
        "src/api.py": ("read", 1, 1, True),
        "AGENTS.md": ("preloaded", 0, None, True),
    }
    missed = coverage(*given, "--list", "missed")["docs/a.md"]
    assert (missed["runs"], missed["missed_runs"], missed["instead"]) == (2, 1, [{"path": "docs/decoy.md", "runs": 1}])
    assert coverage(*given, "--list", "missed", "--arm", "without")["docs/b.md"]["missed_runs"] == 1
    assert list(coverage(*given, "--list", "cases", "--category", "find", by="case_id")) == ["one"]
    assert coverage("src", *given)["../docs/b.md"]["exists"]
    assert re.search(r"no such file\n.*\n  docs/gone.md +two\n", rejudge("coverage", *given).out)
    covered = api.open().coverage(suite="eval.yaml")
    assert covered.untested == ["docs/decoy.md", "docs/idle.md"]
    assert ("one", "docs/decoy.md", False, 2, 2, 0, 0) in covered.case_docs.rows()
    assert (["docs/decoy.md", "docs/a.md", "docs/b.md"], 1, 1) in covered.paths.rows()


def test_steps_and_tokens_count_up_to_the_first_right_doc():
    docs("a.md", "b.md", "c.md")
    records = [init()]
    for step, path in enumerate(("c.md", "a.md", "b.md"), 1):
        usage = {"input_tokens": 100 * step, "cache_read_input_tokens": 10, "output_tokens": 1}
        records += [assistant(path, use(path, "Read", file_path=f"/p/{path}"), usage=usage), answer(path, "text")]
    write("out/counted.jsonl", lines([*records, result()]))
    ran("bare", "b.md")
    ran("lost", "c.md")
    given = suite(dict.fromkeys(("counted", "bare", "lost", "unrun"), {"expected_files": ["a.md", "b.md"]}))  # noqa: RUF024
    rows = coverage(*given, "--list", "cases", by="case_id")
    assert {case: (row["steps"], row["tokens"], bool(row["reason"])) for case, row in rows.items()} == {
        "counted": (2, 322, False),
        "bare": (1, None, True),
        "lost": (None, None, True),
        "unrun": (None, None, True),
    }


@pytest.mark.parametrize("arguments", [{}, {"match": "exact", "include_grep": False}, {"match": "basename"}])
def test_a_run_misses_a_file_exactly_when_consulted_docs_says_so(arguments):
    files = ["a.md", "docs/a.md", "docs/other-a.md", "lib/docs/a.md", "docs/b.md"]
    names = [*files, "b.md", "./docs/b.md", "docs\\a.md", "/p/docs/b.md", "p/a.md"]
    docs(*files)
    chance, cases = random.Random(4), {}
    for number in range(60):
        grep = "Grep", {"pattern": "x", "output_mode": "content"}, f"{chance.choice(files)}:1:x"
        ran(f"c{number}", *chance.sample(files, chance.randrange(3)), calls=[grep])
        cases[f"c{number}"] = {"expected_files": chance.sample(names, chance.randint(1, 2))}
    given = suite(cases, {"name": "docs", "builtin": "consulted_docs", "arguments": arguments | {"min_coverage": 1}})
    failed = {case for case, status in verdicts("docs").items() if status == "fail"}
    assert {case for row in coverage(*given, "--list", "missed").values() for case in row["cases"]} == failed
    assert 0 < len(failed) < len(cases)


def outcomes(*given):
    rows = coverage(*given, "--list", "triggers", by="skill")
    keys = "fired", "missed", "misfired", "quiet", "precision", "recall"
    return {name: tuple(row[key] for key in keys) for name, row in rows.items()}


def test_triggering_by_annotations():
    docs("skills/pdf/SKILL.md", "skills/xlsx/SKILL.md")
    fired = {
        "hit": ["kit:pdf"],
        "wrong": ["xlsx"],
        "sheet": ["xlsx"],
        "chat": ["pdf"],
        "near": ["xlsx"],
        "free": ["pdf"],
    }
    for case, names in fired.items():
        ran(case, calls=map(skill, names))
    cases = {
        "hit": {"expected_skill": "pdf"},
        "wrong": {"expected_skill": "pdf"},
        "sheet": {"expected_skills": ["xlsx"]},
        "chat": {"expected_skill": None},
        "near": {"expected_skill": "pdf", "should_trigger": False},
        "free": {},
    }
    assert outcomes(*suite(cases)) == {"pdf": (1, 1, 1, 2, 0.5, 0.5), "xlsx": (1, 0, 1, 2, 0.5, 1)}


def test_triggering_by_judges_has_no_precision_without_a_negative_case():
    ran("yes", calls=[skill("pdf")])
    ran("no", calls=[skill("pdf")])
    cases = {"yes": {"category": "use"}, "no": {"category": "avoid"}}

    def judge(category, **arguments):
        condition = f"annotations['category'] == '{category}'"
        return {"name": category, "builtin": "tool_used", "if": condition, "arguments": {"tool": "Skill", **arguments}}

    assert outcomes(*suite(cases, judge("use", input_match="pdf"))) == {"pdf": (1, 0, 0, 0, None, 1)}
    both = suite(cases, judge("use", input_match="pdf"), judge("avoid", max=0))
    assert outcomes(*both) == {"pdf": (1, 0, 1, 0, 0.5, 1)}


def test_a_list_of_trigger_evals_is_a_suite():
    write("pdf/SKILL.md", "---\nname: pdf\n---\n")
    queries = [{"query": f"q{number}", "should_trigger": number < 3} for number in (1, 2, 3)]
    path = write("pdf/evals/triggers.json", json.dumps(queries))
    for number, names in enumerate((["pdf"], ["other"], []), 1):
        ran(f"query-{number}", calls=map(skill, names))
    assert report("score", path, "out")["gate"]["decision"] == "fail"
    assert verdicts("triggered_rightly") == {"query-1": "pass", "query-2": "fail", "query-3": "pass"}
    assert outcomes("--suite", path) == {"pdf": (1, 1, 0, 1, 1, 0.5)}
    write(path, '[{"query": "q", "should_trigger": "yes"}]')
    assert "$[0].should_trigger" in rejudge("score", path, "out", status=2).err


def test_trigger_evals_run(model):
    write("pdf/SKILL.md", "---\nname: pdf\ndescription: Fills forms\n---\nFill it.")
    queries = {"a form": True, "a scan": True, "a sum": False}
    path = write("pdf/triggers.json", json.dumps([{"query": q, "should_trigger": it} for q, it in queries.items()]))
    fire = Calls([("Skill", {"skill": "pdf"})])
    model(lambda request: fire if "a form" in request["text"] and not request["step"] else Text("done"))
    rejudge("run", path, "--agent", "builtin", "--model", "claude-haiku-4-5", "--trials", 1, status=1)
    assert outcomes("--suite", path) == {"pdf": (1, 1, 0, 1, 1, 0.5)}


def test_source_coverage_counts_unsupported_formats():
    def sources():
        [row] = rejudge("coverage", "--list", "sources", "--format", "json", status=0).json
        return row

    assert (sources()["ratio"], sources()["reason"]) == (None, "scope_mismatch")
    docs("a.md", "b.rst", "c.rst", "d.adoc")
    write("empty.md", "\n")
    assert sources() == {
        "intended": 5,
        "supported": 2,
        "unsupported": 3,
        "compiled": 1,
        "ratio": 0.2,
        "severity": "fail",
        "reason": "unsupported_format",
        "unsupported_formats": {"rst": 2, "asciidoc": 1},
    }
    assert "1 of 5 files are Markdown with text; 2 rst, 1 asciidoc, 1 empty" in rejudge("coverage").out


def test_bad_input_is_refused_and_names_stay_text():
    secret = "ghp_" + "a1B2" * 9
    docs("=sum(1).md", "it's \x1b[31m raw.runs.md", f"{secret}.md")
    ran("one")
    rejudge("ingest", "out", status=0)
    for format in ("table", "json", "csv"):
        printed = rejudge("coverage", "--format", format, status=0).out
        assert "\x1b" not in printed and secret not in printed and "raw.runs" in printed
    assert "\n'=sum(1).md" in printed
    assert secret not in str(api.open().coverage().docs["path"].to_list())
    assert "is not a folder" in rejudge("coverage", "absent", status=2).err
    assert "--suite" in rejudge("coverage", "=sum(1).md", status=2).err
    assert "--since 'lately' is no time" in rejudge("coverage", "--since", "lately", status=2).err
    assert "Did you mean 'out'?" in rejudge("coverage", "--experiment", "outs", status=2).err


def test_nothing_is_unused_where_no_run_recorded_its_tool_calls():
    docs("docs/guide.md", "skills/pdf/SKILL.md")
    write("out/eval-result-a-experimental.json", '{"task": "a", "passed": true}')
    rejudge("ingest", "out", status=0)
    assert set(uses().values()) == {"unrecorded"}
    assert "never" not in rejudge("coverage", status=0).out
    assert "--suite" in rejudge("coverage", "--list", "missed", status=2).err


def test_the_recorded_docs_seen(shared, monkeypatch):
    monkeypatch.chdir(shared / "harness/recorded/project")
    rejudge("ingest", "eval/runs", status=0)
    seen = [dict(re.findall(r"(\S+)\((\w+)", case["docs_seen"])) for case in tsv(shared / "harness/recorded/cases.tsv")]
    rows = {path: row for path, row in coverage(".").items() if "docs/" in path}
    assert rows.keys() > {path for one in seen for path in one}
    for path, row in rows.items():
        assert [row["read_runs"], row["searched_runs"]] == [
            sum(one.get(path) == how for one in seen) for how in ("read", "grep")
        ]


def test_triggering_agrees_with_a_recorded_plugins_graders(shared):
    plugin = shared / "plugin-eval/recorded/shipnote"
    rejudge("ingest", plugin.parent, "--suite", plugin, status=0)
    [path] = plugin.glob("evals/results/20*/aggregate-result.json")
    recorded = [
        (grader["name"], grader["passed"])
        for case in json.loads(path.read_text())["cases"]
        for run in case["arms"]["with"]
        for grader in run["graders"]
    ]
    kinds = ("skill-fired", True), ("skill-fired", False), ("skill-not-fired", False), ("skill-not-fired", True)
    [found] = outcomes("--suite", plugin, "--experiment", path.parent.name).values()
    # The skill also fired in the run that a mock's guard cut short, which was never graded.
    assert found[:4] == tuple(map([*recorded, kinds[0]].count, kinds))
