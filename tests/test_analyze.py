"""`rejudge analyze`."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rejudge.authoring import rubric_rules
from rejudge.authoring.rubric_rules import broken, mechanical
from rejudge.authoring.suite_text import rendered, with_additions
from tests.conftest import rejudge, verdicts, write
from tests.model_server import Status
from tests.projects import component_docs, design_docs, filled, general_docs, release_skills, skill, suite, tree
from tests.traces import stream


def analyze(*arguments, status=0):
    return rejudge("analyze", *arguments, status=status)


def memo(path="eval.md"):
    return yaml.safe_load(Path(path).read_text().split("---\n")[1])


def judges(path="eval.yaml"):
    return {judge["name"]: judge for judge in suite(path)["judges"]}


def test_a_skill_and_its_chain_with_no_key():
    release_skills()
    assert "One would add criteria" in analyze().out
    written = suite()
    assert written["execution"] == {"mode": "case", "skill": "launch-notes", "arguments": "{version} {audience?}"}
    assert [output["path"] for output in written["outputs"]] == ["notes", "work"]
    assert {"Skill", "Bash(python3 *)"} <= set(written["permissions"]["allow"]) and "deny" not in written["permissions"]
    assert written["dataset"]["workspace"]["files"] == ["files", "labels.yaml"]
    assert list(judges())[:3] == ["triggers", "wrote_outputs", "outputs_parse"] and list(judges())[-1] == "quality"
    assert "No entry names a {{ person }}" in judges()["quality"]["arguments"]["criteria"]
    text = Path(".claude/skills/launch-notes/SKILL.md").read_bytes()
    assert memo()["skill_hash"] == hashlib.sha256(text).hexdigest()[:12]
    assert rejudge("validate", status=0).out.startswith("warning: eval.yaml:")


def test_the_chain_ends_five_levels_down_and_survives_a_cycle():
    for level in range(8):
        skill(f"s{level}", f"Call /s{level + 1}. Then call /s0. Write `out{level}/a.md`.")
    ran = analyze("--skill", "s0")
    assert [output["path"] for output in suite()["outputs"]] == [f"out{level}" for level in range(6)]
    assert "s6 is more than 5 levels down" in ran.err and "cycle: s0 → s1 → s0" in ran.err


@pytest.mark.parametrize(
    ("body", "is_call"),
    [
        ("Use the Skill tool with `other`.", True),
        ('Skill(skill="tools:other")', True),
        ("1. `/other $ARGUMENTS`", True),
        ("Hand over to the other skill.", True),
        ("Follow ../other/SKILL.md.", True),
        ("Suggest a title, then pass it to\n/other.", True),
        ("## Related tickets\n\n- Polish: /other", True),
        ("## When not to use\n\n- For a quick look, run /other.", False),
        ("No `/other` was saved. This is the rule that /other keeps.", False),
        ("Offer to invoke the `other` skill.", False),
        ("Its input is made by /other.", False),
        ("Tell the user to run /other next.", False),
        ("Look in /other/path, docs/other and https://x.example/other.", False),
    ],
)
def test_what_counts_as_a_call(body, is_call):
    skill("top", body)
    skill("other", "Answer.")
    analyze("--skill", "top")
    assert (".claude/skills/other/SKILL.md" in memo()["sources"]) == is_call


def test_a_plugins_skill_with_a_sample_case_and_outside_needs():
    write("tools/.claude-plugin/plugin.json", '{"name": "desk"}')
    front = "allowed-tools: Read, Bash(git log *), Skill\nargument-hint: [ticket] [depth]"
    skill("triage", "Fetch it from Jira with mcp__jira__get. If unsure, use AskUserQuestion.", "tools/skills", front)
    write("tests/cases/one/input.yaml", "ticket: ABC-1\ndepth: 2\nlabels: [a]\n")
    write("tests/cases/one/annotations.yaml", "gold: best.md\n")
    for name in ("best.md", "reference.md", "context/log.txt"):
        write(f"tests/cases/one/{name}", "text")
    analyze("--skill", "desk:triage")
    written = suite()
    assert written["runner"]["plugin_dirs"] == ["tools"] and written["models"]["hook"]
    assert written["permissions"]["allow"] == ["Read", "Glob", "Grep", "Skill", "Bash(git log *)"]
    assert [one["match"] for one in written["inputs"]["tools"]] == ["AskUserQuestion", "mcp__jira__get"]
    assert written["execution"]["arguments"] == "{ticket} {depth?}"
    assert written["dataset"]["path"] == "tests/cases" and written["dataset"]["workspace"]["files"] == ["context"]
    for words in ("ticket: text [EXTERNAL: Jira]", "labels: a list", "reference.md", "context/log.txt"):
        assert words in written["dataset"]["schema"]


def test_a_skill_fires_under_its_folders_name_too():
    write(".claude/skills/folder/SKILL.md", "---\nname: fronted\ndescription: Tidies.\n---\nTidy.")
    analyze()
    write("eval/cases/fires/annotations.yaml", "should_trigger: true")
    write("out/fires.jsonl", stream("s", calls=[("Skill", {"skill": "kit:folder"}, "ok")]))
    rejudge("score", "eval.yaml", "out", "--no-llm")
    assert verdicts("triggers") == {"fires": "pass"}


def test_batch_mode():
    skill("bulk", "Read each entry of the batch file given by --input, and write `out/<id>.md`.")
    analyze()
    assert suite()["execution"] == {"mode": "batch", "skill": "bulk", "arguments": "--input batch.yaml"}
    assert "triggers" not in judges() and suite()["outputs"][0]["batch_pattern"] == "*"


@pytest.mark.parametrize(
    ("project", "kind", "seeds"),
    [
        (design_docs, "A", {"navigation": 2, "authoring": 1, "anti-pattern": 3}),
        (component_docs, "B", {"navigation": 2, "component-usage": 3, "architecture": 1}),
        (general_docs, "C", {"navigation": 4}),
    ],
)
def test_docs_of_each_type(project, kind, seeds):
    project()
    write(".gitignore", "build/\n")
    write("build/docs/secret.md", "# Ignored\n\nNever read a generated page at all.\n")
    analyze()
    written = suite()
    assert memo()["repo_type"] == kind and "build/" not in Path("eval.yaml").read_text()
    assert {seed["category"]: seed["count"] for seed in written["generation"]["seeds"]} == seeds
    assert written["runner"]["workspace_mode"] == "repo"
    assert [rule["path"] for rule in written["permissions"]["deny"]] == ["eval/", "eval.yaml", "eval.md"]
    assert list(judges())[:2] == ["consulted_docs", "expected_mentions"] and len(judges()) == 2 + len(seeds)


def test_fresh_means_no_work_and_any_file_of_the_chain_makes_it_stale(model):
    release_skills()
    served = model(lambda request: filled(request["schema"], criteria=["It is kind."]))
    analyze()
    before = tree()
    shutil.rmtree(os.environ["REJUDGE_STORE"])
    assert "fresh" in analyze().out and len(served.requests) == 1 and tree() == before
    for path in ("polish/SKILL.md", "gather/scripts/log.py", "gather/scripts/new.sh"):
        write(f".claude/skills/{path}", "Write `moved/notes.md`.")
        assert f"stale: .claude/skills/{path}" in analyze().out
    assert [output["path"] for output in suite()["outputs"]] == ["moved", "work"]


def test_a_key_improves_only_a_suite_that_the_user_has_not_edited(model, monkeypatch):
    release_skills()
    analyze()
    model(lambda request: filled(request["schema"], criteria=["It is kind."]))
    analyze()
    assert judges()["quality"]["arguments"]["criteria"] == ["It is kind."]
    advised = Path("eval.yaml").read_text()
    skill("polish", "Changed.")
    analyze("--no-llm")
    assert Path("eval.yaml").read_text() == advised and "stale" in analyze("--no-llm").out
    mine = write("eval.yaml", "# Mine.\n" + advised.partition("# Starting values")[0]).read_text()
    write("eval.md", Path("eval.md").read_text() + "\nMy own note.\n")
    assert "--update would add: thresholds" in analyze().out
    assert Path("eval.yaml").read_text() == mine and "My own note." in Path("eval.md").read_text()


def test_a_model_that_fails_costs_only_its_advice(model):
    release_skills()
    model(lambda _: Status(401))
    assert "gave no usable reply" in analyze().err
    assert "quality" in judges() and memo()["model"] is None


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("ending", ["", "\n", "\n...\n"])
def test_update_only_adds(newline, ending):
    release_skills()
    mine = (
        "\ufeff# Top.\nmodels:\n    judge: opus  # why\nexecution: {skill: launch-notes}\n"
        "# About my judges.\njudges:\n- name: quality\n  score_range: [1, 5]\n  prompt: |\n    Is it good?" + ending
    ).replace("\n", newline)
    write("eval.yaml", mine)
    before = suite()
    analyze("--update")
    assert is_within(mine.split("\n"), Path("eval.yaml").read_bytes().decode().split("\n"))
    after = suite()
    assert after["judges"] == before["judges"] and after["execution"] == before["execution"]
    assert after["models"] == {"judge": "opus", "skill": "sonnet"} and list(after["thresholds"]) == ["quality"]
    assert after["outputs"] and after["dataset"]["schema"]
    assert "# About my judges.\njudges:" in Path("eval.yaml").read_text()


def test_update_fills_a_suite_of_only_judges_and_gates_none_on_another_scale():
    skill("one", "Answer.")
    write("eval.yaml", "judges:\n- &yes {name: quality, check: return True}\n- {<<: *yes, name: answered}\n")
    analyze("--skill", "one", "--update")
    assert suite()["execution"]["skill"] == "one" and suite()["thresholds"] == {"answered": {"min_pass_rate": 0.8}}


def test_what_the_user_wrote_in_the_memo_stays():
    skill("one", "Answer.")
    analyze()
    own = ["# Why.", "owner: 'Zoë'  # ask first", "password: hunter2hunter2"]
    text = Path("eval.md").read_text().replace("sources:", "\n".join([*own, "sources:"]))
    write("eval.md", text.replace("<!-- to here -->", "My note.").replace("\n", "\r\n"))
    for _ in range(2):
        analyze("--update")
    assert is_within([*own, "My note."], Path("eval.md").read_bytes().decode().split("\r\n"))
    assert "fresh" in analyze().out
    Path("eval.md").write_bytes(b"Zo\xeb")
    assert "save it as UTF-8" in analyze(status=2).err and Path("eval.md").read_bytes() == b"Zo\xeb"


def test_a_suite_in_its_skills_folder_is_no_part_of_the_skill():
    write("skills/pdf/SKILL.md", "---\nname: PDF Forms\n---\nFill them in.")
    analyze("--config", "skills/pdf/check.yaml")
    assert suite("skills/pdf/check.yaml")["execution"]["skill"] == "pdf"
    rejudge("generate", "skills/pdf/check.yaml", status=0)
    assert "fresh" in analyze("--config", "skills/pdf/check.yaml").out


def test_skills_of_one_name_get_a_suite_each():
    for plugin in "ab":
        skill("tidy", f"Tidy {plugin}.", f"{plugin}/skills")
        analyze("--skill", f"{plugin}/skills/tidy")
    assert [suite(one)["runner"]["plugin_dirs"] for one in ("eval.yaml", "eval/tidy/eval.yaml")] == [["a"], ["b"]]
    assert "fresh" in analyze().out and "fresh" in analyze("--config", "eval/tidy/eval.yaml").out


def test_a_model_sees_no_secret_and_no_ignored_file(model):
    skill("one", "Sign in with ghp_" + "a1" * 18)
    write(".gitignore", "*.local\n")
    for name, text in (("input.yaml", "topic: otters"), (".env", "PIN=walrus"), ("db.local", "walrus")):
        write(f"cases/a/{name}", text)
    served = model(lambda request: filled(request["schema"]))
    analyze()
    [sent] = [request["text"] for request in served.requests]
    assert "otters" in sent and "db.local" in sent and "walrus" not in sent and "a1a1" not in sent


def is_within(lines, longer):
    rest = iter(longer)
    return all(line in rest for line in lines)


@pytest.mark.parametrize("has_skill", [False, True])
def test_update_keeps_every_line_of_the_public_suites(shared, tmp_path, monkeypatch, has_skill):
    public = shared / "harness/public"
    files = [one for one in public.rglob("*.yaml") if b"\njudges:" in one.read_bytes() and "runs" not in one.parts]
    assert len(files) == 21
    shutil.copytree(public, tmp_path / "copy", copy_function=shutil.copyfile)
    grown = 0
    for file in files:
        project, *rest = file.relative_to(public).parts
        monkeypatch.chdir(tmp_path / "copy" / project)
        path, before = Path(*rest), yaml.safe_load(file.read_bytes())
        if has_skill and (name := before.get("skill") or before.get("execution", {}).get("skill")):
            skill(name.rpartition(":")[2], "Write `out/report.md`.")
        elif has_skill:
            general_docs()
        analyze("--update", "--config", path)
        assert is_within(file.read_bytes().split(b"\n"), path.read_bytes().split(b"\n")), file
        assert suite(path)["judges"] == before["judges"]
        grown += path.read_bytes() != file.read_bytes()
    assert grown


texts = st.text(st.characters(exclude_categories=["Cs"]), max_size=12) | st.sampled_from(
    ["no", "1e3", "a\n  - b\n", "'"]
)


@given(st.recursive(texts, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3)))
def test_any_value_is_written_as_it_is(value):
    text = rendered({"first": value, "judges": [{"check": value}, {"name": "b"}]}, {})
    grown = yaml.load(with_additions(text, "eval.yaml", {"more": value}, {}), yaml.CSafeLoader)
    assert grown == {"first": value, "judges": [{"check": value}, {"name": "b"}], "more": value}


def test_another_skills_suite_is_never_overwritten():
    skill("one", "Answer.")
    skill("two", "Answer.")
    assert "--assess" in analyze(status=2).err
    analyze("--skill", "one")
    before = tree()
    for more in (("--config", "eval.yaml"), ("--update",)):
        assert "tests the skill 'one', not 'two'" in analyze("--skill", "two", *more, status=2).err
    assert "Did you mean 'two'" in analyze("--skill", "twoo", status=2).err and tree() == before
    analyze("--skill", ".claude/skills/two")
    assert suite("eval/two/eval.yaml")["execution"]["skill"] == "two"
    assert "fresh" in analyze("--skill", "two").out and "fresh" in analyze("--skill", "one").out


def test_a_skill_named_docs_does_not_take_the_docs_suites_place():
    general_docs()
    skill("one", "Answer.")
    skill("docs", "Answer.")
    analyze("--skill", "one")
    analyze("--docs")
    assert "eval/docs/eval.yaml tests the docs" in analyze("--skill", "docs", status=2).err


def test_a_rubric_suite_of_the_users_is_added_to_only_on_request():
    shutil.copytree(Path(__file__).parents[1] / "examples/requirements", "evals/requirements")
    Path("evals/requirements/rejudge.yaml").unlink()
    assert "--update would add: rejudge.yaml" in analyze("--rubric").out
    analyze("--rubric", "--update")
    rejudge("score", "evals/requirements", "--no-llm")
    assert verdicts("mechanical_rules")["plain"] == "pass"
    assert rejudge("validate", status=0).out.startswith("VALID")


def test_suites_in_one_folder_keep_their_own_memos_and_guards():
    general_docs()
    skill("one", "Answer.")
    analyze("--skill", "one", "--config", "checks/one.yaml")
    analyze("--docs", "--config", "checks/docs.yaml")
    assert (
        "fresh" in analyze("--config", "checks/one.yaml").out and "fresh" in analyze("--config", "checks/docs.yaml").out
    )
    denied = [rule["path"] for rule in suite("checks/docs.yaml")["permissions"]["deny"]]
    assert {"checks/docs-cases/", "checks/docs.yaml", "checks/docs.eval.md"} <= set(denied)


def test_a_recipe_of_ones_own(model):
    general_docs()
    write("recipe.md", analyze("--show-recipe").out + "\nTest only the perks.")
    seed = {"category": "Perks!", "count": 2, "prompt": "Ask about a perk.", "judge_question": "Is it right?"}
    served = model(lambda request: filled(request["schema"], type="C", own_seeds=[seed]))
    analyze("--prompt", "recipe.md")
    assert "Test only the perks." in served.requests[0]["system"] and "Night trains" in served.requests[0]["text"]
    assert suite()["generation"]["seeds"][-1] == {"category": "perks", "count": 2, "prompt": "Ask about a perk."}
    assert judges()["perks"]["if"] == "annotations.get('category') == 'perks'"
    write("recipe.md", "Another.")
    assert "recipe.md changed" in analyze().out and "Another." in served.requests[-1]["system"]


def test_assess_sorts_skills_and_writes_nothing(model):
    release_skills()
    skill("fmt", "```sh\nblack .\n```")
    skill("stub", "Fill in the form, field by field. " * 30)
    write("eval.yaml", "execution: {skill: 'notes:polish'}\n")
    before = tree()

    def sorted_as():
        return {row["name"]: row["verdict"] for row in analyze("--assess", "--format", "json").json}

    by_rule = {"launch-notes": "RECOMMENDED", "stub": "OPTIONAL", "fmt": "SKIP", "gather": "SKIP", "polish": "EXISTS"}
    assert sorted_as() == by_rule
    said = [{"path": f".claude/skills/{name}/SKILL.md", "verdict": "RECOMMENDED", "reason": "."} for name in by_rule]
    model(lambda _: {"skills": said[2:]})
    assert sorted_as() == by_rule | {"fmt": "RECOMMENDED", "gather": "RECOMMENDED"}
    assert tree() == before and not Path(os.environ["REJUDGE_STORE"]).exists()


@pytest.mark.parametrize(
    ("rule", "keeps", "breaks"),
    [
        ("The subject is at most 10 characters", "0123456789\nand a long body", "0123456789A"),
        ("Keep it under three words.", "two words", "these are three"),
        ("Wrap the body at 5 characters", "12345\n12345", "12345\n123456"),
        ("It has exactly one SHALL", "It SHALL be", "It SHALL and SHALL"),
        ('Never use "simply", "just" or "e.g."', "Adjust it", "Do it, e.g. now"),
        ("The title must not end with a period", "Fix it\n\nWhy.", "Fix it.\n\nWhy"),
        ("Starts with `feat:` or `fix:`", "fix: it", "a fix: it"),
        ("Write at least 2 sentences", "One. Two.", "Only v1.2 here."),
        ("The tone is friendly", None, None),
        ("If it is a fix, it is at most 5 words", None, None),
        ("Starts with `<type>: `", None, None),
    ],
)
def test_mechanical_rules(rule, keeps, breaks):
    check = mechanical(rule)
    assert (check and (broken(check, keeps), broken(check, breaks))) == (keeps and (False, True))


def test_a_models_regex_that_never_ends_is_dropped(monkeypatch):
    monkeypatch.setattr(rubric_rules, "_MOST_SECONDS", 0.5)
    short = {"rule": "Short", "pattern": r"\A(\w+ ?){1,50}\Z", "min": 1, "max": None}
    assert not rubric_rules.tried([short | {"text_that_keeps_it": "a", "text_that_breaks_it": "!"}], ["a" * 60 + "!"])


def test_a_rubric_suite_scores_in_both_layers(model):
    rules = "## Checklist\n\n- The subject is at most 30 characters\n- It says why the change was made\n\n"
    skill(
        "commits",
        rules + "Good: `Cache fonts, to load sooner`\n\nBad:\n\n```\nChange a great many things in the code\n```",
    )
    analyze("--rubric")
    folder = Path("evals/commits")
    written = json.loads((folder / "cases.json").read_text())["cases"]
    assert [(one["expect"], one["annotations"]["breaks"]) for one in written] == [
        ({"overall_pass": True}, []),
        ({"overall_pass": False}, ["subject_at_most_30"]),
    ]
    schema = json.loads((folder / "rubric.schema.json").read_text())
    assert list(schema["properties"]["rules"]["properties"]) == ["says_why_change_was"]
    assert rejudge("validate", folder, status=0).out.startswith("VALID")
    rejudge("score", folder, "--no-llm", status=0)

    regexes = [
        {"rule": name, "pattern": pattern, "min": 0, "max": 0, "text_that_keeps_it": "a", "text_that_breaks_it": "a!"}
        for name, pattern in (("No shouting", "!"), ("Never matches", "zzz"), ("No regex", "("))
    ]
    advice = {
        "mechanical": regexes,
        "semantic": [{"name": "Says why", "rule": "It says why"}],
        "cases": [{"id": "no reason", "text": "Edit fonts", "passes": False, "breaks": ["says why"]}],
    }

    def answer(request):
        is_good = "sooner" in request["text"]
        is_analysis = "semantic" in request["schema"]["properties"]
        return advice if is_analysis else filled(request["schema"], overall_pass=is_good, says_why=is_good)

    model(answer)
    analyze("--rubric")
    names = judges(folder / "rejudge.yaml")["mechanical_rules"]["arguments"]["rules"]
    assert list(names) == ["has_text", "no_shouting", "subject_at_most_30"]
    assert len(rejudge("score", folder, "--format", "json", status=0).json["cases"]) == 3
    mine = write(folder / "cases.json", (folder / "cases.json").read_text().replace("Edit fonts", "Mine")).read_text()
    analyze("--rubric", "--update")
    assert (folder / "cases.json").read_text() == mine


@pytest.mark.parametrize(
    ("files", "arguments", "said"),
    [
        ({}, (), "There are no docs or skills"),
        ({"eval.yaml": "a: [1"}, ("--update",), "eval.yaml:2: not valid YAML"),
        ({"a.md": "x", "eval.yaml": "{}"}, ("--docs", "--update"), "Add by hand"),
        ({"eval.yaml": "- 1"}, (), "is not a suite"),
        ({"a.md": "x"}, ("--prompt", "none.md"), "There is no recipe"),
        ({"a.md": "x"}, ("--docs", "--skill", "x"), "not both"),
        ({"SKILL.md": "Be good."}, ("--rubric",), "lists no rules"),
        ({"a.md": "x"}, ("--config", "a.md"), "should end in .yaml"),
    ],
)
def test_bad_input(files, arguments, said):
    for path, text in files.items():
        write(path, text)
    before = tree()
    assert said in analyze(*arguments, status=2).err and tree() == before
