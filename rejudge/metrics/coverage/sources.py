"""Source coverage: how much of a body of docs a Markdown pipeline takes in."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from rejudge.schemas.measures import source_coverage
from rejudge.suites.repository import Repository, doc_format, text_of

SUPPORTED = ("markdown", "mdx")


@dataclass(frozen=True)
class Sources:
    intended: int
    supported: int
    unsupported: int
    compiled: int
    """The supported files that have text in them."""
    ratio: float | None
    severity: str
    reason: str | None
    unsupported_formats: dict[str | None, int]


def sources_in(repository: Repository, docs: Iterable[str]) -> Sources:
    formats = {path: doc_format(repository.prefix + path) for path in docs}
    supported = [path for path, format in formats.items() if format in SUPPORTED]
    others = Counter(format for format in formats.values() if format not in SUPPORTED)
    compiled = sum(bool(text_of(repository.root / path).strip()) for path in supported)
    verdict = source_coverage(compiled, len(supported), others.total())
    return Sources(len(formats), len(supported), others.total(), compiled, *verdict, dict(others.most_common()))
