"""The methods of `Store` that say which docs and skills are used."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from rejudge.api.core import Core, PathLike, load
from rejudge.api.options import moment
from rejudge.errors import RejudgeError
from rejudge.judges.applying import apply_suite
from rejudge.store.database import Database

if TYPE_CHECKING:
    from rejudge.api.coverage import Coverage


class Covering(Core):
    def coverage(
        self,
        folder: PathLike | None = None,
        *,
        suite: PathLike | None = None,
        since: str | datetime | None = None,
        experiment: str | None = None,
        arm: str | None = None,
        model: str | None = None,
        category: str | None = None,
    ) -> "Coverage":
        """How the stored runs used each doc and skill in `folder`: by default the suite's project, else this folder."""
        from rejudge.api.coverage import Coverage
        from rejudge.metrics.coverage import Among, cover

        if folder is not None and Path(folder).is_file():
            raise RejudgeError(f"{folder} is a file. Give a folder of docs or skills; a suite goes after --suite.")
        among = Among(experiment, arm, model, category, _start(since))
        loaded = load(suite) if suite else None
        with Database(self._folder) as db:
            applied = apply_suite(db, loaded) if loaded else None
            return Coverage(cover(db, Path(folder or (loaded.workdir if loaded else ".")), applied, among))


def _start(since: str | datetime | None) -> datetime | None:
    """A date means its start."""
    try:
        return moment(f"{since}T00:00" if isinstance(since, str) and len(since) == len("2027-01-04") else since)
    except RejudgeError:
        raise RejudgeError(f"--since '{since}' is no time. Write 30d, 12h, 2027-01-04 or 2027-01-04T09:30Z.") from None
