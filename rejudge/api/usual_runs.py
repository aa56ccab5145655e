"""Where a suite's runs are when no path is given."""

from pathlib import Path

from rejudge.errors import RejudgeError
from rejudge.schemas.suite import Suite


def usual_paths(suite: Suite) -> list[Path]:
    for folder in suite.usual_runs:
        if folder.is_dir():
            return [folder]
    # Older versions of agent-eval-harness put runs straight under eval/runs, with no level for the suite's name.
    for folder in suite.usual_runs:
        if older := sorted(cases.parent for cases in folder.parent.glob("*/cases") if cases.is_dir()):
            return older
    if suite.runs is not None:
        return []
    raise RejudgeError(
        f"No runs found: looked in {', '.join(map(str, suite.usual_runs))}.\n"
        "Give the folder that holds the traces: rejudge score SUITE PATH. "
        "For runs that are already stored, use `rejudge judge` and `rejudge report`."
    )
