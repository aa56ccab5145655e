import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from msgspec.structs import replace

from rejudge.errors import RejudgeError, StoreError
from rejudge.llm import Client, Image, Question, Reply, Settings, batches, endpoint, resolve_model, routes
from rejudge.store.folder import Folder
from tests.model_server import (
    CUT_OFF,
    DROPPED,
    MALFORMED,
    OVERLOADED,
    RATE_LIMITED,
    REFUSAL,
    Body,
    Delay,
    ModelServer,
    Status,
    Text,
)

SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "number", "minimum": 1, "maximum": 5}, "reason": {"type": "string"}},
    "required": ["score"],
    "additionalProperties": False,
}
GOOD = {"score": 3}
both_apis = pytest.mark.parametrize("provider", ["anthropic", "openai"])


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_DELAY_SECONDS", 0.001)
    monkeypatch.setattr(batches, "FIRST_POLL_SECONDS", 0.001)

    def start(answer=lambda _: GOOD, provider="anthropic"):
        server = servers.enter_context(ModelServer(answer))
        for name, value in server.env(provider).items():
            monkeypatch.setenv(name, value)
        return server

    with ExitStack() as servers:
        yield start


def question(text="one", **fields):
    return replace(Question(resolve_model(None), "Grade it.", (text,), SCHEMA), **fields)


def numbered(count):
    return [question(str(number)) for number in range(count)]


def new_client(**settings):
    return Client(Folder.locate(), Settings(**settings))


def ask(questions, client=None, **settings):
    replies = sorted((client or new_client(**settings)).ask(questions), key=lambda pair: pair[0])
    assert [index for index, _ in replies] == list(range(len(questions)))
    return [reply for _, reply in replies]


def values(replies):
    return [reply.error or reply.value for reply in replies]


def in_turn(*outcomes):
    left = list(outcomes)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def kept(subfolder="replies"):
    return sorted((Folder.locate().path / subfolder).glob("*.json"))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def start_asking():
    """Asks `numbered(count)` in a process of its own, which prints the heavy libraries that it loaded."""

    def start(count, **settings):
        script = f"""
import signal, sys
from rejudge.llm import *
from rejudge.store.folder import Folder
signal.signal(signal.SIGINT, signal.default_int_handler)
questions = [Question(resolve_model(None), "Grade it.", (str(n),), {SCHEMA!r}) for n in range({count})]
list(Client(Folder.locate(), Settings(**{settings!r})).ask(questions))
print(sorted({{"anthropic", "httpx2", "jsonschema", "genai_prices"}} & set(sys.modules)))
"""
        process = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)
        processes.enter_context(process)
        processes.callback(process.kill)
        return process

    with ExitStack() as processes:
        yield start


@pytest.mark.parametrize(
    ("wanted", "env", "model"),
    [
        (None, {}, routes.ALIASES["sonnet"]),
        (None, {"EVAL_MODEL": "b", "EVAL_JUDGE_MODEL": "Opus"}, routes.ALIASES["opus"]),
        (None, {"EVAL_MODEL": "b", "EVAL_JUDGE_MODEL": ""}, "b"),
        ("haiku", {"EVAL_MODEL": "b", "EVAL_JUDGE_MODEL": "a"}, routes.ALIASES["haiku"]),
        ("haiku", {"EVAL_MODEL": "b", "EVAL_BASE_URL": "u"}, "b"),
        ("claude-opus-4-6", {"EVAL_BASE_URL": "u"}, "claude-opus-4-6"),
        ("gpt-5", {"EVAL_MODEL": "b", "EVAL_BASE_URL": "u"}, "gpt-5"),
    ],
)
def test_resolving_a_model(wanted, env, model, monkeypatch):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert resolve_model(wanted) == model


@pytest.mark.parametrize("provider", ["anthropic", "openai", "bedrock", "vertex"])
def test_each_provider_answers_once(serve, provider):
    server = serve(provider=provider)
    asked = question(content=("look", " ", Image("image/png", b"\x89PNG")))
    client = new_client()
    [reply] = ask([asked], client)
    assert (reply.value, reply.cached, client.calls) == (GOOD, False, 1)
    assert client.spent_usd == reply.cost_usd > 0
    assert ask([asked]) == [client.stored(asked)] == [Reply(GOOD, None, 0.0, cached=True)]
    [request] = server.requests
    assert (request["provider"], request["text"], request["schema"]) == (provider, "look", SCHEMA)
    assert request["images"] == [("image/png", b"\x89PNG")]
    assert request["model"] == ("us.anthropic." if provider == "bedrock" else "") + asked.model


