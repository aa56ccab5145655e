"""Runs in the shape that matching compares: those just found, and those of stored experiments that may be theirs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rejudge.digests import id_of
from rejudge.ingest.found import DEFAULT_ARM, FoundExperiment, LeftOut
from rejudge.ingest.matching import Experiment, Labels, Member, base_name, marks_of
from rejudge.ingest.prices import estimated_cost
from rejudge.ingest.readers import reader_named
from rejudge.ingest.survey import SurveyedRun
from rejudge.schemas.tables import TOKEN_COLUMNS
from rejudge.store.database import Database

DISTINCTIVE = "session_id IS NOT NULL OR coalesce(turns > 0, false) OR started_at IS NOT NULL"


def readings_of(db: Database, trace_ids: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    db.load_keys("found_traces", trace_ids)
    readings: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for reading in db.dicts(
        f"""SELECT trace_id, part, session_id, case_id, arm, trial, failure_code, damage, bad_lines,
            model, started_at, [{", ".join(TOKEN_COLUMNS)}] AS tokens, cost_usd,
            {DISTINCTIVE} AS distinctive
        FROM live.readings r SEMI JOIN found_traces ON key = trace_id ORDER BY part"""
    ):
        readings[reading["trace_id"]].append(reading)
    return readings


def found_members(
    experiment: FoundExperiment, runs: Sequence[SurveyedRun], readings: Mapping[str, list[dict[str, Any]]]
) -> Iterator[Member]:
    taken: set[Labels] = set()
    for run, trace, steps in runs:
        files = sorted((file.path, file.digest) for file in run.files)
        reader = reader_named(trace.format)
        for reading in readings[trace.trace_id]:
            part, source = reading["part"], trace.files[0]
            if reading["failure_code"] == "empty_trace" and not (run.expected or reading["session_id"]):
                experiment.left_out.append(LeftOut(run.slot, "ends before any run starts"))
                continue
            # A layout's labels come first, then the trace's own, then the guess from the path.
            case_id = run.case_id if run.labelled else reading["case_id"] or run.case_id
            labels = Labels(
                case_id, run.arm or reading["arm"] or DEFAULT_ARM, run.trial or reading["trial"], run.attempt
            )
            if labels in taken and not run.trial:  # Two logs that each count their trials from 1.
                labels = labels._replace(trial=None)
            taken.add(labels)
            facts = {"share": 0, "shares": 1, **run.stated, "trace_id": trace.trace_id, "part": part}
            record = facts.get("record")
            facts["content_id"] = id_of(trace.trace_id, part, files, record, facts["share"], facts["shares"])
            facts["steps"] = [{"step": step, "trace_id": job.trace_id} for step, job in steps.items()]
            facts["source_digest"], facts["source_size"] = source.digest, source.size
            if reading["model"] is None and reading["cost_usd"] is None and facts.get("stated_model"):
                tokens = tuple(reading["tokens"])
                facts["estimated_cost_usd"] = estimated_cost(facts["stated_model"], tokens, reading["started_at"])
            yield Member(
                "",
                f"{run.slot}#{part + 1}" if part else run.slot,
                labels,
                facts["content_id"],
                source.digest,
                source.size,
                part,
                reading["session_id"],
                reading["distinctive"],
                record,
                frozenset(files),
                labelled=run.labelled,
                found=run,
                format=trace.format,
                rewritten=bool(reader and reader.rewritten and not run.expected),
                facts=facts,
            )


def stored_experiments(
    db: Database, found: Sequence[FoundExperiment], runs: Sequence[Member]
) -> tuple[list[Experiment], set[str]]:
    """The experiments that share a place, a name or a trace with what was found, and the names of all."""
    if not db.has_rows("experiments"):
        return [], set()
    every = db.rows("SELECT experiment_id, name, location, identity FROM live.experiment_facts")
    places, names = {one.location for one in found}, {one.name for one in found if one.named}
    db.load_keys("found_marks", marks_of(runs))
    sharing = db.rows(
        """SELECT DISTINCT experiment_id FROM raw.members m JOIN raw.runs f USING (run_id)
        WHERE source_digest IN (FROM found_marks)
            OR trace_id IN (SELECT trace_id FROM raw.readings r SEMI JOIN found_marks ON key = session_id)"""
    )
    marks = places | {one.identity for one in found if one.identity}
    near = {id for id, name, *own in every if marks.intersection(own) or names & {name, base_name(name)}}
    db.load_keys("candidates", near.union(id for (id,) in sharing))
    experiments = {
        row["experiment_id"]: Experiment(row, row.pop("recorded_at"))
        for row in db.arrow("FROM live.experiment_facts e SEMI JOIN candidates ON key = experiment_id").to_pylist()
    }
    _load_members(db, experiments)
    _load_files(db, experiments, runs)
    return list(experiments.values()), {name for _, name, *_ in every}


def _load_members(db: Database, experiments: Mapping[str, Experiment]) -> None:
    for id, active, labelled, run_id, slot, case_id, arm, trial, attempt, *content in db.rows(
        f"""SELECT experiment_id, active, labelled, run_id, slot, f.case_id, f.arm, f.trial, attempt,
            content_id, source_digest, source_size, part, session_id, {DISTINCTIVE}, record
        FROM live.member_facts m SEMI JOIN candidates ON key = experiment_id
        JOIN raw.runs f USING (run_id) JOIN live.readings r USING (trace_id, part) ORDER BY slot"""
    ):
        member = Member(run_id, slot, Labels(case_id, arm, trial, attempt), *content)
        member.labelled = labelled
        if active:
            experiments[id].members[run_id] = member
        elif member.distinctive:
            experiments[id].superseded.add((member.digest, member.part))
    for experiment in experiments.values():
        experiment.superseded -= {(member.digest, member.part) for member in experiment.members.values()}


def _load_files(db: Database, experiments: Mapping[str, Experiment], runs: Sequence[Member]) -> None:
    """Only for runs whose trace was found again with something else changed."""
    contents, digests = {run.content_id for run in runs}, {run.digest for run in runs}
    members = (member for experiment in experiments.values() for member in experiment.members.values())
    changed = [member for member in members if member.digest in digests and member.content_id not in contents]
    db.load_keys("owners", [*experiments, *(member.run_id for member in changed)])
    files: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for owner, path, digest in db.rows(
        "SELECT owner, path, digest FROM raw.files f SEMI JOIN owners ON key = owner WHERE role <> 'trace'"
    ):
        files[owner].add((path, digest))
    for member in changed:
        member.files = frozenset(files[member.run_id])
    for id, experiment in experiments.items():
        experiment.files = files[id]
