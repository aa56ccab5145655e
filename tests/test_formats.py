"""Each format's reader, with a test for each fault that other tools' readers have had."""

import json
import os
import random
import re
from contextlib import suppress

import pytest

from rejudge.ingest.readers import ZIP_MARK, Trace, recognise
from rejudge.ingest.readers.inspect import archive
from rejudge.ingest.records import Damage
from rejudge.ingest.rows import add_event_rows, summary
from rejudge.ingest.session import NO_TOKENS, total
from rejudge.schemas.tables import PROJECTIONS
from tests import formats as f
from tests.conftest import rejudge, report, score, sql, tsv, verdicts, write
from tests.formats import STORIES, as_bytes, session, sessions
from tests.traces import answer, assistant, lines, text, use

DOCUMENTS = {name: story for name, story in STORIES.items() if not isinstance(story, bytes)}


def said(one):
    return [(role, words) for _, kind, role, *_, words in one.messages if kind == "message"]


def test_one_suite_judges_the_same_run_alike_in_every_format():
    for name, story in STORIES.items():
        write(f"out/{name}.json", as_bytes(story))
        write(f"cases/{name}/input.yaml", "prompt: go")
        write(f"cases/{name}/annotations.yaml", "expected_files: [docs/a.md, docs/gone.md]")
    score(
        {"name": "docs", "builtin": "consulted_docs"},
        {"name": "reads", "builtin": "tool_used", "arguments": {"tool": "Read", "max": 2}},
        {"name": "shells", "builtin": "tool_used", "arguments": {"tool": "Bash"}},
        dataset={"path": "cases"},
        options=["--layout", "{case}.json"],
    )
    reasons = verdicts("docs", "reason")
    assert reasons.keys() == STORIES.keys()
    assert all(why.startswith("read 1 of 2 expected; missed docs/gone.md (tried") for why in reasons.values()), reasons
    by_shell = {"codex-exec", "codex-rollout", "inspect", "inspect zip"}
    assert {name for name, status in verdicts("reads").items() if status == "fail"} == by_shell
    assert {name for name, status in verdicts("shells").items() if status == "pass"} == {*by_shell, "gemini"}
    assert sql(
        """SELECT DISTINCT format = split_part(case_id, ' ', 1), outcome, final_text, input_tokens, cache_read_tokens,
            output_tokens, bad_lines, unknown_records, list(is_error ORDER BY seq)
        FROM runs JOIN tool_calls USING (run_id) GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, run_id"""
    ) == [(True, "completed", "done", 40, 60, 7, 0, 0, [False, True])]


@pytest.mark.parametrize("name", DOCUMENTS)
def test_every_format_as_people_save_it(name):
    story = DOCUMENTS[name]
    clean = as_bytes(story).decode()
    forms = [clean.replace("\n", "\r\n").encode("utf-8-sig"), clean.encode("utf-16"), clean.rstrip()]
    forms += [json.dumps(story), json.dumps(story, indent=2)]
    assert [session(form) for form in forms] == [session(story)] * len(forms)
    assert session(re.sub(r'ne(\\?)"', r'ne\1\\ud83d\1"', clean)).final_text == "done\ufffd"


@pytest.mark.parametrize(
    "name", [name for name, story in STORIES.items() if isinstance(story, list) and "otel" not in name]
)
def test_log_lines_a_half_written_line_and_an_unknown_record_cost_nothing_else(name):
    first, *rest = STORIES[name]
    data = as_bytes("WARN starting {up}\n" + lines([first, {"type": "novel", "model": {}}, *rest]) + '{"type": "us')
    damage = Damage()
    [one] = recognise(data).read(Trace(data, {}, False, damage))
    assert (one.final_text, len(one.calls), one.unknown_records, one.failure_code) == ("done", 2, 1, None)
    assert ("other", "novel") in [(message[1], message[-1]) for message in one.messages]
    assert damage.cut_short


