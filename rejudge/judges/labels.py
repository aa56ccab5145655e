"""A person's verdicts, given one at a time or in a CSV file."""

import csv
import io
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rejudge.errors import RejudgeError, suggest
from rejudge.schemas.tables import TABLES
from rejudge.store.database import Database
from rejudge.store.lookup import RunFinder

_YES, _NO = ("pass", "passed", "true", "yes", "y"), ("fail", "failed", "false", "no", "n")
_COLUMNS = {"run": "run", "run_id": "run", "judge": "judge", "value": "value", "label": "value", "note": "note"}


class Label(NamedTuple):
    run: str
    judge: str
    value: str
    note: str | None = None
    place: str = ""
    """Where it was written, as the start of an error message."""


def read_labels(path: Path) -> list[Label]:
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise RejudgeError(f"{path}:{line}: the text is not UTF-8. Save the file as 'CSV UTF-8'.") from None
    for delimiter in ",;\t":
        try:
            if labels := list(_rows(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), path)):
                return labels
        except csv.Error as error:
            raise RejudgeError(f"{path}: {error}.") from None
    raise RejudgeError(f"{path} has no labels. It needs a header row with the columns run_id, judge and value.")


def _rows(reader: "csv._reader", path: Path) -> Iterator[Label]:  # type: ignore[name-defined]
    """Rows above the header are a title. A row with no value is one that is yet to be labelled."""
    columns: dict[str, int] = {}
    for row in reader:
        cells = [cell.strip() for cell in row]
        if not columns:
            names = [cell.lower().replace(" ", "_").replace("-", "_") for cell in cells]
            # An export of verdicts has a `value` column already, so a `label` column beside it is the person's.
            found = {_COLUMNS[name]: names.index(name) for name in _COLUMNS if name in names}
            columns = found if found.keys() >= {"run", "judge", "value"} else {}
            width = len(cells)
            continue
        if any(cells[width:]):
            raise RejudgeError(f"{path}:{reader.line_num}: the row has more cells than the header. Quote its values.")
        given = {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}
        if given["value"] and _COLUMNS.get(given["value"].lower()) != "value":
            place = f"{path}:{reader.line_num}: "
            yield Label(given["run"], given["judge"], given["value"], given.get("note") or None, place)


def stage_labels(db: Database, labels: Sequence[Label], author: str | None) -> int:
    """All or none. Gives how many are new."""
    finder = RunFinder(db)
    run_ids = [_placed(label, finder) for label in labels]
    db.load_keys("labelled_runs", run_ids)
    judged: dict[str, dict[str, str | None]] = {run_id: {} for run_id in run_ids}
    for run_id, judge, gives in db.rows(
        """SELECT run_id, judge, CASE WHEN bool_or(status IN ('pass', 'fail')) THEN 'pass or fail'
            WHEN bool_or(status = 'scored' AND data IS NULL) THEN 'a number' END FROM (
            SELECT run_id, judge, status, data FROM live.verdict_details
            UNION ALL SELECT run_id, judge, status, data FROM raw.verdicts
        ) SEMI JOIN labelled_runs ON key = run_id GROUP BY ALL"""
    ):
        judged[run_id][judge] = gives
    rows = {}
    for label, run_id in zip(labels, run_ids, strict=True):
        names = {name.lower(): name for name in judged[run_id]}
        if (judge := label.judge if label.judge in judged[run_id] else names.get(label.judge.lower())) is None:
            hint = suggest(label.judge, judged[run_id])
            raise RejudgeError(f"{label.place}no judge named '{label.judge}' has judged run {run_id[:8]}. {hint}")
        rows[run_id, judge] = (run_id, judge, *_value(label, judged[run_id][judge]), label.note)
    stored = set(db.rows("SELECT run_id, judge, value, data::VARCHAR, note FROM live.labels"))
    new = [(*row, author) for row in rows.values() if row not in stored]
    db.stage("labels", TABLES["labels"].from_tuples(new))
    return len(new)


def _placed(label: Label, finder: RunFinder) -> str:
    try:
        return finder.find(label.run)[0]
    except RejudgeError as error:
        raise RejudgeError(f"{label.place}{error}") from None


def _value(label: Label, gives: str | None) -> tuple[float | None, str | None]:
    word = label.value.strip().lower()
    if word in (*_YES, *_NO):
        return float(word in _YES), None if gives else json.dumps(word)
    try:
        # A spreadsheet that separates cells with semicolons writes a half as 0,5.
        number = float(word.replace(",", ".") if len(word.rpartition(",")[2]) != 3 else word)
    except ValueError:
        number = None
    if (gives and number is None) or (gives == "pass or fail" and number not in (0, 1)):
        raise RejudgeError(f"{label.place}'{label.judge}' gives {gives}, so its label cannot be '{label.value}'.")
    return (number, None) if number is not None and math.isfinite(number) else (None, json.dumps(label.value.strip()))
