"""The methods of `Store` that look after a store, and keep it up to date."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from rejudge.api.core import Core, PathLike
from rejudge.api.options import Ingesting
from rejudge.errors import RejudgeError
from rejudge.ingest.sources import ChangingError
from rejudge.store.folder import is_url
from rejudge.store.segments import OvertakenError
from rejudge.workers import running_on

if TYPE_CHECKING:
    from rejudge.ingest.pipeline import Ingested
    from rejudge.upkeep.compact import Compacted
    from rejudge.upkeep.export import Exported
    from rejudge.upkeep.forget import Forgotten
    from rejudge.upkeep.merge import Merged
    from rejudge.upkeep.rebuild import Rebuilt
    from rejudge.upkeep.verify import Verified

Names = str | Sequence[str]
_PASSING = (ChangingError, OvertakenError, FileNotFoundError)


class Upkeep(Core):
    def watch(
        self, *paths: PathLike, suite: PathLike | None = None, **given: Unpack[Ingesting]
    ) -> Iterator["Ingested"]:
        """Ingest now, and again whenever files under `paths` change. Until there are runs, it waits for them."""
        from rejudge.ingest.archives import STDIN
        from rejudge.ingest.pipeline import Ingested
        from rejudge.ingest.watching import changes

        if STDIN in (watched := [os.fspath(path) for path in paths]):
            raise RejudgeError("Standard input cannot be watched. Give a file or a folder.")
        if any(map(is_url, watched)):
            raise RejudgeError("A URL cannot be watched. Ingest it again when there are new runs.")
        for _ in changes(watched, str(self.path)):
            try:
                yield self.ingest(*watched, suite=suite, **given)
            except (RejudgeError, FileNotFoundError) as error:
                if not isinstance(error, _PASSING) and not str(error).startswith("No runs found"):
                    raise
                yield Ingested(warnings=[str(error).partition("\n")[0]])

    def verify(self, *, drop_damaged: bool = False) -> "Verified":
        """Check every file against its checksum. Each of the result's `problems` names the runs that it touches."""
        from rejudge.upkeep.verify import verify

        return verify(self._folder, drop_damaged)

    def compact(self) -> "Compacted":
        """Merge small segments, and delete the files that nothing needs. No row changes."""
        from rejudge.upkeep.compact import compact

        return compact(self._folder)

    def rebuild(self, *, engine: str | None = None) -> "Rebuilt":
        """Read every stored trace again, and replace the tables that are made from them."""
        from rejudge.upkeep.rebuild import rebuild

        with running_on(engine):
            return rebuild(self._folder)

    def merge(self, *stores: PathLike, experiment: str | None = None) -> "Merged":
        """Add all that other stores hold. With `experiment`, the runs that they bring also form one of that name."""
        from rejudge.upkeep.merge import merge

        return merge(self._folder, [os.fspath(store) for store in stores], experiment)

    def export(
        self, to: PathLike, *, format: str = "original", run: Names = (), experiment: Names = (), exact: bool = False
    ) -> "Exported":
        """Write runs to a new folder, as `original`, `parquet`, `jsonl` or `atif`. Masked, unless `exact`."""
        from rejudge.upkeep.export import export

        return export(self._folder, Path(to), format, _listed(run), _listed(experiment), exact)

    def forget(self, *runs: str, experiment: Names = (), with_shared: bool = False) -> "Forgotten":
        """Take runs off the disk for good, by id. It refuses if others hold the same trace, unless `with_shared`."""
        from rejudge.upkeep.forget import forget

        return forget(self._folder, runs, _listed(experiment), with_shared)


def _listed(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
