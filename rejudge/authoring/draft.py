"""What every mode of `analyze` gives, and the parts that their suites share."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rejudge.authoring.advisor import TEXT, many, record
from rejudge.authoring.pages import Page, slug

Judge = dict[str, Any]
QUESTIONS = many(record(name=TEXT, question=TEXT))
"""The yes/no judges that a model may propose."""
MOST_QUESTIONS = 3

MENTIONS: Judge = {
    "name": "expected_mentions",
    "description": "The answer has each of the case's expected_mentions, in any case",
    "if": "annotations.get('expected_mentions')",
    "check": """\
texts = [outputs["conversation"], *(text for text in outputs["files"].values() if isinstance(text, str))]
said = " ".join(" ".join(texts).lower().split())
absent = [word for word in outputs["annotations"]["expected_mentions"] if str(word).lower() not in said]
return not absent, f"not mentioned: {absent}" if absent else "all are mentioned"
""",
}


@dataclass(frozen=True)
class Home:
    """Where a suite is written."""

    root: Path
    config: Path

    @property
    def dataset(self) -> str:
        """From the suite's folder."""
        own = "cases" if self.config.stem == "eval" else f"{self.config.stem}-cases"
        return f"eval/{own}" if self.config.parent == self.root else own

    @property
    def memo(self) -> Path:
        """Suites that share a folder cannot share an eval.md."""
        usual = self.config.with_name("eval.md")
        owner = Page.read(usual.parent, usual.name).front.get("written") if usual.is_file() else None
        is_free = not usual.exists() and not self.config.with_name("eval.yaml").exists()
        is_ours = self.config.stem in ("eval", "rejudge") or is_free or self.config.name in str(owner)
        return usual if is_ours else self.config.with_suffix(".eval.md")

    def from_root(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()


@dataclass
class Draft:
    blocks: dict[str, Any]
    """Of the suite's YAML file."""
    comments: dict[str, str] = field(default_factory=dict)
    """Above those blocks."""
    beside: dict[str, Any] = field(default_factory=dict)
    """JSON files, by name."""
    front: dict[str, Any] = field(default_factory=dict)
    """More frontmatter for eval.md."""
    findings: dict[str, list[str]] = field(default_factory=dict)
    """The sections of eval.md."""
    summary: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    advised: bool = False
    invented: list[str] = field(default_factory=list)


def models() -> dict[str, str]:
    """The judge is the one that would be used anyway, so that naming it changes no verdict."""
    return {"skill": "sonnet", "judge": os.environ.get("EVAL_JUDGE_MODEL") or os.environ.get("EVAL_MODEL") or "sonnet"}


def asked(name: str, question: str, evidence: str, condition: str | None = None) -> Judge:
    """A yes/no judge. Its question is an argument, so that braces in it are no template."""
    return {
        "name": slug(name, joiner="_") or "question",
        **({"if": condition} if condition else {}),
        "feedback_type": "bool",
        "arguments": {"question": question},
        "prompt": "{{ arguments.question }}\n\n" + evidence,
    }


def distinct(judges: Iterable[Judge]) -> list[Judge]:
    """The first of each name. Two names have a meaning of their own."""
    first: dict[str, Judge] = {}
    for judge in judges:
        first.setdefault(judge["name"], judge)
    return [judge for name, judge in first.items() if name not in ("pairwise", "answer_key_leak")]


def thresholds(judges: Iterable[Judge], ungated: Iterable[str] = ()) -> dict[str, dict[str, float]]:
    gated = (judge for judge in judges if judge["name"] not in ungated)
    return {judge["name"]: {"min_mean": 3.5} if "score_range" in judge else {"min_pass_rate": 0.8} for judge in gated}
