"""What comes on top of the key's absence: rules that deny the user's checkout, and noticing a run that went there."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from rejudge.agents.listing import Hidden
from rejudge.ingest.access import file_accesses
from rejudge.ingest.session import Session
from rejudge.yaml_file import as_json


def denials(hidden: Hidden, scratch: Path) -> Iterator[str]:
    """In Claude Code's spelling, where a path from the top of the file system starts with two slashes."""
    if not scratch.is_relative_to(hidden.root):
        yield f"Edit(/{_literal(hidden.root)}/**)"
        for glob in hidden.globs:
            anywhere = "" if "/" in glob.rstrip("/") else "**/"
            yield f"Read(/{_literal(hidden.root)}/{anywhere}{glob.lstrip('/')})"
    for path in sorted(filter(os.path.exists, hidden.paths)):
        if not scratch.is_relative_to(path):
            yield f"Read(/{_literal(path)}{'/**' * os.path.isdir(path)})"


def reached_outside(session: Session, workspace: Path, hidden: Hidden, scratch: Path) -> list[str]:
    """The places in the user's checkout or store that its tool calls named, whether or not they succeeded."""
    tops = [top for top in (str(hidden.root), *hidden.paths) if not scratch.is_relative_to(top)]
    if not tops:
        return []
    named = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, tops))})(?![\w.-])[\w./@+-]*")
    paths = (os.path.normpath(workspace / path) for _, path, _, _ in file_accesses(session.calls, str(workspace)))
    inputs = (as_json(call.input) for call in session.calls if call.tool not in ("Write", "Edit"))
    return sorted({path for text in (*paths, *inputs) for path in named.findall(text)})


def _literal(path: object) -> str:
    return re.sub(r"([*?\[\]\\])", r"\\\1", str(path))
