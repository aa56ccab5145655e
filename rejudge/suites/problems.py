"""Collecting what is wrong with a suite file, each with its line, so that one run reports it all."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from pydantic import ValidationError

from rejudge.errors import RejudgeError, nearest
from rejudge.schemas.suite import Judge, Shape, without_empty
from rejudge.yaml_file import Place, YamlFile

JudgeCheck = Callable[[Judge], Iterable[tuple[Place, str, int | None]]]
"""Gives each fault's place in the judge's definition, its message, and its line within a block of code."""


class SuiteError(RejudgeError):
    """All that is wrong with one file. Only the errors are its message."""

    def __init__(self, errors: list[str], warnings: list[str]) -> None:
        super().__init__("\n".join(errors))
        self.errors, self.warnings = errors, warnings


class Problems:
    def __init__(self, file: YamlFile) -> None:
        self._file = file
        self._errors: list[str] = []
        self.warnings: list[str] = []

    def error(self, place: Place, message: str, line_within: int | None = None) -> None:
        self._errors.append(f"{self._file.where(place, line_within)}: {message}")

    def warn(self, place: Place, message: str) -> None:
        self.warnings.append(f"{self._file.where(place)}: {message}")

    def unknown_keys(self, place: Place, block: Any, known: Collection[str], vital: Collection[str] = ()) -> None:
        """Real suites carry keys of other tools, so these are warnings, unless a `vital` key was surely meant."""
        for key in block if isinstance(block, dict) else ():
            if key in known:
                continue
            meant = nearest(str(key), [name for name in known if name not in block], cutoff=0.75)
            dotted = ".".join(str(step) for step in (*place, key) if not isinstance(step, int))
            if meant in vital:
                self.error([*place, key], f"unknown key '{dotted}'. Did you mean '{meant}'?")
            else:
                hint = f" Did you mean '{meant}'?" if meant else ""
                self.warn([*place, key], f"unknown key '{dotted}' is ignored.{hint}")

    def validated(self, place: Place, block: Any, shape: type[Shape]) -> Shape | None:
        """An empty key, such as `arguments:` with nothing after it, counts as absent."""
        try:
            return shape.model_validate(without_empty(block))
        except ValidationError as error:
            for detail in {one["loc"][:1]: one for one in reversed(error.errors())}.values():
                self.error([*place, *detail["loc"]], _explain(place, detail))
            return None

    def raise_errors(self) -> None:
        if self._errors:
            raise SuiteError(self._errors, self.warnings)


def _explain(place: Place, detail: Any) -> str:
    key = next((step for step in reversed([*place, *detail["loc"][:1]]) if isinstance(step, str)), "the suite")
    if detail["type"] == "missing":
        return f"'{key}' is missing." if len(detail["loc"]) == 1 else f"'{key}' needs more values."
    if detail["type"] == "model_type":
        return f"'{key}' should hold `key: value` lines, not {detail['input']!r:.60}."
    cause = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"'{key}' {cause}, not {detail['input']!r:.60}." if detail["loc"] else f"{cause}."
