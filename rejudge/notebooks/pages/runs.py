import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="rejudge: Runs")


@app.cell
def _():
    import marimo as mo

    from rejudge.metrics.run_list import PAGE_ROWS, RESULTS, Filters
    from rejudge.notebooks.labelling import label_cells, label_controls
    from rejudge.notebooks.page import Page, explained, labelled
    from rejudge.reports.html import runs, transcript
    from rejudge.reports.html.elements import el
    from rejudge.wording import count

    page = Page("runs")
    suite = page.suite_picker()
    return (
        Filters,
        PAGE_ROWS,
        RESULTS,
        count,
        el,
        explained,
        label_cells,
        label_controls,
        labelled,
        mo,
        page,
        runs,
        suite,
        transcript,
    )


@app.cell
def _(page, suite):
    explorer = page.explorer(suite.value)
    pickers = page.filter_pickers(explorer)
    return explorer, pickers


@app.cell
def _(Filters, page, pickers, suite):
    filters = Filters(**pickers.value)
    page.header() if page.asked("run") else page.header(suite, pickers)
    return (filters,)


@app.cell
def _(RESULTS, explorer, labelled, mo, page):
    page.require(explorer, suite=False)
    mo.stop(page.asked("run"))
    text = mo.ui.text(
        page.asked("text") or "",
        placeholder="text, Enter",
        full_width=True,
        on_change=lambda value: page.remember("text", value),
    )
    result = page.picker("result", RESULTS, "any")
    judge = page.picker("judge", explorer.values("judge"), "any")
    case = page.picker("case", explorer.values("case_id"), "all")
    labelled({"search transcripts": text, "result": result, "failed by": judge, "case": case})
    return case, judge, result, text


@app.cell
def _(PAGE_ROWS, case, explorer, filters, judge, mo, result, text):
    wanted = {"result": result.value, "judge": judge.value, "case": case.value, "text": text.value.strip()}
    first = explorer.runs(filters, **wanted)
    number = mo.ui.number(1, max(1, -(-first.total // PAGE_ROWS)), step=1, value=1, label="Page")
    return first, number, wanted


@app.cell
def _(count, el, explorer, filters, first, mo, number, page, runs, wanted):
    _shown = first if (number.value or 1) == 1 else explorer.runs(filters, page=int(number.value), **wanted)
    mo.vstack(
        [
            el("div", el("h3", count(first.total, "run")), runs.listing(_shown, wanted["text"], page.link)),
            mo.hstack([number, el("span.dim", f"of {number.stop:,}")], justify="start", align="center")
            if number.stop > 1
            else "",
        ]
    )
    return


@app.cell
def _(el, explained, explorer, labelled, mo, page):
    mo.stop(not page.asked("run"))
    with explained():
        run = explorer.open(page.asked("run"))
    _alike = explorer.alike(run.view.run["run_id"])
    beside = page.picker("beside", _alike, "no other run", titles=_alike)
    el("div", labelled({"side by side with": beside}, "26em") if _alike else None)
    return beside, run


@app.cell
def _(beside, explorer, label_controls, mo, page, run):
    opened = [run, explorer.open(beside.value)] if beside.value else [run]
    labelling = mo.ui.array([label_controls(page.store, one.view, one.graded) for one in opened])
    return labelling, opened


@app.cell
def _(el, explorer, label_cells, labelling, opened, transcript):
    def _top(one, controls):
        cells = label_cells(one.view, controls, explorer.labels(one.view.run["run_id"]))
        return el("div", transcript.heading(one.view, one.task), transcript.verdicts(one.view, cells))

    el("div.columns", map(_top, opened, labelling))
    return


@app.cell
def _(el, opened, transcript):
    el(
        "div.columns",
        (el("div", transcript.events(one.view), transcript.files(one.view, one.file_texts)) for one in opened),
    )
    return


if __name__ == "__main__":
    app.run()
