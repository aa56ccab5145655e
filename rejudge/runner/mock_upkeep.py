"""Writing a suite's mock files: a real server's list of tools, and the answers that agent mocks gave."""

import json
from pathlib import Path

from rejudge.agents.mocks import recordings
from rejudge.agents.mocks.calls import LOG_NAME
from rejudge.agents.mocks.files import TOOLS_FILE, load
from rejudge.errors import RejudgeError, suggest
from rejudge.masking import masked
from rejudge.runner.plan import Plan
from rejudge.store.blobs import BlobReader
from rejudge.store.database import Database
from rejudge.suites.plugin_eval.folders import server_name


def capture_tools(plan: Plan, name: str) -> tuple[Path, list[str]]:
    """Starts the real server, and calls none of its tools. Gives the file and the tools' names."""
    from rejudge.agents.mcp_client import connected

    declared = {server.short_name: (server, one) for one in plan.assignments for server in one.servers if server.config}
    if (name := server_name(name)) not in declared:
        raise RejudgeError(f"The suite declares no server '{name}'. {suggest(name, declared)}")
    server, assignment = declared[name]
    if not (folders := assignment.task.steps[0].setup.mocks):
        raise RejudgeError("The suite has no folder for mocks. Name one with `mocks`.")
    with connected(name, server.config or {}, plan.work.root) as connection:
        tools = [
            {"name": one.name, "description": one.description, "inputSchema": one.input_schema}
            for one in connection.tools
        ]
    file = next((one for one in server.mocks if one.parent == folders[0]), folders[0] / name) / TOOLS_FILE
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"tools": masked(tools)}, indent=2, ensure_ascii=False) + "\n", "utf-8")
    return file, [one.name for one in connection.tools]


def adopt_answers(db: Database, plan: Plan, experiment_id: str) -> recordings.Adopted:
    """Earlier trials go first, and a recording is never overwritten, so that what follows one stays true to it."""
    logs = db.rows(
        """SELECT case_id, arm, outcome = 'completed', digest FROM live.run_details r JOIN raw.files f ON owner = run_id
        WHERE experiment_id = $id AND role = 'record' AND suffix(path, $name) ORDER BY trial, case_id, arm, attempt""",
        id=experiment_id,
        name=LOG_NAME,
    )
    blobs, adopted = BlobReader(db.folder, db.segments("blobs")), recordings.Adopted()
    for case_id, arm, completed, digest in logs:
        # Arms may have different mocks of one server. An arm that only a flag added has the others'.
        of_case = [one for one in plan.assignments if case_id in one.cases]
        own = [one for one in of_case if one.arm == arm] or of_case
        servers = dict.fromkeys(server for one in own for server in one.servers if server.mocks)
        recordings.adopt(blobs.read(digest), map(load, servers), completed, adopted)
    return adopted
