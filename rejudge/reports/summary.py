"""A report as plain data, with secrets masked: what `--format json` prints, and what the other writers lay out."""

from dataclasses import asdict
from functools import cache
from typing import Any

import pyarrow as pa
from msgspec import to_builtins

from rejudge.masking import masked, masker
from rejudge.metrics.report import Findings
from rejudge.metrics.tallies import Tally
from rejudge.reports.dual import dual_summary
from rejudge.reports.rows import to_json_document
from rejudge.schemas.tables import TEXT


def summary(findings: Findings) -> dict[str, Any]:
    deltas, changes = findings.deltas, findings.changes
    data: dict[str, Any] = masked(
        {
            "suite": findings.suite,
            "experiment": findings.experiment,
            "baseline": findings.baseline,
            "stopped_early": findings.stopped_early,
            "gate": to_builtins(findings.gate),
            "arms": findings.arms.to_pylist(),
            "judges": [_judge(tally) for tally in findings.tallies],
            "cases": None,
            "groups": [asdict(group) for group in findings.groups],
            "passes": [asdict(one) for one in findings.passes],
            "deltas": [one._asdict() for one in deltas.scores],
            "usage_deltas": [one._asdict() for one in deltas.usage],
            "excluded": [one._asdict() for one in deltas.excluded],
            "unpaired": deltas.unpaired,
            "against": changes
            and {
                "experiment": changes.against,
                "deltas": [one._asdict() for one in changes.deltas],
                "unpaired": changes.unpaired,
            },
            "dual_gate": dual_summary(findings),
            "targets": findings.targets,
            "problems": findings.problems,
            "failed_runs": findings.failed_runs,
            "absent_runs": findings.absent,
            "left_out": findings.left_out,
            "notes": findings.notes,
            "warnings": findings.warnings,
        }
    )
    return data | {"cases": _masked_rows(findings.cases)}


def render(findings: Findings) -> str:
    return to_json_document(summary(findings))


def _masked_rows(rows: pa.Table) -> list[dict[str, Any]]:
    """Column by column, which for thousands of rows is far quicker than walking each."""
    mask = cache(masker())
    columns = [
        [text and mask(text) for text in column.to_pylist()] if column.type == TEXT else column.to_pylist()
        for column in rows.columns
    ]
    names = rows.column_names
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def _judge(tally: Tally) -> dict[str, Any]:
    low, high = tally.interval
    counts = ("passed", "failed", "numbers", "labels", "skipped", "missing", "errors", "unjudged", "failed_runs")
    shown = ("judge", "arm", "n", "mean", *counts, "commonest_label", "wins")
    return {name: getattr(tally, name) for name in shown} | {"low": low, "high": high}
