"""The fields that we use of an Inspect log. Each model event repeats its whole input, which is skipped undecoded."""

from typing import Any

import msgspec

from rejudge.ingest.chat import Message
from rejudge.ingest.records import RecordDecoder
from rejudge.ingest.session import Tokens, with_cache_inside
from rejudge.schemas.event import Count, Dollars


class Usage(msgspec.Struct, gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    total_tokens: Count | None = None
    input_tokens_cache_read: Count | None = None
    input_tokens_cache_write: Count | None = None
    total_cost: Dollars | None = None

    @property
    def tokens(self) -> Tokens:
        """Providers differ on whether the input holds the cache. Only the total tells."""
        given = self.input_tokens, self.output_tokens, self.input_tokens_cache_read, self.input_tokens_cache_write
        return given if (self.total_tokens or 0) >= sum(filter(None, given)) else with_cache_inside(*given)


class Choice(msgspec.Struct, gc=False):
    message: Message | None = None


class Output(msgspec.Struct, gc=False):
    choices: list[Choice] = []
    usage: Usage | None = None
    completion: Any = None


class Event(msgspec.Struct, gc=False):
    event: str = ""
    timestamp: Any = None
    completed: Any = None
    id: Any = None
    span_id: str | None = None
    parent_id: str | None = None
    type: Any = None
    action: Any = None
    model: Any = None
    output: Output | str | None = None
    function: Any = None
    arguments: Any = None
    result: Any = None
    error: Any = None
    events: "list[Event] | None" = None


class Score(msgspec.Struct, gc=False):
    value: Any = None
    explanation: str | None = None


class _Transcript(msgspec.Struct, gc=False):
    events: list[Event] = []
    content: dict[str, str] = {}


class Sample(msgspec.Struct, gc=False):
    id: str | int = ""
    epoch: Count = 1
    uuid: str | None = None
    messages: list[Message] = []
    events: list[Event] = []
    output: Output | None = None
    scores: dict[str, Score] | None = None
    model_usage: dict[str, Usage] = {}
    attachments: dict[str, str] = {}
    total_time: Dollars | None = None
    error: Any = None
    limit: Any = None
    transcript: _Transcript | None = None

    def __post_init__(self) -> None:
        if self.transcript:  # Where the logs of 2024 kept them.
            self.events, self.attachments = self.transcript.events, self.transcript.content


class _Dataset(msgspec.Struct, gc=False):
    sample_ids: list[str | int] | None = None


class _Config(msgspec.Struct, gc=False):
    epochs: Count | None = None


class Spec(msgspec.Struct, gc=False):
    task_id: str | None = None
    model: str | None = None
    created: Any = None
    dataset: _Dataset = msgspec.field(default_factory=_Dataset)
    config: _Config = msgspec.field(default_factory=_Config)


class _Stats(msgspec.Struct, gc=False):
    model_usage: dict[str, Usage] = {}


class Header(msgspec.Struct, gc=False):
    status: str | None = None
    eval: Spec = msgspec.field(default_factory=Spec)
    stats: _Stats = msgspec.field(default_factory=_Stats)


class Log(Header, gc=False):
    samples: list[Sample] | None = None


HEADERS: RecordDecoder[Header] = RecordDecoder(Header)
LOGS: RecordDecoder[Log] = RecordDecoder(Log)
SAMPLES: RecordDecoder[Sample] = RecordDecoder(Sample)
