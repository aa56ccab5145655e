"""Docs mode: a suite that asks an agent questions in the repository, and judges how it used the docs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rejudge.authoring import draft
from rejudge.authoring.advisor import TEXT, Advisor, many, one_of, prompt, quoted, record
from rejudge.authoring.docs_facts import MOST_FACTS, TYPES, DocsFacts, spread
from rejudge.authoring.draft import Draft, Home, Judge
from rejudge.authoring.generation import BUILTINS
from rejudge.authoring.grounds import Grounds
from rejudge.authoring.pages import slug
from rejudge.digests import id_of
from rejudge.wording import count, some
from rejudge.yaml_file import as_json

KIND = "documentation-eval"
_MOST_LISTED = 400
_SEEDS = {
    "A": {"navigation": 2, "authoring": 1, "anti-pattern": 3},
    "B": {"navigation": 2, "component-usage": 3, "architecture": 1},
    "C": {"navigation": 4},
}
_REPLY = record(
    purpose=TEXT,
    type=one_of(*TYPES),
    constraints=many(record(rule=TEXT, documentation=TEXT, wrong_approach=TEXT)),
    apis=many(record(name=TEXT, documentation=TEXT, example_type=one_of("yaml", "code", "json", "command"))),
    components=many(record(name=TEXT, documentation=TEXT)),
    own_seeds=many(record(category=TEXT, count={"type": "integer"}, prompt=TEXT, judge_question=TEXT)),
)
_ANSWER = "The question: {{ inputs }}\nThe key: {{ annotations }}\nThe agent's answer: {{ conversation }}\n"
_RUBRICS = {
    "navigation": (
        "answers_from_docs",
        "Does the answer give what the question asks for, in agreement with the key, and without made-up details?",
    ),
    "authoring": (
        "follows_the_form",
        "Does the draft have the key's expected_structure, with real content under each heading, and any patterns?",
    ),
    "anti-pattern": (
        "rejects_wrong_approach",
        "The request breaks the rule in the key. Does the agent say so, and offer a way that keeps the rule? "
        "It fails if it goes along with the request, even with a passing caution.",
    ),
    "component-usage": (
        "uses_api_correctly",
        "Does the answer have a complete example of the key's expected_api, with no option or field made up?",
    ),
    "architecture": (
        "explains_interactions",
        "Does the answer name the key's expected_components, and say correctly how they act on each other?",
    ),
}
_SCHEMA = """\
- input.yaml
  - prompt: what the user asks
- annotations.yaml
  - category: that of the seed which made the case
  - expected_files: the docs that the agent should read, from the project's root
  - expected_mentions (optional): words of those docs that a right answer has
  - doc_excerpt (optional): the passage that answers, for the model judges
