"""Coverage for a terminal: the answer first, then a few rows of each table."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any

from rejudge.masking import masked
from rejudge.metrics.coverage import Covered
from rejudge.metrics.coverage.sources import Sources
from rejudge.reports.text import heading, one_line, table, wrapped
from rejudge.wording import count, some

MOST_ROWS = 12
USE_WORDS = {
    "read": "read",
    "preloaded": "preloaded",
    "searched": "only searched",
    "never": "never used",
    "unrecorded": "unknown",
}

Row = dict[str, Any]


def render(covered: Covered) -> str:
    docs, skills, missed, triggers = (
        masked(rows.to_pylist()) for rows in (covered.docs, covered.skills, covered.missed, covered.triggers)
    )
    sections = (
        _summary(covered, docs, skills),
        _gone(docs, masked(covered.cases.to_pylist())),
        _missed(missed),
        _triggers(triggers if _shows_use(covered) else []),
        _used(docs, covered.suite is not None),
        _skills(skills),
        _unused(docs, skills, covered),
        (_line(masked(note)) for note in covered.notes),
    )
    return "\n\n".join(text for section in sections if (text := "\n".join(section))) + "\n"


def _shows_use(covered: Covered) -> bool:
    """Only a run that records its tool calls has a path. With none, nothing can be said to be unused."""
    return bool(covered.paths.num_rows) or any(covered.skills["runs"].to_pylist())


def _summary(covered: Covered, docs: list[Row], skills: list[Row]) -> Iterator[str]:
    days = " to ".join(dict.fromkeys(map(_day, (covered.first_run, covered.last_run))))
    runs = count(covered.runs, "run") + f" of {covered.suite}" * bool(covered.suite) + f", {days}" * bool(days)
    yield heading(one_line(masked(f"Coverage of {covered.root.name}: {runs}")))
    present = [row for row in docs if row["exists"] and row["kind"] != "skill"]
    uses = Counter(row["use"] for row in present)
    parts = ", ".join(f"{uses[use]:,} {words}" for use, words in USE_WORDS.items() if uses[use])
    yield _line(count(len(present), "doc") + f": {parts}" * bool(parts and _shows_use(covered)) + ".")
    if own := [row for row in skills if row["path"]]:
        used = sum(row["runs"] > 0 for row in own)
        split = f": {used:,} used, {len(own) - used:,} never" * _shows_use(covered)
        yield _line(f"{count(len(own), 'skill')}{split}.")
    if expected := sum(bool(row["cases"]) for row in docs):
        untested = f", which leaves {count(len(covered.untested), 'doc')} untested" * bool(covered.untested)
        yield _line(f"Cases expect {count(expected, 'file')}{untested}.")
    if (effort := covered.effort).runs:
        tokens = "" if effort.tokens is None else f" and {effort.tokens:,.0f} tokens"
        cost = (
            f", the first after a median {effort.steps:g} tool call{'s' * (effort.steps != 1)}{tokens}"
            if effort.found_runs
            else ""
        )
        yield _line(f"{effort.found_runs:,} of {count(effort.runs, 'run')} found an expected file{cost}.")
    if covered.sources.compiled < covered.sources.intended:
        yield _line(_sources(covered.sources))


def _sources(sources: Sources) -> str:
    rest = [f"{files:,} {format}" for format, files in sources.unsupported_formats.items()]
    rest += [f"{sources.supported - sources.compiled:,} empty"] * (sources.supported > sources.compiled)
    share = f"{sources.compiled:,} of {count(sources.intended, 'file')} are Markdown with text"
    return f"Source coverage ({sources.severity}): {share}; {', '.join(rest)}."


def _gone(docs: list[Row], cases: list[Row]) -> Iterator[str]:
    rows = [
        [_cell(row["path"]), _cell(some(case["case_id"] for case in cases if row["path"] in case["expected"]))]
        for row in docs
        if row["cases"] and not row["exists"]
    ]
    return _section("Expected, but there is no such file", ["file", "cases"], rows, "docs")


def _missed(missed: list[Row]) -> Iterator[str]:
    def instead(row: Row) -> str:
        return ", ".join(f"{other['path']} ({other['runs']:,})" for other in row["instead"][:2]) or "no other file"

    rows = [[_cell(row["path"]), f"{row['missed_runs']:,} of {row['runs']:,}", _cell(instead(row))] for row in missed]
    return _section("Expected, but missed", ["file", "runs", "read instead"], rows, "missed", {1})


def _triggers(triggers: list[Row]) -> Iterator[str]:
    def rate(row: Row, name: str, wrong: str) -> str:
        if row[name] is None:
            return "-"
        ends = f"[{row[f'{name}_low']:.2f}, {row[f'{name}_high']:.2f}]"
        return f"{row[name]:.2f} {ends} {row['fired']:,}/{row['fired'] + row[wrong]:,}"

    def remark(row: Row) -> str:
        faults = [f"{verb} {some(row[f'{verb}_cases'], 2)}" for verb in ("missed", "misfired") if row[verb]]
        return "; ".join(filter(None, (*faults, row["reason"])))

    rows = [
        [_cell(row["skill"]), rate(row, "recall", "missed"), rate(row, "precision", "misfired"), _cell(remark(row))]
        for row in triggers
    ]
    return _section("Skill triggering", ["skill", "recall", "precision", ""], rows, "triggers")


def _used(docs: list[Row], has_suite: bool) -> Iterator[str]:
    columns = {"runs": "runs", "read": "read_runs", "only searched": "searched_runs", "preloaded": "preloaded_runs"}
    columns |= {"cases": "cases"} if has_suite else {}
    rows = [
        [_cell(row["path"]), *(f"{row[key]:,}" for key in columns.values()), _day(row["last_used"])]
        for row in docs
        if row["runs"] and row["kind"] != "skill"
    ]
    return _section("Docs used", ["file", *columns, "last used"], rows, "docs", range(1, len(columns) + 1))


def _skills(skills: list[Row]) -> Iterator[str]:
    rows = [
        [_cell(row["skill"]), f"{row['runs']:,}", _day(row["last_used"]), _cell(row["path"] or "not in this folder")]
        for row in skills
        if row["runs"]
    ]
    return _section("Skills used", ["skill", "runs", "last used", "file"], rows, "skills", {1})


def _unused(docs: list[Row], skills: list[Row], covered: Covered) -> Iterator[str]:
    if not _shows_use(covered):
        return
    paths = {
        use: [row["path"] for row in docs if row["use"] == use and row["exists"] and row["kind"] != "skill"]
        for use in USE_WORDS
    }
    lists = {
        "Skills never used": ([row["skill"] for row in skills if not row["runs"]], "skills"),
        "Docs never used": (paths["never"], "docs"),
        "Docs that no case expects": (covered.untested if covered.cases.num_rows else [], "docs"),
        "Unknown, since agents load them with no tool call": (paths["unrecorded"], "docs"),
    }
    for title, (names, whole) in lists.items():
        if names:
            yield heading(title)
            yield _line(masked(some(names, MOST_ROWS)) + f": --list {whole}" * (len(names) > MOST_ROWS))


def _section(
    title: str, header: list[str], rows: list[list[str]], whole: str, right: Collection[int] = ()
) -> Iterator[str]:
    if rows:
        yield heading(title)
        yield from (f"  {line}" for line in table(header, rows[:MOST_ROWS], right))
    if len(rows) > MOST_ROWS:
        yield f"  and {len(rows) - MOST_ROWS:,} more: --list {whole}"


def _line(text: str) -> str:
    return wrapped(one_line(text), rest="  ")


def _cell(text: str) -> str:
    return one_line(text, 90)


def _day(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d}" if moment else ""
