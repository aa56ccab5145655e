"""Any server that speaks OpenAI's chat completions."""

from base64 import b64encode
from typing import Any

import httpx2

from rejudge.llm import calls
from rejudge.llm.calls import Completion, Prompt, Usage
from rejudge.llm.questions import Image
from rejudge.llm.routes import Route
from rejudge.llm.schemas import is_object, names, nodes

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
        texts = [part for part in prompt.content if isinstance(part, str)]
        # Many small servers take only a string.
        content = "\n\n".join(texts) if len(texts) == len(prompt.content) else [_part(part) for part in prompt.content]
        request: dict[str, Any] = {
            "model": self._route.model,
            "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": content}],
            self._limit_name: prompt.max_tokens,
        }
        if json_format != "plain":
            request["response_format"] = {"type": json_format}
        if json_format == "json_schema":
            described = {"name": "reply", "schema": prompt.schema, "strict": _is_closed(prompt.schema)}
            request["response_format"]["json_schema"] = described
        try:
            response = self._http.post(f"{self._route.base_url}/chat/completions", json=request)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise calls.transport_error(error) from None
        # OpenAI's newer models take only the new name, which some other servers silently ignore.
        if response.status_code == 400 and "max_tokens" in request and "max_completion_tokens" in response.text:
            self._limit_name = "max_completion_tokens"
            return self.complete(prompt, json_format)
        if not response.is_success:
            raise calls.status_error(response.status_code, response.text, response.headers, "EVAL_API_KEY")
        with calls.reading_body(response.text):
            return _completion(response.json())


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