def test_a_model_judge_is_told_of_other_agents_reads_and_writes(model):
    server = model(lambda request: {"rationale": "because", "passed": True})
    patch = "*** Begin Patch\n*** Add File: b.py\n*** End Patch"
    calls = ("1", "read_file", {"path": "a.md"}, "x"), ("2", "apply_patch", {"input": patch}, "ok")
    write("out/a.json", as_bytes(f.atif(f.atif_step(*calls, message="done"))))
    score({"name": "j", "feedback_type": "bool", "prompt": "{{ evidence }}"})
    assert "Files read: a.md\nFiles written: b.py" in server.requests[0]["text"]


def test_a_document_that_is_not_json_is_refused_with_its_line():
    write("out/a.json", '{\n "schema_version": "ATIF-v1.6",\n "steps": [1,]\n}')
    assert "a.json is not valid JSON (line 3: " in rejudge("ingest", "out", status=2).err


def test_a_field_of_the_wrong_type_is_left_out_and_reported():
    data = as_bytes(f.atif(f.atif_step(message="done", metrics={"prompt_tokens": "many", "completion_tokens": 3})))
    damage = Damage()
    [one] = recognise(data).read(Trace(data, {}, False, damage))
    assert (one.final_text, one.tokens) == ("done", (None, 3, None, None))
    assert "$.steps[0].metrics.prompt_tokens" in damage.first


def test_claude_usage_counts_once_for_each_message_and_a_repeated_record_once():
    blocks = [
        assistant("m", block, usage={"input_tokens": 9, "output_tokens": n})
        for n, block in enumerate([text("a"), use("t", "Bash")], 1)
    ]
    records = f.transcript(f.prompt("go"), *blocks)
    one = session([*records, records[1] | {"gitBranch": "other"}])
    assert (one.tokens[:2], one.turns, len(one.calls), len(one.messages)) == ((9, 2), 1, 1, 2)


def test_claude_history_survives_compaction_and_a_session_with_no_end_is_completed():
    boundary = {"type": "system", "subtype": "compact_boundary", "parentUuid": None}
    one = session(
        f.transcript(
            *f.reading("a", "a.md"), boundary, f.prompt("so far", isCompactSummary=True), *f.reading("b", "b.md")
        )
    )
    assert (len(one.calls), one.failure_code, said(one)) == (2, None, [("system", "so far")])
    assert one.messages[0][-1] == "compact_boundary"


def test_claude_stated_totals_replace_the_sums_unless_the_session_went_on():
    totals = {"type": "cost-state", "totalCostUSD": 0.5, "modelUsage": {"m": {"inputTokens": 15, "outputTokens": 9}}}
    ended = session(f.transcript(*f.reading("a", "a.md"), totals))
    resumed = session(f.transcript(*f.reading("a", "a.md"), totals, *f.reading("b", "b.md")))
    assert [(one.tokens[:2], one.cost_usd) for one in (ended, resumed)] == [((15, 9), 0.5), ((20, 10), None)]


def test_claude_an_api_error_fails_a_session_only_if_it_is_the_last_word():
    error = assistant("e", text("API Error: 529"), isApiErrorMessage=True)
    error["message"]["model"] = "<synthetic>"
    assert session(f.transcript(f.prompt("go"), error)).failure_code == "api_error"
    assert session(f.transcript(f.prompt("go"), error, assistant("m", text("ok")))).failure_code is None


@pytest.mark.parametrize("tool", ["Task", "Agent"])
@pytest.mark.parametrize("kept", ["inline", "echo", "file", "echo and file"])
def test_claude_a_subagents_work_counts_once_under_the_call_that_started_it(tool, kept):
    own = f.transcript(f.prompt("look"), *f.reading("r", "a.md"), start=1, isSidechain=True)
    chained = [one | {"parentUuid": f"s-{n}" if n else None} for n, one in enumerate(own)]
    echoes = [{"type": "progress", "parentToolUseID": "call", "data": {"agentId": "x", "message": one}} for one in own]
    [start], [end] = (
        f.transcript(assistant("m", use("call", tool, prompt="look"))),
        f.transcript(answer("call", "found"), start=9),
    )
    inside = chained if kept == "inline" else echoes if "echo" in kept else []
    one = session([start, *inside, end], {"subagents/agent-x.jsonl": own} if "file" in kept else {})
    assert [(call.tool, call.agent_id) for call in one.calls] == [(tool, None), ("Read", "call")]
    assert (one.tokens[:2], one.calls[1].result_seq < one.calls[0].result_seq) == ((10, 5), True)


