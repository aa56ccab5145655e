"""Stops commands at random moments, with SIGKILL or a full disk, and checks the store after each.

usage: python -m tests.crashes ROUNDS [SEED] [FOLDER_ON_A_SMALL_DISK]

Without such a folder, a limit on the size of files stands in for the full disk. Every command runs in a fork of this
process, which has done the imports and never opens a store itself.
"""

import os
import pickle
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from itertools import count, cycle, islice
from pathlib import Path

import yaml

import rejudge
import rejudge.ingest.pipeline
import rejudge.upkeep.merge
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from tests.conftest import write
from tests.test_store import add_link
from tests.test_upkeep import SAID, on_disk
from tests.traces import stream

FACTS = """SELECT 'run', run_id || experiment FROM live.runs
    UNION ALL SELECT 'event', run_id || seq || text FROM live.events
    UNION ALL SELECT 'file', run_id || sha256 FROM live.artifacts
    UNION ALL SELECT 'verdict', run_id || judge_version || status FROM live.verdict_history"""
COMMANDS = {
    "ingest": lambda store, _: store.ingest("new"),
    "judge": lambda store, _: store.judge("later.yaml"),
    "compact": lambda store, _: store.compact(),
    "forget": lambda store, run_id: store.forget(run_id),
    "rebuild": lambda store, _: store.rebuild(),
    "merge": lambda store, _: store.merge("other"),
}
STEPS = ("open", "fsync", "link", "unlink")


def forked(work, kill_after=None):
    """What `work` gives, or None if it was killed."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            os.write(writing, pickle.dumps(work()))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writing)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(pid, signal.SIGKILL)
    with open(reading, "rb") as pipe:
        data = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return None if status else pickle.loads(data)


def prepare():
    for folder, case in ((folder, f"c{number}") for folder in ("old", "new", "theirs") for number in range(5)):
        words = "PRIVATE" if (folder, case) == ("old", "c0") else "fine"
        write(f"{folder}/{case}/trace.jsonl", stream(folder + case, reads=["a.md"], says=words))
        write(f"{folder}/{case}/answer.md", words + random.Random(folder + case).randbytes(4000).hex())
    judges = [SAID, {"name": "long", "check": "return len(outputs['events']) > 1"}]
    write("eval.yaml", yaml.safe_dump({"id": "suite", "judges": judges[:1]}))
    write("later.yaml", yaml.safe_dump({"id": "suite", "judges": judges}))
    rejudge.open("other").score("eval.yaml", "theirs")
    rejudge.open("start").score("eval.yaml", "old")
    with Database(Folder.locate("start")) as db:
        while db.snapshot.number < 14:  # The next commit sets off a compaction.
            add_link(db, "filler")
    return rejudge.open("start").sql("SELECT run_id FROM runs WHERE case_id = 'c0'").item()


def facts(place):
    found = rejudge.open(place).verify()
    assert found.ok, found
    with Database(Folder.locate(place)) as db:
        return Counter(db.rows(FACTS))


def run_counting_steps(command, die_at=None):
    steps = count(1)

    def counted(function):
        def step(*arguments, **named):
            outcome = function(*arguments, **named)
            if next(steps) == die_at:
                os.kill(os.getpid(), signal.SIGKILL)
            return outcome

        return step

    for name in STEPS:
        setattr(os, name, counted(getattr(os, name)))
    started = time.monotonic()
    command()
    return next(steps) - 1, time.monotonic() - started


def run_on_full_disk(command, disk, room):
    if disk:
        write(disk / "ballast", bytes(max(shutil.disk_usage(disk).free - room, 0)))
    else:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room // 8, room // 8))
    try:
        command()
    except (OSError, rejudge.RejudgeError):
        return None
    return True


def main(rounds, seed, disk):
    chance, place = random.Random(seed), (disk or Path.cwd()) / "store"
    run_id, known, stopped = forked(prepare), {}, Counter()
    before = forked(lambda: facts("start"))

    def start_afresh():
        shutil.rmtree(place, ignore_errors=True)
        shutil.copytree("start", place)

    def one_round(name, how):
        def command():
            COMMANDS[name](rejudge.open(place), run_id)

        if name not in known:
            start_afresh()
            known[name] = *forked(lambda: run_counting_steps(command)), forked(lambda: facts(place))
        steps, seconds, after = known[name]
        start_afresh()
        if how == "killed at a step":
            step = chance.randint(1, steps)
            finished = forked(lambda: run_counting_steps(command, step))
        elif how == "killed at a time":
            finished = forked(lambda: command() or True, chance.uniform(0, seconds))
        else:
            room = chance.randrange(120_000)
            finished = forked(lambda: run_on_full_disk(command, disk, room))
        stopped[name, how] += not finished

        def check():
            found = facts(place)
            assert found == after if finished else before & after <= found <= before | after
            assert name == "judge" or found in (before, after)
            if disk:
                (disk / "ballast").unlink(missing_ok=True)
            command()
            assert facts(place) == after
            assert name != "forget" or "PRIVATE" not in on_disk(place)

        forked(check)

    ways = ["killed at a step", "full disk", "killed at a time"]
    for number, name in enumerate(islice(cycle(COMMANDS), rounds)):
        one_round(name, "full disk" if disk else ways[(number + number // len(COMMANDS)) % len(ways)])
    for (name, how), times in sorted(stopped.items()):
        print(f"{name}: {how}, {times} times")


if __name__ == "__main__":
    rounds, seed, small_disk = [*sys.argv[1:], None, None][:3]
    with tempfile.TemporaryDirectory() as scratch:
        small_disk = small_disk and Path(small_disk).resolve()
        os.chdir(scratch)
        main(int(rounds), int(seed or 0), small_disk)
