"""What each command asks of S3: python -m benchmarks.bucket SUITE [MILLISECONDS]

SUITE's usual runs folder is scored into moto, on loopback, which waits that long before each reply.
"""

import os
import subprocess
import sys
import time
from collections import Counter
from tempfile import TemporaryDirectory

import pytest

import rejudge
from rejudge.store.folder import Folder
from tests.offline import INSIDE, python_inside
from tests.s3_server import S3Server


def measure(s3: S3Server, label: str, *arguments: str) -> None:
    s3.requests.clear()
    started = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "rejudge", *arguments], capture_output=True, text=True)
    assert done.returncode != 2, done.stderr
    kinds = Counter("LIST" if "list-type" in one.query else one.method for one in s3.requests)
    sent, received = (sum(getattr(one, way) for one in s3.requests) / 1e6 for way in ("sent", "received"))
    figures = *(kinds[kind] for kind in ("LIST", "GET", "PUT")), f"{received:.2f}", f"{sent:.2f}"
    print("|", " | ".join(map(str, (label, *figures, f"{time.monotonic() - started:.1f}"))), "|", flush=True)


def main(suite: str, delay_ms: str = "0") -> None:
    s3 = S3Server()
    os.environ["REJUDGE_STORE"] = f"{s3.new_bucket(pytest.MonkeyPatch())}/store"
    s3.meddle = lambda request, serve: time.sleep(int(delay_ms) / 1000) or serve(request)
    print("| Command | LIST | GET | PUT | MB fetched | MB sent | Seconds |")
    measure(s3, "`score` into an empty store", "score", suite)
    segments = Folder.locate().entries("segments")
    [(run_id, judge)] = rejudge.open().sql("SELECT run_id, judge FROM verdicts ORDER BY ALL LIMIT 1").rows()
    measure(s3, "`score` with nothing new", "score", suite)
    measure(s3, "`report`", "report", suite)
    measure(s3, "`judge --force`", "judge", suite, "--force")
    measure(s3, "`show RUN`", "show", run_id)
    measure(s3, "`label`", "label", run_id, judge, "pass")
    for query in ("count(*) FROM runs", "count(DISTINCT tool) FROM tool_calls", "max(output) FROM tool_calls"):
        measure(s3, f"`SELECT {query}`", "sql", f"SELECT {query}")
    print(f"The first score left {len(segments)} segments, {sum(one.size for one in segments) / 1e6:.1f} MB.")


if INSIDE:
    main(*sys.argv[1:])
else:
    with TemporaryDirectory() as home:
        sys.exit(python_inside(home, "-m", "benchmarks.bucket", os.path.abspath(sys.argv[1]), *sys.argv[2:]))