def test_codex_totals_are_running_ones_that_repeat_and_may_start_again():
    none = "event_msg", {"type": "token_count", "info": None}
    one = session(
        f.rollout(none, f.counted(100, 60, 7), f.counted(100, 60, 7), f.counted(250, 200, 9), f.counted(30, 0, 1))
    )
    assert (one.tokens, one.turns) == ((80, 10, 200, None), 3)


@pytest.mark.parametrize(
    ("events", "end", "code"),
    [
        ([{"type": "error", "message": "Reconnecting... 1/5"}], True, None),
        ([{"type": "turn.failed", "error": {"message": "quota"}}], False, "api_error"),
        (f.command("a", "ls", "x"), False, "killed"),
    ],
)
def test_codex_the_turns_last_event_decides(events, end, code):
    assert session(f.codex_exec(*events, end=end)).failure_code == code


def test_codex_a_subagent_that_starts_from_its_parents_history_adds_only_its_own_work():
    history = *f.exec_command("a", "ls", "x"), f.counted(100, 0, 5)
    child = f.rollout(*history, f.counted(130, 0, 6), id="c", start=9)
    one = session(f.rollout(*history), {"subagents/c.jsonl": child})
    assert (len(one.calls), one.tokens[:2]) == (1, (130, 6))


def test_codex_a_resumed_thread_reuses_item_ids_and_another_thread_is_another_run():
    turn = f.codex_exec(*f.command("item_0", "ls", "x"))
    other = [{"type": "thread.started", "thread_id": "u"}, *turn[1:]]
    assert [len(one.calls) for one in sessions([*turn, *turn, *other])] == [2, 1]


def test_codex_messages_come_once_and_injected_context_is_no_prompt():
    def user(words):
        return f.item("message", role="user", content=[{"type": "input_text", "text": words}])

    agents = "# AGENTS.md instructions for /p\n\n<INSTRUCTIONS>\n{}\n</INSTRUCTIONS>"
    skill = "<skill>\n<name>tax</name>\n<path>/p/.agents/skills/tax/SKILL.md</path>"
    go = user("go"), ("event_msg", {"type": "user_message", "message": "go"})
    one = session(f.rollout(user(agents.format("## Skills\n")), user(agents.format("Be brief")), *go, user(skill), *go))
    assert [words for role, words in said(one) if role == "user"] == ["go", "go"]
    assert [path for *_, path in one.preloads] == ["/p/AGENTS.md", "/p/.agents/skills/tax/SKILL.md"]
    assert [use[2:] for use in one.skill_uses] == [("tax", "command")]


def test_gemini_changes_are_replayed_and_what_was_rewound_stays():
    first, last = (
        f.gemini_reply("m", content=words, tokens={"input": 5, "output": n}) for n, words in ((1, "a"), (2, "ab"))
    )
    later = f.gemini_reply("n", content="c", tokens={"input": 1, "output": 1})
    one = session([f.GEMINI_HEADER, first, last, {"$rewindTo": "m"}, {"$set": {"messages": [later]}}])
    assert ([message[-1] for message in one.messages], one.tokens[:2]) == (["ab", "rewind", "c"], (6, 3))


def test_gemini_thoughts_are_priced_as_output_and_counted_apart_from_it():
    saved = f.gemini_reply("m", content="a", tokens={"input": 1000, "output": 10, "thoughts": 90})
    stats = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1100}
    printed = [{"type": "init", "session_id": "p", "model": saved["model"]}, {"type": "result", "stats": stats}]
    write("out/saved.jsonl", as_bytes([f.GEMINI_HEADER, saved]))
    write("out/printed.jsonl", as_bytes(printed))
    rejudge("ingest", "out", status=0)
    assert sql("SELECT output_tokens, cost_usd FROM runs") == [(10, pytest.approx((1000 * 0.3 + 100 * 2.5) / 1e6))] * 2


