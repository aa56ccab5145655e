"""Peak memory and CPU time of an ingest of one large synthetic trace, at several sizes.

usage: python benchmarks/large_trace.py [MEGABYTES...]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

OUTPUT_BYTES = 4000


def records(output_bytes: int) -> Iterator[dict[str, Any]]:
    yield {"type": "system", "subtype": "init", "session_id": "s", "cwd": "/p"}
    for n in count():
        use = {"type": "tool_use", "id": f"t{n}", "name": "Read", "input": {"file_path": f"/p/docs/{n % 500}.md"}}
        reply = {"id": f"m{n}", "model": "m", "content": [use], "usage": {"input_tokens": n, "output_tokens": 9}}
        yield {"type": "assistant", "uuid": f"a{n}", "session_id": "s", "message": reply}
        result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": os.urandom(output_bytes // 2).hex()}
        yield {"type": "user", "uuid": f"u{n}", "session_id": "s", "message": {"content": [result]}}


def measure(megabytes: int, output_bytes: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        with (trace := Path(scratch, "trace.jsonl")).open("w") as file:
            for record in records(output_bytes):
                file.write(json.dumps(record) + "\n")
                if file.tell() >= megabytes * 10**6:
                    break
        command = [sys.executable, "-m", "rejudge", "ingest", str(trace), "--store", f"{scratch}/store"]
        # In one process, so that its peak is the whole of it.
        ingest = subprocess.Popen(command, env=os.environ | {"REJUDGE_WORKERS": "1"}, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(ingest.pid, 0)
    assert status == 0
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{peak / 1e6:,.0f} MB at most, {usage.ru_utime + usage.ru_stime:.1f} s of CPU"


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (100, 1000)):
        print(f"{size:,} MB in lines of 4 kB: {measure(size, OUTPUT_BYTES)}", flush=True)
        print(f"{size:,} MB in lines of 100 MB: {measure(size, 10**8)}", flush=True)
