"""The suites of `claude plugin eval`: a plugin's cases, or a result, which records its own graders."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from rejudge.digests import id_of
from rejudge.errors import RejudgeError
from rejudge.schemas.suite import Case, CaseSource, Suite
from rejudge.store.views import quoted
from rejudge.suites.plugin_eval.definitions import EvalCase, case_ids
from rejudge.suites.plugin_eval.folders import Plugin, case_folders
from rejudge.suites.plugin_eval.judges import judges_of
from rejudge.suites.plugin_eval.result import RESULT_NAME, is_result, read_result
from rejudge.suites.problems import JudgeCheck
from rejudge.suites.project import Project


def find(path: Path) -> list[Path]:
    if is_result(result := path / RESULT_NAME if path.is_dir() else path):
        return [result]
    if Plugin.of(path):
        return [path]
    return sorted(one.parent for one in path.glob(f"*/{RESULT_NAME}"))


def load(path: Path, check_judge: JudgeCheck) -> Suite:
    plugin = Plugin.of(path)
    return _of_plugin(plugin) if plugin else _of_result(path / RESULT_NAME if path.is_dir() else path)


def _of_plugin(plugin: Plugin) -> Suite:
    from rejudge.suites.plugin_eval.cases import read_cases
    from rejudge.suites.plugin_eval.work import work_of

    every, warnings = read_cases(plugin)
    cases = {id: case for id, case in zip(case_ids(every), every, strict=True) if plugin.selects(case.dir)}
    evals = plugin.evals
    suite = _suite(plugin.chosen, plugin.name, cases)
    listed = ", ".join(map(quoted, cases))
    references = (f"{case.dir}/{one.baseline_file}" for case in every for one in case.graders if one.baseline_file)
    keys = (f"{evals.name}/**/graders/*.md", f"{evals.name}/**/case.yaml", *references)
    # The suite's path is where rejudge.yaml is looked for, which must not depend on the folder that was given.
    homes = (evals, plugin.root) if plugin.chosen == evals else ()
    return replace(
        suite,
        path=next((home for home in homes if (home / "rejudge.yaml").is_file()), suite.path),
        runs=None if plugin.chosen == evals else f"case_id IN ({listed})",
        key_paths=tuple(f"**/{key}" for key in keys),
        key_files=tuple(file for folder in case_folders(evals) for file in sorted(folder.glob("graders/*.md"))),
        work=partial(work_of, plugin, cases),
        usual_runs=(evals / "results",),
        warnings=tuple(warnings),
    )


def _of_result(file: Path) -> Suite:
    try:
        result = read_result(file)
        recorded = [case.as_defined() for case in result.cases]
    except ValueError as error:
        raise RejudgeError(f"{file} {error}.") from None
    home = file.resolve().parent if file.name == RESULT_NAME else file.resolve()
    name = next((one.name for one in result.suite.plugins), home.name)
    return replace(_suite(home, name, dict(zip(case_ids(recorded), recorded, strict=True))), usual_runs=(home,))


def _suite(path: Path, name: str, cases: dict[str, EvalCase]) -> Suite:
    project = Project.of(path / RESULT_NAME if path.is_dir() else path)
    sources = {id: _source(case) for id, case in cases.items()}
    return replace(project.suite(path, name, judges_of(cases), sources), case_threshold=1.0)


def _source(case: EvalCase) -> CaseSource:
    loaded = Case({"prompt": case.prompt}, id_of(case.prompt), id_of(case.prompt, case.setup), case.annotations)
    return CaseSource(None, lambda: loaded)
