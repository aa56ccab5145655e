"""One call, in terms that every provider shares."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from rejudge.llm.questions import Image, Question
from rejudge.masking import masked

CONNECT_SECONDS = 10
REPLY_SECONDS = 600
TOO_LONG = "the question is too long for the model"
CUT_OFF = "the reply was cut off at its token limit"
REFUSED = "the model refused to answer"
BAD_TOOL_CALL = "the model called a tool with arguments that are no JSON object"

_SAYS_TOO_LONG = re.compile(r"(?i)(prompt|input) is too long|context[ _](length|window|size|limit)")
_LIMIT_AND_REQUESTED = re.compile(r"(?is)\blimit:? (\d[\d,]{0,14}).{0,100}?\brequested:? ~?(\d[\d,]{0,14})")
_SAYS_NO_ACCESS = re.compile(
    r"(?i)credit balance|insufficient_quota|model_not_found|(invalid|unknown) model|model identifier|valid model id"
)


class Prompt(Struct, frozen=True):
    """A question as it is sent: masked, and with its schema stated, since some servers ignore the parameter."""

    system: str
    content: tuple[str | Image, ...]
    schema: dict[str, Any]
    repeats: bool
    max_tokens: int

    @classmethod
    def of(cls, question: Question) -> "Prompt":
        schema = masked(json.loads(question.schema_text))
        system, *content = (
            part if isinstance(part, Image) else masked(part.encode(errors="replace").decode())
            for part in (question.system, *question.content)
        )
        system = f"{system}\n\nReply with only JSON that meets this JSON Schema:\n{json.dumps(schema)}".lstrip()
        # Claude rejects a blank text block.
        parts = tuple(part for part in content if isinstance(part, Image) or part.strip())
        return cls(system, parts, schema, question.repeats, question.max_tokens)


@dataclass(frozen=True)
class Usage:
    input_tokens: int
    """Cached ones included."""
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Completion(Struct, frozen=True):
    text: str
    usage: Usage | None
    problem: str | None = None
    """Why the text is no answer, whatever it says."""
    cost_usd: float | None = None
    """Where it took several calls, whose usage cannot be priced as one."""


class Fault(Enum):
    RATE_LIMITED = auto()
    OVER_RATE = auto()
    """One request is more than the rate limit ever allows, so waiting cannot help."""
    TOO_LONG = auto()
    BUSY = auto()
    UNREACHABLE = auto()
    DROPPED = auto()
    TIMED_OUT = auto()
    NO_ACCESS = auto()
    REJECTED = auto()
    OTHER = auto()


class CallError(Exception):
    def __init__(self, fault: Fault, message: str, retry_after: float | None = None, status: int = 0) -> None:
        super().__init__(message)
        self.fault, self.retry_after, self.status = fault, retry_after, status


def status_error(status: int, body: str, headers: Mapping[str, str], key_name: str) -> CallError:
    detail = body
    with suppress(ValueError, LookupError, TypeError):
        parsed = json.loads(body)
        detail = parsed["message"] if "message" in parsed else parsed["error"]["message"]
    message = f"HTTP {status}: {detail}"
    if status == 413 or (status in (400, 422, 500) and _SAYS_TOO_LONG.search(body)):
        return CallError(Fault.TOO_LONG, f"{TOO_LONG} ({message})")
    if status == 429 and _can_never_fit(body):
        return CallError(Fault.OVER_RATE, f"the request is larger than your rate limit allows ({message})")
    if status in (401, 403):
        return CallError(Fault.NO_ACCESS, f"access was refused; check {key_name} ({message})")
    if status in (402, 404, 405) or status < 400 or (status < 500 and _SAYS_NO_ACCESS.search(body)):
        return CallError(Fault.NO_ACCESS, f"the model is not available at this endpoint ({message})", status=status)
    if status in (400, 422) or (status >= 500 and is_about_format(body)):
        return CallError(Fault.REJECTED, message)
    fault = (
        Fault.RATE_LIMITED if status == 429 else Fault.BUSY if status in (408, 409) or status >= 500 else Fault.OTHER
    )
    return CallError(fault, message, _retry_after(headers.get("retry-after", "")))


def transport_error(error: BaseException) -> CallError:
    import httpx2

    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return CallError(Fault.UNREACHABLE, f"cannot reach {error.request.url.netloc.decode()}: {error}")
    if isinstance(error, httpx2.TimeoutException):
        return CallError(Fault.TIMED_OUT, f"no reply in {REPLY_SECONDS} s")
    if isinstance(error, httpx2.NetworkError | httpx2.RemoteProtocolError | httpx2.DecodingError):
        return CallError(Fault.DROPPED, f"the connection was dropped: {error}")
    # A bad address or unusable cloud credentials: the request never left.
    return CallError(Fault.NO_ACCESS, f"cannot call the model: {type(error).__name__}: {error}")


def is_about_format(message: str) -> bool:
    return bool(re.search(r"(?i)schema|response_format|output_config|grammar", message))


@contextmanager
def reading_body(body: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise CallError(Fault.OTHER, f"the server's answer is not a model reply: {body}") from None


def _can_never_fit(body: str) -> bool:
    if not (numbers := _LIMIT_AND_REQUESTED.search(body)):
        return "request too large" in body.lower()
    limit, requested = (int(number.replace(",", "")) for number in numbers.groups())
    return requested > limit


def _retry_after(header: str) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return None
