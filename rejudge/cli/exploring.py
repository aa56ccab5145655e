"""`rejudge search` and `rejudge ui`."""

import os
from pathlib import Path

import click

import rejudge
from rejudge.cli import options


@click.command()
@click.argument("text")
@click.option("--experiment", metavar="NAME", help="Only this experiment's runs.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, metavar="N", help="Events to list.")
@options.formats("table", "json", "csv")
@options.store
def search(text: str, experiment: str | None, limit: int, format: str, store: str | None) -> None:
    """Find TEXT in all transcripts: messages, tool calls and their results.

    TEXT is taken literally, in any letter case. The newest runs come first.
    """
    from rejudge.cli import console
    from rejudge.reports import hits

    opened = rejudge.open(store)
    if not opened.exists:
        console.warn([f"There is no store at {opened.path} yet."])
    found = opened.search(text, experiment=experiment, limit=limit).found
    if format == "table":
        click.echo(hits.render(found), nl=False)
    else:
        console.print_rows(found.hits, format)
    click.echo(hits.totals(found), err=True)


@click.command()
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--edit", is_flag=True, help="Copy the notebooks to FOLDER, and open them in marimo's editor.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@options.store
def ui(folder: Path | None, edit: bool, port: int, no_browser: bool, store: str | None) -> None:
    """Browse the store: thresholds, Δ, coverage, runs, a judge lab and trends.

    Listens on 127.0.0.1 only, and needs the token in the address that it prints. With FOLDER it shows your own
    copies of the notebooks, which --edit makes (by default in rejudge-notebooks/).
    """
    import webbrowser
    from threading import Thread

    from rejudge.notebooks import server

    def announce(address: str) -> None:
        click.echo(f"Showing {path}. Ctrl-C stops it.", err=True)
        click.echo(address)
        if not no_browser:
            # A browser in the terminal would hold up the server until it quit.
            Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    path = os.environ["REJUDGE_STORE"] = str(rejudge.open(store).path)
    if edit:
        folder = folder or Path("rejudge-notebooks")
        click.echo(f"Your notebooks are in {folder}; {len(server.copy_pages(folder))} are new.", err=True)
        server.edit(folder, port, not no_browser)
    if folder and not folder.is_dir():
        raise rejudge.RejudgeError(f"There is no folder {folder}. Make it with: rejudge ui --edit {folder}")
    server.serve(folder or server.BUNDLED, port, announce)


COMMANDS = (search, ui)
