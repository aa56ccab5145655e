"""Whether a task's folder is what its manifest says. Runs of one that is not cannot be trusted."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from rejudge.digests import digest_of
from rejudge.errors import RejudgeError
from rejudge.suites.agentdocs import names
from rejudge.suites.rubric.files import read_json
from rejudge.wording import some

_REQUIRED = (names.FIXTURE, names.PROMPT, names.TEST_FILE, names.PACKAGE, names.ORACLE_FILE)
_LOOSE_VERSION = re.compile(r"^[~^*]|latest$", re.IGNORECASE)


class _Shape(msgspec.Struct, rename="camel", frozen=True):
    pass


class _Corpus(_Shape, frozen=True):
    format: str | None = None
    page_count: int | None = None
    byte_count: int | None = None
    corpus_hash: str | None = None


class _Evaluation(_Shape, frozen=True):
    required_evidence: list[str] | None = None
    status: str | None = None
    quarantine_reason: str | None = None


class _Source(_Shape, frozen=True):
    id: str
    origin: str = ""
    captured_at: str | None = None
    derived: bool = False


class _Page(_Shape, frozen=True):
    path: str
    source_id: str
    source_url: str
    sha256: str = ""


class _Manifest(_Shape, frozen=True):
    schema_version: int = 1
    source: _Corpus = _Corpus()
    evaluation: _Evaluation = _Evaluation()
    sources: list[_Source] = []
    files: list[_Page] = []


class _Package(_Shape, frozen=True):
    dependencies: dict[str, str] = {}
    dev_dependencies: dict[str, str] = {}


Shape = TypeVar("Shape", bound=_Shape)


def fixture_issues(folder: Path) -> list[str]:
    absent = [name for name in _REQUIRED if not (folder / name).is_file()]
    issues = [f"it has no {', '.join(absent)}"] * bool(absent)
    if package := _read(folder / names.PACKAGE, _Package, issues):
        versions = package.dependencies | package.dev_dependencies
        if loose := [name for name, version in versions.items() if _LOOSE_VERSION.search(version)]:
            issues.append(f"the versions of {some(loose)} are not exact")
    if manifest := _read(folder / names.FIXTURE, _Manifest, issues):
        # In JavaScript's order, since that made the hash.
        files = sorted(filter(Path.is_file, folder.glob("docs/*.md")), key=lambda file: file.name.encode("utf-16-be"))
        pages = {file.name: file.read_bytes() for file in files}
        issues += _of_corpus(manifest, pages)
        issues += _of_provenance(manifest, pages) if manifest.schema_version >= 2 else ()
    return issues


def _read(path: Path, shape: type[Shape], issues: list[str]) -> Shape | None:
    try:
        return msgspec.convert(read_json(path), shape, strict=False) if path.is_file() else None
    except (RejudgeError, msgspec.ValidationError) as error:
        issues.append(f"{path.name} cannot be read ({str(error).replace(str(path), path.name).rstrip('.')})")
        return None


def _of_corpus(manifest: _Manifest, pages: Mapping[str, bytes]) -> Iterator[str]:
    stated, evaluation = manifest.source, manifest.evaluation
    if evaluation.status == "quarantined":
        yield f"it is quarantined: {evaluation.quarantine_reason or 'no reason is given'}"
    if stated.format != "markdown":
        yield f"its source's format is {stated.format}, not markdown"
    size = sum(map(len, pages.values()))
    for noun, found, expected in (("pages", len(pages), stated.page_count), ("bytes", size, stated.byte_count)):
        if found != expected:
            yield f"docs/ has {found} {noun}, and the manifest says {expected}"
    if digest_of(b"".join(b"%b\0%b\0" % (name.encode(), data) for name, data in pages.items())) != stated.corpus_hash:
        yield "docs/ does not have the manifest's corpusHash"
    text = b"\n".join(pages.values()).decode(errors="replace").lower()
    if lacking := [term for term in evaluation.required_evidence or () if term.lower() not in text]:
        yield f"docs/ never mentions {some(lacking, 5)}"


def _of_provenance(manifest: _Manifest, pages: Mapping[str, bytes]) -> Iterator[str]:
    if manifest.evaluation.required_evidence is not None:
        yield "requiredEvidence gives the oracle away, so a manifest with sources may not have it"
    origins = {source.id: source.origin for source in manifest.sources}
    ids, paths = Counter(one.id for one in manifest.sources), Counter(one.path for one in manifest.files)
    sources, files = manifest.sources, manifest.files
    faults = {
        "sources listed twice": [id for id in ids if ids[id] > 1],
        "sources with no http(s) origin": [one.id for one in sources if not re.match(r"(?i)https?://", one.origin)],
        "sources with no time of capture": [one.id for one in sources if not _is_time(one.captured_at)],
        "derived sources": [one.id for one in sources if one.derived],
        "pages without exactly one record": [name for name in pages if paths[name] != 1],
        "records of pages that docs/ lacks": [path for path in paths if path not in pages],
        "pages that do not have their sha256": [
            one.path for one in files if one.path in pages and digest_of(pages[one.path]) != one.sha256
        ],
        "pages from outside their source": [
            one.path for one in files if not _is_under(one.source_url, origins.get(one.source_id))
        ],
    }
    yield from ["the manifest lists no sources"] * (not sources)
    yield from (f"{fault}: {some(which)}" for fault, which in faults.items() if which)


def _is_time(text: str | None) -> bool:
    try:
        return bool(datetime.fromisoformat(text or ""))
    except ValueError:
        return False


def _is_under(url: str, origin: str | None) -> bool:
    """Not by its start alone, which docs.example.com.evil.test shares with docs.example.com."""
    return origin is not None and bool(re.match(re.escape(origin.rstrip("/")) + r"($|[/?#])", url))
