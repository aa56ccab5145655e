"""Which files a run's tool calls read, searched, listed or wrote."""

from collections.abc import Iterable, Iterator, Sequence

from rejudge.ingest.access.paths import Project
from rejudge.ingest.session import Call, Session

__all__ = ["file_accesses", "preloaded_paths"]


def file_accesses(
    calls: Iterable[Call], root: str | None, worktrees: Sequence[str] = ()
) -> Iterator[tuple[Call, str, str, bool]]:
    """Yield `(call, path, op, ok)`, each `(path, op)` once per call.

    An ok `read` or `search` means that content of that very file reached the agent. Paths are relative to `root`,
    the starting directory, where they lie inside it. Only the trace is consulted, never the file system.
    """
    # Every command checks readers' revisions, and most then read no trace.
    from rejudge.ingest.access.dialects import in_common_shape
    from rejudge.ingest.access.shell import shell_accesses
    from rejudge.ingest.access.tools import TOOLS

    project = Project(root, worktrees)
    cwd: str | None = project.root
    for call in calls:
        start = project.folder(call.cwd) if call.cwd else cwd
        rows = []
        for shaped in in_common_shape(call):
            if shaped.tool == "Bash":
                here = project.folder(shaped.cwd) if shaped.cwd else start
                found, next_cwd = shell_accesses(shaped, project, here)
                rows += found
                if call.agent_id is None and shaped.cwd is None:
                    cwd = next_cwd
            elif tool := TOOLS.get(shaped.tool):
                rows += tool(shaped, project, start)
        if not rows:
            continue
        merged: dict[tuple[str, str], bool] = {}
        for path, op, ok in rows:
            if path is not None and (ok or (path, op) not in merged):
                merged[path, op] = ok
        for (path, op), ok in merged.items():
            yield call, project.relative(path), op, ok


def preloaded_paths(session: Session) -> Iterator[tuple[int, str | None, str]]:
    project = Project(session.cwd, session.worktrees) if session.preloads else None
    for seq, agent_id, given in session.preloads:
        if project and (path := project.resolve(given, project.root)):
            yield seq, agent_id, project.relative(path)