def test_gemini_context_and_repeated_results_are_no_prompts():
    context = "<session_context>\n  - /p\n--- Context from: /p/GEMINI.md ---\n"
    parts = ({"text": context}, {"text": "go"}, {"functionResponse": {"response": {"output": "x"}}})
    one = session([f.GEMINI_HEADER, *({"type": "user", "content": [part]} for part in parts)])
    assert (said(one), one.cwd, one.preloads) == (
        [("system", context), ("user", "go")],
        "/p",
        [(1, None, "/p/GEMINI.md")],
    )


def test_opencode_an_export_joins_its_subagents_and_an_unpriced_model_gets_an_estimate():
    def export(id, *parts, **info):
        reply = {"role": "assistant", "modelID": "gpt-5.2", "cost": 0, "tokens": {"input": 1000, "output": 0}}
        return as_bytes({"info": {"id": id, "directory": "/p", **info}, "messages": [{"info": reply, "parts": parts}]})

    write("out/main.json", export("a", {"type": "text", "text": "done"}))
    write(
        "out/child.json", export("b", f.opencode_tool("1", "read", {"filePath": "/p/a.md"}, output="x"), parentID="a")
    )
    rejudge("ingest", "out", status=0)
    assert sql(
        "SELECT case_id, agent_id, path, cost_usd, cost_estimated FROM runs JOIN file_access USING (run_id)"
    ) == [("main", "b", "a.md", pytest.approx(0.0035), True)]


def test_opencode_with_no_last_step_finish_has_unknown_usage():
    finish = {"type": "step-finish", "reason": "tool-calls", "tokens": {"input": 5, "output": 1}, "cost": 0.1}
    start = {"type": "step-start"}
    one = session(f.opencode(start, finish, start, {"type": "text", "text": "done"}))
    assert (one.failure_code, one.tokens, one.cost_usd) == (None, NO_TOKENS, None)
    assert session(f.opencode(start, finish)).failure_code == "killed"


def test_otel_only_the_deepest_usage_counts_across_lines_and_encodings_of_an_id():
    used = {"gen_ai__usage__input_tokens": 10, "gen_ai__usage__output_tokens": 1}
    inner = f.span("qqqqqqqqqqo=", "u7u7u7u7u7s=", 1, 2, trace="q6urq6urq6urq6urq6urqw==", **used)
    one = session([f.otlp(inner), f.otlp(f.span("bb" * 8, "", 0, 3, **used), inner)])
    assert (one.session_id, one.tokens[:2], one.duration_ms) == ("ab" * 16, (10, 1), 3000)


def test_otel_spans_under_a_tool_are_a_subagents_and_an_evaluation_is_a_score():
    graded = f.span("root", "", 0, 9)
    values = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.value": 4}
    graded["events"] = [{"name": "gen_ai.evaluation.result", "attributes": values}]
    one = session(
        f.otlp(f.tool_span("b", "a", 2, "Read", {}, ""), f.tool_span("a", "root", 1, "Agent", {}, ""), graded)
    )
    assert [(call.tool, call.agent_id) for call in one.calls] == [("Agent", None), ("Read", "a")]
    assert [score[:3] for score in one.scores] == [("tone", "scored", 4)]


def test_otel_a_call_with_no_span_counts_only_if_results_show_that_calls_were_made():
    def chat(id, start, given, said):
        messages = {"gen_ai__input__messages": json.dumps(given), "gen_ai__output__messages": json.dumps([said])}
        return f.span(id, "", start, start + 1, gen_ai__operation__name="chat", **messages)

    asks = {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "read", "arguments": {}}]}
    told = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "text"}]}
    first, second = chat("a", 0, [], asks), chat("b", 2, [asks, told], {"role": "assistant", "content": "done"})
    assert [(call.tool, call.output) for call in session(f.otlp(first, second)).calls] == [("read", "text")]
    assert (session(f.otlp(first)).calls, session(f.otlp(first)).records_tools) == ([], False)


