"""Where one command's time goes, in seconds: python benchmarks/stages.py score eval.yaml"""

import gc
import sys
import time
from collections import Counter
from importlib import import_module

STAGES = {
    "reading the suite": ["api.core:load"],
    "listing and hashing the files": [
        "ingest.layouts:Finder.find",
        "ingest.pipeline:listing_of",
        "ingest.pipeline:survey",
    ],
    "reading traces and writing segments": ["ingest.pipeline:store_new"],
    "matching runs and committing them": ["ingest.pipeline:_Intake._place", "ingest.pipeline:readings_of"],
    "tying runs to cases": ["api.core:apply_suite"],
    "judging": ["api.core:judge_suite"],
    "reporting": ["api.core:choose_experiment", "api.core:reported", "cli.console:print_report"],
}
seconds = Counter()


def time_calls(stage, place):
    module, _, path = place.partition(":")
    *owners, name = path.split(".")
    owner = import_module(f"rejudge.{module}")
    owner = getattr(owner, *owners) if owners else owner
    function = getattr(owner, name)

    def timed(*arguments, **keywords):
        began = time.perf_counter()
        try:
            return function(*arguments, **keywords)
        finally:
            seconds[stage] += time.perf_counter() - began

    setattr(owner, name, timed)


def main():
    began = time.perf_counter()
    cli = import_module("rejudge.cli")
    gc.set_threshold(*cli.GC_THRESHOLDS)
    for stage, places in STAGES.items():
        for place in places:
            time_calls(stage, place)
    seconds["imports"] = time.perf_counter() - began
    try:
        cli.cli()
    finally:
        seconds["all else"] = time.perf_counter() - began - seconds.total()
        print(*(f"{taken:7.3f}  {stage}" for stage, taken in seconds.items()), sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main()
