import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rejudge as api
from tests.traces import runs


def test_commands_that_are_killed_or_fill_the_disk_lose_and_double_nothing():
    command = [sys.executable, "-m", "tests.crashes", "6"]
    ran = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    assert "ingest: killed at a step, 1 times" in ran.stdout and "forget: killed at a step, 1 times" in ran.stdout


def test_eight_writers_compactions_and_readers_at_once():
    store, folders = api.open(), [[f"w{writer}-{turn}" for turn in range(2)] for writer in range(8)]
    for folder in ("first", *(folder for own in folders for folder in own)):
        runs(folder, a="x", b="y")
    store.ingest("first")
    events = "SELECT experiment, count(*) FROM events JOIN runs USING (run_id) GROUP BY experiment"

    def until_written(work):
        while not all(writer.done() for writer in writers):
            work()

    def read():
        assert {count for _, count in store.sql(events).rows()} == {6}

    with ThreadPoolExecutor(11) as threads:
        writers = [threads.submit(lambda own: [store.ingest(folder) for folder in own], own) for own in folders]
        others = [threads.submit(until_written, work) for work in (store.compact, read, read)]
        for task in (*writers, *others):
            task.result()
    assert Counter(count for _, count in store.sql(events).rows()) == {6: 17}
    assert store.verify().ok