def test_atif_copied_context_is_left_out_and_a_continuation_holds_the_totals():
    step = f.atif_step(("a", "bash", {"command": "ls"}, "x"))
    first = f.atif(step, continued_trajectory_ref="more.json", final_metrics={"total_prompt_tokens": 5})
    more = f.atif(
        step | {"is_copied_context": True},
        f.atif_step(message="done"),
        id="s2",
        final_metrics={"total_prompt_tokens": 8},
    )
    write("out/first.json", as_bytes(first))
    write("out/more.json", as_bytes(more))
    rejudge("ingest", "out", status=0)
    assert sql("SELECT case_id, input_tokens, final_text, (SELECT count(*) FROM tool_calls) FROM runs") == [
        ("first", 8, "done", 1)
    ]


def test_messages_pair_a_reused_id_with_its_latest_call():
    def step(output):
        return {"role": "assistant", "tool_calls": [f.openai_call("1", "ls")]}, {
            "role": "tool",
            "tool_call_ids": ["1"],
            "content": output,
        }

    assert [call.output for call in session({"history": [*step("a"), *step("b")]}).calls] == ["a", "b"]


def test_commands_that_are_only_text_prove_nothing_by_their_absence_as_calls():
    acting = [{"role": "assistant", "content": "```bash\ncat a.md\n```"}, {"role": "user", "content": "text"}]
    assert [session(one).records_tools for one in (acting, acting[:1])] == [False, True]


def test_inspect_the_graders_work_is_not_the_agents():
    sample = f.inspect_sample()
    grading = {"choices": [{"message": {"role": "assistant", "content": "GRADE: C"}}], "usage": {"input_tokens": 90}}
    sample["events"][-1]["output"]["usage"] = {"input_tokens": 10}
    sample["events"] += [
        {"event": "span_begin", "id": "g", "type": "scorer"},
        {"event": "model", "span_id": "g", "output": grading},
    ]
    one = session(f.inspect_log(sample))
    assert (said(one), one.tokens[0], one.calls[0].output) == ([("user", "go"), ("assistant", "done")], 10, "text")


def test_inspect_a_subagents_work_lies_within_the_call_that_ran_it():
    events = [
        {"event": "span_begin", "id": "t", "type": "tool"},
        {"event": "tool", "id": "outer", "span_id": "t", "function": "helper", "result": "found"},
        {"event": "span_begin", "id": "a", "parent_id": "t", "type": "agent"},
        {"event": "tool", "id": "inner", "span_id": "a", "function": "bash"},
        {"event": "span_end", "id": "t"},
    ]
    calls = session(f.inspect_log({"id": 1, "events": events})).calls
    assert [(call.agent_id, call.seq, call.result_seq) for call in calls] == [(None, 1, 4), ("a", 2, 3)]


def test_inspect_a_member_past_the_limit_is_named_and_not_unpacked(monkeypatch):
    monkeypatch.setattr(archive, "MAX_MEMBER_BYTES", 10_000)
    large = f.inspect_sample(2, filler="x" * 10_000)
    write(
        "a.eval",
        f.zstd_zip({"header.json": f.inspect_log(), "samples/1.json": f.inspect_sample(), "samples/2.json": large}),
    )
    assert "samples/2.json line 1 cannot be unpacked" in rejudge("ingest", "a.eval", status=0).err
    assert sql("SELECT case_id FROM runs") == [("1",)]


IMPORTED = """judges: [{name: right, builtin: imported, arguments: {score: %s}}]
thresholds: {right: {min_pass_rate: 0.5}}"""


def test_inspect_each_log_is_an_experiment_and_its_scores_are_verdicts():
    def graded(id, epoch, value):
        return f.inspect_sample(
            id, epoch, scores={"match": {"value": value, "explanation": "why"}, "more": {"value": {"tone": "warm"}}}
        )

    write("logs/whole.json", as_bytes(f.inspect_log(graded("q", 1, "C"), graded("q", 2, "I"))))
    write("logs/cut.json", as_bytes(f.inspect_log(graded("q", 1, "C"), status="cancelled", ids="qrs")))
    rejudge("ingest", "logs", status=0)
    assert sql(
        """SELECT case_id, trial, judge, status, value, data ->> '$', judge_version
        FROM verdicts JOIN runs USING (run_id) WHERE experiment = 'whole' ORDER BY ALL"""
    ) == [
        ("q", trial, *rest, "imported")
        for trial, status in ((1, "pass"), (2, "fail"))
        for rest in (("match", status, 2 - trial, None), ("more/tone", "scored", None, "warm"))
    ]
    assert "more/tone" in rejudge("show", "cut/q", status=0).out
    write("eval.yaml", IMPORTED % "match")
    rejudge("score", "eval.yaml", "logs/whole.json", status=0)
    rejudge("score", "eval.yaml", "logs/cut.json", status=3)
    assert "nothing new" in rejudge("ingest", "logs", status=0).out


