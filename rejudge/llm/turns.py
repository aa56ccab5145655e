"""A conversation with tools, in terms that every provider shares."""

from typing import Any, NamedTuple

from msgspec import Struct

from rejudge.llm.calls import Usage
from rejudge.llm.questions import Image


class Offered(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


class Use(NamedTuple):
    id: str
    name: str
    input: dict[str, Any]


class Result(NamedTuple):
    id: str
    text: str
    is_error: bool


class Turn(Struct, frozen=True):
    """One reply of the model."""

    text: str
    thinking: str
    uses: tuple[Use, ...]
    usage: Usage | None
    model: str | None
    """As the server names the model that answered."""
    problem: str | None
    """Why the reply is not whole. It then has no uses."""
    message: dict[str, Any]
    """In the provider's own form, to be sent back as it came: reasoning is signed."""


Said = tuple[str | Image, ...]


class Talk(Struct):
    system: str
    tools: list[Offered]
    max_tokens: int
    effort: str | None = None
    history: list[Said | Turn | list[Result]] = []

    @property
    def characters(self) -> int:
        """Of the next request, images aside."""
        texts = [self.system, str(self.tools)]
        for entry in self.history:
            if isinstance(entry, Turn):
                texts += [entry.text, str(entry.uses)]
            else:
                texts += [one if isinstance(one, str) else one.text for one in entry if not isinstance(one, Image)]
        return sum(map(len, texts))
