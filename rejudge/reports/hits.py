"""The results of a search for the terminal, run by run."""

import re
from itertools import groupby

import click

from rejudge.masking import masked
from rejudge.metrics.search import Found, pattern_of
from rejudge.reports.text import dim, heading, one_line, screen_width
from rejudge.wording import count


def render(found: Found) -> str:
    pattern = re.compile(pattern_of(found.text), re.IGNORECASE)
    lines = []
    for run_id, group in groupby(masked(found.hits.to_pylist()), lambda hit: str(hit["run_id"])):
        hits = list(group)
        run = hits[0]
        arm = f" {run['arm']}" * (run["arm"] != "default")
        name = one_line(f"{run['experiment']}/{run['case_id']}{arm} trial {run['trial']}")
        lines.append(f"{dim(run_id[:8])} {heading(name)}")
        for hit in hits:
            who = one_line(hit["tool"] or hit["kind"], 30) + " result" * (hit["kind"] == "tool_result")
            excerpt = one_line(hit["excerpt"], screen_width() - len(who) - 10)
            marked = pattern.sub(lambda match: click.style(match[0], fg="yellow", bold=True), excerpt)
            lines.append(f"{dim(format(hit['seq'], '>6'))}  {who}  {marked}")
    return "".join(f"{line}\n" for line in lines)


def totals(found: Found) -> str:
    if not found.events:
        return "No transcript holds that text."
    more = f" These are the first {found.hits.num_rows:,}; --limit shows more." * (found.events > found.hits.num_rows)
    return f"Found in {count(found.events, 'event')} of {count(found.runs, 'run')}.{more}"
