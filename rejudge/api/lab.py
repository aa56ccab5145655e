"""Trying an edited judge on the stored runs. No verdict is recorded, but a model's paid replies are."""

import re
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from threading import RLock

from msgspec.structs import replace

from rejudge.api.core import load
from rejudge.errors import RejudgeError
from rejudge.judges.applying import Applied, apply_suite
from rejudge.judges.definition import ReadyJudge, make_ready
from rejudge.judges.judging import Judged, JudgeOptions, judge_suite
from rejudge.judges.model.asking import Forecast
from rejudge.judges.standing import Rivals, keep_standing
from rejudge.llm import Client, Settings
from rejudge.masking import masked
from rejudge.metrics.flips import keep_earlier
from rejudge.metrics.run_list import Filters, keep_filtered, keep_listed
from rejudge.metrics.trials import Trial, sum_up
from rejudge.schemas.suite import Judge, Suite
from rejudge.store.database import Database
from rejudge.store.folder import Folder


@dataclass(frozen=True)
class Source:
    """The part of a judge that can be edited."""

    key: str
    """Its key in the suite's file: sql, prompt or llm_rubric."""
    text: str
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """What each mask in the text stands for."""

    def with_masks(self) -> "Source":
        """They are numbered, so that each still means its secret wherever an edit moves it."""
        first, *rest = re.split(r"\[masked:(\w[\w-]*)]", masked(self.text))
        masks, between = [f"[masked:{kind} #{at}]" for at, kind in enumerate(rest[::2], 1)], rest[1::2]
        hidden = re.fullmatch("(.*?)".join(map(re.escape, [first, *between])), self.text, re.DOTALL)
        text = first + "".join(mask + after for mask, after in zip(masks, between, strict=True))
        return Source(self.key, text, dict(zip(masks, hidden.groups(), strict=True)) if hidden else {})

    def unmasked(self, edit: str) -> str:
        for mask, secret in self.secrets.items():
            edit = edit.replace(mask, secret)
        return edit


class Lab:
    def __init__(self, folder: Folder, stored: Suite) -> None:
        """`stored` is the suite as the store recalls it. Judges run as its file defines them."""
        path = next((one for one in (stored.path, Path(stored.id)) if one.exists()), None)
        if path is None:
            raise RejudgeError(f"The suite's file, {stored.path}, is gone. Start `rejudge ui` in the suite's project.")
        self._path, self._read_at = path, path.stat().st_mtime_ns
        self.db = Database(folder)
        self.db.rehearsing = True
        self._lock = RLock()
        self._tried: str | None = None
        keep_earlier(self.db, stored.id)
        self._applied = apply_suite(self.db, replace(load(path), id=stored.id, has_own_id=True))
        self._rivals = Rivals(self._applied.suite.defaults.baseline)
        keep_standing(self.db, self._applied, self._rivals)
        keep_listed(self.db, of_suite=True)
        self.db.keep("every_run", "FROM suite_runs")
        self.db.rows("DROP VIEW suite_runs")
        editable = [one for one in self._applied.judges if _source(one)]
        names = [one.name for one in editable]
        # Judges of different cases may share a name.
        self.judges = {
            one.name + f" ({', '.join(one.spec.cases or ())})" * (names.count(one.name) > 1): one for one in editable
        }

    @property
    def is_outdated(self) -> bool:
        return not self._path.exists() or self._path.stat().st_mtime_ns != self._read_at

    def source(self, judge: str) -> Source:
        source = _source(self.judges[judge])
        assert source is not None
        return source.with_masks()

    def as_yaml(self, judge: str, text: str) -> str:
        """The edited judge, as an entry of `judges:`, with its secrets masked."""
        from ruamel.yaml import YAML
        from ruamel.yaml.scalarstring import LiteralScalarString

        entry = masked(self._edited(judge, text).model_dump(mode="json", by_alias=True, exclude_defaults=True))
        entry[self.source(judge).key] = LiteralScalarString(entry.pop(self.source(judge).key, ""))
        YAML().dump([entry], written := StringIO())
        return written.getvalue()

    def forecast(self, judge: str, text: str, filters: Filters) -> Forecast:
        """The model calls that `trial` would make for a rubric. An error if their price is unknown."""
        with self._lock:
            self._narrow(filters)
            forecast = self._judge(self._alone(judge, text), 0, dry_run=True).forecast
            assert forecast is not None
            if forecast.most.calls and forecast.most.most_usd is None:
                raise RejudgeError(
                    f"The lab cannot show or cap what this would cost: {forecast.most.reason}. "
                    "To try the edit anyway, put it in the suite and run: rejudge judge SUITE --try"
                )
            return forecast

    def trial(self, judge: str, text: str, filters: Filters, max_cost: float = 0) -> Trial:
        """A query judges every run once, whatever the filters. A model is asked about the filtered runs only."""
        with self._lock:
            db, applied = self.db, self._alone(judge, text)
            [ready] = applied.judges
            if self._tried != ready.version:
                self._narrow(Filters() if ready.sql else filters)
                self._judge(applied, max_cost)
                keep_standing(db, applied, self._rivals)
                db.keep("tried", "FROM standing")
                self._tried = ready.version if ready.sql else None
            keep_filtered(db, filters)
            db.keep("standing", "FROM tried SEMI JOIN filtered USING (run_id)")
            return sum_up(db, applied.suite.id)

    def _narrow(self, filters: Filters) -> None:
        self._tried = None
        keep_filtered(self.db, filters)
        self.db.keep("suite_runs", "FROM every_run SEMI JOIN filtered USING (run_id)")

    def _edited(self, judge: str, text: str) -> Judge:
        if not text.strip():
            raise RejudgeError("The judge is empty.")
        source = self.source(judge)
        changes = {"builtin": None, "prompt_file": None, "recorded_as": None, source.key: source.unmasked(text)}
        return self.judges[judge].spec.model_copy(update=changes)

    def _alone(self, judge: str, text: str) -> Applied:
        suite = replace(self._applied.suite, judges=(self._edited(judge, text),))
        return replace(self._applied, suite=suite, judges=make_ready(suite)[:1])

    def _judge(self, applied: Applied, max_cost: float, dry_run: bool = False) -> Judged:
        self.db.unstage("verdicts")
        client = Client(self.db.folder, Settings(max_cost))
        return judge_suite(self.db, applied, client, JudgeOptions(dry_run=dry_run, rivals=self._rivals))


def _source(judge: ReadyJudge) -> Source | None:
    spec = judge.spec
    if judge.engine == "sql" and judge.sql and not judge.is_leak_check:
        return Source("sql", judge.sql)
    if spec.kind != "prompt":
        return None
    if spec.llm_rubric or spec.prompt:
        return Source("llm_rubric" if spec.llm_rubric else "prompt", spec.llm_rubric or spec.prompt or "")
    files = (place / (spec.prompt_file or "") for place in judge.import_path)
    return next((Source("prompt", file.read_text("utf-8-sig", "replace")) for file in files if file.is_file()), None)
