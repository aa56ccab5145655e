"""The cases of a cases.json, each split into what the model sees and what is expected of its reply."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rejudge.errors import RejudgeError, nearest
from rejudge.schemas.suite import Case
from rejudge.suites.problems import SuiteError
from rejudge.suites.rubric.fields import Fields
from rejudge.suites.rubric.files import case_of, place_in
from rejudge.wording import some

_UNSEEN = ("id", "annotations", "description", "note", "notes", "comment", "tags")
_PATH = re.compile(r"[\w.-]+(/[\w.-]+)+/?")


def cases_in(written: dict[str, Any], fields: Fields, name: str) -> dict[str, Case]:
    listed = written.get("cases")
    if not listed or not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
        raise RejudgeError(f'{name}: there are no cases. It should be {{"cases": [{{"id": ...}}, ...]}}.')
    cases: dict[str, Case] = {}
    faults: dict[str, list[str]] = {}
    first: dict[str, int] = {}
    reader = _Reader(fields)
    for number, one in enumerate(listed, 1):
        has_id = isinstance(one.get("id"), str | int) and one["id"] != ""
        id = str(one["id"]) if has_id else f"number {number}"
        own = ["it has no `id`."] * (not has_id) + ["another case has this id. Rename one."] * (id in cases)
        cases[id] = reader.read(one, own)
        for fault in own:
            faults.setdefault(fault, []).append(id)
            first.setdefault(fault, number - 1)
    if faults:
        places = {fault: place_in(Path(name), ["cases", index]) for fault, index in first.items()}
        raise SuiteError([f"{places[fault]}: case {some(ids, 2)}: {fault}" for fault, ids in faults.items()], [])
    return cases


class _Reader:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._right_keys = ["expect", *(f"expect_{name}" for name in fields.short_names())]

    def read(self, case: dict[str, Any], faults: list[str]) -> Case:
        expecting = [key for key in case if key.lower().startswith("expect") or nearest(key, self._right_keys, 0.8)]
        unseen = [key for key in case if key in _UNSEEN or key in expecting or key.startswith(("_", "$"))]
        input = {key: value for key, value in case.items() if key not in unseen and value is not None}
        faults += _input_faults(input)
        if not expecting:
            faults.append('it expects nothing. Add `expect_<field>`, or `"expect": {}` if only other judges check it.')
        expected: dict[str, Any] = {}
        for key in expecting:
            for written, value in case[key].items() if _is_explicit(key, case) else [(key, case[key])]:
                try:
                    path = self._fields.checked(written if _is_explicit(key, case) else self._path_of(key), value)
                    if expected.setdefault(path, value) != value:
                        raise ValueError(f"is a second expectation of {path}. Keep one.")
                except ValueError as error:
                    faults.append(f"'{written}' {error}")
        if not isinstance(more := case.get("annotations", {}), dict):
            faults.append("`annotations` should be an object.")
            more = {}
        key_fields = {key: case[key] for key in unseen if key not in ("id", "annotations")}
        return case_of(input, key_fields | more | {"expect": expected})

    def _path_of(self, key: str) -> str:
        if key == "expect":
            raise ValueError('should map fields of the reply to values: {"dotted.path": value}.')
        if key.startswith("expect_"):
            return self._fields.named(key.removeprefix("expect_"))
        meant = nearest(re.sub(r"^expected_", "expect_", key), self._right_keys, 0.88)
        hint = f"Did you mean '{meant}'?" if meant else "It names no field of the reply's schema either."
        raise ValueError(f"is not `expect` or `expect_<field>`. {hint}")


def _is_explicit(key: str, case: dict[str, Any]) -> bool:
    return key == "expect" and isinstance(case[key], dict)


def _input_faults(input: dict[str, Any]) -> Iterator[str]:
    if not input:
        yield "it has no input for the model. Add its text under a key such as `input`, `block` or `prompt`."
    elif isinstance(text := input.get("input"), str) and _PATH.fullmatch(text):
        yield (
            f"its `input` is a path, {text}, from which only the suite's own script can build a prompt. "
            "Put the text itself in the case. If the path is the text, rename the key."
        )