def test_shared_text_is_marked_for_the_prompt_cache(serve):
    server = serve()
    ask([question("once"), question("again", repeats=True, max_tokens=64_000)], concurrency=1)
    bodies = [request["body"] for request in server.requests]
    assert all("cache_control" in body["system"][0] and "output_config" in body for body in bodies)
    assert ["cache_control" in body["messages"][0]["content"][-1] for body in bodies] == [False, True]


def test_keys_go_only_to_their_own_provider(serve, monkeypatch):
    claude = serve()
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-fallback-key")
    ask([question("a")])
    other = serve(provider="openai")
    monkeypatch.setenv("EVAL_BASE_URL", f"{other.url}/v1/")
    monkeypatch.delenv("EVAL_API_KEY")
    ask([question("b", model="claude-opus-4-6")])
    monkeypatch.delenv("OPENAI_API_KEY")
    ask([question("c")])
    assert "dummy-anthropic-key" in str(claude.requests)
    assert "fallback" not in str(claude.requests)
    assert [r["headers"].get("authorization") for r in other.requests] == ["Bearer dummy-fallback-key", None]
    assert "anthropic-key" not in str(other.requests)


def test_routes_that_cannot_be_used_say_why(monkeypatch):
    assert "EVAL_API_KEY" in routes.route_of("gpt-5").problem
    monkeypatch.setenv("EVAL_API_KEY", "sk-ant-dummy")
    assert routes.route_of("gpt-5").api_key is None
    monkeypatch.setattr(routes, "find_spec", lambda _: None)
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "0")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "dummy")
    assert "rejudge[vertex]" in routes.route_of("claude-opus-4-6").problem
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert "rejudge[bedrock]" in routes.route_of("claude-opus-4-6").problem
    monkeypatch.setenv("EVAL_BASE_URL", "127.0.0.1/v1")
    assert "http://" in routes.route_of("gpt-5").problem


def test_stored_replies_and_a_missing_key_load_no_library(serve, monkeypatch, start_asking):
    serve()
    ask(numbered(2))
    assert start_asking(2).communicate()[0] == "[]\n"
    monkeypatch.setenv("ANTHROPIC_API_KEY", "")
    assert start_asking(3).communicate()[0] == "[]\n"
    *stored, new = ask(numbered(3))
    assert values(stored) == [GOOD, GOOD]
    assert "set ANTHROPIC_API_KEY" in new.error


def test_what_makes_a_question_new(serve):
    server = serve()
    first = question(run_ids=("a",))
    replies = ask([first, replace(first, run_ids=("b",), repeats=True)])
    assert [(reply.cached, reply.cost_usd > 0) for reply in replies] == [(False, True), (True, False)]
    [file] = kept()
    assert json.loads(file.read_text())["run_ids"] == ["a", "b"]
    assert (file.stat().st_mode | file.parent.stat().st_mode) & 0o077 == 0
    changes = {"model": "claude-opus-4-6", "system": "x", "content": ("o", "ne"), "schema": {}, "sample": 1}
    ask([replace(first, **{name: value}) for name, value in changes.items()])
    assert len(server.requests) == 6


def test_a_damaged_reply_is_asked_again(serve):
    server = serve()
    ask([question()])
    kept()[0].write_text("{")
    assert values(ask([question()]) + ask([question()])) == [GOOD, GOOD]
    assert len(server.requests) == 2


def test_nothing_is_spent_if_the_store_is_unusable(serve):
    server = serve()
    Path(os.environ["REJUDGE_STORE"]).write_text("a file")
    with pytest.raises(StoreError):
        ask([question()])
    assert not server.requests


