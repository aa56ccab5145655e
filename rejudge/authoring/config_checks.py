"""What an eval.yaml or a rejudge.yaml names that is not there. These need no loaded suite."""

import ast
import sys
from pathlib import Path
from typing import Any

from rejudge.authoring.existing import Config
from rejudge.authoring.generation import generation_of
from rejudge.authoring.skills import Skills
from rejudge.errors import suggest
from rejudge.judges.model import variables
from rejudge.judges.python_source import root_of
from rejudge.suites.problems import Problems
from rejudge.suites.project import Project
from rejudge.suites.repository import text_of, walk
from rejudge.yaml_file import Place

_VARIABLES = (*variables.OF_RUN, *variables.OF_CASE, "outputs", "annotations", "arguments")


def check_config(config: Config, problems: Problems) -> None:
    project = Project.of(config.path)
    for index, judge in enumerate(config.listed("judges")):
        if isinstance(judge, dict):
            _check_judge(config, problems, ["judges", index], judge)
            _check_function(project, problems, ["judges", index], judge)
    _check_generation(config, problems)
    if config.skills and config.get("runner", "type") in (None, "claude-code"):
        _check_skills(config, project.workdir, problems)
    if config.get("skill"):
        problems.warn(["skill"], "a top-level `skill` is the older form. Move it under `execution`.")
    if config.get("execution") and not config.get("thresholds") and not config.get("gate"):
        problems.warn(["judges"], "there are no thresholds, so no verdict can fail the gate.")


def _check_judge(config: Config, problems: Problems, place: Place, judge: dict[Any, Any]) -> None:
    context = judge.get("context")
    for name in context if isinstance(context, list) else [context] if context else ():
        if config.file_named(str(name)) is None:
            problems.warn([*place, "context"], f"the context file {name} does not exist, so the model will not see it.")
    texts = {key: judge.get(key) for key in ("prompt", "llm_rubric")}
    for key in ("prompt_file", "schema"):
        if isinstance(name := judge.get(key), str) and (file := config.file_named(name)) is None:
            problems.error([*place, key], f"the {key} {name} does not exist.")
        elif isinstance(name, str) and file and key == "prompt_file":
            texts[key] = text_of(file)
    if not judge.get("pairwise") and judge.get("name") != "pairwise":
        for key, text in texts.items():
            if isinstance(text, str):
                _check_template(problems, [*place, key], text, has_more=bool(judge.get("prepare")))


def _check_template(problems: Problems, place: Place, text: str, has_more: bool) -> None:
    from jinja2 import Environment, TemplateSyntaxError, meta

    try:
        used = meta.find_undeclared_variables(Environment().parse(text))
    except TemplateSyntaxError as error:
        problems.error(place, f"the prompt is no valid template: {error.message}", error.lineno)
        return
    for name in sorted(used.difference(_VARIABLES)) if not has_more else ():
        line = next((number for number, one in enumerate(text.splitlines(), 1) if name in one and "{" in one), None)
        problems.error(place, f"the prompt uses '{name}', which is no variable. {suggest(name, _VARIABLES)}", line)


def _check_function(project: Project, problems: Problems, place: Place, judge: dict[Any, Any]) -> None:
    """By reading the module, since importing it would run it."""
    module, function = judge.get("module"), judge.get("function")
    if not isinstance(module, str) or not function:
        return
    home = root_of(module, [project.workdir, *project.search_path, *map(Path, filter(None, sys.path))])
    if home is None:
        problems.error([*place, "module"], f"there is no module {module} in {project.workdir}, or installed.")
        return
    stem = home.joinpath(*module.split("."))
    file = stem / "__init__.py" if (stem / "__init__.py").is_file() else stem.with_suffix(".py")
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError) as error:
        problems.error([*place, "module"], f"{file} is not valid Python: {error}.")
        return
    names = {getattr(node, key, None) for node in nodes for key in ("name", "asname", "id")}
    if not names & {str(function), "*", "__getattr__"}:
        defined = (node.name for node in nodes if isinstance(node, ast.FunctionDef))
        problems.error(
            [*place, "function"], f"{module} has no function '{function}'. {suggest(str(function), defined)}"
        )


def _check_generation(config: Config, problems: Problems) -> None:
    if not config.get("generation") or (generation := generation_of(config.file.value, problems)) is None:
        return
    for index, seed in enumerate(generation.seeds):
        if seed.prompt_file and config.file_named(seed.prompt_file) is None:
            problems.error(["generation", "seeds", index, "prompt_file"], f"{seed.prompt_file} does not exist.")
    if generation.seeds and not generation.context:
        problems.warn(["generation"], "it has no context, so a model knows only the pages that it is shown.")
    context = ("generation", "context")
    named: list[tuple[Place, Any]] = [([*context, "documentation_structure", "entry_point"], None)]
    named += [
        ([*context, "documentation_structure", "areas", n, "path"], one.get("path"))
        for n, one in _maps(config, "documentation_structure", "areas")
    ]
    for key in ("constraints", "apis", "components"):
        named += [([*context, key, n, "documentation"], one.get("documentation")) for n, one in _maps(config, key)]
    for place, path in named:
        is_entry = place[-1] == "entry_point"
        path = config.get(*map(str, place)) if is_entry else path
        if path and config.file_named(str(path).partition("#")[0]) is None:
            (problems.error if is_entry else problems.warn)(place, f"{path} does not exist.")


def _maps(config: Config, *keys: str) -> list[tuple[int, dict[Any, Any]]]:
    return [(n, one) for n, one in enumerate(config.listed("generation", "context", *keys)) if isinstance(one, dict)]


def _check_skills(config: Config, root: Path, problems: Problems) -> None:
    skills = Skills(walk(root))
    blocks = (
        [config.get("runner"), *(config.get("arms") or {}).values()]
        if isinstance(config.get("arms"), dict)
        else [config.get("runner")]
    )
    blocks += [step.get("runner") for step in config.listed("execution", "steps") if isinstance(step, dict)]
    given = [one.get(key) or [] for one in blocks if isinstance(one, dict) for key in ("plugin_dirs", "skill_dirs")]
    names = [str(name) for one in given for name in (one if isinstance(one, list) else [one])]
    bases = (root, *Project.of(config.path).search_path)
    homes = [root / ".claude/skills", root / "skills", *(base / name for base in bases for name in names)]
    place = (
        ["execution", "skill"]
        if config.get("execution", "skill")
        else ["skill"]
        if config.get("skill")
        else ["execution"]
    )
    for name in config.skills:
        found = [root / one.folder for one in skills.all if name in one.names]
        if not found:
            problems.warn(place, f"there is no skill '{name}' in {root}. The agent must have it from elsewhere.")
        elif not any(folder.is_relative_to(home.resolve()) for folder in found for home in homes):
            folder = found[0].relative_to(root)
            problems.error(place, f"the agent would not have '{name}'. Add `skill_dirs: [{folder}]` under `runner`.")
