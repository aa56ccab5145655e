import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="rejudge: Trends")


@app.cell
def _():
    import marimo as mo

    from rejudge.metrics.run_list import Filters
    from rejudge.notebooks.page import Page, explained, labelled, notice
    from rejudge.reports.charts import trends as charts
    from rejudge.reports.charts.style import drawn
    from rejudge.reports.html import history as views
    from rejudge.reports.html.elements import el, section

    page = Page("trends")
    suite = page.suite_picker()
    return Filters, charts, drawn, el, explained, labelled, mo, notice, page, section, suite, views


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
def _(explained, explorer, filters, labelled, mo, notice, page, section):
    page.require(explorer)
    with explained():
        history = explorer.history(filters)
    mo.stop(not history.findings, notice("No runs", "No run meets these filters."))
    judge = page.picker("judge", dict.fromkeys(one.name for one in explorer.suite.judges), "the whole suite")
    section(
        "Over experiments",
        labelled({"score of": judge}),
        about="Every experiment is scored by the judges as they stand, so a change of judge makes no false step.",
    )
    return history, judge


@app.cell
def _(charts, drawn, history):
    others = [
        drawn(charts.of_arms(history, column)) for column in ("reliability", "cost_usd_per_run", "tokens_per_run")
    ]
    return (others,)


@app.cell
def _(charts, drawn, el, history, judge, others):
    el("div.columns", drawn(charts.scores(history, judge.value)), others)
    return


@app.cell
def _(history, page, views):
    views.experiments(history, page.link)
    return


@app.cell
def _(explorer, views):
    views.targets(explorer.targets())
    return


if __name__ == "__main__":
    app.run()
