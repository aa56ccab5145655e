"""Flips and calibration for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

import pyarrow as pa

from rejudge.masking import masked
from rejudge.metrics.calibration import Agreement
from rejudge.reports.text import coloured, dim, heading, one_line, screen_width, table
from rejudge.wording import count, percent

MOST_FLIPS = 20
MOST_DISAGREEMENTS = 5


def render_flips(flips: pa.Table) -> str:
    if not flips.num_rows:
        return "No verdict flipped.\n"
    lines = []
    for judge, group in groupby(flips.to_pylist(), lambda flip: str(flip["judge"])):
        own = list(group)
        moves = Counter(f"{flip['old_status']} -> {flip['new_status']}" for flip in own)
        causes = " and ".join(sorted({cause for flip in own for cause in flip["changed"].split("+")}))
        summary = ", ".join(f"{n:,} {move}" for move, n in moves.most_common())
        cause = "nothing" if causes == "nothing" else f"the {causes}"
        lines.append(
            heading(f"{one_line(judge)}: {count(len(own), 'verdict')} flipped") + f" ({summary}); {cause} changed"
        )
        for flip in masked(own[:MOST_FLIPS]):
            lines += _flip(flip)
        if len(own) > MOST_FLIPS:
            lines.append(dim(f"  and {len(own) - MOST_FLIPS:,} more: `rejudge diff --format csv` lists them all"))
    return "\n".join(lines) + "\n"


def _flip(flip: dict[str, Any]) -> Iterator[str]:
    def verdict(age: str) -> str:
        status, value, data = (flip[f"{age}_{part}"] for part in ("status", "value", "data"))
        return coloured(status if status != "scored" else one_line(data, 30) if data else f"{value:g}", status)

    where = one_line(f"{flip['experiment']}/{flip['case_id']}")
    where += f" {one_line(flip['arm'])}" * (flip["arm"] != "default") + f" trial {flip['trial']}" * (flip["trial"] > 1)
    yield f"  {dim(flip['run_id'][:8])} {where}: {verdict('old')} -> {verdict('new')}"
    for word, reason in (("was", flip["old_reason"]), ("now", flip["new_reason"])):
        if reason:
            yield f"    {dim(word)} {one_line(reason, screen_width() - 8)}"


def render_calibration(agreements: Sequence[Agreement]) -> str:
    plain = masked([asdict(agreement) for agreement in agreements])
    rows = [
        [
            one_line(one["judge"], 50),
            one["judge_version"][:12] + ("" if one["current"] else dim(" earlier")),
            f"{one['n']:,}",
            "-" if one["agreement"] is None else percent(one["agreement"], one["agreement"]),
            "-" if one["kappa"] is None else f"{one['kappa']:.2f}",
            coloured("; ".join(one["flags"]), "error"),
        ]
        for one in plain
    ]
    blocks = [table(["judge", "version", "labels", "agree", "kappa", ""], rows, right={2, 3, 4})]
    blocks += [list(_detail(one)) for one in plain if one["current"] and one["n"]]
    if not any(one["n"] for one in plain):
        blocks.append(["No verdict has a label yet. Add one with: rejudge label RUN JUDGE pass"])
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _detail(one: dict[str, Any]) -> Iterator[str]:
    yield heading(one_line(one["judge"]))
    cells = {(cell["label"], cell["verdict"]): cell["runs"] for cell in one["confusion"]}
    values = sorted({value for pair in cells for value in pair}, key=lambda value: (value != "pass", value))
    header = ["", *(f"judge: {one_line(value, 16)}" for value in values)]
    rows = [[f"  label: {one_line(a, 16)}", *(str(cells.get((a, b), 0)) for b in values)] for a in values]
    yield from table(header, rows, right=range(1, len(header)))
    for row in one["disagreements"][:MOST_DISAGREEMENTS]:
        line = f"{row['case_id']}: labelled {row['label']}, judged {row['verdict']}" + f": {row['reason']}" * bool(
            row["reason"]
        )
        yield f"  {dim(row['run_id'][:8])} {one_line(line, screen_width() - 11)}"
    if (more := len(one["disagreements"]) - MOST_DISAGREEMENTS) > 0:
        yield dim(f"  and {count(more, 'more disagreement')}: --format json lists them all")
