"""Analysing a skill or the docs, unless that was done, and writing what may be written."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rejudge.authoring.advisor import Advisor
from rejudge.authoring.choosing import Mode
from rejudge.authoring.docs_suite import DocsMode
from rejudge.authoring.draft import Draft
from rejudge.authoring.existing import Config
from rejudge.authoring.memo import Memo, hashes, short_hash
from rejudge.authoring.rubric_suite import RubricMode
from rejudge.authoring.suite_text import as_json_file, can_add_within, editable_text, rendered, with_additions
from rejudge.schemas.suite import Judge
from rejudge.suites.rubric import CASES, SCHEMA

_WITHIN = ("dataset.schema", "models.skill")
"""Keys that are added inside a block of the user's. Neither can change a run that works, or a verdict."""


@dataclass
class Analysis:
    suite: Path
    is_fresh: bool = False
    """Nothing had changed, so nothing was done."""
    is_new: bool = False
    """The suite was written whole."""
    stale_because: list[str] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    """Files that hold the user's work, and were left as they are."""
    added: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """The keys that `update` would add."""
    summary: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    invented: list[str] = field(default_factory=list)
    """Paths that the model named, and that are in no file."""
    model: str | None = None
    without_model: str | None = None
    """Why none was asked, and what one would add."""


def analyze(mode: Mode, advisor: Advisor, update: bool) -> Analysis:
    home = mode.home
    memo, state = Memo.read(home.memo), _state(mode)
    files = [home.config.with_name(name) for name in (CASES, SCHEMA) if isinstance(mode, RubricMode)] + [home.config]
    result = Analysis(Path(os.path.relpath(home.config.parent if isinstance(mode, RubricMode) else home.config)))
    if not home.config.exists():
        memo.front = {}  # It is of a suite that is gone.
    ours = all(memo.wrote(file) for file in files if file.exists())
    if home.config.exists() and mode.sources:
        result.stale_because = memo.changes(state)
        if ours and not memo.front.get("model") and not advisor.absent and not result.stale_because:
            result.stale_because = ["it was written without a model"]
        result.is_fresh = not result.stale_because and not update and _is_complete(mode, memo, files)
        if result.is_fresh:
            return result

    draft = mode.draft(advisor)
    blocks = {key: value for key, value in draft.blocks.items() if value}
    texts = {home.config.with_name(name): as_json_file(value) for name, value in draft.beside.items()}
    texts[home.config] = rendered(blocks, draft.comments)
    written = memo.mapping("written")
    # Once a model has had its say in a suite, an analysis without one would make that suite worse.
    may_replace = ours and not update and (draft.advised or not memo.front.get("model"))
    for file, text in texts.items():
        if may_replace or (not file.exists() and (ours or update)):
            written[file.name] = short_hash(text.encode())
            _write(file, text, result)
            result.is_new = True
        elif not file.exists():
            result.missing.append(file.name)
        elif file == home.config:
            _add_missing(Config.read(file), blocks, draft, update, result)
        else:
            result.kept.append(file)
    if result.is_new and blocks.get("dataset", {}).get("path") == home.dataset:
        (home.config.parent / home.dataset).mkdir(parents=True, exist_ok=True)
    result.model = advisor.model if draft.advised else None
    if mode.sources:
        advised_by = result.model if result.is_new else memo.front.get("model")
        front = {"model": advised_by, "suggested_judges": _suggested(draft)}
        sources = {"sources": state.pop("sources"), "written": written}
        if may_replace or update or not ours:  # Else the suite waits for a model, and is still stale.
            _write(home.memo, memo.text(state | draft.front | front | sources, draft.findings), result)
    if advisor.absent and mode.would_add:
        result.without_model = f"No model was asked ({advisor.absent}). One would add {mode.would_add}."
    judges = ", ".join(judge["name"] for judge in blocks.get("judges", ()))
    result.summary = {key: value for key, value in {**draft.summary, "judges": judges}.items() if value}
    result.warnings, result.invented = [*draft.warnings, *advisor.failures], list(dict.fromkeys(draft.invented))
    return result


def _state(mode: Mode) -> dict[str, Any]:
    sources = hashes(mode.home.root, mode.sources)
    key = "documentation_hash" if isinstance(mode, DocsMode) else "skill_hash"
    return mode.subject | ({key: sources[mode.main_source]} if mode.main_source else {}) | {"sources": sources}


def _is_complete(mode: Mode, memo: Memo, files: list[Path]) -> bool:
    config = Config.read(mode.home.config)
    if isinstance(mode, RubricMode):
        return all(file.exists() for file in files)
    needs = [("judges",), *(key.split(".") for key in _WITHIN), *[("outputs",)] * bool(memo.front.get("writes_files"))]
    return all(config.get(*keys) for keys in needs)


def _add_missing(config: Config, blocks: dict[str, Any], draft: Draft, update: bool, result: Analysis) -> None:
    text = editable_text(config.path)
    additions = _missing(config, blocks)
    for block, key in (path.split(".") for path in _WITHIN):
        if key in blocks.get(block, ()) and can_add_within(text, block) and key not in config.get(block):
            additions[f"{block}.{key}"] = blocks[block][key]
    if additions and update:
        result.added = list(additions)
        _write(config.path, with_additions(text, config.file.name, additions, draft.comments), result)
    else:
        result.missing += additions
        result.kept.append(config.path)


def _missing(config: Config, blocks: dict[str, Any]) -> dict[str, Any]:
    """The blocks that it lacks, less those that would clash with what it has, or change what it is."""
    missing = {key: value for key, value in blocks.items() if key not in config.file.value}
    if config.get("skill"):  # The older place of `execution.skill`, beside which `arguments` stood too.
        missing.pop("execution", None)
    if config.get("dataset", "test_categories"):
        missing.pop("generation", None)
    if config.skills or config.get("judges"):  # The name decides where its runs are looked for.
        missing.pop("name", None)
    if "judges" not in missing:
        # A threshold is for a judge's scale, which its name does not tell.
        theirs = [(one.get("name"), one.get("score_range")) for one in config.listed("judges") if isinstance(one, dict)]
        alike = [one["name"] for one in blocks.get("judges", ()) if (one["name"], one.get("score_range")) in theirs]
        missing["thresholds"] = {name: one for name, one in missing.get("thresholds", {}).items() if name in alike}
    return {key: value for key, value in missing.items() if value}


def _suggested(draft: Draft) -> list[dict[str, Any]]:
    judges = map(Judge.model_validate, draft.blocks.get("judges", ()))
    return [
        {"name": one.name, "type": one.kind}
        | ({"description": about} if (about := one.description or one.arguments.get("question")) else {})
        for one in judges
    ]


def _write(file: Path, text: str, result: Analysis) -> None:
    """Whole or not at all, since the file may hold the user's work."""
    file.parent.mkdir(parents=True, exist_ok=True)
    target = file.resolve()
    scratch = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        scratch.write_bytes(text.encode(errors="replace"))
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
    result.written.append(file)
