"""The arms that are run, and the cases."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from rejudge.errors import RejudgeError, suggest
from rejudge.ingest.found import DEFAULT_ARM
from rejudge.judges.standing import BASELINE_NAMES
from rejudge.runner.request import Request
from rejudge.schemas.work import WITH, WITHOUT, Arm, Step, Task, Work
from rejudge.suites.repository import ENTRY_POINTS, SKILL_FILE, skill_name
from rejudge.wording import some

BATCH = "batch"


def as_requested(work: Work, request: Request) -> Work:
    """With only the chosen cases, and with the command line's changes to every step."""
    changes: dict[str, Any] = {
        name: value for name in ("agent", "model", "effort") if (value := getattr(request, name))
    }
    for folder in request.plugin_dirs:
        if not folder.is_dir():
            raise RejudgeError(f"--plugin-dir: there is no folder {folder}.")
        changes["plugins"] = (*changes.get("plugins", ()), folder.resolve())

    def changed(step: Step) -> Step:
        other_program = {"command": ()} if request.agent not in (None, "cli", step.setup.agent) else {}
        return replace(step, setup=step.setup.changed(changes | other_program))

    chosen = chosen_cases({id: task.tags for id, task in work.tasks.items()}, request)
    tasks = {id: replace(work.tasks[id], steps=tuple(map(changed, work.tasks[id].steps))) for id in chosen}
    work = replace(work, tasks=tasks)
    return replace(work, arms=_arms(work, request))


def chosen_cases(tags: Mapping[str, Iterable[str]], request: Request) -> list[str]:
    def matches(id: str, pattern: str) -> bool:
        return id == pattern or fnmatchcase(id, pattern) or fnmatchcase(id.rpartition("/")[2], pattern)

    for pattern in request.cases:
        if not any(matches(id, pattern) for id in tags):
            raise RejudgeError(f"--case: no case matches '{pattern}'. {suggest(pattern, tags)}")
    known = sorted({tag for own in tags.values() for tag in own})
    for tag in set(request.tags).difference(known):
        raise RejudgeError(f"--tag: no case has the tag '{tag}'. {suggest(tag, known)}")
    named = [id for id in tags if not request.cases or any(matches(id, pattern) for pattern in request.cases)]
    if chosen := [id for id in named if not request.tags or set(request.tags).intersection(tags[id])]:
        return chosen
    raise RejudgeError(f"None of {some(named)} has the tag {' or '.join(request.tags)}. Drop --case or --tag.")


def baseline_of(arms: Iterable[str], named: str | None) -> str | None:
    return next((arm for arm in arms if arm == named or (named is None and arm in BASELINE_NAMES)), None)


def as_batch(tasks: Mapping[str, Task]) -> Task:
    """One task whose batch.yaml lists every case's input."""
    entries = [entry for task in tasks.values() for entry in entries_of(task)]
    listed = yaml.safe_dump(entries, allow_unicode=True, sort_keys=False).encode()
    first = next(iter(tasks.values()))
    common = {
        dest: file for dest, file in first.files.items() if all(t.files.get(dest) == file for t in tasks.values())
    }
    return Task(first.steps, first.folder.parent, {}, common | {"batch.yaml": listed}, trials=first.trials)


def entries_of(task: Task) -> list[Any]:
    return task.input if isinstance(task.input, list) else [task.input]


def folder_name(step: Step, root: Path) -> str:
    """Of the step's skill, whose SKILL.md may give it another name."""
    name = str(step.skill).rpartition(":")[2]
    homes = (*step.setup.plugins, root / ".claude", root / ".agents")
    files = (
        *(one / SKILL_FILE for one in step.setup.skills),
        *(f for h in homes for f in h.glob(f"skills/*/{SKILL_FILE}")),
    )
    return next((file.parent.name for file in files if skill_name(file) == name), name)


def _arms(work: Work, request: Request) -> dict[str, Arm]:
    arms = dict(work.arms) or {WITH if "with-without" in (work.ablation, request.ablation) else DEFAULT_ARM: Arm()}
    ablation = request.ablation or (None if work.arms else work.ablation)
    if ablation == "with-without" and baseline_of(arms, request.baseline) is None:
        arms[WITHOUT] = _ablated(work)
    for name in (*request.arms, *[request.baseline] * (len(arms) > 1)):
        if name is not None and name not in arms:
            raise RejudgeError(f"There is no arm '{name}'. {suggest(name, arms)}")
    if ablation == "none" and len(arms) > 1:
        arms.pop(baseline_of(arms, request.baseline) or "", None)
    return {name: arm for name, arm in arms.items() if not request.arms or name in request.arms}


def _ablated(work: Work) -> Arm:
    """It lacks the plugins and the skill under test. Where there are none, it lacks the agent's instructions."""
    steps = {
        (one.skill, one.setup.plugins, one.setup.skills): one for t in work.tasks.values() for one in t.steps
    }.values()
    folders = {folder for step in steps for folder in (*step.setup.plugins, *step.setup.skills)}
    names = {folder_name(step, work.root) for step in steps if step.skill}
    names |= {file.parent.name for folder in folders for file in folder.glob("skills/*/SKILL.md")}
    remove = [glob for name in sorted(names) for glob in (f"**/skills/{name}", f"**/commands/{name}.md")]
    remove += sorted(f"/{folder.relative_to(work.root)}" for folder in folders if work.root in folder.parents)
    remove += ["/SKILL.md"] * (work.root in folders)
    return Arm({"plugins": (), "skills": ()}, remove=tuple(remove if remove or folders else sorted(ENTRY_POINTS)))