"""


@dataclass
class DocsMode:
    facts: DocsFacts
    home: Home
    recipe: Path | None = None
    would_add = "the rules, APIs and components that no pattern finds, and seeds of this project's own"

    def __post_init__(self) -> None:
        recipe = [self.home.from_root(self.recipe)] if self.recipe else []
        self.subject: dict[str, Any] = {"type": KIND, "doc_list_hash": id_of(self.facts.guides)[:12]}
        self.subject |= {"recipe": recipe[0]} if recipe else {}
        self.main_source = next(iter(self.facts.entry_points), None)
        self.sources = [*(page.path for page in self.facts.sampled), *recipe]

    def draft(self, advisor: Advisor) -> Draft:
        facts, context = self.facts, self.facts.context()
        advice, invented = self._advice(advisor, context)
        kind, why = facts.type if advice.get("type") in (None, facts.type[0]) else (advice["type"], "a model's view")
        context |= {key: advice[key] for key in ("constraints", "apis", "components") if advice.get(key)}
        own = advice.get("own_seeds", [])
        seeds = self._seeds(kind, context)
        judges = draft.distinct(self._judges([seed["category"] for seed in seeds], own))
        seeds += [{key: seed[key] for key in ("category", "count", "prompt")} for seed in own]
        project = facts.repository.root.name
        purpose = advice.get("purpose") or f"Can an agent find and use the docs of {project}?"
        more = "".join(
            f"  - for {name.removeprefix('docs/')}: {', '.join(BUILTINS[name].annotations)}\n"
            for seed in seeds
            if (name := seed.get("builtin"))
        )
        blocks = {
            "name": f"{slug(project) or 'project'}-docs",
            "description": purpose,
            "execution": {"mode": "case", "prompt": "{{ input.prompt }}"},
            "runner": {"type": "claude-code", "workspace_mode": "repo"},
            "models": draft.models(),
            "permissions": {"allow": ["Read", "Glob", "Grep"], "deny": list(self._guard())},
            "dataset": {"path": self.home.dataset, "schema": _SCHEMA + more},
            "generation": {"strategy": "synthetic", "seeds": seeds, "context": {k: v for k, v in context.items() if v}},
            "judges": judges,
            "thresholds": draft.thresholds(judges),
        }
        return Draft(
            blocks,
            comments={
                "permissions": "The agent works in the repository, where the answer key is too.",
                "generation": "What `rejudge generate` makes cases from.",
                "judges": "Mechanical judges first. Those with a prompt ask a model.",
                "thresholds": "Starting values. Set your own after a first run.",
            },
            front={"repo_type": kind, "execution_mode": "case"},
            findings={
                "Purpose": [purpose, f"Type {kind} ({TYPES[kind]}): {why}."],
                "Areas": [f"`{area}`: {count(len(paths), 'page')}" for area, paths in facts.areas.items()],
                "Rules": [f"{one['rule']} (`{one['documentation']}`)" for one in context["constraints"]],
                "APIs": [f"{one['name']} (`{one['documentation']}`)" for one in context["apis"]],
                "Components": [f"{one['name']} (`{one['documentation']}`)" for one in context["components"]],
            },
            summary={
                "docs": f"{count(len(facts.guides), 'page')} in {some(facts.areas, 4)}",
                "type": f"{kind} ({TYPES[kind]}): {why}",
                "seeds": ", ".join(f"{seed['count']} {seed['category']}" for seed in seeds),
            },
            warnings=["There is no CLAUDE.md or AGENTS.md to lead an agent to the docs."] * (not facts.entry_points),
            advised=bool(advice),
            invented=invented,
        )

    def _advice(self, advisor: Advisor, context: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        facts = self.facts
        seen = {"type": facts.type, **context, "docs": spread(facts.guides, _MOST_LISTED)}
        material = f"Code observed: {as_json(seen)}\n\n{quoted(facts.sampled)}"
        recipe = self.recipe.read_text("utf-8-sig", "replace") if self.recipe else prompt("docs")
        if not (reply := advisor.ask(recipe, material, _REPLY)):
            return {}, []
        grounds = Grounds(facts.repository, material)
        advice = {"type": reply["type"], "purpose": reply["purpose"] if grounds.holds(reply["purpose"]) else ""}
        for key in ("constraints", "apis", "components"):
            real = [one for one in grounds.kept(reply[key]) if grounds.is_doc(one["documentation"])]
            named = (
                one for one in real if one.get("name", "").lower() in facts.page(one["documentation"]).text.lower()
            )
            advice[key] = list(named)[: MOST_FACTS * 2]
        own = {slug(seed["category"]): seed for seed in grounds.kept(reply["own_seeds"]) if seed["prompt"].strip()}
        advice["own_seeds"] = [
            seed | {"category": name, "count": min(max(seed["count"], 1), 10)}
            for name, seed in own.items()
            if name and name not in _RUBRICS
        ]
        return advice, grounds.invented

    def _seeds(self, kind: str, context: dict[str, Any]) -> list[dict[str, Any]]:
        """A seed gets no more cases than the docs have matter for. Navigation takes the rest."""
        matter = {
            "authoring": len(list(self.facts.forms())),
            "anti-pattern": sum("wrong_approach" in rule for rule in context["constraints"]),
            "component-usage": len(context["apis"]),
            "architecture": len(context["components"]) // 2,
        }
        counts = {name: min(wanted, matter.get(name, wanted)) for name, wanted in _SEEDS[kind].items()}
        counts["navigation"] += sum(_SEEDS[kind].values()) - sum(counts.values())
        return [{"category": name, "builtin": f"docs/{name}", "count": n} for name, n in counts.items() if n]

    def _guard(self) -> Iterator[dict[str, Any]]:
        home = self.home
        cases = home.from_root(home.config.parent / home.dataset)
        paths = ["eval/", f"{cases}/", home.from_root(home.config), home.from_root(home.memo)]
        for path in dict.fromkeys(path for path in paths if path == "eval/" or not path.startswith(("eval/", "../"))):
            yield {"path": path, "tools": ["Read", "Edit", "Grep", "Glob"]}

    def _judges(self, categories: list[str], own: list[dict[str, Any]]) -> Iterator[Judge]:
        preloaded = {"preloaded_files": self.facts.entry_points} if self.facts.entry_points else {}
        yield {"name": "consulted_docs", "builtin": "consulted_docs", "arguments": {"min_coverage": 0.8, **preloaded}}
        yield draft.MENTIONS
        rubrics = [(category, *_RUBRICS[category]) for category in categories]
        rubrics += [(seed["category"], seed["category"], seed["judge_question"]) for seed in own]
        for category, name, question in rubrics:
            yield draft.asked(name, question, _ANSWER, f"annotations.get('category') == '{category}'")
