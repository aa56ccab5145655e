"""Holds what a command line should have printed against what it did print."""

import re
from collections import Counter

import msgspec

from rejudge.ingest.access.grep_output import Search, search_rows
from rejudge.ingest.access.output import Output
from rejudge.ingest.access.paths import UNKNOWN, Project, Row, could_expand_to, known_part

NO, MAYBE, YES = range(3)

# Each search scans its stretch of the output anew, so their total is capped.
_MAX_SCANNED = 2_000_000
_HEADER = re.compile(r"^==> (.{1,1024}) <==$", re.MULTILINE)


class Effect(msgspec.Struct, gc=False, eq=False):
    """One thing a command did: an operation on `word`, an `echo` of it, or `other` output."""

    op: str
    word: str
    cwd: str | None
    happened: int
    program: str = ""
    search: Search | None = None
    headed: bool = False
    """The file's lines follow a `==> name <==` header."""
    unless: str | None = None
    """What `|| echo` prints if this fails."""


def judge(effects: list[Effect], printed: list[Effect], output: Output, project: Project) -> list[Row]:
    """Rows for `effects`, of which `printed` (with echoes and other output) went to the agent, in that order."""
    rows: list[Row] = []
    shares = None
    scanned = 0
    for effect in effects:
        if effect.unless and f"\n{effect.unless}\n" in f"\n{output.text}\n":
            effect.happened = NO
        if effect.op in ("list", "write"):
            ok = output.ran and effect.happened > (MAYBE if output.failed else NO)
            word = known_part(effect.word) if effect.op == "list" else effect.word
            rows.append((project.resolve(word, effect.cwd), effect.op, ok and not output.complains_of(word)))
            continue
        if shares is None:
            shares = _shares(printed, output)
        text, alone = shares.get(effect, ("", False))
        if effect.search or effect.headed:
            scanned += len(text)
            text = "" if effect.happened == NO or scanned > _MAX_SCANNED else text
        if effect.search:
            unsure = effect.happened == MAYBE and not alone and not effect.search.pattern
            for path, op, ok in search_rows(effect.search, "" if unsure else text, project, effect.cwd, alone=alone):
                rows.append((path, op, ok and not _refused(effect.search, output)))
        else:
            rows += _read_rows(effect, text, alone, output, project)
    return rows


def _refused(search: Search, output: Output) -> bool:
    return len(search.targets) == 1 and output.complains_of(search.targets[0])


def _read_rows(effect: Effect, text: str, alone: bool, output: Output, project: Project) -> list[Row]:
    word = effect.word
    if effect.headed:
        parts = _HEADER.split(text)
        names = [name for name, lines in zip(parts[1::2], parts[2::2], strict=True) if lines.strip()]
        if UNKNOWN in word:
            return [(project.resolve(name, effect.cwd), "read", True) for name in names if could_expand_to(word, name)]
        path = project.resolve(word, effect.cwd)
        return [(path, "read", any(project.resolve(name, effect.cwd) == path for name in names))]
    ok = effect.happened > (NO if alone else MAYBE) and bool(text.strip()) and not output.complains_of(word)
    return [(project.resolve(word, effect.cwd), "read", ok)]


def _shares(printed: list[Effect], output: Output) -> dict[Effect, tuple[str, bool]]:
    """Each effect's stretch of the output, and whether it has that to itself. Echoed lines mark the boundaries."""
    if len(printed) == 1:
        return {printed[0]: (output.text, True)}
    text = output.text + "\n"
    echoes = Counter(effect.word for effect in printed if effect.op == "echo")
    stretches: list[tuple[list[Effect], str]] = []
    writers: list[Effect] = []
    start, reached = 0, True
    for effect in printed:
        if effect.op != "echo":
            if reached and effect.happened != NO and not output.complains_of(effect.word):
                writers.append(effect)
        elif effect.word and effect.happened != NO:
            marker = effect.word + "\n"
            end = text.find(marker, start)
            if end < 0:
                reached = reached and effect.happened != YES
            # A marker that a file holds too, such as `---`, marks nothing.
            elif text.count(marker) <= echoes[effect.word] and (effect.happened == YES or text[end - 1] == "\n"):
                stretches.append((writers, text[start:end]))
                writers, start, reached = [], end + len(marker), True
    stretches.append((writers[:1] if output.cut_short else writers, text[start:]))
    shares = {}
    for writers, stretch in stretches:
        if echoes and all(line in echoes for line in stretch.split("\n") if line):
            continue
        shares.update(dict.fromkeys(writers, (stretch, len(writers) == 1)))
    return shares
