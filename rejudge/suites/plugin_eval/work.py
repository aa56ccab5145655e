"""How a plugin's cases are run."""

from pathlib import Path

from rejudge.errors import RejudgeError
from rejudge.schemas.work import Setup, Step, Task, Work
from rejudge.suites.plugin_eval.definitions import EvalCase
from rejudge.suites.plugin_eval.folders import Plugin, is_plugin
from rejudge.suites.project import Project

_READ_ONLY = ("Read", "Glob", "Grep", "NotebookRead", "Skill", "Agent", "AskUserQuestion", "TodoWrite", "Task")
"""A case can grant itself no other tool."""


def work_of(plugin: Plugin, cases: dict[str, EvalCase]) -> Work:
    tasks = {id: _task(plugin, case) for id, case in cases.items()}
    compares = any(task.steps[0].setup.plugins for task in tasks.values())
    return Work(
        tasks,
        Project.of(plugin.evals).root,
        ablation="with-without" if compares else "none",
        hidden=(plugin.evals,),
        traces_prompt=False,
    )


def _task(plugin: Plugin, case: EvalCase) -> Task:
    folder, keys = plugin.root / case.dir, case.settings

    def existing(key: str, name: str) -> Path:
        if not (folder / name).exists():
            raise RejudgeError(f"{folder}: {key} names '{name}', which is not there.")
        return (folder / name).resolve()

    granted = [rule for rule in keys["allowed_tools"] if rule.startswith(_READ_ONLY)]
    named = tuple(existing("plugins", name) for name in keys["plugins"])
    setup = Setup(
        model=keys["model"],
        system_prompt=keys["append_system_prompt"],
        env={name: str(value) for name, value in keys["env"].items()},
        allow=tuple(granted),
        deny=tuple(keys["disallowed_tools"]),
        plugins=named or (plugin.root,) * is_plugin(plugin.root),
        mocks=(plugin.evals / "mocks", folder / "mocks"),
        timeout=keys["timeout_seconds"],
        max_turns=keys["max_turns"],
    )
    scaffold, history = (keys[key] and existing(key, keys[key]) for key in ("scaffold_script", "history_file"))
    return Task(
        (Step(case.prompt, setup),),
        folder,
        scaffold=scaffold or None,
        readable=tuple(existing("add_dirs", name) for name in keys["add_dirs"]),
        history=history or None,
        tags=tuple(keys["tags"]),
        trials=keys["runs"],
        wanted_tools=tuple(rule for rule in keys["allowed_tools"] if rule not in granted),
    )
