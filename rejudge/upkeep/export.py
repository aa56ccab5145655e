"""Writing runs out of the store: as the files that were ingested, as tables, or as ATIF trajectories."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rejudge.errors import RejudgeError, suggest
from rejudge.judges.record.stored import RunReader, Sources
from rejudge.masking import masked, masker
from rejudge.progress import progress
from rejudge.reports.rows import to_json
from rejudge.schemas.capture import Capture
from rejudge.store.blobs import BlobReader, as_file
from rejudge.store.editing import Editor
from rejudge.store.folder import Folder
from rejudge.store.lookup import RunFinder
from rejudge.store.views import PUBLIC_VIEWS
from rejudge.upkeep.atif import trajectory
from rejudge.upkeep.choosing import experiment_ids
from rejudge.upkeep.masked_text import json_value, masked_batch, masked_file

FORMATS = ("original", "parquet", "jsonl", "atif")
_BATCH_ROWS = 8192
_JSON_COLUMNS = ("input", "annotations", "data")
# For each view, the first of these that it has the columns for picks its rows.
_PICKING = {
    ("experiment_id", "run_id", "case_id"): "(experiment_id, run_id) IN (SELECT (experiment_id, run_id) FROM chosen)",
    ("experiment_id", "run_id"): "coalesce(run_id IN (SELECT run_id FROM chosen), experiment_id IN (FROM whole))",
    ("run_id",): "run_id IN (SELECT run_id FROM chosen)",
    ("experiment_id",): "experiment_id IN (SELECT experiment_id FROM chosen)",
    ("case_id",): "case_id IN (SELECT case_id FROM chosen)",
}


@dataclass
class Exported:
    path: Path
    runs: int
    files: int = 0
    left_out: list[str] = field(default_factory=list)
    """Files that are not text, and so cannot be masked."""


def export(
    folder: Folder, to: Path, format: str, runs: Sequence[str], experiments: Sequence[str], exact: bool
) -> Exported:
    if format not in FORMATS:
        raise RejudgeError(f"There is no export format '{format}'. {suggest(format, FORMATS)}")
    if to.exists() and (not to.is_dir() or any(to.iterdir())):
        raise RejudgeError(f"{to} is not an empty folder. Export to a new one.")
    with Editor(folder) as db:
        _choose(db, runs, experiments)
        to.mkdir(mode=0o700 if exact else 0o777, parents=True, exist_ok=True)
        writer = _Writer(db, Exported(to, db.rows("SELECT count(DISTINCT run_id) FROM chosen")[0][0]), exact)
        if format == "original":
            writer.originals()
        elif format == "atif":
            writer.trajectories()
        else:
            writer.views(format, bool(runs or experiments))
        return writer.result


def _choose(db: Editor, runs: Sequence[str], experiments: Sequence[str]) -> None:
    every = (id for (id,) in db.rows("SELECT experiment_id FROM live.experiment_facts"))
    db.load_keys("whole", experiment_ids(db, experiments) if runs or experiments else list(every))
    db.load_keys("single", list(map(" ".join, map(RunFinder(db).find, runs))) if runs else [])
    db.keep(
        "chosen",
        """SELECT * EXCLUDE (final_text, record) FROM live.run_details
        WHERE experiment_id IN (FROM whole) OR (run_id || ' ' || experiment) IN (FROM single)""",
    )


class _Writer:
    def __init__(self, db: Editor, result: Exported, exact: bool) -> None:
        self.result = result
        self._db = db
        self._mask = None if exact else masker()
        self._taken: set[str] = set()

    def originals(self) -> None:
        blobs = BlobReader(self._db.folder, self._db.segments("blobs"))
        paths = {file: self._free(*file[:2]) for file in dict.fromkeys(_original_files(self._db))}
        with progress("Exporting", len(paths)) as advance:
            for file in sorted(paths, key=lambda file: blobs.position(file[2])):
                stored = blobs.chunks(file[2])
                chunks = masked_file(as_file(stored), self._mask) if self._mask else stored
                if chunks is None:
                    self.result.left_out.append(paths[file])
                else:
                    self._write(paths[file], chunks)
                advance(1)

    def trajectories(self) -> None:
        db = self._db
        segments = [*db.segments("messages"), *db.segments("tool_calls")]
        reader = RunReader(Sources(db.folder, Capture(), (), segments))
        runs = db.dicts("FROM chosen ORDER BY reading_id, experiment, run_id")
        with progress("Exporting", len(runs)) as advance:
            for run in runs:
                whole = trajectory(run, reader)
                text = self._mask(to_json(masked(whole), 2)) if self._mask else to_json(whole, 2)
                again = f"-a{run['attempt']}" * (run["attempt"] > 1)
                name = f"{run['arm']}/{run['case_id']}-r{run['trial']}{again}.json"
                self._write(self._free(run["experiment"], name), iter([f"{text}\n".encode()]))
                advance(1)

    def views(self, format: str, some_runs: bool) -> None:
        for view in PUBLIC_VIEWS:
            columns = set(self._db.arrow(f"FROM live.{view} LIMIT 0").column_names)
            picking = (condition for needed, condition in _PICKING.items() if some_runs and columns.issuperset(needed))
            schema, batches = self._db.batches(f"FROM live.{view} WHERE {next(picking, 'true')}", _BATCH_ROWS)
            if mask := self._mask:
                batches = (masked_batch(batch, mask) for batch in batches)
            if format == "jsonl":
                self._write(f"{view}.jsonl", map(_json_lines, batches))
                continue
            with pq.ParquetWriter(self.result.path / f"{view}.parquet", schema, compression="zstd") as writer:
                for batch in batches:
                    writer.write_batch(batch)
            self.result.files += 1

    def _free(self, experiment: str, path: str) -> str:
        """A path inside the export that no other file has, whatever a trace or another store called it."""
        named = self._mask(f"{experiment}/{path}") if self._mask else f"{experiment}/{path}"
        parts = ["_" if part == ".." else part.replace("\0", "_") for part in named.split("/") if part not in ("", ".")]
        stem, suffix = posixpath.splitext("/".join(parts))
        tried = (f"{stem}~{number}{suffix}" if number > 1 else stem + suffix for number in count(1))
        free = next(one for one in tried if one.casefold() not in self._taken)
        self._taken.add(free.casefold())
        return free

    def _write(self, path: str, chunks: Iterator[bytes]) -> None:
        (target := self.result.path / path).parent.mkdir(parents=True, exist_ok=True)
        try:
            with target.open("wb") as file:
                file.writelines(chunks)
        except BaseException:
            target.unlink(missing_ok=True)
            raise
        self.result.files += 1


def _original_files(db: Editor) -> Iterator[tuple[str, str, str]]:
    """Experiment, path within it, and digest."""
    own = db.rows(
        """SELECT name, path, digest FROM raw.files f JOIN live.experiment_facts e ON owner = experiment_id
        WHERE owner IN (FROM whole) ORDER BY name, path, f.recorded_at DESC"""
    )
    yield from own
    at_top = set(own)
    for experiment, slot, shared, trace, files in db.rows(
        """SELECT experiment, slot, batch_size > 1, any_value(path) FILTER (role = 'trace'),
            list((path, digest, role) ORDER BY path)
        FROM chosen JOIN live.member_facts m USING (experiment_id, run_id) JOIN raw.files f ON owner = run_id
        GROUP BY experiment, slot, batch_size, run_id ORDER BY experiment, slot"""
    ):
        folder, name = posixpath.split(slot := re.sub(r"#\d+$", "", slot))
        is_loose = bool(trace) and name.startswith(name := posixpath.basename(trace))
        home = posixpath.join(folder, posixpath.splitext(name)[0]) if is_loose else slot
        for path, digest, role in files:
            if not (shared and (experiment, path, digest) in at_top):
                within = posixpath.join(folder, name) if is_loose and role == "trace" else f"{home}/{path}"
                yield experiment, within, digest


def _json_lines(batch: pa.RecordBatch) -> bytes:
    def nested(row: dict[str, Any]) -> dict[str, Any]:
        return row | {name: json_value(row[name]) for name in _JSON_COLUMNS if row.get(name)}

    return "".join(f"{to_json(nested(row))}\n" for row in batch.to_pylist()).encode()
