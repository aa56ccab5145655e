"""The methods of `Store` that write and check suites. The project is the working directory."""

from pathlib import Path
from typing import TYPE_CHECKING

from rejudge.api.core import Core, PathLike, load
from rejudge.api.options import Judging, settled
from rejudge.errors import RejudgeError
from rejudge.store.database import Database
from rejudge.wording import some

if TYPE_CHECKING:
    from rejudge.authoring.advisor import Advisor
    from rejudge.authoring.analyze import Analysis
    from rejudge.authoring.assess import Assessment
    from rejudge.authoring.generate import Generated
    from rejudge.authoring.validate import Validation


class Authoring(Core):
    def analyze(
        self,
        *,
        skill: str | None = None,
        docs: bool = False,
        prompt: PathLike | None = None,
        rubric: bool = False,
        config: PathLike | None = None,
        update: bool = False,
        model: str | None = None,
        no_llm: bool = False,
        max_cost: float | None = None,
    ) -> "Analysis":
        """Write a suite for a skill, or for the docs. `prompt` is the file of your own recipe for docs."""
        from rejudge.authoring.analyze import analyze
        from rejudge.authoring.choosing import Chooser, Request
        from rejudge.suites.repository import walk

        recipe, place = (Path(path).resolve() if path else None for path in (prompt, config))
        mode = Chooser(walk(Path.cwd()), Request(skill, docs, recipe, rubric, place, update)).mode()
        return analyze(mode, self._advisor(model, no_llm, max_cost), update)

    def assess(self, *, model: str | None = None, no_llm: bool = False, max_cost: float | None = None) -> "Assessment":
        """Say of each skill whether a suite is worth having. Nothing is written, not even the model's reply."""
        from tempfile import TemporaryDirectory

        from rejudge.authoring.assess import assess
        from rejudge.suites.repository import walk

        with TemporaryDirectory(prefix="rejudge-") as scratch:
            return assess(walk(Path.cwd()), Authoring(f"{scratch}/store")._advisor(model, no_llm, max_cost))

    def generate(
        self,
        suite: PathLike | None = None,
        *,
        count: int | None = None,
        fill_gaps: bool = False,
        from_run: str | None = None,
        dry_run: bool = False,
        model: str | None = None,
        no_llm: bool = False,
        max_cost: float | None = None,
    ) -> "Generated":
        """Add the cases that the suite's dataset lacks, or `count` more. No case is ever overwritten."""
        from rejudge.authoring.generate import Asked, generate

        if count is not None and not 1 <= count <= 100:
            raise RejudgeError("--count should be from 1 to 100.")
        if from_run and (fill_gaps or count):
            raise RejudgeError("--from-run makes one case. Give it without --fill-gaps and --count.")
        loaded = load(self.the_suite(suite))
        with Database(self._folder) as db:
            advisor = self._advisor(model, no_llm, max_cost)
            return generate(db, loaded, advisor, Asked(count, fill_gaps, from_run, dry_run))

    def validate(self, suite: PathLike | None = None) -> "Validation":
        """All that is wrong with a suite. Its judges are tried on stored runs, with no model and no record."""
        from rejudge.authoring.validate import validate

        with Database(self._folder) as db:
            return validate(db, self.the_suite(suite), load, self._advisor(None, True, None).client)

    def suite_files(self) -> list[Path]:
        """The eval.yaml files under the working directory. With none, the suites of other dialects in evals/."""
        from rejudge.authoring.existing import configs_in
        from rejudge.suites import plugin_eval, rubric
        from rejudge.suites.repository import walk

        native = [Path(config.file.name) for config in configs_in(walk(Path.cwd()))]
        return native or [Path()] * bool(plugin_eval.find(Path())) or rubric.find(Path("evals"))

    def the_suite(self, given: PathLike | None = None) -> Path:
        """The one given, else eval.yaml, else the only one here."""
        found = [Path(given or "eval.yaml")] if given or Path("eval.yaml").is_file() else self.suite_files()
        if not found:
            raise RejudgeError("There is no eval.yaml here. Write one with `rejudge analyze`, or give a suite's path.")
        if len(found) > 1:
            raise RejudgeError(f"There are several suites here. Give one of {some(map(str, found), 10)}.")
        return found[0]

    def _advisor(self, model: str | None, no_llm: bool, max_cost: float | None) -> "Advisor":
        from rejudge.authoring.advisor import Advisor

        return Advisor(self._client(settled(None, {"max_cost": max_cost}, Judging)), model, no_llm)
