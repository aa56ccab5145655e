"""Adding cases to a suite's dataset."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rejudge.authoring import run_cases
from rejudge.authoring.advisor import Advisor
from rejudge.authoring.cases import TODO, Intake, listed
from rejudge.authoring.doc_cases import DocCases
from rejudge.authoring.existing import Config
from rejudge.authoring.generation import generation_of
from rejudge.authoring.job import Job
from rejudge.authoring.skill_cases import USUAL_CALLS, SkillCases
from rejudge.errors import RejudgeError
from rejudge.judges.applying import apply_suite, identified
from rejudge.llm import Estimate, Question
from rejudge.metrics.coverage import cover
from rejudge.schemas.suite import Suite
from rejudge.store.database import Database
from rejudge.suites.problems import Problems
from rejudge.wording import count

USUAL_GAPS = 10


@dataclass(frozen=True)
class Asked:
    count: int | None = None
    fill_gaps: bool = False
    from_run: str | None = None
    dry_run: bool = False


@dataclass
class Generated:
    suite: Path
    dataset: Path
    existing: int
    cases: list[dict[str, Any]] = field(default_factory=list)
    """Those written: case_id, category, input, expected_files and expected_mentions."""
    plan: list[str] = field(default_factory=list)
    """What was to be made."""
    estimate: Estimate | None = None
    """Of a dry run that would ask a model."""
    todo: list[str] = field(default_factory=list)
    """The values that only the user can give, each after its file."""
    refused: list[str] = field(default_factory=list)
    invented: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    without_model: str | None = None


def generate(db: Database, suite: Suite, advisor: Advisor, asked: Asked) -> Generated:
    job = _job(suite, advisor)
    intake = job.intake
    result = Generated(Path(job.config.file.name), Path(os.path.relpath(intake.folder)), len(intake.cases))
    questions: list[Question] = []
    if asked.from_run:
        result.plan = [f"a regression case from the run {asked.from_run}"]
        run_cases.regression_case(db, job, asked.from_run)
    elif job.generation.strategy == "from-traces" and not asked.fill_gaps:
        wanted = asked.count or USUAL_CALLS - sum("from_run" in case.annotations for case in intake.cases.values())
        result.plan = [f"{count(wanted, 'case')} from stored runs"] * (wanted > 0)
        if job.take(run_cases.requests(db, job), wanted, {}) < wanted:
            job.notes.append(f"{db.folder.path} has no more runs that record a new request. Add some with `ingest`.")
    elif asked.fill_gaps or job.generation.seeds:
        questions = _from_docs(db, suite, job, asked, result)
    else:
        questions = _from_skill(db, suite, job, asked, result)
    if questions and advisor.absent:
        result.without_model = f"No model was asked ({advisor.absent}). One would write cases in a user's own words."
    if asked.dry_run:
        result.estimate = advisor.client.estimate(questions) if questions and not advisor.absent else None
        return result
    if advisor.failures and not intake.new:
        raise RejudgeError(f"{advisor.failures[0]}\nNo case was written. Try again, or do without a model: --no-llm.")
    intake.write()
    for id, case in intake.new.items():
        key = {name: listed(case.annotations.get(name)) for name in ("expected_files", "expected_mentions")}
        result.cases.append({"case_id": id, "category": case.annotations.get("category"), "input": case.input, **key})
        result.todo += [f"{result.dataset / id}/input.yaml: {value}" for value in TODO.findall(str(case.input))]
    result.refused, result.invented = job.refused, list(dict.fromkeys(job.invented))
    result.warnings = [*dict.fromkeys(advisor.failures), *job.notes]
    return result


def _job(suite: Suite, advisor: Advisor) -> Job:
    if suite.path.suffix not in (".yaml", ".yml") or not suite.path.is_file():
        raise RejudgeError(f"Cases are generated only for an eval.yaml, which {os.path.relpath(suite.path)} is not.")
    config = Config.read(suite.path)
    problems = Problems(config.file)
    generation = generation_of(config.file.value, problems)
    if config.dataset is None:
        problems.error(["dataset"], "the suite has no folder for cases. Add `dataset: {path: cases}`.")
    elif config.dataset.is_file():
        problems.error(["dataset", "path"], "cases are written as folders, so this should be a folder, not a file.")
    problems.raise_errors()
    assert generation is not None and config.dataset is not None
    advisor.wanted = advisor.wanted or config.get("models", "judge")
    return Job(config, generation, Intake(suite, config.dataset), advisor)


def _from_docs(db: Database, suite: Suite, job: Job, asked: Asked, result: Generated) -> list[Question]:
    maker = DocCases(job)
    if asked.fill_gaps and job.config.skills:
        raise RejudgeError(f"--fill-gaps is for a suite that tests docs, and this one tests {job.config.subject}.")
    if asked.fill_gaps:
        untested = cover(db, suite.workdir, apply_suite(db, suite)).untested
        orders = maker.for_gaps(untested, asked.count or USUAL_GAPS)
        if left := len(set(untested).intersection(maker.facts.guides)) - len(orders):
            job.notes.append(f"{count(left, 'more page')} will still have no case.")
    else:
        orders = maker.for_seeds(asked.count)
    result.plan = [f"a case for {one.page}" if one.page else f"{one.count} {one.seed.category}" for one in orders]
    questions = maker.questions(orders)
    if not asked.dry_run:
        maker.make(orders, questions)
    return questions


def _from_skill(db: Database, suite: Suite, job: Job, asked: Asked, result: Generated) -> list[Question]:
    maker = SkillCases(job)
    wanted = maker.wanted(asked.count)
    kinds = {"to call the skill": wanted.calls, "that should fire it": wanted.fires, "that should not": wanted.quiet}
    result.plan = [f"{number} {kind}" for kind, number in kinds.items() if number]
    questions = [maker.question(wanted, run_cases.failures(db, identified(db, suite).id))] if result.plan else []
    if questions and not asked.dry_run:
        maker.make(wanted, questions[0])
    return questions
