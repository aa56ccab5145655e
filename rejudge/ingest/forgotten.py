"""Keeping forgotten runs out of an ingest, by what their tombstones say of them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rejudge.digests import digest_of, id_of
from rejudge.ingest.families import Surveyed
from rejudge.ingest.found import DEFAULT_ARM, FoundExperiment, LeftOut, Planned
from rejudge.ingest.readers import reader_named
from rejudge.ingest.sources import chunks_of, extends
from rejudge.ingest.survey import SurveyedRun
from rejudge.store.database import Database
from rejudge.wording import count


def place_id(slot: str, identity: str | None, files: Iterable[tuple[str, str]], record: str | None) -> str:
    """Tells a run whose trace does not, such as one that printed only `ok`. A manifest outlives its runs' files."""
    return id_of(re.sub(r"#\d+$", "", slot), identity or [sorted(files), record])


def is_later_state(format: str, chunks: Iterable[bytes], size: int, digest: str) -> bool:
    """Of a trace of the same session, whether it carries on from the one of this size and digest."""
    return bool((reader := reader_named(format)) and reader.rewritten) or extends(chunks, size, digest)


class Forgotten:
    def __init__(self, db: Database) -> None:
        self.runs = 0
        """How many were found again."""
        self._marks: set[str] = set()
        self._sessions: dict[str, list[tuple[int, str]]] = {}
        stones = "SELECT source_digest, source_size, session_digest, place_id FROM raw.tombstones"
        for digest, size, session, place in db.rows(stones) if db.has_rows("tombstones") else ():
            self._marks |= {digest, place}
            if digest and session:
                self._sessions.setdefault(session, []).append((size, digest))

    def drop_same(self, surveyed: Sequence[Surveyed]) -> None:
        def is_same(experiment: FoundExperiment, surveyed: SurveyedRun) -> bool:
            run = surveyed.found
            files = [(file.path, file.digest) for file in (run.trace, *run.files) if file]
            place = place_id(run.slot, experiment.identity, files, run.stated.get("record"))
            return not self._marks.isdisjoint((surveyed.trace.files[0].digest, place))

        if self._marks:
            self._drop(surveyed, is_same)

    def drop_grown(self, surveyed: Sequence[Surveyed], readings: Mapping[str, list[dict[str, Any]]]) -> bool:
        """A session that went on after it was forgotten still holds all that it held. Gives whether there was one."""

        def grew(_: FoundExperiment, run: SurveyedRun) -> bool:
            sessions = (reading["session_id"] or "" for reading in readings[run.trace.trace_id])
            earlier = (one for session in sessions for one in self._sessions.get(digest_of(session.encode()), ()))
            return any(is_later_state(run.trace.format, chunks_of(run.trace.files[0]), *one) for one in earlier)

        return bool(self._sessions) and self._drop(surveyed, grew)

    def warnings(self) -> list[str]:
        return [f"Passed over {count(self.runs, 'forgotten trace')}."] * bool(self.runs)

    def _drop(self, surveyed: Sequence[Surveyed], is_forgotten: Callable[[FoundExperiment, SurveyedRun], bool]) -> bool:
        before = self.runs
        for experiment, runs in surveyed:
            kept, planned = [], set()
            for run in runs:
                if not is_forgotten(experiment, run):
                    kept.append(run)
                    continue
                found = run.found
                self.runs += 1
                planned.add(Planned(found.case_id, found.arm or DEFAULT_ARM, found.trial or 1))
                if not (run.trace.files[0].size or found.files or found.stated):
                    # A later run that left nothing would look the same, and must not vanish from the gate.
                    experiment.left_out.append(LeftOut(found.slot, "is empty, as a forgotten run was"))
            if planned:
                runs[:] = kept
                experiment.plan = [one for one in experiment.plan if one not in planned]
                experiment.files = []  # They may quote it.
        return self.runs > before
