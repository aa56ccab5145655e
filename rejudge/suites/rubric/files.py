"""What the dialects that are written in JSON share."""

import json
from pathlib import Path
from typing import Any

import msgspec

from rejudge.digests import id_of
from rejudge.errors import RejudgeError
from rejudge.schemas.suite import Case, CaseSource
from rejudge.yaml_file import Place, YamlFile


def read_json(path: Path) -> dict[str, Any]:
    try:
        text = _text_of(path)
        json.loads(text)  # For its line numbers. msgspec then refuses what cannot be stored, such as NaN.
        return msgspec.json.decode(text, type=dict[str, Any])
    except json.JSONDecodeError as error:
        raise RejudgeError(f"{path}:{error.lineno}: not valid JSON: {error.msg}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise RejudgeError(f"{path}: cannot be read as a JSON object: {error}.") from None


def place_in(path: Path, place: Place) -> str:
    """`file:line`. Nearly all JSON is YAML, whose parser keeps lines."""
    try:
        return YamlFile(_text_of(path).expandtabs(), str(path)).where(place)
    except RejudgeError:
        return str(path)


def _text_of(path: Path) -> str:
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data))


def case_of(input: dict[str, Any], annotations: dict[str, Any]) -> Case:
    """The skill is what is being tested, so it is no part of the task: runs before and after an edit share a key."""
    return Case(input, id_of(input), id_of(input), annotations)


def source_of(case: Case) -> CaseSource:
    return CaseSource(None, lambda: case, has_key=True)


def holds_plugin_cases(evals: Path) -> bool:
    """`claude plugin eval` keeps its cases in evals/ too."""
    return any(any(evals.glob(f"*/{name}")) for name in ("prompt.md", "case.yaml"))
