"""Taking in other stores: the union of their facts, each with the time at which it was first recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from rejudge.digests import id_of
from rejudge.errors import RejudgeError
from rejudge.llm.records import OpenBatch, Records
from rejudge.schemas.tables import FACTS, PROJECTIONS, TABLES
from rejudge.store.editing import Editor, edit
from rejudge.store.folder import STORE_NAME, Folder
from rejudge.store.segments import checked_bytes, new_path, read_segment
from rejudge.upkeep.choosing import named_runs
from rejudge.upkeep.compact import sweep
from rejudge.upkeep.erasing import bury_kin, erase, erase_replies
from rejudge.wording import some

# What makes two rows one fact, where that is less than all their columns.
_SAME_FACT = {
    "blobs": "digest, chunk",
    "traces": "trace_id",
    "runs": "run_id",
    "files": "owner, path, digest",
    "experiments": "experiment_id, recorded_at",
    "tombstones": "run_id, place_id",
}
_SHOWN = "SELECT DISTINCT run_id FROM live.member_facts WHERE active"


@dataclass(frozen=True)
class Merged:
    runs: int
    """With `verdicts` and `replies`, how many were new to this store."""
    verdicts: int
    replies: int
    forgotten: int
    """Runs of this store that another had forgotten."""
    renamed: list[tuple[str, str]]
    """Experiments that shared a name: the old name and the new."""


def merge(folder: Folder, paths: Sequence[str], experiment: str | None) -> Merged:
    others = [_store_at(path) for path in paths]
    folder.check_usable()
    folder.prepare()
    merged = edit(folder, partial(_merge, others, experiment))
    sweep(folder, at_once=merged.forgotten > 0)
    return merged


def _store_at(path: str) -> Folder:
    for folder in map(Folder.locate, (path or ".", f"{path}/{STORE_NAME}")):
        if folder.exists:
            return folder
    raise RejudgeError(f"There is no store at {path}.")


def _merge(others: Sequence[Folder], experiment: str | None, db: Editor) -> Merged:
    db.require_known_tables()
    db.keep("shown_before", _SHOWN)
    db.keep("experiments_before", "SELECT experiment_id FROM live.experiment_facts")
    verdicts_before = _verdicts(db)
    for other in others:
        with Editor(other) as source:
            source.require_known_tables()
            _copy_rows(source, db)
    verdicts = _verdicts(db) - verdicts_before
    if db.has_rows("tombstones"):
        bury_kin(db)
    replies = sum(_copy_replies(other, db) for other in others)
    erase_replies(db)
    erase(db)
    _settle_rivals(db)
    renamed = _name_apart(db)
    if experiment:
        _gather(db, experiment)
    [(runs, forgotten)] = db.rows(
        f"""SELECT (SELECT count(*) FROM ({_SHOWN} EXCEPT FROM shown_before)),
            (SELECT count(*) FROM shown_before SEMI JOIN raw.tombstones t USING (run_id))"""
    )
    db.commit("merge", depends_on=TABLES)
    return Merged(runs, max(verdicts, 0), replies, forgotten, renamed)


def _verdicts(db: Editor) -> int:
    return int(db.rows("SELECT count(*) FROM raw.verdicts v ANTI JOIN raw.tombstones t USING (run_id)")[0][0])


def _copy_rows(source: Editor, db: Editor) -> None:
    source.load("known_readings", db.arrow("SELECT reading_id, trace_id, part, revision FROM raw.readings"))
    source.keep(
        "new_readings",
        "SELECT reading_id FROM raw.readings r ANTI JOIN known_readings USING (trace_id, part, revision)",
    )
    for table in PROJECTIONS:
        _copy(source, db, table, "reading_id IN (FROM new_readings)")
    for table, spec in FACTS.items():
        columns = _SAME_FACT.get(table) or ", ".join(f'"{name}"' for name in (*spec.schema.names, "recorded_at"))
        fact = f"md5(to_json(struct_pack({columns})))"
        source.load("known", db.arrow(f"SELECT {fact} FROM raw.{table}"))
        _copy(source, db, table, f"{fact} NOT IN (FROM known)")


def _copy(source: Editor, db: Editor, table: str, condition: str) -> None:
    for segment, places in source.locate(table, condition).items():
        if len(places) < segment.rows:
            db.stage_rewritten(segment, read_segment(source.folder, segment).take(places))
        else:
            copy = replace(segment, path=new_path(table))
            db.folder.write(copy.path, checked_bytes(source.folder, segment))
            db.stage_segments([copy])


def _copy_replies(other: Folder, db: Editor) -> int:
    theirs, ours = Records(other), Records(db.folder)
    dead = {run_id for (run_id,) in db.rows("SELECT run_id FROM raw.tombstones")}
    keys = set(theirs.keys()).difference(ours.keys())
    known = {batch.id for batch in ours.open_batches()}
    batches = [batch for batch in theirs.open_batches() if batch.id not in known]
    if keys or batches:
        ours.prepare()
    wanted = {key: reply for key, reply in theirs.replies(list(keys)) if reply and dead.isdisjoint(reply.run_ids)}
    db.folder.each(lambda key: ours.keep_reply(key, wanted[key]), wanted)
    for batch in batches:
        ours.keep_batch(OpenBatch(batch.id, batch.model, batch.questions))
    return len(wanted)


def _settle_rivals(db: Editor) -> None:
    """Where each store has its own state of one thing: the longer trace stands, and a case's later wording."""
    db.stage(
        "members",
        db.arrow(
            """SELECT m.* REPLACE (false AS active) FROM live.member_facts m JOIN raw.runs f USING (run_id)
            JOIN live.readings r USING (trace_id, part) WHERE active AND session_id IS NOT NULL
            QUALIFY source_size < max(source_size) OVER (PARTITION BY experiment_id, slot, session_id)"""
        ),
    )
    db.stage(
        "cases",
        db.arrow(
            """SELECT c.* REPLACE (false AS current) FROM live.case_facts c WHERE c.current
            QUALIFY row_number() OVER (PARTITION BY suite, case_id ORDER BY recorded_at DESC, task_hash) > 1"""
        ),
    )


