"""`rejudge demo`: the main job on a bundled, synthetic example."""

import os
import shlex
from pathlib import Path

import click

from rejudge.errors import RejudgeError

_EXAMPLE = Path(__file__).parent.parent / "example"
_FLAWED = "WHERE tool = 'Read' AND op = 'read'"
_FIXED = "WHERE ok AND op IN ('read', 'search')"


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--store", metavar="PATH", help="The store's folder. Default: .rejudge/ in the example's copy.")
def demo(folder: Path | None, store: str | None) -> None:
    """Score a bundled example, fix its judge, and judge again.

    Needs no key and no network. The example is copied to FOLDER (default: a new temporary one) and left there.
    """
    import shutil
    import tempfile
    from contextlib import chdir

    from rejudge.api import Store
    from rejudge.cli import console
    from rejudge.reports.text import coloured, heading

    if folder and folder.exists() and any(folder.iterdir()):
        raise RejudgeError(f"{folder} is not empty. Give a new folder, or none.")
    folder = (folder or Path(tempfile.mkdtemp(prefix="rejudge-demo-"))).resolve()
    shutil.copytree(_EXAMPLE, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    opened = Store(store or folder / ".rejudge")

    with chdir(folder):
        click.echo(heading("1. Score eight synthetic runs, in which an agent answers questions from a project's docs."))
        click.echo("   $ rejudge score eval.yaml runs/monday\n")
        console.print_report(opened.score("eval.yaml", "runs/monday"), "table", None)

        click.echo(
            heading("\n2. The judge is wrong: it misses cat and grep, and it counts a Read that got nothing. Fix it.")
        )
        click.echo(f"   {coloured('- ' + _FLAWED, 'fail')}\n   {coloured('+ ' + _FIXED, 'pass')}")
        suite = Path("eval.yaml")
        suite.write_text(suite.read_text("utf-8").replace(_FLAWED, _FIXED), "utf-8")

        click.echo(heading("\n3. Judge the stored runs again. No agent runs, and only the changed judge does."))
        click.echo("   $ rejudge judge eval.yaml && rejudge diff eval.yaml && rejudge report eval.yaml\n")
        judged = opened.judge(suite)
        click.echo(f"{judged.new_verdicts} verdicts computed, {judged.reused} reused.\n")
        console.print_flips(opened.diff(suite).table, "table")
        click.echo()
        console.print_report(opened.report(suite), "table", None)

    where = f" --store {shlex.quote(str(opened.path))}" if store or os.environ.get("REJUDGE_STORE") else ""
    click.echo(heading("\nThe example and its store are yours to explore:"))
    click.echo(f'   cd {shlex.quote(str(folder))}\n   rejudge sql "SELECT path, op, ok FROM file_access"{where}')


COMMANDS = (demo,)
