import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="rejudge: your own notebook")


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    # Your own notebook

    `store.sql` runs one SELECT and gives a polars frame. Frames hold text as it is stored, secrets and all.
    `store.report()`, `store.show(RUN)` and `store.search(TEXT)` display themselves, with secrets masked.
    """)
    return


@app.cell
def _():
    import altair as alt
    import marimo as mo
    import polars as pl

    import rejudge

    store = rejudge.open()
    return alt, mo, pl, store


@app.cell
def _(store):
    store.sql("SHOW TABLES")
    return


@app.cell
def _(store):
    runs = store.sql("SELECT * EXCLUDE (final_text) FROM runs")
    verdicts = store.sql("SELECT run_id, suite, judge, status, value, reason FROM verdicts")
    return runs, verdicts


@app.cell
def _(pl, runs, verdicts):
    verdicts.join(runs, on="run_id").group_by("judge", "outcome", "status").agg(pl.len().alias("runs")).sort(pl.all())
    return


@app.cell
def _(alt, store):
    calls = store.sql("SELECT op, count(*) AS calls FROM file_access GROUP BY op")
    alt.Chart(calls, title=f"File access, n = {calls['calls'].sum():,}").mark_bar().encode(
        alt.X("calls:Q", title="Tool calls"), alt.Y("op:N", title="Operation", sort="-x")
    )
    return


@app.cell
def _(store):
    store.report() if store.suites() else "No suite has judged runs here yet."
    return


if __name__ == "__main__":
    app.run()
