import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="rejudge: Thresholds")


@app.cell
def _():
    import marimo as mo

    from rejudge.metrics.grids import of_arm
    from rejudge.metrics.run_list import Filters
    from rejudge.metrics.trends import knobs
    from rejudge.notebooks.page import Page, explained, labelled
    from rejudge.reports import dual, sections
    from rejudge.reports.html import experiment, history
    from rejudge.reports.html.blocks import laid_out
    from rejudge.reports.html.elements import el, section

    page = Page("thresholds")
    suite = page.suite_picker()
    return (
        Filters,
        dual,
        el,
        experiment,
        explained,
        history,
        knobs,
        labelled,
        laid_out,
        mo,
        of_arm,
        page,
        section,
        sections,
        suite,
    )


@app.cell
def _(page, suite):
    explorer = page.explorer(suite.value)
    pickers = page.filter_pickers(explorer, "newest")
    return explorer, pickers


@app.cell
def _(Filters, page, pickers, suite):
    filters = Filters(**pickers.value)
    page.header(suite, pickers)
    return (filters,)


@app.cell
def _(Filters, experiment, explained, explorer, filters, of_arm, page):
    page.require(explorer)
    with explained():
        all_arms = explorer.findings(filters)
    findings = of_arm(all_arms, filters.arm)
    _whole = explorer.findings(Filters(findings.experiment)) if filters.model or filters.category else None
    experiment.gate(all_arms, _whole)
    return all_arms, findings


@app.cell
def _(all_arms, dual, el, experiment, findings, laid_out):
    _of_docs = laid_out(dual.by_task(all_arms), dual.docs_use(all_arms), dual.targets(all_arms), heading="h3")
    el("div", _of_docs, experiment.thresholds(findings))
    return


@app.cell
def _(experiment, explorer, findings, page):
    experiment.grid(explorer.grid(findings), page.link)
    return


@app.cell
def _(all_arms, explorer, knobs, page):
    movable = knobs(explorer.suite, all_arms)
    which = page.picker("threshold", movable)
    return movable, which


@app.cell
def _(labelled, mo, movable, section, which):
    knob = movable[which.value]
    slider = mo.ui.slider(
        knob.low,
        knob.high,
        step=(knob.high - knob.low) / 100,
        value=knob.low if knob.value is None else knob.value,
        debounce=True,
        show_value=True,
        full_width=True,
    )
    section("Move a threshold", labelled({"threshold": which, "value": slider}, "24em"))
    return knob, slider


@app.cell
def _(explorer, filters, history, knob, page, slider):
    history.what_if(explorer.history(filters), explorer.regated(filters, knob, slider.value), knob, page.link)
    return


@app.cell
def _(el, experiment, explorer, findings, laid_out, page, section, sections):
    _examples = experiment.examples(findings, most=3)
    _cited = explorer.evidence([problem for group in _examples.values() for problem in group])
    el(
        "div",
        experiment.failures(findings, _examples, _cited, page.link),
        section("Figures", laid_out(*sections.figures(findings), heading="h3")),
        laid_out(*sections.closing(findings)),
    )
    return


if __name__ == "__main__":
    app.run()
