"""The model is far too small to judge well. This checks the transport against a server that we did not write."""

import os

import pytest
from msgspec.structs import replace

from rejudge.llm import Client, Question, Settings
from rejudge.store.folder import Folder

SCHEMA = {
    "type": "object",
    "properties": {"passed": {"type": "boolean"}, "score": {"type": "integer", "minimum": 1, "maximum": 5}},
    "required": ["passed", "score"],
    "additionalProperties": False,
}


@pytest.mark.skipif(
    os.environ.get("REJUDGE_TEST_REAL_MODEL") != "1",
    reason="set REJUDGE_TEST_REAL_MODEL=1; it downloads 270 MB and needs llama-server, gguf and huggingface_hub",
)
def test_a_real_model_on_loopback(tmp_path, monkeypatch):
    from tests import small_model

    small_model.convert(tmp_path / "small.gguf")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    good = Question("smollm2", "Did the agent read the docs?", ("The agent read README.md.",), SCHEMA, max_tokens=80)
    cut_off, too_long = replace(good, sample=1, max_tokens=2), replace(good, content=("word " * 3000,))
    client = Client(Folder.locate(), Settings(concurrency=2))

    with small_model.serving(tmp_path / "small.gguf", context_tokens=1024) as url:
        monkeypatch.setenv("EVAL_BASE_URL", f"{url}/v1")
        replies = dict(client.ask([good, cut_off, too_long]))
        assert (replies[0].error, replies[0].cost_usd) == (None, None)
        assert replies[0].value["score"] in range(1, 6)
        assert "cut off" in replies[1].error
        assert "too long for the model" in replies[2].error

        # On this route the server ignores the schema parameter, so the reply may well be a bad one.
        monkeypatch.delenv("EVAL_BASE_URL")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        as_claude = dict(client.ask([replace(asked, model="claude-smollm2") for asked in (good, cut_off, too_long)]))
        assert as_claude[0].error is None or as_claude[0].error.startswith("the reply")
        assert "cut off" in as_claude[1].error
        assert "too long for the model" in as_claude[2].error

    print(replies, as_claude)
    [(_, again)] = client.ask([good])
    assert (again.cached, again.value, client.calls) == (True, replies[0].value, 4)
