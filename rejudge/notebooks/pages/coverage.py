import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="rejudge: Coverage")


@app.cell
def _():
    from rejudge.metrics.run_list import Filters
    from rejudge.notebooks.page import Page, explained
    from rejudge.reports.charts.coverage import heat_map
    from rejudge.reports.charts.style import drawn
    from rejudge.reports.html import coverage as views
    from rejudge.reports.html.elements import el, note, section

    page = Page("coverage")
    suite = page.suite_picker()
    return Filters, drawn, el, explained, heat_map, note, page, section, suite, views


@app.cell
def _(page, suite):
    explorer = page.explorer(suite.value)
    pickers = page.filter_pickers(explorer)
    return explorer, pickers


@app.cell
def _(Filters, page, pickers, suite):
    filters = Filters(**pickers.value)
    page.header(suite, pickers)
    return (filters,)


@app.cell
def _(el, explained, explorer, filters, page, views):
    page.require(explorer, suite=False)
    with explained():
        covered, heat = explorer.coverage(filters)
    el("div", views.overview(covered), views.tree(covered))
    return covered, heat


@app.cell
def _(drawn, heat, heat_map, note, section):
    section(
        "Cases and docs", drawn(heat_map(heat)) or note("No case of a suite expects a doc, or has a run that read one.")
    )
    return


@app.cell
def _(covered, el, page, views):
    el("div", views.missed(covered, page.link), views.paths(covered))
    return


if __name__ == "__main__":
    app.run()
