"""Coverage as HTML: the docs tree, the docs that agents miss, and the paths that they take."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from rejudge.masking import masked
from rejudge.metrics.coverage import Covered
from rejudge.reports.coverage import USE_WORDS
from rejudge.reports.html.elements import (
    Element,
    Linker,
    Name,
    Node,
    badge,
    dim,
    el,
    link,
    note,
    section,
    table,
)
from rejudge.wording import count

MOST_FILES, MOST_ROWS = 600, 12
_OPEN_UP_TO = 60
_TONES = {"read": "pass", "preloaded": "pass", "searched": "inconclusive", "never": "fail", "unrecorded": "plain"}
_GONE = badge("error", "no such file")

Row = dict[str, Any]


def overview(covered: Covered) -> Element:
    uses = Counter(doc["use"] for doc in covered.docs.select(["use", "exists"]).to_pylist() if doc["exists"])
    effort = covered.effort
    steps = "" if effort.steps is None else f", after a median of {effort.steps:g} tool calls"
    return el(
        "div.banner.plain",
        el(
            "h1",
            el("b", count(uses.total(), "file")),
            f" of docs and skills in {covered.root.name}, over {count(covered.runs, 'run')}",
        ),
        el("p", _counted(uses) if covered.runs else "No run counts for this folder."),
        el("p", f"{effort.found_runs:,} of {count(effort.runs, 'run')} found an expected doc{steps}.")
        if effort.runs
        else None,
        (el("p.dim", _without_flags(line)) for line in covered.notes),
    )


def _without_flags(line: str) -> str:
    """Notes are worded for the terminal."""
    return line.replace("with --arm ", "by choosing the arm ").replace(
        "--experiment takes", "Choosing their experiment takes"
    )


def tree(covered: Covered) -> Element:
    # Masked before it is split, since a secret may hold a slash.
    docs = sorted(masked(covered.docs.slice(0, MOST_FILES).to_pylist()), key=lambda doc: doc["path"].split("/"))
    if not docs:
        return section("Docs", about="This folder has no docs or skills. Start `rejudge ui` in the agent's project.")
    more = covered.docs.num_rows - len(docs)
    return section(
        "Docs",
        el("div.tree", _branch(docs, 0, covered.runs, len(docs) <= _OPEN_UP_TO)),
        note(f"{more:,} less used files are left out: rejudge coverage --list docs") if more else None,
        about="Each file's fullest use, and the runs that used it.",
    )


def _branch(docs: Sequence[Row], depth: int, runs: int, opened: bool) -> Iterator[Node]:
    def folder_of(doc: Row) -> str | None:
        *folders, _ = doc["path"].split("/")
        return folders[depth] if depth < len(folders) else None

    for folder, group in groupby(sorted(docs, key=lambda doc: folder_of(doc) is None), folder_of):
        inside = list(group)
        if folder is None:
            yield [_leaf(doc, runs) for doc in inside]
            continue
        uses = None if opened else _counted(Counter(doc["use"] for doc in inside))
        summary = el("summary", el("b", f"{folder}/ "), uses)
        yield el(
            "details", summary, el("div.branch", _branch(inside, depth + 1, runs, opened)), open=opened or not depth
        )


def _leaf(doc: Row, runs: int) -> Element:
    use = badge(_TONES[doc["use"]], USE_WORDS[doc["use"]])
    expected = dim(f" expected by {count(doc['cases'], 'case')}") if doc["cases"] else None
    last = f"Last used on {doc['last_used']:%Y-%m-%d}" if doc["last_used"] else None
    name = el("span", doc["path"].rpartition("/")[2], expected, None if doc["exists"] else [" ", _GONE])
    return el("div.leaf", name, el("span", use), el("span", _bar(doc["runs"], runs, _TONES[doc["use"]])), title=last)


def _counted(uses: Counter[str]) -> Node:
    return [badge(_TONES[use], f"{uses[use]:,} {words}") for use, words in USE_WORDS.items() if uses[use]]


def _bar(runs: int, of: int, tone: str = "pass") -> Node:
    return [el(f"span.bar.{tone}", style=f"width: {max(2, 70 * runs // max(of, 1))}px"), f"{runs:,}"] if runs else None


def missed(covered: Covered, linker: Linker) -> Element:
    rows: list[list[Node]] = [
        [
            [Name(row["path"], 120), None if row["exists"] else [" ", _GONE]],
            f"{row['missed_runs']:,} of {row['runs']:,}",
            [el("div", Name(one["path"], 120), dim(f" {one['runs']:,}")) for one in row["instead"][:3]]
            or dim("nothing"),
            [
                [el("div", link(linker("runs", case=case), Name(case, 60))) for case in row["cases"][:3]],
                dim(f"and {len(row['cases']) - 3:,} more") if len(row["cases"]) > 3 else None,
            ],
        ]
        for row in covered.missed.slice(0, MOST_ROWS).to_pylist()
    ]
    if not rows:
        nothing = (
            "No run missed an expected doc." if covered.effort.runs else "No case of these runs has `expected_files`."
        )
        return section("Missed docs", about=nothing)
    header = ["Expected", "Missed in", "Read instead", "Cases"]
    return section("Missed docs", table(header, rows, right={1}), _rest(covered.missed.num_rows, "missed"))


def paths(covered: Covered) -> Element:
    uncounted = "none expected, or unfinished" if covered.effort.runs else "none expected"
    rows = [
        [
            [[dim(" → ") if at else None, Name(doc, 80)] for at, doc in enumerate(row["route"])] or dim("read no doc"),
            _bar(row["runs"], covered.runs, "plain"),
            dim(uncounted) if row["found_runs"] is None else f"{row['found_runs']:,} of {row['runs']:,}",
        ]
        for row in covered.paths.slice(0, MOST_ROWS).to_pylist()
    ]
    listed = table(["First docs, in the order read", "Runs", "Found an expected doc"], rows, right={2})
    return section(
        "Paths", listed if rows else note("No run records its tool calls."), _rest(covered.paths.num_rows, "paths")
    )


def _rest(rows: int, name: str) -> Node:
    return note(f"And {rows - MOST_ROWS:,} more: rejudge coverage --list {name}") if rows > MOST_ROWS else None