def test_a_harbor_job_gives_arms_rewards_and_one_run_for_each_trial():
    for arm, id, reward, error in (
        ("with", "a", 1, None),
        ("with", "b", 0, "AgentTimeoutError"),
        ("without", "c", 0, None),
    ):
        result = {"task_name": "tax", "config": {"agent": {"name": "codex", "model_name": "gpt-5.2"}}}
        result |= {"verifier_result": {"rewards": {"reward": reward}}, "exception_info": {"exception_type": error}}
        write(f"job/{arm}/tax__{id}/result.json", json.dumps(result))
        write(
            f"job/{arm}/tax__{id}/agent/codex.txt",
            as_bytes([{"type": "thread.started", "thread_id": id}, *STORIES["codex-exec"][1:]]),
        )
    write("job/with/tax__a/agent/sessions/2026/rollout-a.jsonl", as_bytes(STORIES["codex-rollout"]))
    write("eval.yaml", IMPORTED % "reward")
    [delta] = [one for one in report("score", "eval.yaml", "job")["deltas"] if one["scope"] == "suite"]
    assert delta["value"] == 1
    cost = pytest.approx((40 * 1.75 + 60 * 0.175 + 7 * 14) / 1e6)
    assert sql("SELECT case_id, arm, trial, format, failure_code, cost_usd, cost_estimated FROM runs ORDER BY ALL") == [
        ("tax", "with", 1, "codex-rollout", None, cost, True),
        ("tax", "with", 2, "codex-exec", "timeout", cost, True),
        ("tax", "without", 1, "codex-exec", None, cost, True),
    ]


