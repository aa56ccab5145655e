"""Small synthetic repositories to analyze, and a scripted model that advises on them."""

from pathlib import Path

import yaml

from tests.conftest import write


def skill(name, body, home=".claude/skills", front="", description=None):
    description = description or f"Does the {name} step."
    return write(f"{home}/{name}/SKILL.md", f"---\nname: {name}\ndescription: {description}\n{front}\n---\n{body}\n")


def release_skills(home=".claude/skills"):
    skill(
        "launch-notes",
        "Run /gather, then invoke the `polish` skill.\n\n"
        "## Examples\n\n`/launch-notes v2.1`\n\n`/launch-notes v3-rc1`\n\n"
        "## Checklist\n\n- Breaking changes come first\n- No entry names a {{ person }}",
        home,
        "argument-hint: <version> [audience]",
        'Writes release notes. Use when the user says "what shipped lately" or "draft the announcement".',
    )
    skill("gather", "Read `labels.yaml`. Run `scripts/log.py`, and save the result to `work/changes.json`.", home)
    write(f"{home}/gather/scripts/log.py", "print('changes')\n")
    skill("polish", "Write the notes to `notes/<version>.md`. Never write `CHANGES.txt`.", home)


def design_docs():
    write("AGENTS.md", "# Ferry\n\nDecisions are in docs/adr.\n\n- Never store fares as floating point numbers.\n")
    write("docs/adr/template.md", "# Title\n\n## Context\n\nWhy.\n\n## Decision\n\nWhat.\n\n## Rollback\n\nHow.\n")
    write(
        "docs/adr/0001-queues.md",
        "# Queues\n\n## Retries\n\nA failed booking goes to `dead_bookings` after the third try.\n\n"
        "Do not call the payment service from a request handler, because it blocks.\n",
    )
    write(
        "docs/adr/0002-clocks.md",
        "# Clocks\n\n## Sailing times\n\nAll sailings are kept in `harbour_time`, whatever the ship's zone.\n\n"
        "Migrations must not drop a column in one release.\n",
    )


def component_docs():
    write("CLAUDE.md", "See docs/.\n")
    write("kiln/__init__.py", "")
    for name, option in (("fire_pots", "peak_heat"), ("glaze_all", "dip_seconds"), ("cool_down", "vent_angle")):
        write(
            f"docs/{name.split('_')[0]}.md",
            f"# {name.split('_')[0].title()}\n\n## `{name}(batch)`\n\nTakes `{option}` as well.\n\n"
            f"```python\n{name}(batch, {option}=3)\n```\n\n## Options\n\n"
            f"- `{option}`: Sets how far the {name.split('_')[0]} step goes before it stops.\n",
        )
    write(
        "docs/architecture.md",
        "# Architecture\n\n## Loader\n\nIt hands each batch to the burner.\n\n"
        "## Burner\n\nIt tells the loader to wait.\n",
    )


def general_docs():
    for name, heading, text in (
        ("leave", "Booking a holiday", "Ask your lead ten days ahead, in the `leave-desk` channel."),
        ("travel", "Night trains", "A sleeper is paid for on journeys of more than six hours."),
        ("kit", "Replacing a laptop", "After three years you may choose another, through `kit-swap`."),
        ("rooms", "Who has the key to the attic?", "The caretaker has it, and lends it on weekdays only."),
    ):
        write(f"handbook/{name}.md", f"# {name.title()}\n\n## {heading}\n\n{text}\n")


def suite(path="eval.yaml"):
    return yaml.safe_load(Path(path).read_text())


def cases(folder="eval/cases"):
    """Each one's input and annotations together, by its id."""
    return {
        one.name: suite(one / "input.yaml") | suite(one / "annotations.yaml") for one in sorted(Path(folder).iterdir())
    }


def tree():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def filled(schema, text="some words", **given):
    """A value that meets the schema: the fields `given`, wherever they are, and `text` in every other string."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {
            key: given[key] if key in given else filled(one, text, **given) for key, one in schema["properties"].items()
        }
    if schema["type"] == "array":
        return [filled(schema["items"], text, **given)]
    return {"string": text, "boolean": True}.get(str(schema["type"]), 4)
