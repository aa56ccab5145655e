"""What is asked of a model, and what comes back."""

import json
from dataclasses import dataclass
from functools import cached_property
from threading import Event
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from rejudge.digests import digest_of, id_of

if TYPE_CHECKING:
    from rejudge.llm.calls import Completion, Prompt
    from rejudge.llm.endpoint import Endpoint


class Image(Struct, frozen=True):
    media_type: str
    data: bytes


class Inquiry(Protocol):
    """A way to answer a question in many calls, by looking through files."""

    @property
    def digest(self) -> str:
        """Of all that it may look at, and how."""

    @property
    def size(self) -> int:
        """The bytes that it is likely to read."""

    @property
    def most_usd(self) -> float: ...

    def complete(self, prompt: "Prompt", endpoint: "Endpoint", cancelled: Event) -> "Completion": ...


class Question(Struct, frozen=True, dict=True):
    model: str
    """As `resolve_model` gives it."""
    system: str
    """The part that many questions share. It is marked for the provider's prompt cache."""
    content: tuple[str | Image, ...]
    """One user turn."""
    schema: dict[str, Any]
    """The JSON Schema that the reply must meet."""
    sample: int = 0
    """Which vote this is."""
    repeats: bool = False
    """The content will be asked again with another sample, so it is marked for the prompt cache too."""
    max_tokens: int = 4096
    run_ids: tuple[str, ...] = ()
    """Stored with the reply, so that forgetting a run can find it."""
    inquiry: Inquiry | None = None

    @cached_property
    def schema_text(self) -> str:
        """Not sorted: a model writes properties in the order given, and that changes its answer."""
        return json.dumps(self.schema, default=str)

    @cached_property
    def key(self) -> str:
        """Made from the text before masking, so that it does not change with the environment's secrets."""
        parts = [
            (part.media_type, digest_of(part.data))
            if isinstance(part, Image)
            else digest_of(part.encode(errors="surrogatepass"))
            for part in (self.system, *self.content)
        ]
        return id_of(self.model, parts, self.schema_text, self.sample, *([self.inquiry.digest] if self.inquiry else []))


class Reply(Struct, frozen=True):
    value: Any
    """Meets the question's schema. None exactly when there is an error."""
    error: str | None = None
    cost_usd: float | None = 0.0
    """What was paid for it now: 0 when no call was made, None when the price is unknown."""
    cached: bool = False


class Settings(Struct, frozen=True):
    max_cost: float | None = None
    batch: bool = False
    concurrency: int = 8


@dataclass(frozen=True)
class Estimate:
    """Identical questions count once."""

    calls: int
    stored: int
    in_open_batches: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    """The likely cost, with no discount for prompt caching."""
    most_usd: float | None
    """The worst case, which is what --max-cost holds back for calls in flight."""
    reason: str | None
    """Why there is no cost."""
