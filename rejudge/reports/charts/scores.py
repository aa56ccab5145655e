"""Charts of one experiment: judges against their thresholds, Δ as a forest plot, and quality against cost."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from rejudge.metrics.comparison import Delta
from rejudge.metrics.report import Findings
from rejudge.metrics.tallies import Tally
from rejudge.metrics.trends import CASE_SCORE
from rejudge.reports.charts.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Chart,
    arm_order,
    base,
    by_arm,
    in_order,
    label,
    number,
)
from rejudge.reports.html.elements import MARKS
from rejudge.reports.tables import signed
from rejudge.wording import count, percent

MOST_ROWS, MOST_LOWEST, MOST_GRADED = 24, 10, 4
_MEAN = "Mean"
_WIDTH, _ROW = 560, 28
_EFFECTS = {"better": BLUE, "worse": ORANGE, "within noise": GREY}


def cases(findings: Findings) -> Chart | None:
    """The lowest cases against the score that each needs. None where the gate is not on cases."""
    needs = {one.arm: one.required for one in findings.gate.checks if one.threshold == CASE_SCORE}
    if all(score is None for score in needs.values()):
        return None
    every = findings.cases.to_pylist()
    gated = sorted((one for one in every if one["arm"] in findings.gated_arms), key=lambda one: one["score"] or 0)
    names = list(dict.fromkeys(one["case_id"] for one in gated))
    rows = [
        {"name": name, "arm": one["arm"], "mean": one["score"], "low": one["low"], "high": one["high"]}
        | {"needs": needs.get(one["arm"]), "about": f"{name}, {one['arm']}"}
        | {"text": one["reason"] or f"{_share(one['score'], needs.get(one['arm']))}, n = {one['trials']:,}"}
        for name in names[:MOST_LOWEST]
        for one in every
        if one["case_id"] == name
    ]
    return _against_thresholds(findings, rows, "Case", "Score", len(names) - MOST_LOWEST) if rows else None


def judges(findings: Findings) -> list[Chart]:
    """One chart for the judges that pass or fail, and one for each that gives numbers on a scale of its own."""
    deciding = list(dict.fromkeys(check.judge for check in findings.gate.checks if check.judge))
    shown = [tally for tally in findings.tallies if not tally.labels and (tally.failed or not tally.is_leak_check)]
    lowest = sorted(shown, key=lambda one: (one.arm not in findings.gated_arms, _is_idle(one), one.mean or 0))
    names = sorted(dict.fromkeys(one.judge for one in lowest), key=lambda name: [*deciding, name].index(name))
    graded = [name for name in names if any(one.numbers for one in shown if one.judge == name)]
    rated = [name for name in names if name not in graded]

    def chart(group: Sequence[str], axis: str, left_out: int) -> Chart:
        rows = [_judge_row(findings, one) for name in group for one in shown if one.judge == name]
        return _against_thresholds(findings, rows, "Judge", axis, left_out)

    most = min(max(MOST_LOWEST, len(deciding)), MOST_ROWS)
    charts = [chart(rated[:most], "Share of runs that passed", len(rated) - most)] if rated else []
    return charts + [chart([name], _MEAN, len(graded) - MOST_GRADED) for name in graded[:MOST_GRADED]]


def _is_idle(tally: Tally) -> bool:
    """Whether it has nothing to say, as when no case is one that it applies to."""
    return tally.mean is None and not tally.errors + tally.missing + tally.unjudged


def _against_thresholds(findings: Findings, rows: list[dict[str, Any]], noun: str, axis: str, left_out: int) -> Chart:
    arms = arm_order((row["arm"] for row in rows), findings)
    chart = base(rows).encode(
        y=alt.Y("name:N", title=noun, scale=in_order((row["name"] for row in rows), padding=0.25)),
        yOffset=alt.YOffset("arm:N", scale=in_order(arms)),
    )
    x = alt.X("mean:Q", title=axis, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%", tickCount=5))
    if axis == _MEAN:
        x = alt.X("mean:Q", title=axis, scale=alt.Scale(zero=False, padding=16), axis=alt.Axis(tickCount=5))
    arm = by_arm(arms, findings)
    title = f"Mean of {label(rows[0]['name'], 60)}" if axis == _MEAN else f"{axis}, by {noun.lower()}"
    about = "With 95% intervals." + " An upright bar is a threshold." * any(row["needs"] is not None for row in rows)
    about += f" Left out: {count(left_out, f'more {noun.lower()}')}." * (left_out > 0)
    return alt.layer(
        chart.mark_rule(strokeWidth=2.5).encode(x="low:Q", x2="high:Q", color=arm["color"]),
        chart.mark_point(filled=True, size=90, opacity=1).encode(x=x, **arm),
        chart.mark_tick(color=INK, thickness=2, size=20, orient="vertical", opacity=1).encode(x="needs:Q"),
        chart.mark_text(align="left", dx=14).encode(x=alt.value(_WIDTH), text="text:N"),
    ).properties(
        width=_WIDTH,
        height=alt.Step(20 * len(arms) + 12, **{"for": "position"}),
        title=alt.Title(title, subtitle=about),
    )


def _share(value: float, needs: float | None) -> str:
    return percent(value, value if needs is None else needs)


def _judge_row(findings: Findings, tally: Tally) -> dict[str, Any]:
    checks = [one for one in findings.gate.checks if (one.judge, one.arm) == (tally.judge, tally.arm)]
    needs = next((one.required for one in checks if one.threshold in ("min_pass_rate", "min_mean")), None)
    if tally.mean is None:
        causes = {
            "broke": tally.errors,
            "missing": tally.missing,
            "skipped": tally.skipped,
            "not judged": tally.unjudged,
        }
        text = "no value: " + (", ".join(f"{n:,} {cause}" for cause, n in causes.items() if n) or "no run completed")
        # With no value it is drawn among the shares, whatever its own scale.
        needs = needs if needs is not None and 0 <= needs <= 1 else None
    else:
        text = (number(tally.mean) if tally.numbers else _share(tally.mean, needs)) + f", n = {tally.n:,}"
    text += f" {MARKS[checks[0].decision]}" if checks else ""
    low, high = tally.interval
    about = f"{tally.judge}, {tally.arm}: {checks[0].reason if checks else text}"
    return {
        "name": tally.judge,
        "arm": tally.arm,
        "mean": tally.mean,
        "low": low,
        "high": high,
        "needs": needs,
        "text": text,
        "about": about,
    }


def forests(findings: Findings) -> list[Chart]:
    """For each arm beside the baseline: Δ by case, under the whole suite's, and Δ by judge."""
    charts = []
    graded = {tally.judge for tally in findings.tallies if tally.numbers}
    for arm in dict.fromkeys(one.arm for one in findings.deltas.scores):
        own = [one for one in findings.deltas.scores if one.arm == arm]
        of_judges = [one for one in own if one.scope == "judge"]
        groups = [("case", [one for one in own if one.scope != "judge"], True)]
        groups.append(("judge", [one for one in of_judges if one.name not in graded], True))
        groups += [("judge", [one], False) for one in of_judges if one.name in graded][:MOST_GRADED]
        charts += [_forest(findings, *group) for group in groups if group[1]]
    return charts


