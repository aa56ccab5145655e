"""Any server that speaks OpenAI's chat completions."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

import httpx2
import msgspec

from rejudge.digests import id_of
from rejudge.llm import calls
from rejudge.llm.calls import Completion, Prompt, Usage
from rejudge.llm.questions import Image
from rejudge.llm.routes import Route
from rejudge.llm.schemas import is_object, names, nodes
from rejudge.llm.turns import Result, Said, Talk, Turn, Use

_STOPS = {"length": calls.CUT_OFF, "content_filter": calls.REFUSED, "error": "the model stopped early: error"}


class OpenAIStyle:
    formats: tuple[str, ...] = ("json_schema", "json_object", "plain")

    def __init__(self, route: Route) -> None:
        self._route = route
        self._limit_name = "max_tokens"
        try:
            self._http = httpx2.Client(
                headers={"Authorization": f"Bearer {route.api_key}"} if route.api_key else {},
                timeout=httpx2.Timeout(calls.REPLY_SECONDS, connect=calls.CONNECT_SECONDS),
                limits=httpx2.Limits(max_connections=None),
            )
        except (ValueError, OSError, ImportError) as error:  # A bad key, certificate file or proxy setting.
            raise calls.transport_error(error) from None

    def complete(self, prompt: Prompt, json_format: str) -> Completion:
        request: dict[str, Any] = {"messages": _messages(prompt.system, [prompt.content])}
        if json_format != "plain":
            request["response_format"] = {"type": json_format}
        if json_format == "json_schema":
            described = {"name": "reply", "schema": prompt.schema, "strict": _is_closed(prompt.schema)}
            request["response_format"]["json_schema"] = described
        response = self._post(request, prompt.max_tokens)
        with calls.reading_body(response.text):
            return _completion(response.json())

    def take_turn(self, talk: Talk) -> Turn:
        request: dict[str, Any] = {"messages": _messages(talk.system, talk.history)}
        tools = [
            {"name": _short(name), "description": about, "parameters": schema} for name, about, schema in talk.tools
        ]
        request |= {"tools": [{"type": "function", "function": tool} for tool in tools]} if tools else {}
        request |= {"reasoning_effort": talk.effort} if talk.effort else {}
        response = self._post(request, talk.max_tokens)
        with calls.reading_body(response.text):
            return _turn(response.json(), {_short(tool.name): tool.name for tool in talk.tools})

    def _post(self, request: dict[str, Any], max_tokens: int) -> httpx2.Response:
        whole = {"model": self._route.model, self._limit_name: max_tokens} | request
        try:
            response = self._http.post(f"{self._route.base_url}/chat/completions", json=whole)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise calls.transport_error(error) from None
        # OpenAI's newer models take only the new name, which some other servers silently ignore.
        if response.status_code == 400 and "max_tokens" in whole and "max_completion_tokens" in response.text:
            self._limit_name = "max_completion_tokens"
            return self._post(request, max_tokens)
        if not response.is_success:
            raise calls.status_error(response.status_code, response.text, response.headers, "EVAL_API_KEY")
        return response


def _messages(system: str, history: Iterable[Said | Turn | list[Result]]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [{"role": "system", "content": system}]
    for entry in history:
        if isinstance(entry, Turn):
            messages.append(entry.message)
        elif isinstance(entry, list):
            messages += [{"role": "tool", "tool_call_id": one.id, "content": one.text} for one in entry]
        else:
            texts = [part for part in entry if isinstance(part, str)]
            # Many small servers take only a string.
            content = "\n\n".join(texts) if len(texts) == len(entry) else [_part(part) for part in entry]
            messages.append({"role": "user", "content": content})
    return messages


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": f"data:{part.media_type};base64,{b64encode(part.data).decode()}"}}


def _is_closed(schema: dict[str, Any]) -> bool:
    """Strict mode takes only objects whose properties are all listed and all required."""
    return all(
        node.get("additionalProperties") is False and names(node, "required") == names(node, "properties")
        for node in nodes(schema)
        if is_object(node)
    )


def _completion(body: dict[str, Any]) -> Completion:
    choice = body["choices"][0]
    text = choice["message"].get("content") or ""
    if not isinstance(text, str):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    counts = body.get("usage") or {}
    usage = None
    if counts.get("prompt_tokens") is not None and counts.get("completion_tokens") is not None:
        read = int((counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
        usage = Usage(int(counts["prompt_tokens"]), int(counts["completion_tokens"]), read)
    problem = calls.REFUSED if choice["message"].get("refusal") else _STOPS.get(choice.get("finish_reason"))
    return Completion(text, usage, problem)


def _short(tool: str) -> str:
    """OpenAI takes 64 characters, and a plugin's MCP tools often have more. The end says most."""
    return tool if len(tool) <= 64 else f"{id_of(tool)[:7]}_{tool[-56:]}"


def _turn(body: dict[str, Any], tools: dict[str, str]) -> Turn:
    done, said = _completion(body), body["choices"][0]["message"]
    problem, asked = done.problem, [] if done.problem else said.get("tool_calls") or []
    try:
        named = ((one["id"], one["function"]["name"], _arguments(one["function"])) for one in asked)
        uses = tuple(Use(id, tools.get(name, name), arguments) for id, name, arguments in named)
    except ValueError:
        problem, uses = calls.BAD_TOOL_CALL, ()
    # An empty list of calls is refused when it is sent back.
    sent_back = {"role": "assistant", "content": done.text} | ({"tool_calls": asked} if uses else {})
    thinking = said.get("reasoning_content") or said.get("reasoning") or ""
    return Turn(done.text, str(thinking), uses, done.usage, body.get("model"), problem, sent_back)


def _arguments(function: dict[str, Any]) -> dict[str, Any]:
    given = function.get("arguments") or {}
    return given if isinstance(given, dict) else msgspec.json.decode(given, type=dict[str, Any])