def _name_apart(db: Editor) -> list[tuple[str, str]]:
    """Experiments that share a name are numbered by age, so the order of merging does not matter."""
    rows = db.rows(
        """SELECT experiment_id, name, base || if(place > 1, '@' || place, '') AS own FROM (
            SELECT experiment_id, name, regexp_replace(name, '(.)@\\d+$', '\\1') AS base,
                row_number() OVER (PARTITION BY base ORDER BY first_at, experiment_id) AS place,
                count(*) OVER (PARTITION BY base) > count(DISTINCT name) OVER (PARTITION BY base) AS clash
            FROM live.experiment_facts e
            JOIN (SELECT experiment_id, min(recorded_at) AS first_at FROM raw.experiments GROUP BY ALL)
            USING (experiment_id))
        WHERE clash AND name <> own ORDER BY base, place"""
    )
    names = {id: own for id, _, own in rows}
    db.load_keys("renamed", names)
    db.update_column("experiments", "experiment_id IN (FROM renamed)", "name", lambda row: names[row["experiment_id"]])
    return [row[1:] for row in rows]


def _gather(db: Editor, name: str) -> None:
    """One more experiment, of all the runs in those that the merge brings."""
    db.keep("shards", "FROM live.experiment_facts e ANTI JOIN experiments_before USING (experiment_id)")
    if not (shards := db.dicts("FROM shards ORDER BY placed_at, experiment_id")):
        return
    if db.rows("FROM live.experiment_facts WHERE name = $name", name=name):
        raise RejudgeError(f"There is an experiment '{name}' already. Give --experiment another name.")
    db.keep("gathered", "FROM live.member_facts m SEMI JOIN shards USING (experiment_id) WHERE active")
    if rivals := named_runs(
        db,
        """SELECT unnest(list(DISTINCT run_id)) FROM gathered JOIN raw.runs r USING (run_id)
        GROUP BY case_id, arm, trial, attempt HAVING count(DISTINCT run_id) > 1""",
    ):
        raise RejudgeError(
            "The stores have different runs of the same case, arm and trial, so they are not one experiment: "
            f"{some(map(str, rivals))}. Merge them without --experiment."
        )
    id = id_of(name, sorted(shard["experiment_id"] for shard in shards))
    row = shards[-1] | {"experiment_id": id, "name": name, "identity": None, "placed_at": db.snapshot.next_time()}
    for column in ("plan", "left_out"):
        row[column] = list({tuple(one.values()): one for shard in shards for one in shard[column]}.values())
    db.stage("experiments", TABLES["experiments"].from_dicts([row]))
    own = "SELECT DISTINCT ON (run_id) * REPLACE ($id AS experiment_id) FROM gathered ORDER BY run_id, experiment_id"
    db.stage("members", db.arrow(own, id=id))
    links = "SELECT DISTINCT suite, $id AS experiment_id FROM raw.suite_links l SEMI JOIN shards USING (experiment_id)"
    db.stage("suite_links", db.arrow(links, id=id))
