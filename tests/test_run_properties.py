import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from rejudge.agents.copies import Stock, remove
from rejudge.agents.listing import Link
from rejudge.runner.allowance import Allowance

FILES = {"a": b"one", "d/b": b"two", "d/e/c": b"three", "link": Link("d/b")}
PLACES = st.sampled_from([*FILES, "d", "d/e", "new", "d/new", "new/deep"])


def same_size_and_time(path):
    status = path.stat()
    time.sleep(0.011)  # File times move in ticks, and no agent starts within one.
    path.write_bytes(b"x" * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def replaced_by_link(path):
    shutil.rmtree(path)
    path.symlink_to(Path.cwd() / "outside")


DEEDS = st.sampled_from(
    [
        lambda path: path.write_text("changed"),
        lambda path: path.chmod(0o500),
        lambda path: path.rename(path.with_name("moved")),
        lambda path: path.symlink_to("a"),
        same_size_and_time,
        replaced_by_link,
        Path.unlink,
        Path.mkdir,
        shutil.rmtree,
    ]
)


def contents(top):
    def of(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path.relative_to(top): (path.lstat().st_mode, of(path)) for path in top.rglob("*")}


@given(st.lists(st.lists(st.tuples(DEEDS, PLACES), max_size=5), min_size=1, max_size=3))
def test_a_copy_that_is_lent_again_is_as_new(runs):
    folder = Path(mkdtemp(dir=Path.cwd()))
    (outside := Path.cwd() / "outside").mkdir(exist_ok=True)
    stock, left_outside = Stock(FILES, folder), contents(outside)
    for number, deeds in enumerate([*runs, []]):
        with stock.lent(folder / str(number)) as copy:
            assert contents(copy.path) == contents(stock.original)
            assert contents(outside) == left_outside
            for deed, place in deeds:
                with suppress(OSError):
                    deed(copy.path / place)
            left_outside = contents(outside)
    remove(folder)


@given(st.floats(0.01, 5), st.integers(1, 8), st.lists(st.floats(0, 1), min_size=1, max_size=40), st.randoms())
def test_runs_that_keep_to_their_grants_keep_to_the_cap(cap, jobs, costs, random):
    allowance = Allowance(cap, SimpleNamespace(spent_usd=0, set_aside=lambda _: None))
    running, spent = [], 0
    while True:
        while costs and len(running) < jobs and (grant := allowance.grant(min(len(costs), jobs - len(running)))):
            running.append((grant, min(grant, costs.pop())))
        assert spent + sum(grant for grant, _ in running) <= cap + 1e-6
        if not running:
            break
        grant, cost = running.pop(random.randrange(len(running)))
        allowance.settle(grant, cost, completed=True)
        spent += cost
