import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rejudge as api
from rejudge.ingest.readers import Trace, reader_named
from rejudge.ingest.records import Damage
from rejudge.schemas import event
from tests.conftest import rejudge, sql, write
from tests.traces import answer, assistant, init, lines, result, stream, text, use

CLEAN = stream("s", reads=["a.md"], says="café \u2028 ok").replace("\\u00e9", "é").replace("\\u2028", "\u2028")


def read(data, companions=None, format="claude-stream"):
    damage = Damage()
    data = data if isinstance(data, bytes) else (data if isinstance(data, str) else lines(data)).encode()
    return reader_named(format).read(Trace(data, companions or {}, False, damage)), damage


def only(data, **options):
    [session], _ = read(data, **options)
    return session


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip().encode(),
        CLEAN.replace("\n", "\n\n").encode(),
        json.dumps([json.loads(line) for line in CLEAN.strip().split("\n")], indent=2).encode(),
    ],
    ids=["crlf", "bom", "powershell", "no-final-newline", "blank-lines", "array"],
)
def test_a_trace_as_people_save_it_reads_as_the_clean_one(saved):
    assert read(saved) == ([only(CLEAN)], Damage())


def test_two_records_on_a_line_are_both_read_and_the_line_is_reported():
    sessions, damage = read(CLEAN.replace("\n", "", 1))
    assert (sessions, damage.lines) == ([only(CLEAN)], 1)


def test_lines_that_are_not_records_are_counted_and_the_rest_kept():
    first, rest = CLEAN.split("\n", 1)
    sessions, damage = read(f'[info] starting {{x}}\njunk {first}\n42\n{{"type": "assis\n{rest}')
    assert (sessions, damage.lines, damage.first) == ([only(CLEAN)], 4, "line 1 has text that is not JSON")


def test_a_lone_surrogate_and_a_nul_reach_the_store():
    write("a.jsonl", stream("s", says="half \ud83d nul \0 \\ud83d", calls=[("Bash", {"command": "\udc00"}, "ok")]))
    rejudge("ingest", "a.jsonl", status=0)
    assert sql("SELECT final_text, input ->> 'command' FROM runs, tool_calls") == [
        ("half \ufffd nul \0 \\ud83d", "\ufffd")
    ]


def test_running_totals_count_once_and_separate_processes_add():
    first = [init(), assistant("a", text("x")), result(cost=1, tokens=(100, 10))]
    continued = [assistant("b", text("y")), result(cost=3, tokens=(300, 30), own=(200, 20))]
    resumed = [init(), assistant("c", text("z")), result(cost=4, tokens=(400, 40))]
    session = only([*first, *continued])
    assert (session.cost_usd, session.tokens, session.turns) == (3, (300, 30, None, None), 2)
    session = only([*first, *continued, *resumed])
    assert (session.cost_usd, session.tokens[:2]) == (7, (700, 70))


def test_usage_counts_once_for_each_message_and_deltas_not_at_all():
    blocks = [assistant("a", text("x"), usage={"input_tokens": 7, "output_tokens": out}) for out in (1, 9)]
    session = only([init(), {"type": "stream_event", "event": {}}, *blocks, result()])
    assert [reply.tokens[:2] for reply in session.replies] == [(7, 9)]
    assert session.last_seq == 4


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ([], "killed"),
        ([result(is_error=True, terminal_reason="api_error")], "api_error"),
        ([result(subtype="error_during_execution")], "crashed"),
        ([result(subtype="error_max_turns", is_error=True)], None),
        ([result(subtype="error_max_budget_usd", is_error=True)], None),
        ([result(), assistant("later", text("more"))], "killed"),
    ],
)
def test_how_a_run_ended(ending, code):
    assert only([init(), assistant("a", text("x")), *ending]).failure_code == code


def test_a_killed_run_has_unknown_usage_rather_than_none():
    session = only(stream("s", finished=False))
    assert (session.cost_usd, session.tokens) == (None, (None,) * 4)


def test_an_unknown_record_is_kept_even_if_it_reuses_a_field_name():
    (session,), damage = read([init(), {"type": "novel", "usage": "high"}, assistant("a", text("x")), result()])
    assert ([message[-1] for message in session.messages], damage.lines) == (["init", "novel", "x", "success"], 0)


