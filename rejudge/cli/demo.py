"""`rejudge demo`: the main job on a bundled, synthetic example."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rejudge.errors import RejudgeError

if TYPE_CHECKING:
    from rejudge.api import Store

_EXAMPLE = Path(__file__).parent.parent / "example"
_FLAWED = "WHERE tool = 'Read' AND op = 'read'"
_FIXED = "WHERE ok AND op = 'read'"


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
    from rejudge.reports.text import heading

    if folder and folder.exists() and any(folder.iterdir()):
        raise RejudgeError(f"{folder} is not empty. Give a new folder, or none.")
    folder = (folder or Path(tempfile.mkdtemp(prefix="rejudge-demo-"))).resolve()
    shutil.copytree(_EXAMPLE, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    opened = Store(store or folder / ".rejudge")
    with chdir(folder):
        _tell_story(opened, Path("eval.yaml"))
    where = f" --store {shlex.quote(str(opened.path))}" if store or os.environ.get("REJUDGE_STORE") else ""
    click.echo(heading("\nThe example and its store are yours to explore:"))
    click.echo(f"   cd {shlex.quote(str(folder))}\n   rejudge ui{where}")


def _tell_story(store: "Store", suite: Path) -> None:
    from rejudge.cli.demo_runs import write_runs
    from rejudge.reports import history, sections, terminal
    from rejudge.reports.text import coloured, heading

    saw_doc = write_runs(Path.cwd())
    click.echo(heading("1. Score four nights of synthetic runs. Does a skill help an agent answer from the docs?"))
    click.echo("   $ rejudge score eval.yaml runs\n")
    click.echo(terminal.laid_out([sections.decision(store.score(suite, "runs").findings)]), nl=False)
    _label_last_night(store, saw_doc)

    click.echo(heading("\n2. The judge is wrong: it misses `cat`, and it counts a Read that failed. Fix it."))
    click.echo(f"   {coloured('- ' + _FLAWED, 'fail')}\n   {coloured('+ ' + _FIXED, 'pass')}")
    suite.write_text(suite.read_text("utf-8").replace(_FLAWED, _FIXED), "utf-8")

    click.echo(heading("\n3. Judge all four nights again. No agent runs, and only the changed judge does."))
    click.echo("   $ rejudge judge eval.yaml && rejudge diff eval.yaml && rejudge report eval.yaml\n")
    judged = store.judge(suite)
    click.echo(f"{judged.new_verdicts} verdicts computed, {judged.reused} reused.")
    click.echo(history.render_flips(store.diff(suite).table).splitlines()[0] + "\n")
    click.echo(terminal.laid_out(sections.answer(store.report(suite).findings)), nl=False)


def _label_last_night(store: "Store", saw_doc: dict[tuple[str, str, str, int], bool]) -> None:
    """Synthetic labels, so that the judge lab has some to agree with."""
    last = max(night for night, *_ in saw_doc)
    rows = ["run_id,judge,value,note"]
    for run in store.arrow("SELECT run_id, experiment, arm, case_id, trial FROM runs WHERE trial = 1").to_pylist():
        run_id, *key = run.values()
        if run["experiment"] == last and tuple(key) in saw_doc:
            rows.append(f"{run_id},read_the_doc,{saw_doc[tuple(key)]},synthetic")
    Path("labels.csv").write_text("\n".join(rows) + "\n", "utf-8")
    store.label_from("labels.csv")


COMMANDS = (demo,)
