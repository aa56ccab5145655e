"""One run as HTML: what it was, its verdicts, its files, and its events with subagents nested."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rejudge.masking import masked
from rejudge.metrics.run_view import RunView
from rejudge.reports.html.elements import Clipped, Element, Node, badge, dim, el, link, note, section
from rejudge.reports.transcript import WORST_FIRST, facts, is_quiet, speaker
from rejudge.wording import count

MOST_STEPS = 1500
_CHARACTERS = 800_000
"""Shared out among a run's events, so that the longest run still makes a page that a browser can show."""
_DEEPEST = 6
_TELLING_ARGUMENTS = ("command", "pattern", "file_path", "path", "skill", "description", "query", "url")

Event = dict[str, Any]


@dataclass
class _Step:
    event: Event
    depth: int
    result: Event | None = None
    children: list["_Step"] = field(default_factory=list)


def heading(view: RunView, task: str | None = None) -> Element:
    run = view.run
    arm = f"{run['arm']}, " * (run["arm"] != "default")
    return el(
        "header",
        el("h1", run["case_id"], dim(f"  {arm}trial {run['trial']}, in {run['experiment']}")),
        el("p", " · ".join(facts(run)), dim(" · ", el("code", run["run_id"][:10], title=run["source_path"]))),
        el("p.prose-text", dim("Task: "), Clipped(task, 1500, as_line=False)) if task else None,
        note(f"{count(run['bad_lines'], 'line')} could not be read: {run['damage']}") if run["damage"] else None,
    )


def verdicts(view: RunView, labelling: Mapping[str, Node] | None = None) -> Element:
    """`labelling` has, for each judge, the controls to show beside its verdict."""

    def verdict(one: Event) -> Element:
        jumps: Node = [[" ", link(f"#{_anchor(view, seq)}", f"event {seq} ↓")] for seq in (one["evidence"] or ())[:12]]
        name = [badge(one["status"], value_of(one["status"], one["value"], one["data"])), el("b", one["judge"])]
        caveat = el("div.toned.inconclusive", "But ", Clipped(one["caveat"], 300)) if one.get("caveat") else None
        said = el("div", name, " ", Clipped(one["reason"] or "", 1200), jumps, caveat)
        return el("div.verdict", said, (labelling or {}).get(one["judge"]))

    if not view.verdicts:
        return section("Verdicts", about="No judge has judged this run. Judge it with `rejudge score SUITE PATH`.")
    worst_first = sorted(view.verdicts, key=lambda one: WORST_FIRST.index(one["status"]))
    about = "The buttons record your own verdict, which the judge lab compares judges with." if labelling else None
    return section("Verdicts", map(verdict, worst_first), about=about)


def value_of(status: str, value: float | None, data: str | None) -> Node:
    if status != "scored":
        return status
    return Clipped((data or "").strip('"'), 40) if value is None else f"{value:g}"


def files(view: RunView, texts: Mapping[str, str]) -> Element | None:
    """`texts` has the contents of those that can be shown."""

    def file(path: str, size: int) -> Element:
        name = [el("code", path), dim(f"  {count(size, 'byte')}")]
        if path not in texts:
            return el("p", name)
        return el("details.file", el("summary", name), el("pre", Clipped(texts[path], 20_000, as_line=False)))

    shown = [file(one["path"], one["size"]) for one in view.artifacts[:200]]
    more = note(f"And {len(view.artifacts) - len(shown):,} more.") if len(view.artifacts) > len(shown) else None
    return section("Output files", shown, more) if shown else None