@both_apis
def test_bad_replies_are_errors_and_are_not_kept(serve, provider):
    cases = [
        (CUT_OFF, "cut off"),
        (Text(json.dumps(GOOD), "max_tokens"), "cut off"),
        (Text("", "model_context_window_exceeded"), "cut off"),
        (REFUSAL, "refused"),
        (MALFORMED, "not JSON"),
        (Text(""), "empty"),
        (None, "null"),
        (Text('{"score": NaN}'), "not JSON"),
        (Text('{"score": 1e999}'), "not JSON"),
        (Text("[" * 100_000), "too deep"),
        ({"score": 9}, "$.score: 9 is greater than the maximum"),
        ({"score": True}, "$.score"),
        ({}, "'score' is a required"),
        (Text('```json\n{"score": 1}\n```\nor\n```json\n{"score": 2}\n```'), "more than one"),
        (Text('It claims\n```\n{"score": 5}\n```\nbut I say {"score": 1}'), "more than one"),
        (Body("<html>Sign in</html>"), "not a model reply"),
        (Body("null"), "not a model reply"),
        (Body('{"choices": [], "content": null}'), "not a model reply"),
        (DROPPED, "dropped"),
        (OVERLOADED, "HTTP 529: Overloaded"),
        (Status(400, "prompt is too long: 2000000 tokens"), "too long for the model"),
        (Status(413), "too long for the model"),
    ]
    serve(lambda request: cases[int(request["text"])][0], provider)
    client = new_client()
    replies = ask(numbered(len(cases)), client)
    for reply, (_, cause) in zip(replies, cases, strict=True):
        assert reply.value is None
        assert cause in reply.error
    assert not kept()
    assert client.spent_usd == pytest.approx(sum(reply.cost_usd for reply in replies))
    assert replies[0].cost_usd > 0


def test_one_fenced_object_is_read(serve):
    value = {"score": 3, "reason": "it wrote ```json\n{}\n```"}
    forms = ["\n {} \n", "Sure:\r\n```JSON\r\n{}\r\n```\r\nDone.", "```{}```", "<think>hm</think>{}"]
    serve(lambda request: Text(forms[int(request["text"])].format(json.dumps(value))))
    assert values(ask(numbered(len(forms)))) == [value] * len(forms)


def test_hopeless_questions_make_no_call(serve):
    server = serve()
    schemas = [{"type": "nothing"}, {"$ref": f"{server.url}/schema.json"}, {"maximum": float("inf")}]
    errors = values(ask([*(question(schema=schema) for schema in schemas), question("x" * 33_000_000)]))
    for error, cause in zip(errors, ["not valid", "never fetched", "infinity", "too long"], strict=True):
        assert cause in error
    assert not server.requests


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        {"type": "object", "properties": {}, "additionalProperties": {"type": "integer"}},
        {"required": ["score"]},
    ],
)
def test_a_schema_that_claude_would_narrow_is_only_stated(serve, schema):
    server = serve()
    assert values(ask([question(schema=schema)])) == [GOOD]
    assert "output_config" not in server.requests[0]["body"]


@pytest.mark.parametrize(("provider", "requests"), [("anthropic", 4), ("openai", 5)])
def test_a_rejected_format_is_loosened_once(serve, provider, requests):
    server = serve(lambda r: Status(400) if r["body"].keys() & {"output_config", "response_format"} else GOOD, provider)
    assert values(ask(numbered(3), concurrency=1)) == [GOOD] * 3
    assert len(server.requests) == requests


def test_the_newer_name_of_the_token_limit(serve):
    server = serve(lambda r: Status(400, "Use max_completion_tokens") if "max_tokens" in r["body"] else GOOD, "openai")
    assert values(ask([question()])) == [GOOD]
    assert server.requests[-1]["body"]["max_completion_tokens"] == 4096


@both_apis
def test_secrets_are_masked_but_do_not_change_the_key(serve, monkeypatch, provider):
    token, own = "ghp_" + "a1" * 18, "correct-horse-battery"
    server = serve(in_turn(GOOD, Status(401, f"bad {own} {token}")), provider)
    asked = {"system": token, "content": (f"{own} \ud83d",), "schema": SCHEMA | {"description": token}}
    monkeypatch.setenv("MY_TOKEN", own)
    ask([question(**asked)])
    for text in (str(server.requests), ask([question("other")])[0].error):
        assert "[masked:MY_TOKEN]" in text
        assert own not in text
        assert token not in text
    monkeypatch.delenv("MY_TOKEN")
    assert new_client().stored(question(**asked))


