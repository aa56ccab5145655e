"""Traces as they arrive: packed, piped, watched, saved on Windows, and very large."""

import bz2
import gzip
import io
import json
import lzma
import os
import shutil
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import rejudge as api
from rejudge.api.core import load
from rejudge.cli import cli
from rejudge.ingest import sources, spill, watching
from rejudge.ingest.readers import Trace, recognise
from rejudge.ingest.records import Damage
from tests.conftest import rejudge, score, sql, verdicts, write
from tests.test_upkeep import SAID, files_in, tables
from tests.traces import answer, assistant, init, lines, result, runs, stream, use

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
PACKERS["zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)
TRACE = stream("s", reads=["a.md"], says="grüße")
RECORDS = [json.loads(line) for line in TRACE.splitlines()]


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(folder):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        archive.add(folder, ".")
    return data.getvalue()


def piped(data, *arguments):
    assert (ran := CliRunner().invoke(cli, ["ingest", "-", *arguments], input=data)).exit_code == 0, ran.output


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_trace_is_the_same_run_and_a_compressed_output_stays_as_it_is(suffix):
    pack = PACKERS[suffix]
    plain = {"a.jsonl": TRACE, "b/trace.jsonl": stream("b"), "b/subagents/agent-1.jsonl": stream("helper")}
    for name, text in plain.items():
        write(f"plain/{name}", text)
        write(f"packed/{name}.{suffix}", pack(text.encode()))
    for folder in ("plain", "packed"):
        write(f"{folder}/b/data.json.gz", gzip.compress(b"{}", mtime=0))
    rejudge("ingest", "packed", status=0)
    assert "nothing new" in rejudge("ingest", "plain", status=0).out
    rejudge("store", "export", "back", "--exact", status=0)
    assert files_in("back/packed") == files_in("plain")


@pytest.mark.parametrize("form", ["artifact", "wrapped", "backslashes", "tar", "tar in a zip", "folder of archives"])
def test_an_archive_is_the_folder_that_it_holds(form):
    write("out/a.jsonl", TRACE)
    write("out/b/trace.jsonl", stream("b"))
    write("out/b/answer.md", "made")
    files = files_in("out")
    name, data = {
        "wrapped": ("out.zip", zipped({f"out/{name}": data for name, data in files.items()} | {"__MACOSX/._a": ""})),
        "backslashes": ("out.ZIP", zipped({name.replace("/", "\\"): data for name, data in files.items()})),
        "tar": ("out.tar.gz", tarred("out")),
        "tar in a zip": ("artifact.zip", zipped({"out.tgz": tarred("out")})),
    }.get(form, ("out.zip", zipped(files)))
    archive = write(f"ci/{name}", data)
    rejudge("ingest", "ci" if form == "folder of archives" else archive, status=0)
    assert sql("SELECT experiment, case_id FROM runs ORDER BY 2") == [("out", "a"), ("out", "b")]
    assert all(path.startswith(f"{archive.resolve()}/") for (path,) in sql("SELECT source_path FROM runs"))
    assert rejudge("ingest", archive, "out", status=0).out.count("nothing new") == 2


def test_an_archive_writes_nothing_outside_itself_and_a_broken_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    link = zipfile.ZipInfo("link.jsonl")
    link.external_attr = 0o120777 << 16
    write("out.zip", data := zipped({"a.jsonl": TRACE, "../" * 20 + f"{tmp_path}/up.jsonl": TRACE, link: "a.jsonl"}))
    assert "2 files left out" in rejudge("ingest", "out.zip", status=0).out
    assert not (tmp_path / "up.jsonl").exists() and not os.listdir(scratch)
    assert "cut.zip cannot be unpacked" in rejudge("ingest", write("cut.zip", data[:-30]), status=2).err
    cut = write("cut.jsonl.gz", gzip.compress(TRACE.encode())[:-30])
    assert "cut.jsonl.gz cannot be unpacked" in rejudge("ingest", cut, status=2).err


def test_a_packed_copy_beside_its_original_does_not_count_twice():
    write("out/a.jsonl", TRACE)
    write("out/a.jsonl.gz", gzip.compress(TRACE.encode()))
    write("out/backup.zip", zipped({"a.jsonl": TRACE}))
    said = rejudge("ingest", "out", status=0).err
    assert "a.jsonl.gz" in said and "backup.zip is an archive" in said
    assert sql("SELECT count(*) FROM runs") == [(1,)]


def test_standard_input_takes_a_trace_or_an_archive():
    for data in (stream("one").encode(), gzip.compress(stream("two").encode()), stream("one").encode()):
        piped(data, "--experiment", "loop")
    piped(zipped({"z.jsonl": TRACE}))
    assert sql("SELECT experiment, case_id, trial FROM runs ORDER BY ALL") == [
        ("loop", "stdin", 1),
        ("loop", "stdin", 2),
        ("stdin", "z", 1),
    ]


def test_watching_waits_for_runs_and_takes_each_change(monkeypatch):
    monkeypatch.setattr(watching, "POLL_SECONDS", 0.01)
    watch = api.open().watch("out")
    assert "does not exist" in next(watch).warnings[0]
    write("out/a.jsonl", stream("a", finished=False))
    assert next(watch).new_runs == 1
    write("out/a.jsonl", stream("a"))
    runs("out", b="x")
    [placed] = next(watch).experiments
    assert (placed.new_runs, placed.updated_runs) == (1, 1)
    assert sql("SELECT DISTINCT experiment, outcome FROM runs") == [("out", "completed")]


def events_of(data):
    [session] = recognise(data).read(Trace(data, {}, False, damage := Damage()))
    return (session.messages, session.calls, session.failure_code), damage.lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "bad_lines"),
    [
        (TRACE.replace("\n", "\n\n"), 0),
        (TRACE.replace("\n", "\n[INFO] working {hard}\n", 2), 2),
        (json.dumps(RECORDS, indent=2), 0),
        ("npm warn old\n[INFO] start\n" + json.dumps(RECORDS, indent=2), 1),
        (json.dumps(RECORDS, indent=2).replace("\n  },\n", "\n  },\nretrying\n", 1), 1),
        ("\n".join(json.dumps(record, indent=2) for record in RECORDS), 0),
        ("\nretrying\n".join(json.dumps(record, indent=2) for record in RECORDS), len(RECORDS) - 1),
    ],
)
def test_a_trace_as_windows_or_a_formatter_saves_it_has_the_clean_events(text, bad_lines, encoding):
    assert events_of(text.replace("\n", "\r\n").encode(encoding)) == (events_of(TRACE.encode())[0], bad_lines)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_suite_its_key_and_labels_as_windows_saves_them(encoding):
    def saved(path, text):
        return write(path, text.replace("\n", "\r\n").encode(encoding))

    check = (
        "  - name: j\n    check: |\n      wanted = annotations['word']\n      return wanted in str(outputs['events'])"
    )
    saved("eval.yaml", f"dataset: {{path: cases}}\njudges:\n{check}\n")
    saved("cases/a/annotations.yaml", "word: grüße\n")
    write("out/a.jsonl", TRACE)
    rejudge("score", "eval.yaml", "out", status=0)
    assert verdicts("j") == {"a": "pass"}
    rejudge("label", saved("labels.csv", "My labels;;;\n;;;\nRun ID;Judge;Value;Note\na;J;FAIL;grüße\n"), status=0)
    assert sql("SELECT judge, value, note FROM labels") == [("j", 0, "grüße")]
    write("labels.csv", "run_id,judge,value,note\na,j,pass,grüße\n".encode("cp1252"))
    assert "labels.csv:2: the text is not UTF-8" in rejudge("label", "labels.csv", status=2).err