def events(view: RunView) -> Element:
    cited: dict[int, list[Event]] = {}
    for verdict in sorted(view.verdicts, key=lambda one: WORST_FIRST.index(one["status"])):
        for seq in verdict["evidence"] or ():
            cited.setdefault(seq, []).append(verdict)
    results = {event["result_seq"] for event in view.events}
    steps = [one for one in view.events if one["seq"] not in results and (one["seq"] in cited or not is_quiet(one))]
    kept = [one for at, one in enumerate(steps) if at < MOST_STEPS or cited.keys() & {one["seq"], one["result_seq"]}]
    writer = _Writer(view, cited, max(200, min(8000, _CHARACTERS // max(len(kept), 1))))
    left_out = f"{count(len(steps) - len(kept), 'later step')} left out: rejudge show --full {view.run['run_id'][:8]}"
    return section(
        "Transcript",
        [writer.step(step) for step in _nested(kept, view.events)] or note("The trace has no events."),
        note(left_out) if len(kept) < len(steps) else None,
    )


def _nested(steps: Sequence[Event], every: Sequence[Event]) -> list[_Step]:
    """A subagent's id is that of the call that started it. Where it is not, its steps stay where they came."""
    by_seq = {event["seq"]: event for event in every}
    top: list[_Step] = []
    calls: dict[str, _Step] = {}
    for event in steps:
        parent = calls.get(event["agent_id"])
        step = _Step(event, parent.depth + 1 if parent else 0, by_seq.get(event["result_seq"]))
        (parent.children if parent else top).append(step)
        if event["call_id"] and step.depth < _DEEPEST:
            calls[event["call_id"]] = step
    return top


def _anchor(view: RunView, seq: int) -> str:
    return f"event-{view.run['run_id'][:10]}-{seq}"


@dataclass(frozen=True)
class _Writer:
    view: RunView
    cited: Mapping[int, list[Event]]
    most: int

    def step(self, step: _Step) -> Element:
        event = step.event
        citing = [one for part in (event, step.result) if part for one in self.cited.get(part["seq"], ())]
        marks = {one["judge"]: badge(one["status"], one["judge"]) for one in citing}
        tone = "" if not citing else ".cited.fail" if any(one["status"] == "fail" for one in citing) else ".cited.plain"
        body = self._call(step, list(marks.values())) if event["kind"] == "tool_call" else self._said(event, marks)
        return el(f"div.step{tone}", el("span.seq", str(event["seq"])), el("div", body), id=self._id(event))

    def _id(self, event: Event) -> str:
        return _anchor(self.view, event["seq"])

    def _text(self, text: str | None) -> Clipped:
        return Clipped(text or "", self.most, as_line=False)

    def _said(self, event: Event, marks: Mapping[str, Node]) -> Node:
        who: Node = [el("b.speaker", speaker(event, None)), list(marks.values())]
        if event["kind"] == "thinking":
            summary = el("summary", who, dim(Clipped(event["text"] or "", 110)))
            return el("details", summary, el("div.prose-text.dim", self._text(event["text"])), open=bool(marks))
        if event["kind"] == "result":
            return [who, dim(self._text(event["text"]))]
        return [who, el("div.prose-text", self._text(event["text"]))]

    def _call(self, step: _Step, marks: Sequence[Node]) -> Iterator[Node]:
        call, result = step.event, step.result
        gist, arguments = _arguments(call["text"] or "")
        if folder := (self.view.run["cwd"] or "").rstrip("/"):
            gist = gist.replace(f"{folder}/", "")
        trouble = "denied" if call["denied"] else "error" if call["is_error"] else None if result else "no result"
        stray = dim("subagent  ") if call["agent_id"] and not step.depth else None
        summary = [
            stray,
            el("b", call["tool"]),
            el("code", Clipped(gist, 140)),
            " ",
            trouble and badge("error", trouble),
        ]
        yield el(
            "details",
            el("summary", summary, marks),
            el("pre", self._text(arguments)),
            result and el("pre", self._text(result["text"]) if result["text"] else dim("empty"), id=self._id(result)),
            open=bool(marks),
        )
        if step.children:
            about = el("summary.dim", f"Subagent: {count(len(step.children), 'step')}")
            yield el("details", about, el("div.nested", map(self.step, step.children)), open=True)


def _arguments(as_json: str) -> tuple[str, str]:
    """The argument that says most about a call, and all of them, a line each."""
    # Masked first, since some secrets are known by the key before them.
    text = masked(as_json)
    with suppress(ValueError, RecursionError):
        if isinstance(given := json.loads(text), dict):
            plain = {
                key: one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for key, one in given.items()
            }
            gist = next((plain[key] for key in _TELLING_ARGUMENTS if key in plain), text)
            return gist, "\n".join(f"{key}: {one}" for key, one in plain.items()) or text
    return text, text
