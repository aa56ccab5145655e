"""How long each notebook takes to answer a change of filter, in a browser, on a small and a large store.

    python -m benchmarks.notebooks SMALL LARGE

Each is a project folder whose store has been scored, and whose runs name more than one model.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

import rejudge
from rejudge.notebooks import PAGES
from tests.browser import offline


def spent():
    """CPU seconds of the server and the browser, which other work on the machine hardly changes."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def filter_changes(project):
    """For each page, the median seconds and CPU seconds of choosing each model for the first time."""
    found = {}
    for name in PAGES:
        # A new server, so that no page is answered from what another had worked out.
        with tempfile.TemporaryDirectory() as home, offline(Path(home)) as box:
            tab = box.tab(box.ui(project))
            with tab.page.expect_websocket(lambda socket, name=name: f"/{name}/" in socket.url) as opening:
                tab.page.goto(f"{tab.root}/{name}/", wait_until="commit")
            opening.value.wait_for_event("framereceived", _is_last)
            picker = tab.page.locator('[data-field="model"] select')
            picker.wait_for()
            tab.page.wait_for_timeout(1000)
            tab.see("Thresholds")
            found[name] = [
                _change(tab, opening.value, picker, index) for index in range(1, picker.locator("option").count())
            ]
    return {name: [statistics.median(column) for column in zip(*times, strict=True)] for name, times in found.items()}


def _is_last(frame):
    return "completed-run" in str(frame)


def _change(tab, socket, picker, index):
    started, cpu = time.perf_counter(), spent()
    with socket.expect_event("framereceived", _is_last):
        picker.select_option(index=index)
    tab.see("Thresholds")
    return time.perf_counter() - started, spent() - cpu


def main(small, large):
    few, many = filter_changes(small), filter_changes(large)
    print(f"{'page':<12}{'small':>8}{'large':>8}{'ratio':>8}{'of CPU':>8}")
    for name in PAGES:
        (time_few, cpu_few), (time_many, cpu_many) = few[name], many[name]
        print(f"{name:<12}{time_few:>7.2f}s{time_many:>7.2f}s{time_many / time_few:>8.1f}{cpu_many / cpu_few:>8.1f}")
    size = len(rejudge.open(Path(large) / ".rejudge").report().render("html").encode())
    print(f"The large store's HTML report has {size / 1e6:.2f} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