@pytest.mark.parametrize(
    ("text", "fix"),
    [("a:\n\tb: 1", "not tabs"), ("```yaml\na: 1\n```", "code fence"), ("a:\xa01\nb: 2", "no-break space")],
)
def test_what_pasting_leaves_in_yaml_is_named(text, fix):
    assert fix in rejudge("judge", write("eval.yaml", text), status=2).err


def test_cases_from_a_powershell_redirect_are_the_same_cases():
    shutil.copytree(Path(__file__).parents[1] / "examples/requirements", "suite")
    clean = {name: case.load() for name, case in load("suite").cases.items()}
    write("suite/cases.json", Path("suite/cases.json").read_text().replace("\n", "\r\n").encode("utf-16"))
    assert {name: case.load() for name, case in load("suite").cases.items()} == clean


@pytest.mark.parametrize(
    ("limit", "name", "content", "message"),
    [
        ("MAX_FILE_BYTES", "big.jsonl", TRACE * 100, "the limit for one file"),
        ("MAX_RECORD_BYTES", "big.jsonl", TRACE * 30 + "x" * 60_000, "the limit for one record"),
        ("MAX_RECORD_BYTES", "big.json", json.dumps(RECORDS * 100), "must be read at once"),
        (
            "FREE_EXPANSION_BYTES",
            "big.jsonl.xz",
            lzma.compress(TRACE.encode() * 1000),
            "the limit for a compressed file",
        ),
    ],
    ids=["file", "line", "document", "expansion"],
)
def test_a_file_past_a_limit_is_named_and_keeps_the_gate_from_passing(limit, name, content, message, monkeypatch):
    monkeypatch.setattr(sources, "WHOLE_BYTES", 20_000)
    monkeypatch.setattr(sources, "ROW_GROUP_BYTES", 5000)
    monkeypatch.setattr(sources, limit, 50_000)
    runs("out", small="x")
    write(f"out/{name}", content)
    scored = score(SAID)
    assert scored.status == 3 and message in scored.err and verdicts("said") == {"small": "pass"}


