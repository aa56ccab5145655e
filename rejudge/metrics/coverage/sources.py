"""Source coverage: how much of a body of docs a Markdown pipeline takes in."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from rejudge.suites.repository import FORMATS, text_of

SUPPORTED = ("markdown", "mdx")
LEAST_SHARE = 0.5
"""Below it, results say too little of the docs as a whole."""


@dataclass(frozen=True)
class SourceCoverage:
    intended: int
    supported: int
    unsupported: int
    compiled: int
    ratio: float | None
    severity: str | None
    """none, warn or fail. None with no ratio."""
    reason: str | None
    """scale_limited, unsupported_format, or scope_mismatch when there are no files at all."""
    unsupported_formats: dict[str, int] = field(default_factory=dict)


def source_coverage(compiled: int, supported: int, unsupported: int, limited: bool = False) -> SourceCoverage:
    """`limited` says that a cap on the number of files cut the build short."""
    intended = supported + unsupported
    if not intended:
        return SourceCoverage(0, 0, 0, compiled, None, None, "scope_mismatch")
    ratio = compiled / intended
    reason = "scale_limited" if limited else "unsupported_format" if unsupported else None
    severity = "warn" if limited else "fail" if ratio < LEAST_SHARE else "warn" if ratio < 1 else "none"
    return SourceCoverage(intended, supported, unsupported, compiled, ratio, severity, reason)


def sources_in(root: Path, docs: Iterable[str]) -> SourceCoverage:
    """A supported file counts as compiled if there is text in it."""
    formats = {path: FORMATS[Path(path).suffix.lower()] for path in docs}
    supported = [path for path, format in formats.items() if format in SUPPORTED]
    others = Counter(format for format in formats.values() if format not in SUPPORTED)
    compiled = sum(bool(text_of(root / path).strip()) for path in supported)
    counted = source_coverage(compiled, len(supported), others.total())
    counted.unsupported_formats.update(others.most_common())
    return counted