@both_apis
def test_passing_faults_are_retried(serve, provider):
    server = serve(
        in_turn(DROPPED, RATE_LIMITED, OVERLOADED, Status(408), Status(409, retry_after=None), GOOD), provider
    )
    assert values(ask([question()])) == [GOOD]
    assert len(server.requests) == 6


def test_a_rate_limit_pauses_every_thread(serve):
    times = []

    def answer(_):
        times.append(time.monotonic())
        if len(times) == 1:
            wait_until(lambda: len(times) == 2)
            return Status(429, retry_after=0.6)
        return Delay(0.3, GOOD) if len(times) == 2 else GOOD

    serve(answer)
    assert values(ask(numbered(4), concurrency=2)) == [GOOD] * 4
    assert min(times[2:]) - times[1] >= 0.6


@both_apis
@pytest.mark.parametrize(
    ("fault", "cause", "requests"),
    [
        (Status(401), "_API_KEY", 1),
        (Status(404), "not available", 1),
        (Status(400, "Your credit balance is too low"), "credit balance", 1),
        (Status(429, retry_after="Fri, 01 Jan 2100 00:00:00 GMT"), "asks for a wait", 1),
        (OVERLOADED, "529", 18),
    ],
)
def test_a_failing_model_is_given_up_but_others_are_not(serve, provider, fault, cause, requests):
    server = serve(lambda request: GOOD if "opus" in request["model"] else fault, provider)
    *errors, other = values(ask([*numbered(20), question(model="claude-opus-4-6")], concurrency=1))
    assert (len(set(errors)), other, len(server.requests)) == (1, GOOD, requests + 1)
    assert cause in errors[0]


