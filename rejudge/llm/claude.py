"""Claude through the anthropic SDK: directly, on Bedrock or on Vertex."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anthropic

from rejudge.llm import calls
from rejudge.llm.calls import CallError, Completion, Fault, Prompt
from rejudge.llm.messages import block, completion_of
from rejudge.llm.routes import Route
from rejudge.llm.schemas import is_object, names, nodes
from rejudge.llm.turns import Result, Said, Talk, Turn, Use

_CACHED = {"cache_control": {"type": "ephemeral"}}
_KEY_NAMES = {"bedrock": "your AWS credentials", "vertex": "your Google credentials"}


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
        body = self._post(self.parameters(prompt, json_format))
        with calls.reading_body(body):
            return completion_of(json.loads(body))

    def take_turn(self, talk: Talk) -> Turn:
        *earlier, last = map(_message, talk.history)
        # Each request is the one before it and a little more, so all of it is marked for the cache.
        last["content"][-1] |= _CACHED
        tools = [{"name": name, "description": about, "input_schema": schema} for name, about, schema in talk.tools]
        parameters = self._request(talk.system, [*earlier, last], talk.max_tokens)
        parameters |= {"tools": tools} if tools else {}
        parameters |= {"output_config": {"effort": talk.effort}} if talk.effort else {}
        body = self._post(parameters)
        with calls.reading_body(body):
            return _turn(json.loads(body))

    def _request(self, system: str, messages: list[dict[str, Any]], max_tokens: int) -> dict[str, Any]:
        cached = [block(system) | _CACHED]
        return {"model": self._route.model, "max_tokens": max_tokens, "system": cached, "messages": messages}

    def _post(self, parameters: dict[str, Any]) -> str:
        with self._translated():
            body: str = self._messages.with_raw_response.create(**parameters).http_response.text
            return body

    def parameters(self, prompt: Prompt, json_format: str) -> dict[str, Any]:
        content = [block(part) for part in prompt.content]
        if prompt.repeats and content:
            content[-1] |= _CACHED
        parameters = self._request(prompt.system, [{"role": "user", "content": content}], prompt.max_tokens)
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


def _message(entry: Said | Turn | list[Result]) -> dict[str, Any]:
    if isinstance(entry, Turn):
        return entry.message
    if isinstance(entry, tuple):
        return {"role": "user", "content": [block(part) for part in entry]}
    results = [
        {"type": "tool_result", "tool_use_id": one.id, "content": one.text, "is_error": one.is_error} for one in entry
    ]
    return {"role": "user", "content": results}


def _turn(message: dict[str, Any]) -> Turn:
    done = completion_of(message)
    # A call that was cut off is not run, and the API refuses a call with no result, and a blank text.
    blocks = [one for one in message["content"] if not (done.problem and one["type"] == "tool_use")]
    blocks = [one for one in blocks if one["type"] != "text" or one["text"].strip()]
    uses = tuple(Use(one["id"], one["name"], one["input"]) for one in blocks if one["type"] == "tool_use")
    problem = done.problem if all(isinstance(use.input, dict) for use in uses) else calls.BAD_TOOL_CALL
    thinking = "\n\n".join(one["thinking"] for one in blocks if one["type"] == "thinking")
    sent_back = {"role": "assistant", "content": blocks or [block("(nothing)")]}
    return Turn(done.text, thinking, () if problem else uses, done.usage, message.get("model"), problem, sent_back)


def _batch_outcome(result: dict[str, Any]) -> Completion | CallError:
    try:
        with calls.reading_body(result):
            if result["type"] == "succeeded":
                return completion_of(result["message"])
            if result["type"] != "errored":
                return CallError(Fault.OTHER, f"the batch ended without an answer: {result['type']}")
            if result["error"]["error"]["type"] == "invalid_request_error":
                return calls.status_error(400, json.dumps(result["error"]), {}, "")
            return CallError(Fault.OTHER, f"the batch request failed: {result['error']['error']['message']}")
    except CallError as error:
        return error
