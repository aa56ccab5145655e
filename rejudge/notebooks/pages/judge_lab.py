import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="rejudge: Judge lab")


@app.cell
def _():
    import marimo as mo

    from rejudge.metrics.run_list import Filters
    from rejudge.notebooks.page import Page, explained, labelled, notice
    from rejudge.reports.html import lab as views
    from rejudge.reports.html.elements import section

    page = Page("judge_lab")
    suite = page.suite_picker()
    return Filters, explained, labelled, mo, notice, page, section, suite, views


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
def _(explained, explorer, labelled, mo, notice, page, section):
    page.require(explorer)
    with explained():
        lab = explorer.lab()
    mo.stop(
        not lab.judges,
        notice("No judge to edit", "The lab edits SQL judges, builtins and rubrics. This suite has none."),
    )
    judge = page.picker("judge", lab.judges)
    section(
        "Edit a judge",
        labelled({"judge": judge}, "24em"),
        about="See which stored verdicts would flip. Your suite and its verdicts stay as they are.",
    )
    return judge, lab


@app.cell
def _(judge, lab, mo):
    source = lab.source(judge.value)
    editor = mo.ui.code_editor(source.text, "sql" if source.key == "sql" else "markdown", max_height=420, debounce=600)
    editor
    return editor, source


@app.cell
def _(editor, explained, filters, judge, lab, mo, source, views):
    mo.stop(editor.value == source.text)
    with explained():
        calls = None if source.key == "sql" else lab.forecast(judge.value, editor.value, filters)
    ask = mo.ui.run_button(label=views.price(calls), kind="warn") if calls and calls.least.calls else None
    ask
    return ask, calls


@app.cell
def _(ask, calls, editor, explained, filters, judge, lab, mo, page, views):
    # Without the click, nothing may be spent. With it, no more than the button said.
    mo.stop(ask is not None and not ask.value)
    with explained(), mo.status.spinner("Judging"):
        _trial = lab.trial(judge.value, editor.value, filters, max_cost=0 if ask is None else calls.most.most_usd)
    mo.stop(_trial.is_broken, views.trial(_trial, page.link))
    _entry = lab.as_yaml(judge.value, editor.value)
    _shown = mo.ui.code_editor(_entry, "yaml", disabled=True, max_height=300)
    mo.vstack([views.trial(_trial, page.link), views.keeping(_entry), _shown])
    return


@app.cell
def _(explorer, filters, mo, page, section, views):
    mo.stop(explorer.suite is None)
    section("The stored judges, against your labels", views.agreement(explorer.agreements(filters), page.link))
    return


if __name__ == "__main__":
    app.run()