def test_an_archive_past_a_limit_is_refused(monkeypatch):
    data = zipped({"a.jsonl": TRACE})
    for _ in range(3):
        data = zipped({"inner.zip": data})
    assert "3 archives deep" in rejudge("ingest", write("deep.zip", data), status=2).err
    monkeypatch.setattr(sources, "FREE_EXPANSION_BYTES", 1000)
    assert "500 times" in rejudge("ingest", write("bomb.zip", zipped({"a.jsonl": bytes(10**7)})), status=2).err


def read_in_blocks(monkeypatch, size):
    """Every trace counts as large, and what has been read moves to the disk after each block."""
    monkeypatch.setenv("REJUDGE_WORKERS", "1")
    monkeypatch.setattr(spill, "STEP_BYTES", size)
    monkeypatch.setattr(sources, "WHOLE_BYTES", size)
    whole = sources.line_blocks
    pieces = lambda chunks: (one[at : at + size] for one in chunks for at in range(0, len(one), size))  # noqa: E731
    monkeypatch.setattr(sources, "line_blocks", lambda chunks: whole(pieces(chunks)))


def test_real_traces_give_the_same_rows_when_read_as_large_ones(shared, monkeypatch):
    folders = [shared / "traces" / name for name in ("claude-stream", "claude-session", "codex-exec", "opencode")]
    api.open("whole").ingest(*folders)
    read_in_blocks(monkeypatch, 30_000)
    api.open("blocks").ingest(*folders)
    same = "SELECT * EXCLUDE (recorded_at) FROM runs ORDER BY run_id, experiment"
    assert api.open("blocks").arrow(same).to_pylist() == api.open("whole").arrow(same).to_pylist()
    views = ["events", "tool_calls", "file_access", "skill_uses", "model_calls"]
    assert tables("blocks", views) == tables("whole", views)


def test_a_large_trace_is_never_all_in_memory_and_keeps_its_late_facts(monkeypatch):
    records = [init(), assistant("first", use("slow", "Task"), use("refused", "Bash")), answer("refused", "no", True)]
    for number in range(300):
        records += [assistant(f"m{number}", use(f"t{number}", "Read"), uuid=f"u{number}")]
        records += [answer(f"t{number}", os.urandom(50_000).hex())]
    ending = [records[3], answer("slow", "at last"), result(permission_denials=[{"tool_use_id": "refused"}])]
    trace = write("out/a.jsonl", lines(records) + "junk\n" + lines(ending))
    runs("warm", up="x")
    rejudge("ingest", "warm", "--store", "imports", status=0)
    read_in_blocks(monkeypatch, 500_000)
    for module in ("ingest.sources", "store.blobs", "upkeep.verify"):
        monkeypatch.setattr(f"rejudge.{module}.ROW_GROUP_BYTES", 500_000)
    tracemalloc.start()
    said = rejudge("ingest", "out", status=0).err
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < trace.stat().st_size / 3 and "line 604 has text that is not JSON" in said
    calls = "SELECT count(*), max(output) FILTER (tool = 'Task'), count(*) FILTER (denied) FROM tool_calls"
    shutil.move("out", "was")
    rejudge("store", "rebuild", status=0)
    assert sql(calls) == [(302, "at last", 1)]
    rejudge("store", "export", "back", "--exact", status=0)
    assert Path("back/out/a.jsonl").read_bytes() == Path("was/a.jsonl").read_bytes()


@given(st.lists(st.tuples(st.sampled_from(["add", "add", "add", "move", "pop"]), st.integers(0, 9))), st.integers(0, 2))
def test_what_spills_behaves_as_a_list_and_a_dict(steps, keep):
    with spill.spilling(lambda: None):
        spilled = spill.listing(keep=keep, settled=lambda item: item % 3), spill.lookup(keep, lambda item: item % 3)
        plain = [], {}
        for index, (action, number) in enumerate(steps):
            for items, entries in (plain, spilled):
                if action == "add":
                    items.append(number)
                    entries[number] = index
                elif action == "pop" and items:
                    entries.pop(items.pop(), None)
            spill.passed(spill.STEP_BYTES * (action == "move"))
            assert list(spilled[0]) == spilled[0][:] == plain[0]
            assert [spilled[1].get(key) for key in range(10)] == [plain[1].get(key) for key in range(10)]
