"""The step that scores or runs the suite, and writes its reports."""

import os
import sys
import traceback
from typing import Any

from rejudge.action.plan import Plan
from rejudge.api import Store
from rejudge.api.choosing import usual_paths
from rejudge.api.core import load
from rejudge.api.results import Report
from rejudge.cli.console import narrated
from rejudge.errors import OUR_FAULT, RejudgeError
from rejudge.judges.applying import apply_suite
from rejudge.masking import inert, masked
from rejudge.metrics.experiments import newest_first
from rejudge.reports.blocks import Block, Heading, Line, safe
from rejudge.reports.markdown import laid_out
from rejudge.store.database import Database
from rejudge.store.folder import Folder


def judge(plan: Plan) -> str:
    """Gives the decision. It leaves a report.md whatever happens, so that no earlier comment's verdict stands."""
    try:
        if plan.keyless and plan.command == "run":
            load(plan.suite)
            return _unjudged(plan, "inconclusive", "The suite loads, but this job may ask no model, so no agent ran.")
        report, note = _report(plan)
    except (RejudgeError, OSError) as error:
        return _unjudged(plan, "error", str(error))
    except Exception:
        return _unjudged(plan, "error", f"{traceback.format_exc()}{OUR_FAULT}")
    print(report)
    for name, format in (("summary.json", "json"), ("junit.xml", "junit")):
        (plan.reports / name).write_text(report.render(format), "utf-8")
    _write(plan, report.render("markdown"), note)
    return report.gate.decision


def _report(plan: Plan) -> tuple[Report, str]:
    """With a note on why it makes no comparison, where one might be expected."""
    from_base = _from_base(plan)
    rival = None if plan.against == "none" else plan.against or plan.base_branch
    why_not = rival and _why_not_compared(plan, rival, from_base)
    options: dict[str, Any] = plan.options | {"against": None if why_not else rival, "no_llm": plan.keyless or None}
    # Labels would take those experiments from the base branch.
    if not any(from_base):
        branch = os.environ.get("GITHUB_HEAD_REF") or os.environ["GITHUB_REF_NAME"]
        options |= {"commit": os.environ["GITHUB_SHA"], "branch": branch}
    store = narrated(plan.store)
    report = (
        store.run(plan.suite, **options) if plan.command == "run" else store.score(plan.suite, plan.paths, **options)
    )
    return report, f"Not compared with {rival}: {why_not}." if why_not else ""


def _why_not_compared(plan: Plan, rival: str, from_base: list[bool]) -> str | None:
    if plan.restricted:
        return "this job has no history"
    if rival == plan.base_branch and from_base and all(from_base):
        return "these are its own traces"
    if plan.against:
        return None
    with Database(Folder.locate(plan.store)) as db:
        stored = newest_first(db, apply_suite(db, load(plan.suite)).experiment_ids)
    return None if any(rival in one.branches for one in stored) else "the store has no runs of that branch"


def _from_base(plan: Plan) -> list[bool]:
    """For each experiment to score, whether the base branch stored it, as happens with traces that are committed."""
    if plan.command == "run" or not plan.base_branch:
        return []
    suite, store = load(plan.suite), Store(plan.store)
    if not (paths := plan.paths or ([] if suite.task else usual_paths(suite))):
        return []
    placing: dict[str, Any] = {name: plan.options.get(name) for name in ("layout", "experiment")}
    ids = [one.experiment_id for one in store.ingest(paths, suite=plan.suite, **placing).experiments]
    branches = store.arrow("SELECT branch FROM experiments WHERE experiment_id IN $ids", ids=ids)["branch"]
    return [branch == plan.base_branch for branch in branches.to_pylist()]


def _unjudged(plan: Plan, decision: str, why: str) -> str:
    print(inert(masked(why)), file=sys.stderr)
    blocks: list[Block] = [Heading(safe(f"{decision.upper()}: {plan.suite}"))]
    _write(plan, laid_out([blocks, (Line(safe(line), "-") for line in why.splitlines())], "###") + "\n")
    return decision


def _write(plan: Plan, markdown: str, note: str = "") -> None:
    job = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(os.environ)
    said = laid_out([(Line(safe(line)) for line in (plan.name, note))], "###")
    footer = f"[rejudge]({job}) at {os.environ['GITHUB_SHA']}\n"
    (plan.reports / "report.md").write_text("\n".join(filter(None, (markdown, said and f"{said}\n", footer))), "utf-8")
