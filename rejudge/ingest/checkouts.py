"""Telling a project from the path of one of its git worktrees."""

import re

INNER_WORKTREE = re.compile(r"/(?:\.claude/worktrees|\.gemini/worktrees|\.worktrees)/[^/]+")
"""Where agents make worktrees inside the main checkout."""

_PROJECT_PATHS = (
    re.compile(r"/\.codex/worktrees/[^/]+/([^/]+)"),
    re.compile(r"/(?:\.cursor/worktrees|\.claude-worktrees|conductor/workspaces)/([^/]+)/"),
    re.compile(rf"/([^/]+)(?:{INNER_WORKTREE.pattern}|[-._]worktrees/)"),
    re.compile(r"/([^/]+)/*$"),
)


def project_name(cwd: str | None, branch: str | None) -> str | None:
    """The name of the main checkout's folder, which is the same on everybody's machine."""
    path = "/" + (cwd or "")[:4096].replace("\\", "/")
    name = next((match[1] for pattern in _PROJECT_PATHS if (match := pattern.search(path))), None)
    # `git worktree add ../shop-fix-tax fix/tax`
    return name.removesuffix(f"-{branch.replace('/', '-')}") if name and branch else name
