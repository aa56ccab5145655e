"""The shapes of Anthropic's Messages, which its SDK and the Claude Code CLI share."""

from base64 import b64encode
from typing import Any

from rejudge.llm import calls
from rejudge.llm.calls import Completion, Usage
from rejudge.llm.questions import Image

_STOPS = {
    None: None,
    "end_turn": None,
    "tool_use": None,
    "stop_sequence": None,
    "max_tokens": calls.CUT_OFF,
    "refusal": calls.REFUSED,
    "model_context_window_exceeded": f"{calls.TOO_LONG}: the reply was cut off",
}


def block(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": b64encode(part.data).decode()}
    return {"type": "image", "source": source}


def completion_of(message: dict[str, Any]) -> Completion:
    text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
    usage = None
    if counts := message.get("usage"):
        read, written = (int(counts.get(f"cache_{kind}_input_tokens") or 0) for kind in ("read", "creation"))
        usage = Usage(int(counts["input_tokens"]) + read + written, int(counts["output_tokens"]), read, written)
    stop = message.get("stop_reason")
    return Completion(text, usage, _STOPS.get(stop, f"the model stopped early: {stop}"))