def _forest(findings: Findings, scope: str, deltas: Sequence[Delta], is_share: bool) -> Chart:
    parts = [one for one in deltas if one.scope == scope]
    furthest = sorted(parts, key=lambda one: -abs(one.value))[:MOST_ROWS]
    shown = [*(one for one in deltas if one.scope == "suite"), *sorted(furthest, key=lambda one: -one.value)]
    excluded = [one for one in findings.deltas.excluded if one.scope == scope and is_share]
    rows = [_delta_row(one) for one in shown]
    rows += [
        {"name": one.name, "about": one.reason, "out": f"× left out: {one.reason}"} for one in excluded[:MOST_ROWS]
    ]
    chart = base(rows).encode(y=alt.Y("name:N", title=scope.capitalize(), scale=in_order(row["name"] for row in rows)))
    unit = "score" if scope == "case" else "pass rate" if is_share else "mean"
    arms = label(f"{deltas[0].arm} minus {deltas[0].baseline}")
    x = alt.X(
        "value:Q",
        title=f"Δ in {unit}: {arms}",
        axis=alt.Axis(tickCount=5),
        scale=alt.Scale(domain=[-1, 1]) if is_share else alt.Scale(padding=16),
    )
    kinds, legend = list(_EFFECTS), alt.Legend(title=None)
    colour = alt.Color("effect:N", scale=alt.Scale(domain=kinds, range=list(_EFFECTS.values())), legend=legend)
    shape = alt.Shape(
        "effect:N", scale=alt.Scale(domain=kinds, range=["triangle-right", "triangle-left", "circle"]), legend=legend
    )
    some_of = f" The {len(furthest)} that moved most, of {len(parts):,}." * (len(parts) > len(furthest))
    return alt.layer(
        base([{"about": "no difference"}])
        .mark_rule(color=INK, opacity=0.6)
        .encode(x=alt.datum(0), y=alt.value(0), y2=alt.value(_ROW * len(shown))),
        chart.mark_rule(strokeWidth=2.5).encode(x="low:Q", x2="high:Q", color=colour),
        chart.mark_point(filled=True, size=150, opacity=1).encode(x=x, color=colour, shape=shape),
        chart.transform_filter("datum.out")
        .mark_text(align="left", dx=8, fontStyle="italic", limit=_WIDTH + 80)
        .encode(x=alt.value(0), text="out:N"),
        chart.transform_filter("datum.text").mark_text(align="left", dx=14).encode(x=alt.value(_WIDTH), text="text:N"),
    ).properties(
        width=_WIDTH,
        height=alt.Step(_ROW),
        title=alt.Title(
            f"Δ by {scope}",
            subtitle=f"95% intervals; n counts both arms. Better and worse allow for how many are compared.{some_of}",
        ),
    )


