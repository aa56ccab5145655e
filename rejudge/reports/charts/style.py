"""What the charts share: colours that suit light, dark and colour-blind eyes, safe labels, and drawing as SVG."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import altair as alt

from rejudge.masking import masked
from rejudge.metrics.report import Findings
from rejudge.reports.html.elements import Element, Raw, el
from rejudge.reports.text import one_line

BLUE, ORANGE, GREY = "#2f86d9", "#e0701a", "#8b939e"
# After Okabe and Ito. Arms differ in shape too, so that colour is never the only sign.
_ARM_COLOURS = (BLUE, ORANGE, "#cc79a7", "#009e73", "#c9b400", "#56b4e9")
_ARM_SHAPES = ("circle", "triangle-up", "diamond", "cross", "triangle-down", "triangle-right")
INK = "currentColor"
_CONFIG = {
    # Text is measured in a font of these widths. The padding is for a browser that has none of them.
    "font": "Liberation Sans, Helvetica, Arial, sans-serif",
    "padding": {"left": 0, "top": 4, "right": 28, "bottom": 4},
    "background": "transparent",
    "view": {"stroke": None},
    "text": {"color": INK, "fontSize": 13},
    "title": {
        "color": INK,
        "subtitleColor": INK,
        "anchor": "start",
        "fontSize": 14,
        "subtitleFontSize": 12.5,
        "subtitlePadding": 6,
        "offset": 10,
    },
    "axis": {
        "gridColor": GREY,
        "gridOpacity": 0.2,
        "domainColor": GREY,
        "tickColor": GREY,
        "labelLimit": 300,
        "titlePadding": 12,
    },
    "axisYDiscrete": {
        "minExtent": 130,
        # Above `labelLimit`, or the title is drawn over long labels.
        "maxExtent": 320,
        "ticks": False,
        "labelPadding": 8,
        "labelExpr": "truncate(datum.label, 36, 'center')",
    },
    "legend": {
        "orient": "top",
        "labelLimit": 220,
        "titleOrient": "left",
        "offset": 10,
        "symbolOpacity": 1,
        "titlePadding": 12,
        "columnPadding": 16,
    },
    "style": {
        "guide-label": {"fill": INK, "fontSize": 13},
        "guide-title": {"fill": INK, "fontSize": 13, "fontWeight": "normal"},
    },
}
_DESCRIBED = re.compile(r'<(path|line) aria-label="([^"]*)"([^>]*)/>')

Chart = alt.Chart | alt.LayerChart | alt.VConcatChart | alt.FacetChart


def label(text: str, most: int = 200) -> str:
    return one_line(masked(text), most)


def number(value: float) -> str:
    return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def base(rows: Iterable[dict[str, Any]]) -> alt.Chart:
    """A chart of these rows, whose text is made safe. A row's `about` is shown when the pointer is on its mark."""
    plain = [
        {key: one_line(one, 200) if isinstance(one, str) else one for key, one in row.items()}
        for row in masked(list(rows))
    ]
    return alt.Chart({"values": plain}).encode(description="about:N")


def in_order(names: Iterable[str], **options: Any) -> alt.Scale:
    return alt.Scale(domain=list(dict.fromkeys(map(label, names))), **options)


def arm_order(arms: Iterable[str], findings: Findings) -> list[str]:
    return sorted(set(arms), key=lambda arm: (arm == findings.baseline, arm not in findings.gated_arms, arm))


def by_arm(arms: Iterable[str], findings: Findings, abreast: int = 3) -> dict[str, Any]:
    """The encodings `color` and `shape`. The baseline is a grey square."""
    ordered = arm_order(arms, findings)
    domain, others = list(map(label, ordered)), [arm for arm in ordered if arm != findings.baseline]
    legend = alt.Legend(title="Arm", columns=abreast) if len(domain) > 1 else None

    def scale(choices: Sequence[str], of_baseline: str) -> alt.Scale:
        return alt.Scale(domain=domain, range=[*(choices[at % len(choices)] for at in range(len(others))), of_baseline])

    return {
        "color": alt.Color("arm:N", scale=scale(_ARM_COLOURS, GREY), legend=legend),
        "shape": alt.Shape("arm:N", scale=scale(_ARM_SHAPES, "square"), legend=legend),
    }


def drawn(chart: Chart | None) -> Element | None:
    """As SVG, which needs no script and takes its text's colour from the page."""
    import vl_convert

    if chart is None:
        return None
    svg = vl_convert.vegalite_to_svg(chart.to_dict(validate=False) | {"config": _CONFIG}, allowed_base_urls=[])
    return el("div.chart", Raw(_DESCRIBED.sub(r"<\1\3><title>\2</title></\1>", svg)))
