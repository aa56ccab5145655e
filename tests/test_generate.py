"""`rejudge generate`, and the way from a bare repository to a report."""

import re
from pathlib import Path

import pytest
import yaml

from tests.agent_cli import guarded
from tests.conftest import rejudge, sql, verdicts, write
from tests.model_server import Calls, Status, Text
from tests.projects import cases, component_docs, design_docs, filled, general_docs, release_skills, skill, suite, tree
from tests.traces import lines, stream

INVENTED = ("docs/phantom.md", "phantom.yaml", "phantom/", "src/phantom/main.go", "docs\\phantom.md")


def generate(*arguments, status=0):
    return rejudge("generate", *arguments, status=status)


def edit(**blocks):
    write("eval.yaml", yaml.safe_dump(suite() | blocks))


def doc_case(request, prompt, files=("handbook/leave.md",), mentions=("leave-desk",), **more):
    schema = request["schema"]["properties"]["cases"]["items"]
    return filled(schema, prompt=prompt, expected_files=list(files), expected_mentions=list(mentions), **more)


def test_with_no_key_cases_come_from_the_pages():
    design_docs()
    generate()
    made = list(cases().values())
    assert [case["category"] for case in made] == ["navigation"] * 2 + ["authoring"] + ["anti-pattern"] * 3
    assert {(*case["expected_files"], *case["expected_mentions"]) for case in made[:2]} == {
        ("docs/adr/0001-queues.md", "dead_bookings"),
        ("docs/adr/0002-clocks.md", "harbour_time"),
    }
    assert made[2]["expected_structure"] == ["Context", "Decision", "Rollback"]
    assert {case["prompt"].partition(". ")[0] for case in made[3:]} == {
        "I want to store fares as floating point numbers",
        "I want to call the payment service from a request handler",
        "I want to have migrations drop a column in one release",
    }
    assert rejudge("validate", status=0).out.startswith("VALID")


def test_existing_cases_are_never_overwritten():
    component_docs()
    generate()
    write(next(Path("eval/cases").glob("case-001*")) / "input.yaml", "prompt: my own words\n")
    before = tree()
    assert "Wrote 0 cases" in generate().out and "0 model calls" in generate("--count", 3, "--dry-run").out
    assert tree() == before
    generate("--count", 1)
    assert before.items() < tree().items() and list(cases())[-1].startswith("case-007-")


def test_each_case_of_a_model_is_checked(model):
    general_docs()
    rejudge("analyze", status=0)
    asked = "Where do I ask for a week off in August?"
    excerpt = "Ask your lead ten days\nahead"

    def answer(request):
        return {
            "cases": [
                doc_case(request, asked, doc_excerpt=excerpt),
                doc_case(request, "Where do I ask for a week off, in August?!"),
                doc_case(request, "Is leave-desk the place for holidays?"),
                doc_case(request, "What does leave.md say?"),
                doc_case(request, "Who signs off a holiday?", mentions=["the director"]),
                doc_case(request, "Who pays for a sleeper?", files=["handbook/trains.md"], mentions=[]),
                doc_case(request, "Can I sleep on my way to Oslo?", ["handbook/travel.md"], ["Six Hours"]),
            ]
        }

    served = model(answer)
    assert "1 model call, about $" in generate("--dry-run").out and not served.requests
    ran = generate()
    for said in ("nearly the same", "gives away 'leave-desk'", "gives away 'leave.md'", "never mention", "trains.md"):
        assert said in ran.err
    made = list(cases().values())
    assert [case["prompt"] for case in made if "written_by" in case] == [asked, "Can I sleep on my way to Oslo?"]
    assert made[0]["doc_excerpt"] == excerpt and "doc_excerpt" not in made[1]
    assert [case["category"] for case in made] == ["navigation"] * 4


def test_an_outage_writes_nothing(model):
    general_docs()
    rejudge("analyze", status=0)
    model(lambda _: Status(401))
    assert "No case was written" in generate(status=2).err and not cases()


