"""What the API gives back."""

from dataclasses import asdict
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click
import pyarrow as pa
from msgspec import Struct

from rejudge.errors import RejudgeError, suggest
from rejudge.masking import masked
from rejudge.store.folder import Folder

if TYPE_CHECKING:
    import polars as pl

    from rejudge.metrics.calibration import Agreement
    from rejudge.metrics.gate import Gate
    from rejudge.metrics.report import Findings
    from rejudge.metrics.run_view import RunView


_WRITERS = {
    "terminal": "terminal",
    "table": "terminal",
    "json": "summary",
    "markdown": "markdown",
    "md": "markdown",
    "junit": "junit",
    "csv": "summary_csv",
}


def frame(rows: Any) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(rows, infer_schema_length=None)


class Report(Struct, frozen=True):
    """One experiment under one suite. Printing it gives the terminal report."""

    findings: "Findings"
    folder: Folder
    """The store, from which a page takes the events that verdicts cite."""

    @property
    def experiment(self) -> str:
        return self.findings.experiment

    @property
    def gate(self) -> "Gate":
        """Its `decision` is pass, fail or inconclusive, and `reasons` says why if it is not pass."""
        return self.findings.gate

    @property
    def exit_status(self) -> int:
        from rejudge.metrics.gate import EXIT_STATUS

        return EXIT_STATUS[self.gate.decision]

    @property
    def judges(self) -> "pl.DataFrame":
        return frame(self.to_dict()["judges"])

    @property
    def cases(self) -> "pl.DataFrame":
        return frame(self.findings.cases)

    @property
    def arms(self) -> "pl.DataFrame":
        """Each arm's score and reliability, and its cost, tokens, time and turns per run and per success."""
        return frame(self.findings.arms)

    @property
    def deltas(self) -> "pl.DataFrame":
        """Each arm less the baseline, for the suite, each case and each judge."""
        return frame(masked([one._asdict() for one in self.findings.deltas.scores]))

    @property
    def problems(self) -> "pl.DataFrame":
        """Verdicts that failed, are missing or are errors, with their reasons."""
        return frame(masked(self.findings.problems))

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        from rejudge.reports.summary import summary

        return summary(self.findings)

    def render(self, format: str = "terminal") -> str:
        """What `--format` prints: terminal, json, csv, markdown, html or junit."""
        if format == "html":
            from rejudge.reports.html import report

            return report.render(self.findings, self.folder)
        if format not in _WRITERS:
            raise RejudgeError(f"There is no report format '{format}'. {suggest(format, [*_WRITERS, 'html'])}")
        return str(import_module(f"rejudge.reports.{_WRITERS[format]}").render(self.findings))

    def __repr__(self) -> str:
        return click.unstyle(self.render())

    def _repr_html_(self) -> str:
        from rejudge.reports.html import display

        return display.report(self.findings, self.folder)


class Run(Struct, frozen=True):
    """One stored run. Printing it gives its transcript."""

    view: "RunView"

    @property
    def events(self) -> "pl.DataFrame":
        return frame(masked(self.view.events))

    @property
    def verdicts(self) -> "pl.DataFrame":
        return frame(masked(self.view.verdicts))

    def to_dict(self) -> dict[str, Any]:
        return dict(masked(asdict(self.view)))

    def __repr__(self) -> str:
        from rejudge.reports import transcript

        return click.unstyle(transcript.render(self.view))

    def _repr_html_(self) -> str:
        from rejudge.reports.html import display

        return display.run(self.view)


class Flips(Struct, frozen=True):
    """Verdicts that changed. Printing it lists them by judge."""

    table: pa.Table

    @property
    def rows(self) -> "pl.DataFrame":
        return frame(self.table)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __repr__(self) -> str:
        from rejudge.reports import history

        return click.unstyle(history.render_flips(self.table))

    def _repr_html_(self) -> str:
        from rejudge.reports.html import display

        return display.flips(self.table)


class Moves(Struct, frozen=True):
    """Cases that moved between two experiments. Printing it lists them, the furthest fallen first."""

    table: pa.Table
    before: str
    after: str

    @property
    def rows(self) -> "pl.DataFrame":
        return frame(self.table)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def render(self) -> str:
        from rejudge.reports import comparison, terminal

        return terminal.laid_out([comparison.moves(self.table, self.before, self.after)])

    def __repr__(self) -> str:
        return click.unstyle(self.render())

    def _repr_html_(self) -> str:
        from rejudge.reports.html import display

        return display.moves(self.table, self.before, self.after)


class Calibration(Struct, frozen=True):
    """An entry for each version of each judge. Printing it gives their confusion matrices."""

    judges: list["Agreement"]

    @property
    def rows(self) -> "pl.DataFrame":
        return frame(self.to_dicts())

    def to_dicts(self) -> list[dict[str, Any]]:
        return list(masked([asdict(agreement) for agreement in self.judges]))

    def __repr__(self) -> str:
        from rejudge.reports import history

        return click.unstyle(history.render_calibration(self.judges))

    def _repr_html_(self) -> str:
        from rejudge.reports.html import display

        return display.calibration(self.judges)
