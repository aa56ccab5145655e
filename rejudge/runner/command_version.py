"""What stands for the version of an agent's command, which cannot be asked for one."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from rejudge.agents.command import filled
from rejudge.digests import digest_of
from rejudge.judges.python_source import installed_digest, module_digests

_PATH = re.compile(r"""(?<![^\s"'=])/[^\s"';&|<>]+""")
_MODULE = re.compile(r"(?<!\S)-m +([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)")


def command_version(command: Sequence[str], root: Path, suite_folder: Path) -> list[object]:
    """Its words, with the text of each program, file and Python module that they name in place of its path."""
    words = [filled(word, {"project_root": root, "config_dir": suite_folder}) for word in command]
    words[:1] = [shutil.which(word) or word for word in words[:1]]
    places = [root, *map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
    modules = [
        (module_digests(f"import {name}, {name}.__main__", places), installed_digest(name))
        for name in _MODULE.findall(" ".join(words))
    ]
    return [*(_text(word) or _PATH.sub(lambda path: _text(path[0]) or path[0], word) for word in words), *modules]


def _text(path: str) -> str | None:
    if not (os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    data = Path(path).read_bytes()
    return digest_of(data) + str(module_digests(data, [Path(path).parent]) if path.endswith(".py") else "")