def test_seeds_of_ones_own(model):
    general_docs()
    rejudge("analyze", status=0)
    write("perks.md", "Ask about a perk.")
    edit(generation={"strategy": "synthetic", "seeds": [{"category": "perk", "prompt_file": "perks.md"}]})
    assert "it needs a model" in generate().err
    others = [{"name": "category", "value": "wrong"}, {"name": "tone", "value": "warm"}]
    served = model(lambda request: {"cases": [doc_case(request, "Any days off?", other_annotations=others)]})
    generate()
    [case] = cases().values()
    assert (case["category"], case["tone"]) == ("perk", "warm") and "Ask about a perk." in served.requests[0]["system"]
    assert len(generate("--list", "--format", "json").json) == 5


def test_fill_gaps_tests_the_untested_docs_the_most_read_first():
    general_docs()
    rejudge("analyze", status=0)
    write("eval/cases/mine/input.yaml", "prompt: Days off?")
    write("eval/cases/mine/annotations.yaml", "expected_files: [handbook/leave.md]")
    write("out/mine.jsonl", stream("s", reads=["handbook/travel.md"]))
    rejudge("ingest", "out", "--suite", "eval.yaml", status=0)
    assert generate("--fill-gaps", "--count", 1, "--format", "json").json[0]["expected_files"] == ["handbook/travel.md"]
    generate("--fill-gaps")
    assert sorted(path for case in cases().values() for path in case["expected_files"]) == sorted(
        path.as_posix() for path in Path("handbook").iterdir()
    )
    assert "Wrote 0 cases" in generate("--fill-gaps").out


def asked_run(name, question, **more):
    said = {"type": "user", "message": {"role": "user", "content": question}}
    write(f"out/{name}.jsonl", lines([said]) + stream(name, **more))


def test_a_stored_run_becomes_a_regression_case():
    general_docs()
    rejudge("analyze", status=0)
    secret = "ghp_" + "a1" * 15
    asked_run("good", f"New laptop? {secret}", reads=["handbook/kit.md", "handbook/leave.md"], says="Use `kit-swap`.")
    write("out/mute.jsonl", stream("mute"))
    rejudge("ingest", "out", status=0)
    generate("--from-run", "good")
    [case] = cases().values()
    assert case["prompt"] == "New laptop? [masked:github-token]"
    assert (case["expected_files"], case["expected_mentions"]) == (["handbook/kit.md"], ["kit-swap"])
    assert "already the case" in generate("--from-run", "good").err and len(cases()) == 1
    assert "TODO_PROMPT" in generate("--from-run", "mute").out
    assert "no run or case 'other'" in generate("--from-run", "other", status=2).err


def test_a_failed_run_is_not_taken_as_right():
    general_docs()
    rejudge("analyze", status=0)
    write("eval/cases/off/input.yaml", "prompt: Days off?")
    write("eval/cases/off/annotations.yaml", "expected_files: [handbook/leave.md]")
    write("out/off.jsonl", stream("s", reads=["handbook/kit.md"], says="Use `kit-swap`."))
    rejudge("score", "eval.yaml", "out", "--no-llm", status=1)
    generate("--from-run", "off")
    case = cases()["case-001-regression-off"]
    assert case["expected_files"] == ["handbook/leave.md"] and "expected_mentions" not in case
    assert (case["prompt"], case["failed_judges"]) == ("Days off?", ["consulted_docs"])


def test_the_strategy_from_traces():
    skill("tidy", "Tidy it.")
    rejudge("analyze", status=0)
    edit(generation={"strategy": "from-traces"})
    asked_run("a", "/tidy the kitchen drawer")
    asked_run("b", "/tidy the kitchen drawer!")
    asked_run("c", "My shed is a mess", calls=[("Skill", {"skill": "tidy"}, "ok")])
    asked_run("d", "What is the time?")
    rejudge("ingest", "out", status=0)
    generate()
    inputs = sorted(str(suite(file)) for file in Path("eval/cases").glob("*/input.yaml"))
    assert len(inputs) == 2 and "'prompt': 'the kitchen drawer" in inputs[0] and "'raw_prompt': 'My shed" in inputs[1]
    for number, room in enumerate(("attic", "cellar", "garage", "porch")):
        asked_run(f"more{number}", f"/tidy {room}")
    rejudge("ingest", "out", status=0)
    for _ in range(2):
        generate()
        assert len(cases()) == 5