def test_cost_is_estimated_call_by_call_and_only_if_every_price_is_known():
    def reply(id, model, **usage):
        record = assistant(id, text("ok"), usage={"input_tokens": 1000, "output_tokens": 100, **usage})
        record["message"]["model"] = model
        return record

    hour = {"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 2000}}
    priced = reply("a", "claude-haiku-4-5", **hour), reply("b", "claude-sonnet-4-5", cache_read_input_tokens=200_000)
    write("out/priced.jsonl", as_bytes(f.transcript(*priced)))
    write("out/unknown.jsonl", as_bytes(f.transcript(*priced, reply("c", "home-made"), id="u")))
    score({"name": "budget", "builtin": "cost_budget"})
    haiku, long_sonnet = 1000 * 1 + 100 * 5 + 1000 * 1.25 + 2000 * 2, 1000 * 6 + 100 * 22.5 + 200_000 * 0.6
    expected = [("priced", pytest.approx((haiku + long_sonnet) / 1e6), True), ("unknown", None, False)]
    assert sql("SELECT case_id, cost_usd, cost_estimated FROM runs ORDER BY ALL") == expected
    assert "(estimated)" in verdicts("budget", "reason")["priced"]


def _counts(data):
    runs = recognise(data).read(Trace(data, {}, False, damage := Damage()))
    calls = [call for run in runs for call in run.calls]
    tokens = [total(run.tokens[index] for run in runs) for index in range(4)]
    failed, delegated = sum(bool(call.is_error) for call in calls), sum(bool(call.agent_id) for call in calls)
    return [len(runs), len(calls), failed, delegated, *tokens, total(run.cost_usd for run in runs)], damage.lines


def test_real_traces_agree_with_their_counts(shared):
    """The table keeps each format's own meaning of input tokens, and has subagents' echoed calls only as a note."""
    for row in tsv(shared / "traces/truth.tsv"):
        if row["format"] == "claude-stream" or row["runs"] in ("", "0"):
            continue
        data = (shared / "traces" / row["file"]).read_bytes()
        assert recognise(data).format == row["format"]
        (ours, bad_lines), table = _counts(data), [float(it) if it else None for it in list(row.values())[3:12]]
        assert bad_lines == int(row["bad_lines"]), row["file"]
        if row["format"] not in ("claude-session", "opencode", "messages") and (table[4] or 0) >= (table[6] or 1):
            table[4] -= table[6] or 0
        if echoed := re.search(r"(\d+) more subagent calls", row["note"]):
            table = [table[0], table[1] + int(echoed[1]), None, int(echoed[1])]
        for index, (found, stated) in enumerate(zip(ours, table, strict=False)):
            if stated is not None or index > 3:
                assert found == (None if stated is None else pytest.approx(stated)), (row["file"], index)


def test_every_real_trace_ingests_and_then_adds_nothing(shared):
    folders = [path for path in (shared / "traces").iterdir() if path.is_dir() and path.name != "claude-stream"]
    warned = rejudge("ingest", *folders, status=0).err
    assert [line for line in warned.splitlines() if "left out" in line and "no-samples" not in line] == []
    assert sql("SELECT count(DISTINCT format) FROM runs") == [(9,)]
    assert all("nothing new" in line for line in rejudge("ingest", *folders).out.splitlines()[:-1])


ODD_VALUES = [None, True, -1, 2**70, 1e308, float("nan"), "", "\ud83d", "\0", "x" * 5000]
ODD_VALUES += [[], [None], {}, {"": {}}, "NESTED"]


def _mutated(value, pool, rng):
    """One value somewhere inside is replaced: by an odd one, or by one from elsewhere in the traces."""
    if not value or not isinstance(value, list | dict) or rng.random() < 0.08:
        if isinstance(value, str) and value[:1] in ("{", "[") and rng.random() < 0.7:
            with suppress(ValueError):
                return json.dumps(_mutated(json.loads(value), pool, rng))
        return rng.choice(ODD_VALUES if rng.random() < 0.5 else pool)
    copy = value.copy()
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    copy[key] = _mutated(value[key], pool, rng)
    return copy


def _values(value):
    yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _values(inner)


def fuzz(stories, rounds, seed):
    rng = random.Random(seed)
    for story in stories:
        reader, pool = recognise(as_bytes(story)), list(_values(story))
        for _ in range(rounds):
            changed = story
            for _ in range(rng.randint(1, 4) * (not isinstance(story, bytes))):
                changed = _mutated(changed, pool, rng)
            data = bytearray(as_bytes(changed if isinstance(changed, list | dict | bytes) else [changed]))
            depth = rng.randrange(300, 1000)
            nested = b"[" * depth + b"]" * depth if depth % 2 else b'{"a":' * depth + b"1" + b"}" * depth
            data = data.replace(b'"NESTED"', nested)
            if data and (isinstance(story, bytes) or rng.random() < 0.1):
                place = rng.randrange(len(data))
                data[place : rng.choice([place + 1, place + 1, None])] = rng.randbytes(1)
            _read_into_arrow(reader, bytes(data), rng.random() < 0.3)


def _read_into_arrow(reader, data, with_companion):
    trace = Trace(data, {"subagents/agent-x.jsonl": data} if with_companion else {}, False, Damage())
    if data.startswith(ZIP_MARK) and not recognise(data):
        return
    if reader.kin:
        reader.kin(trace, "/p/a.json")
    tables = {name: [] for name in PROJECTIONS}
    for one in reader.read(trace):
        tables["readings"].append(("key", "trace", 0, reader.format, 1, *summary(one, trace.damage)))
        add_event_rows(tables, "key", one)
        assert all(count is None or count >= 0 for count in one.tokens)
    for name, rows in tables.items():
        PROJECTIONS[name].from_tuples(rows)


def test_no_damage_to_a_trace_breaks_its_reader():
    fuzz(STORIES.values(), int(os.environ.get("FUZZ_ROUNDS", 60)), int(os.environ.get("FUZZ_SEED", 1)))
