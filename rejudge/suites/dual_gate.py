"""The `gate:` key of a suite file."""

from typing import Any

from rejudge.schemas.suite import DualGate
from rejudge.suites.problems import Problems


def dual_gate_of(block: Any, problems: Problems) -> DualGate | None:
    if block is None:
        return None
    if block == "dual":
        return DualGate()
    if not isinstance(block, dict) or block.keys() - DualGate.model_fields.keys():
        problems.error(["gate"], "write `gate: dual`, or name its arms: `gate: {candidate: ARM, controls: [ARM]}`.")
        return None
    gate = problems.validated(["gate"], block, DualGate)
    if gate and gate.candidate in gate.controls:
        problems.error(["gate", "controls"], f"'{gate.candidate}' cannot be both the candidate and a control.")
    return gate
