"""A report as plain data, with secrets masked: what `--format json` prints, and what the other writers lay out."""

from dataclasses import asdict
from typing import Any

from rejudge.masking import masked
from rejudge.metrics.report import Findings
from rejudge.metrics.tallies import Tally


def summary(findings: Findings) -> dict[str, Any]:
    data: dict[str, Any] = masked(
        {
            "suite": findings.suite,
            "experiment": findings.experiment,
            "baseline": findings.baseline,
            "gate": asdict(findings.gate),
            "arms": findings.arms.to_pylist(),
            "judges": [_judge(tally) for tally in findings.tallies],
            "cases": findings.cases.to_pylist(),
            "deltas": [],
            "problems": findings.problems,
            "failed_runs": findings.failed_runs,
            "absent_runs": findings.absent,
            "left_out": findings.left_out,
            "notes": findings.notes,
            "warnings": findings.warnings,
        }
    )
    return data


def _judge(tally: Tally) -> dict[str, Any]:
    counts = {
        name: value for name, value in asdict(tally).items() if name not in ("judge", "arm", "total", "is_leak_check")
    }
    return {
        "judge": tally.judge,
        "arm": tally.arm,
        "n": tally.n,
        "mean": tally.mean,
    } | counts