def test_a_model_writes_no_hidden_file_and_none_outside_its_case(model):
    skill("audit", "Read `.claude/settings.json`. Read `rules.yaml`.", front="argument-hint: <goal>")
    rejudge("analyze", status=0)
    served = model(lambda request: filled(request["schema"], material_suffix="/../../x", expected_mentions=[]))
    generate()
    files = {name.split("/", 3)[3] for name in tree() if name.startswith("eval/cases/")}
    assert served.requests and files == {"input.yaml", "annotations.yaml", "rules.yaml", "files/material.x"}


def test_a_skills_examples_and_triggers():
    release_skills()
    skill("deploy", "Ship it.", description="Use when the user wants to put a build into production.")
    rejudge("analyze", "--skill", "launch-notes", status=0)
    generate()
    made = cases().values()
    assert [case["version"] for case in made if case["category"] == "task"] == ["v2.1", "v3-rc1"]
    triggers = [(case["raw_prompt"], case["should_trigger"]) for case in made if case["category"] == "trigger"]
    assert triggers[:3] == [
        ("what shipped lately", True),
        ("draft the announcement", True),
        ("I want to put a build into production.", False),
    ]


def test_a_value_of_another_system_is_never_invented(model):
    skill("triage", "Read the Jira ticket.", front="argument-hint: <ticket> <note>")
    rejudge("analyze", status=0)
    given = {"ticket": "ABC-123", "note": "see MATERIAL", "material": "a log", "material_suffix": "../log"}
    model(lambda request: filled(request["schema"], expected_mentions=[], **given))
    assert "input.yaml: TODO_JIRA_TICKET" in generate().out
    folder = next(Path("eval/cases").glob("case-001*"))
    assert suite(folder / "input.yaml") == {"ticket": "TODO_JIRA_TICKET", "note": "see files/material.log"}
    assert (folder / "files/material.log").read_text() == "a log"
    assert "input.yaml:1: TODO_JIRA_TICKET is a placeholder" in rejudge("validate", status=0).out
    assert "TODO_JIRA_TICKET" in rejudge("run", "--agent", "builtin", status=2).err


@pytest.mark.parametrize(
    ("mode", "path"),
    [*(("--docs", path) for path in INVENTED), ("--skill=launch-notes", INVENTED[1]), ("--rubric", INVENTED[0])],
)
def test_no_invented_path_reaches_a_file(model, mode, path):
    design_docs()
    release_skills()
    served = model(lambda request: filled(request["schema"], path), "openai")
    assert "phantom" in rejudge("analyze", mode, status=0).err
    if mode != "--rubric":
        assert "phantom" in generate().err and cases()
    assert served.requests and not [name for name, data in tree().items() if b"phantom" in data + name.encode()]


@pytest.mark.parametrize("text", ["", "{{ a }} {% b '\"\n- c: \x1b[31m ../.. <!-- to here -->"])
def test_whatever_a_model_says_the_suites_are_valid(model, text):
    design_docs()
    release_skills()
    model(lambda request: filled(request["schema"], text), "openai")
    for mode in ("--docs", "--skill=launch-notes", "--rubric"):
        path = rejudge("analyze", mode, "--format", "json", status=0).json["suite"]
        if mode != "--rubric":
            generate(path)
        rejudge("validate", path, status=0)