@both_apis
def test_an_unreachable_endpoint_is_given_up(serve, monkeypatch, provider):
    serve(provider=provider)
    monkeypatch.setattr(endpoint, "FIRST_DELAY_SECONDS", 0.05)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        variable = "EVAL_BASE_URL" if provider == "openai" else "ANTHROPIC_BASE_URL"
        monkeypatch.setenv(variable, f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        monkeypatch.setattr("rejudge.llm.calls.CONNECT_SECONDS", 0.2)  # macOS ignores such a connection.
        started = time.monotonic()
        errors = values(ask(numbered(200), concurrency=2))
    assert all("cannot reach 127.0.0.1" in error for error in errors)
    assert time.monotonic() - started < 8


@both_apis
def test_a_silent_server_times_out(serve, monkeypatch, provider):
    monkeypatch.setattr("rejudge.llm.calls.REPLY_SECONDS", 0.05)
    serve(lambda _: Delay(60, GOOD), provider)
    assert "no reply in" in ask([question()])[0].error


@pytest.mark.parametrize(("provider", "stop"), [("anthropic", signal.SIGKILL), ("openai", signal.SIGINT)])
def test_a_stopped_pass_repeats_no_finished_call(serve, start_asking, provider, stop):
    server = serve(lambda request: GOOD if int(request["text"]) < 6 else Delay(60, GOOD), provider)
    process = start_asking(12, concurrency=3)
    wait_until(lambda: len(server.requests) == 9)
    process.send_signal(stop)
    assert process.wait(5) == -stop
    server.requests.clear()
    server.answer = lambda _: GOOD
    assert values(ask(numbered(12))) == [GOOD] * 12
    assert sorted(int(request["text"]) for request in server.requests) == list(range(6, 12))


@pytest.mark.parametrize("batch", [False, True])
def test_the_cap_is_never_passed(serve, batch):
    server = serve(lambda _: {"score": 3, "reason": "word" * 4000})
    client = new_client(max_cost=0.2, batch=batch)
    replies = ask(numbered(30), client) + ask(numbered(30), client)
    assert 0.15 < client.spent_usd <= 0.2
    assert client.calls == len(server.requests) == len(kept())
    assert all("--max-cost was reached" in reply.error for reply in replies if reply.error)


def test_the_cap_waits_for_calls_in_flight_and_counts_lost_ones(serve):
    server = serve()
    cap = new_client().estimate([question()]).most_usd * 1.5
    assert values(ask(numbered(5), max_cost=cap)) == [GOOD] * 5
    server.answer = lambda _: DROPPED
    lost, refused = values(ask([question("a"), question("b")], max_cost=cap))
    assert ("dropped" in lost, "--max-cost" in refused, len(server.requests)) == (True, True, 6)


def test_an_unknown_price_is_not_zero(serve):
    server = serve(provider="openai")
    asked = [question(model="home-made")]
    assert "price of home-made is unknown" in ask(asked, max_cost=100)[0].error
    client = new_client()
    estimate = client.estimate(asked)
    assert (estimate.cost_usd, estimate.reason, server.requests) == (None, "the price of home-made is unknown", [])
    assert (ask(asked, client)[0].cost_usd, client.unpriced_calls) == (None, 1)


def test_cached_tokens_are_priced_as_such(serve):
    usage = {"input_tokens": 1000, "output_tokens": 100, "cache_read_input_tokens": 10_000}
    serve(lambda _: Body(json.dumps({"content": [{"type": "text", "text": json.dumps(GOOD)}], "usage": usage})))
    [reply] = ask([question(model="claude-sonnet-4-6")])
    assert reply.cost_usd == pytest.approx((1000 * 3 + 100 * 15 + 10_000 * 0.3) / 1e6)


def test_an_estimate_needs_no_key_and_writes_nothing(serve):
    assert all(new_client().estimate([question(model=model)]).cost_usd for model in routes.ALIASES.values())
    assert not Folder.locate().path.exists()
    server = serve()
    ask(numbered(2))
    estimate = new_client().estimate(numbered(5) * 2)
    assert (estimate.calls, estimate.stored, len(server.requests)) == (3, 2, 2)
    assert 0 < estimate.cost_usd < estimate.most_usd
    assert new_client(batch=True).estimate(numbered(5)).cost_usd == pytest.approx(estimate.cost_usd / 2)


def test_batches_are_split_matched_by_key_and_half_price(serve, monkeypatch):
    outcomes = [{"score": 1}, {"score": 2}, Status(500), DROPPED, CUT_OFF, {"score": 1}]
    server = serve(lambda request: outcomes[int(request["text"])])
    monkeypatch.setattr(batches, "MOST_REQUESTS", 2)
    replies = ask(numbered(5), batch=True)
    assert values(replies[:2]) == outcomes[:2]
    assert all(cause in reply.error for cause, reply in zip(["failed", "expired", "cut"], replies[2:], strict=True))
    assert (len(server.batches), len(kept()), kept("batches")) == (3, 2, [])
    assert ask([question("5")])[0].cost_usd == pytest.approx(replies[0].cost_usd * 2)
    monkeypatch.setattr(batches, "MOST_BYTES", 1)
    ask(numbered(4), batch=True)
    assert len(server.batches) == 5


def test_a_batch_whose_format_is_rejected_is_sent_again_plain(serve):
    server = serve(lambda request: Status(400, "schema is too complex") if "output_config" in request["body"] else GOOD)
    assert values(ask(numbered(2), batch=True)) == [GOOD] * 2
    assert len(server.batches) == 2


def test_an_open_batch_is_collected_after_a_kill(serve, start_asking, monkeypatch):
    server = serve()
    server.batches_end = False
    process = start_asking(4, batch=True)
    wait_until(lambda: kept("batches"))
    process.kill()
    process.wait()
    assert values(ask([question("unrelated")])) == [GOOD]
    assert new_client().estimate(numbered(5)).in_open_batches == 4
    with monkeypatch.context() as keyless:
        keyless.delenv("ANTHROPIC_API_KEY")
        assert "still open" in ask(numbered(1))[0].error
    client = Client(Folder.locate(), Settings(), notify=lambda _: setattr(server, "batches_end", True))
    assert values(ask(numbered(5)[2:], client)) == [GOOD] * 3
    assert all(reply.cached for reply in ask(numbered(5)))
    assert [request["text"] for request in server.requests] == ["0", "1", "2", "3", "unrelated", "4"]
    assert not kept("batches")


def test_a_batch_that_has_vanished_is_asked_again(serve):
    server = serve()
    server.batches_end = False
    client = Client(Folder.locate(), Settings(batch=True), notify=lambda _: server.batches.clear())
    assert "no longer exists" in ask([question()], client)[0].error
    assert values(ask([question()])) == [GOOD]


@pytest.mark.parametrize("provider", ["openai", "bedrock", "vertex"])
def test_only_anthropic_has_batches(serve, provider):
    serve(provider=provider)
    with pytest.raises(RejudgeError, match="Drop --batch"):
        ask([question()], batch=True)
