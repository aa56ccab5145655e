"""`command` judges: any program, run in a folder of the run's restored files."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO, TYPE_CHECKING, Any

from rejudge.digests import digest_of
from rejudge.errors import JudgeError, nearest
from rejudge.judges.python_source import module_digests
from rejudge.masking import holds_secret, masked
from rejudge.supervision import SCRIPTS, callers_environment
from rejudge.yaml_file import as_json

if TYPE_CHECKING:
    from rejudge.judges.record.outputs import Outputs

REASON_BYTES = 2000
_SUITE_DIR = re.compile(r"\$\{?REJUDGE_SUITE_DIR\}?\"?/([\w./@+-]+)")
_WORD = re.compile(r"[^\s;&|()]+")
_COULD_NOT_START = (126, 127)


def resolve(command: str | list[str], folder: Path) -> tuple[str, dict[str, str]]:
    """The shell line to run, and the digest of each file of the suite that it names.

    A script, or a program given by path, is the suite's if the suite has one of that name: it would not be found
    among the run's files, and an agent must not be able to put its own in its place.
    """
    line = command if isinstance(command, str) else shlex.join(command)
    line = line.replace("'$REJUDGE_SUITE_DIR", '"$REJUDGE_SUITE_DIR"\'')
    for word in reversed(list(_WORD.finditer(line))):
        name = word[0].strip("\"'")
        is_code = name.endswith(SCRIPTS) or (word.start() == 0 and "/" in name)
        whole = word[0] in (name, f"'{name}'", f'"{name}"')
        if is_code and whole and not os.path.isabs(name) and os.path.isfile(folder / name):
            line = f'{line[: word.start()]}"$REJUDGE_SUITE_DIR"/{name}{line[word.end() :]}'
    named = [folder / name for name in _SUITE_DIR.findall(line.replace("'", ""))]
    named += [Path(word) for word in re.findall(r"(?<![\w$}\"])/[\w./@+-]+", line) if word.endswith(SCRIPTS)]
    files = (file for path in named for file in (path, *path.rglob("*")) if "__pycache__" not in file.parts)
    digests = {}
    for file in filter(Path.is_file, files):
        digests[os.path.relpath(file, folder)] = digest_of(data := file.read_bytes())
        if file.suffix == ".py":
            digests |= module_digests(data, [file.parent])
    return line, digests


def run(line: str, suite_dir: str, outputs: "Outputs", arguments: dict[str, Any]) -> tuple[Any, Any]:
    """Exit status 0 passes. A last line of output that is a JSON object with a `value` gives that instead."""
    folder = outputs["case_dir"]
    # The program often runs what the agent wrote, which has no business with this machine's keys.
    environment = {name: value for name, value in callers_environment().items() if not holds_secret(name)}
    with NamedTemporaryFile("w", suffix=".json") as key, TemporaryFile() as stdout, TemporaryFile() as stderr:
        key.write(as_json(outputs["annotations"]))
        key.flush()
        environment |= {
            "REJUDGE_SUITE_DIR": suite_dir,
            "REJUDGE_CASE_DIR": folder,
            "REJUDGE_CASE": outputs["case_id"],
            "REJUDGE_ANNOTATIONS": key.name,
            "REJUDGE_ARGUMENTS": as_json(arguments),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        status = subprocess.call(line, shell=True, cwd=folder, env=environment, stdout=stdout, stderr=stderr)
        printed, complaint = _tail(stdout), _tail(stderr)
    # Masked before it is cut, since half a secret would not be known for one.
    said = masked(f"{printed}\n{complaint}".strip())[-REASON_BYTES:]
    if status in _COULD_NOT_START or not 0 <= status < 128:
        raise JudgeError(f"the command could not run (exit status {status}): {said}")
    if status:
        _refuse_misspelt_script(line, suite_dir, folder)
    try:
        stated = json.loads(printed.rpartition("\n")[2])
    except (ValueError, RecursionError):
        stated = None
    if status == 0 and isinstance(stated, dict) and "value" in stated:
        return stated["value"], stated.get("reason")
    return status == 0, f"exit status {status}" + (f": {said}" if said else "")


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - (1 << 20)))
    return file.read().decode(errors="replace").strip()


def _refuse_misspelt_script(line: str, suite_dir: str, run_dir: str) -> None:
    """A script that the agent failed to write is a fail, but one that is nearly the suite's is the suite's fault."""
    for name in _WORD.findall(line):
        if name.endswith(SCRIPTS) and "$" not in name and not os.path.exists(os.path.join(run_dir, name)):
            beside = Path(suite_dir, name).parent.glob(f"*{Path(name).suffix}")
            if meant := nearest(Path(name).name, [path.name for path in beside], cutoff=0.85):
                raise JudgeError(f"there is no {name}. Did you mean '{meant}'?")