def test_sessions_in_one_file_are_separate_runs_but_a_resumes_hooks_are_not():
    hook = lines([{"type": "system", "subtype": "hook_started", "session_id": "other"}])
    sessions, _ = read(hook + stream("one", cost=1) + stream("two", cost=2))
    assert [(session.session_id, session.cost_usd) for session in sessions] == [("one", 1), ("two", 2)]


def test_a_subagents_records_appear_once_and_as_its_own():
    shared = [assistant("s1", use("t1", "Read", file_path="/p/a.md")), answer("t1", "1\tx")]
    main = [init(), assistant("m1", use("spawn", "Agent")), *({**one, "parent_tool_use_id": "spawn"} for one in shared)]
    main += [answer("spawn", "found"), assistant("m2", text("mine")), result()]
    transcript = lines([assistant("s1", text("looking")), *shared, assistant("s2", text("theirs"))])
    session = only(main, companions={"subagents/agent-x.jsonl": transcript.encode()})
    assert [(call.tool, call.agent_id, call.seq) for call in session.calls] == [
        ("Agent", None, 2),
        ("Read", "spawn", 4),
    ]
    said = [(message[3], message[-1]) for message in session.messages if message[1] == "message"]
    assert (said, session.final_text) == ([("spawn", "looking"), ("spawn", "theirs"), (None, "mine")], "mine")


@given(st.integers(1, len(CLEAN.encode()) - 2))
def test_a_trace_cut_anywhere_keeps_its_whole_lines_and_is_no_completed_run(length):
    cut = CLEAN.encode()[:length]
    session = only(cut)
    assert session.failure_code is not None
    assert cut.count(b"\n") <= session.last_seq <= cut.count(b"\n") + 1


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["init", "text", "tool_use", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "content", "id"]), inner),
    max_leaves=5,
)
_FIELDS = [
    "subtype",
    "message",
    "session_id",
    "timestamp",
    "usage",
    "modelUsage",
    "result",
    "total_cost_usd",
    "is_error",
    "id",
    "input",
    "text",
]
_TYPES = ["assistant", "user", "result", "system", "run_start", "tool_call", "tool_result", "run_end"]


@given(
    st.sampled_from(["claude-stream", "rejudge", "harness-events"]),
    st.lists(st.fixed_dictionaries({"type": st.sampled_from(_TYPES)}, optional=dict.fromkeys(_FIELDS, _JSON))),
)
def test_records_of_any_shape_are_read_or_counted_as_bad(format, records):
    sessions, damage = read(records, format=format)
    assert damage.lines <= len(records)
    for session in sessions:
        numbers = [message[0] for message in session.messages]
        numbers += [seq for call in session.calls for seq in (call.seq, call.result_seq) if seq]
        assert sorted(numbers) == list(range(1, session.last_seq + 1))


def test_the_recorder_writes_a_run_that_meets_the_schema_and_ingests():
    for cost in (0.25, 0.5):
        with api.Recorder("out/any.jsonl", case="a", arm="with", model="mine") as run:
            run.message("user", "Where?")
            run.tool("Read", {"file_path": str(Path("docs/a.md").absolute())}, "There.")
            run.model_call(input_tokens=3, cost_usd=cost)
            run.model_call(input_tokens=4, cost_usd=cost)
            run.message("assistant", "There.")
    with pytest.raises(ZeroDivisionError), api.Recorder("out/b.jsonl"):
        _ = 1 / 0
    for line in filter(None, Path("out/any.jsonl").read_text().split("\n")):
        jsonschema.validate(json.loads(line), event.json_schema())
    rejudge("ingest", "out", status=0)
    assert sql(
        "SELECT case_id, arm, trial, failure_code, input_tokens, cost_usd, final_text FROM runs ORDER BY ALL"
    ) == [
        ("a", "with", 1, None, 7, 0.5, "There."),
        ("a", "with", 2, None, 7, 1.0, "There."),
        ("b", "default", 1, "crashed", None, None, None),
    ]
    assert sql("SELECT DISTINCT path, op, ok FROM file_access") == [("docs/a.md", "read", True)]


def test_the_published_schema_is_the_current_one():
    published = Path(__file__).parents[1] / "docs/event.schema.json"
    assert json.loads(published.read_text()) == event.json_schema()
