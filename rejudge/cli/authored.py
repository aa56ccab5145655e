"""What the commands that write and check suites print."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click
import pyarrow as pa

from rejudge.cli.console import print_rows, warn
from rejudge.masking import masked
from rejudge.reports import text
from rejudge.reports.rows import to_json
from rejudge.wording import count, some

if TYPE_CHECKING:
    from rejudge.authoring.analyze import Analysis
    from rejudge.authoring.assess import Assessment
    from rejudge.authoring.generate import Generated
    from rejudge.authoring.validate import Validation


def narrate(step: "Analysis | Generated") -> None:
    """A step on the way to another command's result."""
    from rejudge.authoring.analyze import Analysis

    _warn_of(step)
    click.echo("\n".join(_analysis(step) if isinstance(step, Analysis) else _generated(step)) + "\n", err=True)


def print_analysis(analysis: "Analysis", format: str) -> None:
    _warn_of(analysis)
    if format != "table":
        click.echo(to_json(masked(asdict(analysis)), indent=2))
        return
    click.echo("\n".join(_analysis(analysis)))
    if analysis.is_new:
        click.echo(f"Next: rejudge {'score' if analysis.suite.is_dir() else 'generate'} {_argument(analysis.suite)}")


def print_generated(generated: "Generated", dry_run: bool, format: str) -> None:
    _warn_of(generated)
    if dry_run and format != "table":
        print_rows(pa.Table.from_pylist([{"would_make": one} for one in generated.plan]), format)
    elif dry_run:
        estimate = generated.estimate
        cost = f", about ${estimate.cost_usd:,.2f}" if estimate and estimate.cost_usd is not None else ""
        calls = count(estimate.calls if estimate else 0, "model call")
        click.echo(_line(f"It would make {some(generated.plan, 20) or 'no case'}: {calls}{cost}."))
    elif format != "table":
        rows = [case | {"input": to_json(case["input"])} for case in generated.cases]
        print_rows(pa.Table.from_pylist(rows), format)
    else:
        click.echo("\n".join(_generated(generated)))
        click.echo(
            f"Next: read them, then: rejudge run {_argument(generated.suite)}\n" * bool(generated.cases), nl=False
        )


def print_seeds(format: str) -> None:
    from rejudge.authoring.generation import BUILTINS

    print_rows(pa.Table.from_pylist([{"builtin": name, "tests": one.about} for name, one in BUILTINS.items()]), format)


def print_assessment(assessment: "Assessment", format: str) -> None:
    from rejudge.authoring.assess import VERDICTS

    warn(assessment.warnings)
    if format != "table":
        print_rows(pa.Table.from_pylist(assessment.skills), format)
        return
    groups = {verdict: [row for row in assessment.skills if row["verdict"] == verdict] for verdict in VERDICTS}
    for verdict, rows in groups.items():
        lines = text.table([], [[_line(row["name"], 40), _line(row["reason"], 100)] for row in rows])
        click.echo(f"{text.heading(verdict)}\n" * bool(rows) + "".join(f"  {line}\n" for line in lines), nl=False)
    totals = ", ".join(f"{len(rows)} {verdict}" for verdict, rows in groups.items())
    click.echo(f"\n{count(len(assessment.skills), 'skill')}: {totals}.")
    if groups["RECOMMENDED"]:
        click.echo(f"Next: rejudge analyze --skill {_argument(groups['RECOMMENDED'][0]['name'])}")


def print_validation(validation: "Validation", format: str) -> None:
    if format != "table":
        print_rows(pa.Table.from_pylist([asdict(problem) for problem in validation.problems]), format)
        return
    for problem in validation.problems:
        place = problem.file + f":{problem.line}" * bool(problem.line)
        colour = "fail" if problem.level == "error" else "error"
        click.echo(f"{text.coloured(f'{problem.level}:', colour)} {_line(f'{place}: {problem.message}')}")
    errors = len(validation.errors)
    verdict = text.coloured(validation.status, "fail" if errors else "pass", bold=True)
    counts = f"{count(errors, 'error')}, {count(len(validation.problems) - errors, 'warning')}"
    tried = f"tried on {count(validation.runs_tried, 'stored run')}" if validation.runs_tried else "tried on no run"
    loaded = f" {count(validation.cases, 'case')}; {count(validation.judges, 'judge')}, {tried}."
    click.echo(f"{verdict}: {counts}.{loaded * bool(validation.judges)}")


def _analysis(analysis: "Analysis") -> Iterator[str]:
    if analysis.is_fresh:
        yield _line(f"{analysis.suite} is fresh and complete: nothing to do. --update analyzes again.")
        return
    if analysis.stale_because:
        yield _line(f"The last analysis is stale: {some(analysis.stale_because)}.")
    yield from text.table([], [[text.dim(key), _line(value)] for key, value in analysis.summary.items()])
    if analysis.added:
        yield _line(f"Added to {analysis.suite}: {', '.join(analysis.added)}.")
    if analysis.written:
        yield _line(f"Wrote {_paths(analysis.written)}{f', with the help of {analysis.model}' * bool(analysis.model)}.")
    if analysis.kept:
        more = f"--update would add: {', '.join(analysis.missing)}." if analysis.missing else "Nothing is missing."
        yield _line(f"Kept {_paths(analysis.kept)} unchanged. {more}")
    yield from map(_line, filter(None, [analysis.without_model]))


def _generated(generated: "Generated") -> Iterator[str]:
    room = max(40, text.screen_width() - 45)
    asked = (" ".join(map(str, case["input"].values())) for case in generated.cases)
    yield from text.table(
        [], [[case["case_id"], _line(one, room)] for case, one in zip(generated.cases, asked, strict=True)]
    )
    had = f" It had {generated.existing:,} already." * bool(generated.existing)
    hint = " --count N adds more." * (not generated.plan)
    yield _line(f"Wrote {count(len(generated.cases), 'case')} to {generated.dataset}.{had}{hint}")
    yield from (_line(f"To fill in: {value}") for value in generated.todo)
    yield from map(_line, filter(None, [generated.without_model]))


def _warn_of(step: "Analysis | Generated") -> None:
    dropped = f"The model named {some(step.invented, 5)}, which the project does not have. All that did was dropped."
    refused = [f"Left out {reason}." for reason in getattr(step, "refused", ())]
    warn([*step.warnings, *[dropped] * bool(step.invented), *refused])


def _paths(paths: list[Path]) -> str:
    return ", ".join(map(os.path.relpath, paths))


def _argument(value: object) -> str:
    return _line(shlex.quote(str(value)))


def _line(words: str, most: int | None = None) -> str:
    return text.one_line(masked(words), most)