def advising(request):
    """A model that gives one sound case for each question, beside one that rests on a page which does not exist."""
    fields = request["schema"]["properties"]
    if "triggers" in fields:
        return filled(request["schema"], version="v9", material="", expected_mentions=[], request="Sum up the release")
    if "cases" not in fields:
        rule = {"rule": "Obey", "documentation": INVENTED[0], "wrong_approach": "disobey"}
        kind = re.search(r'"type":\["(.)"', request["text"])
        return filled(
            request["schema"], constraints=[rule], apis=[], components=[], own_seeds=[], type=kind and kind[1]
        )
    page = re.search(r'<file path="(.+?)">', request["text"])[1]
    words = " ".join(list(fields["cases"]["items"]["properties"]["annotations"]["properties"])[2:])
    return {"cases": [doc_case(request, "Lost?", INVENTED[:1], []), doc_case(request, f"Help: {words}", [page], [])]}


def docs_agent(request):
    [case] = [case for case in cases().values() if case["prompt"] in request["text"]]
    if not request["step"]:
        return Calls([("Read", {"file_path": path}) for path in (*case["expected_files"], "eval.yaml")])
    return Text(request["results"][0])


def skill_agent(request):
    case = next((one for one in cases().values() if one.get("raw_prompt") == request["text"]), {})
    if request["step"] or case.get("should_trigger") is False:
        return Text("Done.")
    if case:
        return Calls([("Skill", {"skill": "launch-notes"})])
    return Calls([("Skill", {"skill": "gather"}), ("Write", {"file_path": "work/changes.json", "content": "[]"})])


@pytest.mark.parametrize("project", [design_docs, component_docs, general_docs, lambda: release_skills("kit/skills")])
def test_from_a_bare_repository_to_a_report(model, project):
    project()
    agent = skill_agent if Path("kit").exists() else docs_agent

    def answer(request):
        if request["tools"]:
            return agent(request)
        return (
            filled(request["schema"], events=[])
            if "rationale" in request["schema"]["properties"]
            else advising(request)
        )

    model(answer, "openai")
    rejudge("analyze", status=0)
    generate()
    rejudge("run", "eval.yaml", "--agent", "builtin", "-j", 2, status=0)
    report = rejudge("report", "eval.yaml", "--format", "json", status=0).json
    assert {case["case_id"]: case["score"] for case in report["cases"]} == dict.fromkeys(cases(), 1)
    assert any("written_by" in case for case in cases().values())
    judged = {judge for (judge,) in sql("SELECT judge FROM verdicts WHERE status IN ('pass', 'scored')")}
    assert judged >= {*suite()["thresholds"], "answer_key_leak"}
    assert not [name for name, data in tree().items() if b"phantom" in data]
    assert rejudge("validate", status=0).out.startswith("VALID")


def test_a_skills_suite_with_the_real_claude_code():
    release_skills("kit/skills")
    generate()
    write_it = ("Write", {"file_path": "work/changes.json", "content": "[]"})
    script = [
        (["v2.1</command-args>"], [("Skill", {"skill": "kit:gather"}), write_it]),
        (['draft the announcement"}'], [("Skill", {"skill": "kit:launch-notes"})]),
    ]
    ran = guarded(script, "run", "eval.yaml", "--no-llm", "--model", "claude-sonnet-5", "-j", 2)
    assert ran.status == 1, ran.err

    def statuses(judge):
        return [status for _, status in sorted(verdicts(judge).items()) if status != "skipped"]

    assert statuses("wrote_outputs") == statuses("used_sub_skills") == ["pass", "fail"]
    assert statuses("nothing_denied") == ["pass", "pass"]
    assert statuses("triggers") == ["fail", "pass", "pass", "pass"]


def test_run_with_no_suite_shows_one_before_it_spends(model):
    general_docs()
    served = model(lambda request: docs_agent(request) if request["tools"] else advising(request), "openai")
    ran = rejudge("run", "--agent", "builtin", status=2)
    assert "4 navigation" in ran.err and "case-004" in ran.err and "No agent was started" in ran.err
    assert not any(request["tools"] for request in served.requests)
