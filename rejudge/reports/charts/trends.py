"""Charts of a suite over its experiments, with a line wherever its judges changed."""

from collections.abc import Iterator
from typing import Any

import altair as alt

from rejudge.metrics.trends import History
from rejudge.reports.charts.style import INK, Chart, arm_order, base, by_arm, in_order, label, number
from rejudge.wording import count, some

_OF_ARMS = {
    "reliability": ("Reliability", "Runs that completed", "%", "runs"),
    "cost_usd_per_run": ("Cost", "USD per completed run", "$,.3~f", "completed"),
    "tokens_per_run": ("Tokens", "Tokens per completed run", "~s", "completed"),
}


def scores(history: History, judge: str | None = None) -> Chart:
    """Of the whole suite, or the mean of one judge."""
    is_graded = any(one.numbers for findings in history.findings for one in findings.tallies if one.judge == judge)
    title = f"{label(judge) if judge else 'Score'}, with 95% intervals"
    axis = "Score" if judge is None else "Mean" if is_graded else "Share of runs that passed"
    return _over_time(
        history, list(_scores(history, judge)), title, axis, "~g" if is_graded or not judge else "%", not is_graded
    )


def of_arms(history: History, column: str) -> Chart:
    """`column` is reliability, cost_usd_per_run or tokens_per_run."""
    title, axis, shape, n = _OF_ARMS[column]
    rows = [
        {"experiment": findings.experiment, "arm": arm["arm"], "value": arm[column], "n": arm[n]}
        for findings in history.findings
        for arm in findings.arms.to_pylist()
    ]
    return _over_time(history, rows, title, axis, shape, is_share=shape == "%")


def _scores(history: History, judge: str | None) -> Iterator[dict[str, Any]]:
    for findings in history.findings:
        if judge is None:
            found = [(arm["arm"], arm["score"], arm["low"], arm["high"], arm["n"]) for arm in findings.arms.to_pylist()]
        else:
            found = [(one.arm, one.mean, *one.interval, one.n) for one in findings.tallies if one.judge == judge]
        for values in found:
            yield dict(zip(("arm", "value", "low", "high", "n"), values, strict=True), experiment=findings.experiment)


def _over_time(
    history: History, rows: list[dict[str, Any]], title: str, axis: str, shape: str, is_share: bool
) -> Chart:
    names = [findings.experiment for findings in history.findings]
    known = [row for row in rows if row["value"] is not None]
    # The newest experiment may have left the baseline out.
    compared = next((one for one in reversed(history.findings) if one.baseline), history.findings[-1])
    arms = arm_order((row["arm"] for row in rows), compared)
    slanted = len(names) * max(map(len, names)) > 48
    x = alt.X(
        "experiment:N",
        title="Experiment",
        scale=in_order(names, type="band"),
        axis=alt.Axis(labelAngle=-40 * slanted, labelExpr="truncate(datum.label, 20, 'center')"),
    )
    scale = alt.Scale(domain=[0, 1]) if is_share else alt.Scale()
    y = alt.Y(
        "value:Q", title=axis, scale=scale, axis=alt.Axis(format=shape, tickCount=5) if known else alt.Axis(values=[])
    )
    arm = by_arm(arms, compared, abreast=2)
    points = base(
        row
        | {
            "place": names.index(row["experiment"]),
            "about": f"{row['experiment']}, {row['arm']}: {number(row['value'])}, n = {row['n']:,}",
        }
        for row in known
    ).encode(x=x, xOffset=alt.XOffset("arm:N", scale=in_order(arms, paddingOuter=1)), color=arm["color"])
    changes = base(
        {"experiment": name, "about": f"Changed after {name}: {some(judges)}"}
        for name, judges in history.changes.items()
        if name in names
    ).encode(x=alt.X("experiment:N", bandPosition=0.97))
    return alt.layer(
        points.mark_rule(strokeWidth=1.5).encode(y="low:Q", y2="high:Q"),
        points.mark_line(strokeWidth=2, aria=False).encode(y=y, order="place:Q"),
        points.mark_point(filled=True, size=70, opacity=1).encode(y=y, shape=arm["shape"]),
        changes.mark_rule(color=INK, strokeDash=[4, 3], strokeWidth=1.5),
        changes.mark_text(
            text="judge changed", angle=270, align="left", baseline="bottom", dx=4, dy=-3, fontSize=11
        ).encode(y=alt.value(190)),
    ).properties(width=370, height=190, title=alt.Title(title, subtitle=_sizes(rows, known)))


def _sizes(rows: list[dict[str, Any]], known: list[dict[str, Any]]) -> str:
    if not known:
        return "The runs record no such value."
    sizes = " to ".join(f"{n:,}" for n in dict.fromkeys(pick(row["n"] for row in known) for pick in (min, max)))
    return f"n = {sizes} for each point." + f" Not recorded for {count(len(rows) - len(known), 'point')}." * (
        len(rows) > len(known)
    )
