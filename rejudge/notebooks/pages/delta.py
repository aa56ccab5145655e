import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="rejudge: Δ")


@app.cell
def _():
    from rejudge.metrics.grids import of_arm
    from rejudge.metrics.run_list import Filters
    from rejudge.notebooks.page import Page, explained
    from rejudge.reports import comparison
    from rejudge.reports.html import experiment
    from rejudge.reports.html.blocks import laid_out
    from rejudge.reports.html.elements import el

    page = Page("delta")
    suite = page.suite_picker()
    return Filters, comparison, el, experiment, explained, laid_out, of_arm, page, suite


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
def _(experiment, explained, explorer, filters, of_arm, page):
    page.require(explorer)
    with explained():
        findings = of_arm(explorer.findings(filters), filters.arm, with_baseline=True)
    experiment.compared(findings)
    return (findings,)


@app.cell
def _(comparison, el, experiment, findings, laid_out):
    el("div", experiment.delta(findings), laid_out(comparison.left_out(findings), heading="h3"))
    return


@app.cell
def _(experiment, findings):
    experiment.cost(findings)
    return


if __name__ == "__main__":
    app.run()
