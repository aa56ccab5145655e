"""Which docs the runs of each case read."""

import altair as alt

from rejudge.metrics.grids import HeatMap
from rejudge.reports.charts.style import BLUE, ORANGE, Chart, base, in_order
from rejudge.wording import count


def heat_map(heat: HeatMap) -> Chart | None:
    if not heat.cells:
        return None
    cells = base(
        cell
        | {
            "text": f"{cell['seen_runs']}/{cell['runs']}" if cell["runs"] else "no run",
            "about": f"{cell['case_id']}: {cell['seen_runs']} of {count(cell['runs'], 'run')} read {cell['path']}",
        }
        for cell in heat.cells
    ).encode(
        x=alt.X(
            "path:N",
            title="Doc",
            scale=in_order(heat.docs, padding=0.08),
            axis=alt.Axis(labelAngle=-35, labelExpr="truncate(datum.label, 34, 'left')"),
        ),
        y=alt.Y("case_id:N", title="Case", scale=in_order(heat.cases, padding=0.14)),
    )
    shade = alt.Opacity("share:Q", scale=alt.Scale(domain=[0, 1], range=[0.04, 0.75]), legend=None)
    expected = cells.transform_filter(alt.datum.expected)
    shown = (
        f"{len(heat.cases):,} of {count(heat.all_cases, 'case')}, {len(heat.docs):,} of {count(heat.all_docs, 'doc')}"
    )
    return alt.layer(
        cells.mark_rect(color=BLUE, cornerRadius=3).encode(opacity=shade),
        expected.mark_rect(fill=None, stroke=ORANGE, strokeWidth=2, cornerRadius=3),
        cells.mark_text(fontSize=11).encode(text="text:N"),
    ).properties(
        width=alt.Step(max(40, min(76, 820 // len(heat.docs)))),
        height=alt.Step(30),
        title=alt.Title(
            "How many of each case's runs read each doc",
            subtitle=f"An outline marks a doc that the case expects. {shown}.",
        ),
    )
