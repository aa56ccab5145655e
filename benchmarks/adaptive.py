"""The runs that `--adaptive` needs, as a share of five fixed trials: python -m benchmarks.adaptive [SUITES]"""

import sys
from tempfile import TemporaryDirectory

from rejudge.store.database import Database
from rejudge.store.folder import Folder
from tests.adaptive_simulation import GATES, simulate, suites

count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
print("| Gate | True scores | Runs | Wrong decisions | With five trials | Decisions that differ |")
with TemporaryDirectory() as empty, Database(Folder.locate(empty)) as db:
    for gate in GATES:
        for low, high in ((0, 1), (0.7, 0.9)):
            totals = simulate(db, gate, suites(0, count, low, high))
            figures = (
                f"{totals['runs'] / totals['fixed_runs']:.0%}",
                *map(totals.get, ("wrong", "fixed_wrong", "differ")),
            )
            print("|", " | ".join(map(str, (gate, f"{low} to {high}", *figures))), "|", flush=True)
