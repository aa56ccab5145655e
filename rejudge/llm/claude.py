"""Claude through the anthropic SDK: directly, on Bedrock or on Vertex."""

import json
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anthropic

from rejudge.llm import calls
from rejudge.llm.calls import CallError, Completion, Fault, Prompt, Usage
from rejudge.llm.questions import Image
from rejudge.llm.routes import Route
from rejudge.llm.schemas import is_object, names, nodes

_CACHED = {"cache_control": {"type": "ephemeral"}}
_KEY_NAMES = {"bedrock": "your AWS credentials", "vertex": "your Google credentials"}
_STOPS = {
    None: None,
    "end_turn": None,
    "stop_sequence": None,
    "max_tokens": calls.CUT_OFF,
    "refusal": calls.REFUSED,
    "model_context_window_exceeded": f"{calls.TOO_LONG}: the reply was cut off",
}


class Claude:
    formats: tuple[str, ...] = ("json_schema", "plain")

    def __init__(self, route: Route) -> None:
        self._route = route
        # With its default timeout the SDK refuses a large max_tokens unless it streams.
        timeout = anthropic.Timeout(calls.REPLY_SECONDS, connect=calls.CONNECT_SECONDS)
        options: dict[str, Any] = {"max_retries": 0, "timeout": timeout}
        with self._translated():
            if route.provider == "bedrock":
                self._messages = anthropic.AnthropicBedrock(**options).messages
            elif route.provider == "vertex":
                self._messages = anthropic.AnthropicVertex(**options).messages
            else:
                options |= {"base_url": route.base_url, "api_key": route.api_key, "auth_token": route.auth_token}
                self._messages = anthropic.Anthropic(**options).messages

    def complete(self, prompt: Prompt, json_format: str) -> Completion:
        with self._translated():
            body = self._messages.with_raw_response.create(**self.parameters(prompt, json_format)).http_response.text
        with calls.reading_body(body):
            return _completion(json.loads(body))

    def parameters(self, prompt: Prompt, json_format: str) -> dict[str, Any]:
        content = [_block(part) for part in prompt.content]
        if prompt.repeats and content:
            content[-1] |= _CACHED
        parameters = {
            "model": self._route.model,
            "max_tokens": prompt.max_tokens,
            "system": [_block(prompt.system) | _CACHED],
            "messages": [{"role": "user", "content": content}],
        }
        if json_format == "json_schema" and (schema := _enforceable(prompt.schema)):
            parameters["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return parameters

    def create_batch(self, requests: list[Any]) -> str:
        with self._translated():
            return self._messages.batches.create(requests=requests).id

    def batch_results(self, batch_id: str) -> dict[str, Completion | CallError] | None:
        """By question key. None until the batch has ended."""
        with self._translated():
            if self._messages.batches.retrieve(batch_id).processing_status != "ended":
                return None
            entries = self._messages.batches.results(batch_id)
            return {entry.custom_id: _batch_outcome(entry.result.to_dict(warnings=False)) for entry in entries}

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            variable = "ANTHROPIC_API_KEY" if self._route.api_key else "ANTHROPIC_AUTH_TOKEN"
            key_name = _KEY_NAMES.get(self._route.provider, variable)
            raise calls.status_error(error.status_code, error.response.text, error.response.headers, key_name) from None
        except anthropic.APIConnectionError as error:
            raise calls.transport_error(error.__cause__ or error) from None
        except Exception as error:  # The AWS and Google credential libraries raise their own types.
            raise calls.transport_error(error) from None


def _block(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": b64encode(part.data).decode()}
    return {"type": "image", "source": source}


def _enforceable(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The API closes every object, which would silently force an open-ended map to be empty."""
    for node in nodes(schema):
        if node.get("additionalProperties", False) is not False or node.keys() & {"patternProperties", "allOf"}:
            return None
        if is_object(node) and not ("properties" in node and names(node, "required") <= names(node, "properties")):
            return None
    with suppress(ValueError, TypeError):
        return anthropic.transform_schema(schema)
    return None


def _completion(message: dict[str, Any]) -> Completion:
    text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
    usage = None
    if counts := message.get("usage"):
        read, written = (int(counts.get(f"cache_{kind}_input_tokens") or 0) for kind in ("read", "creation"))
        usage = Usage(int(counts["input_tokens"]) + read + written, int(counts["output_tokens"]), read, written)
    stop = message.get("stop_reason")
    return Completion(text, usage, _STOPS.get(stop, f"the model stopped early: {stop}"))


def _batch_outcome(result: dict[str, Any]) -> Completion | CallError:
    try:
        with calls.reading_body(result):
            if result["type"] == "succeeded":
                return _completion(result["message"])
            if result["type"] != "errored":
                return CallError(Fault.OTHER, f"the batch ended without an answer: {result['type']}")
            if result["error"]["error"]["type"] == "invalid_request_error":
                return calls.status_error(400, json.dumps(result["error"]), {}, "")
            return CallError(Fault.OTHER, f"the batch request failed: {result['error']['error']['message']}")
    except CallError as error:
        return error