def _delta_row(delta: Delta) -> dict[str, Any]:
    name = "All cases" if delta.scope == "suite" else delta.name
    effect = "within noise" if not delta.clear else "better" if delta.value > 0 else "worse"
    about = f"{name}: {number(delta.arm_mean)} against {number(delta.baseline_mean)}, {effect}"
    text = f"{signed(delta.value)}, n = {delta.n:,}"
    return {
        "name": name,
        "value": delta.value,
        "low": delta.low,
        "high": delta.high,
        "effect": effect,
        "text": text,
        "about": about,
    }


def quality_and_cost(findings: Findings) -> Chart | None:
    """In dollars, or in tokens where the traces record no cost. None if they record neither."""
    arms = [arm for arm in findings.arms.to_pylist() if arm["score"] is not None]
    units = {"cost_usd_per_run": ("Cost per run (USD)", "$,.3~f"), "tokens_per_run": ("Tokens per run", "~s")}
    unit = max(units, key=lambda unit: sum(arm[unit] is not None for arm in arms))
    known = [arm for arm in arms if arm[unit] is not None]
    if not known:
        return None
    rows = base(
        {name: arm[name] for name in ("arm", "score", "low", "high")}
        | {"cost": arm[unit], "text": f"n = {arm['n']:,}", "about": f"{arm['arm']}: a score of {arm['score']:.2f}"}
        for arm in known
    )
    title, shape = units[unit]
    scale = alt.Scale(domain=[0, 1.2 * max(arm[unit] for arm in known) or 1])
    rows = rows.encode(x=alt.X("cost:Q", title=title, scale=scale, axis=alt.Axis(format=shape, tickCount=5)))
    y = alt.Y("score:Q", title="Score", scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(tickCount=5))
    arm = by_arm([arm["arm"] for arm in known], findings)
    lacking = findings.arms.num_rows - len(known)
    return alt.layer(
        rows.mark_rule(strokeWidth=2.5).encode(y="low:Q", y2="high:Q", color=arm["color"]),
        rows.mark_point(filled=True, size=130, opacity=1).encode(y=y, **arm),
        rows.mark_text(align="left", dx=12).encode(y=y, text="text:N"),
    ).properties(
        width=_WIDTH,
        height=220,
        title=alt.Title(
            "Quality against cost",
            subtitle="With 95% intervals. Up and to the left is better."
            + f" Left out, with no score or cost: {count(lacking, 'arm')}." * bool(lacking),
        ),
    )
