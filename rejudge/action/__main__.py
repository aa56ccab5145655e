import json
import os
import secrets
import shutil
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from rejudge.action.plan import Plan, make_plan
from rejudge.action.workflow import annotate, commands_stopped, cut, set_outputs
from rejudge.errors import RejudgeError

if TYPE_CHECKING:
    from rejudge.action.history import Sealer

MOST_SUMMARY_BYTES = 1 << 20


def start() -> None:
    plan = make_plan()
    plan.folder.mkdir(mode=0o700, exist_ok=True)
    set_outputs(plan=json.dumps(asdict(plan)))
    if plan.restricted or not os.environ.get("HISTORY_KEY"):
        return
    if plan.own_store:
        raise RejudgeError("Give `history-key` or `store`, not both: your own store needs no copy in the cache.")
    prefix = f"rejudge-{plan.id}-{_sealer(plan).fingerprint}-"
    # A pull request's own entry would hide its base branch's newer ones from its later jobs.
    saves = plan.pull_request is None
    set_outputs(cache_prefix=prefix, cache_key=prefix + secrets.token_hex(8), cache_path=plan.sealed, saves=saves)


def unseal(plan: Plan) -> None:
    if plan.sealed.exists():
        try:
            _sealer(plan).unseal(plan.sealed, Path(plan.store))
        except RejudgeError as error:
            annotate("warning", f"{error} This job starts with none.")


def gate(plan: Plan) -> None:
    from rejudge.action.judging import judge

    shutil.rmtree(plan.reports, ignore_errors=True)
    plan.reports.mkdir()
    with commands_stopped():
        decision = judge(plan)
    set_outputs(decision=decision, reports=plan.reports)


def seal(plan: Plan) -> None:
    if Path(plan.store).is_dir():
        _sealer(plan).seal(Path(plan.store), plan.sealed)
        set_outputs(sealed=True)


def conclude(plan: Plan) -> None:
    markdown = (plan.reports / "report.md").read_text("utf-8")
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as summary:
        summary.write(cut(markdown, MOST_SUMMARY_BYTES))
    if plan.comments and plan.pull_request:
        from rejudge.action.comments import keep_comment

        try:
            keep_comment(os.environ["TOKEN"], plan.pull_request, plan.id, markdown)
        except RejudgeError as error:
            annotate("warning", f"The pull request got no comment. {error}")
    decision = os.environ["DECISION"]
    if decision == "inconclusive" and plan.tolerates_inconclusive:
        annotate("warning", f"{plan.suite}: inconclusive, which on-inconclusive lets pass. See the summary.")
    elif decision != "pass":
        annotate("error", f"{plan.suite}: {decision}. See the summary.")
        sys.exit({"fail": 1, "inconclusive": 3}.get(decision, 2))


def _sealer(plan: Plan) -> "Sealer":
    from rejudge.action.history import Sealer

    return Sealer(os.environ["HISTORY_KEY"], plan.id)


def main(step: str) -> None:
    try:
        if step == "plan":
            start()
        else:
            steps = {"unseal": unseal, "gate": gate, "seal": seal, "conclude": conclude}
            steps[step](Plan(**json.loads(os.environ["PLAN"])))
    except RejudgeError as error:
        annotate("error", str(error))
        sys.exit(2)


if __name__ == "__main__":
    # A cancelled job ends with SIGTERM, after which a suite's hooks should still clear up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main(sys.argv[1])
