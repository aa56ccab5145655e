"""The `synthetic` strategy: cases for each seed, from a model that is shown the pages, or else from the pages alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from rejudge.authoring.advisor import TEXT, many, prompt, quoted, record
from rejudge.authoring.cases import NewCase
from rejudge.authoring.doc_questions import documented, observed
from rejudge.authoring.docs_facts import DocsFacts, in_turn, is_about_the_project
from rejudge.authoring.generation import BUILTINS, Seed, instructions_of
from rejudge.authoring.grounds import Grounds
from rejudge.authoring.job import Job
from rejudge.authoring.pages import Page, plain
from rejudge.errors import RejudgeError
from rejudge.llm import Question
from rejudge.suites.repository import text_of
from rejudge.wording import count
from rejudge.yaml_file import as_json

_MOST_SHOWN_PAGES, _MOST_TRIED_PAGES, _ENOUGH_CHOICE = 10, 100, 10
_ABOUT = {"docs/anti-pattern": "constraints", "docs/component-usage": "apis", "docs/architecture": "components"}
_OF_OWN_SEED = {"expected_outcome": TEXT, "other_annotations": many(record(name=TEXT, value=TEXT))}


@dataclass(frozen=True)
class Order:
    seed: Seed
    count: int
    page: str | None = None
    """The one doc that its cases must be about."""


@dataclass
class DocCases:
    job: Job
    facts: DocsFacts = field(init=False)

    def __post_init__(self) -> None:
        self.facts = DocsFacts(self.job.repository)
        self._context = context if isinstance(context := self.job.generation.context, dict) else {}

    def for_seeds(self, more: int | None) -> list[Order]:
        """What each seed lacks of its count, or `more` cases dealt out among the seeds."""
        seeds, intake = self.job.generation.seeds, self.job.intake
        if more is not None:
            dealt = in_turn([[seed] * seed.count for seed in seeds]) * more
            return [Order(seed, number) for seed in seeds if (number := sum(one is seed for one in dealt[:more]))]
        spare = {seed.category: intake.having("category", seed.category) for seed in seeds}
        orders = []
        for seed in seeds:
            orders.append(Order(seed, seed.count - spare[seed.category]))
            spare[seed.category] = max(0, spare[seed.category] - seed.count)
        return [order for order in orders if order.count > 0]

    def for_gaps(self, untested: Sequence[str], most: int) -> list[Order]:
        own = (seed for seed in self.job.generation.seeds if seed.builtin == "docs/navigation")
        seed = next(own, Seed(category="navigation", builtin="docs/navigation"))
        guides = set(self.facts.guides)
        askable = (path for path in untested if path in guides and any(self._observed(seed, [self.facts.page(path)])))
        return [Order(seed, 1, path) for path in islice(askable, most)]

    def questions(self, orders: Sequence[Order]) -> list[Question]:
        return [self._question(order) for order in orders]

    def make(self, orders: Sequence[Order], questions: Sequence[Question]) -> None:
        job, has_model = self.job, not self.job.advisor.absent
        for order, question, reply in zip(orders, questions, job.advisor.ask_all(questions), strict=True):
            stamp, made = {"category": order.seed.category}, 0
            if reply:
                grounds = Grounds(job.repository, str(question.content[0]))
                made = job.take(self._advised(reply["cases"], order, grounds), order.count, stamp, by_model=True)
                job.invented += grounds.invented
            if reply or not has_model:  # After an outage the places stay open for the model's cases.
                made += job.take(self._observed(order.seed, self._pages(order)), order.count - made, stamp)
            if made < order.count:
                why = "the docs gave no more" if order.seed.builtin or has_model else "it needs a model"
                why = "the model failed" if has_model and not reply else why
                job.notes.append(f"The seed '{order.seed.category}' lacks {count(order.count - made, 'case')}: {why}.")

    def _pages(self, order: Order) -> Iterator[Page]:
        """Those that the suite's context names for this seed, then those that no case expects yet."""
        facts, tested = self.facts, self.job.intake.expected_files()
        named = documented(self._context, _ABOUT.get(order.seed.builtin or "", ""))
        named += [page.path for page, _ in facts.forms()] if order.seed.builtin == "docs/authoring" else []
        rest = [*in_turn(list(facts.areas.values())), *facts.guides]
        rest.sort(key=lambda path: (path in tested, is_about_the_project(path)))
        paths = [order.page] if order.page else dict.fromkeys([*(one for one in named if one in facts.docs), *rest])
        return map(facts.page, islice(paths, _MOST_TRIED_PAGES))

    def _observed(self, seed: Seed, pages: Iterator[Page] | list[Page]) -> Iterator[NewCase]:
        """The surest first, and from different pages."""
        if not seed.builtin or list(self.job.fields) != ["prompt"]:
            return
        tested, each = self.job.intake.expected_files(), []
        for page in pages:
            cases = sorted(observed(seed.builtin, page, self.facts, self._context), key=lambda case: case.doubts)
            aside = 2 * (page.path in tested) + 5 * is_about_the_project(page.path)
            each += [(case.doubts + aside + 2 * rank, case) for rank, case in enumerate(cases)]
            if sum(not doubts for doubts, _ in each) >= _ENOUGH_CHOICE:
                break
        yield from (case for _, case in sorted(each, key=lambda pair: pair[0]))

    def _question(self, order: Order) -> Question:
        seed, job = order.seed, self.job
        own = BUILTINS[seed.builtin].annotations if seed.builtin else _OF_OWN_SEED
        key = {"expected_files": many(TEXT), "expected_mentions": many(TEXT), **own, "doc_excerpt": TEXT}
        case = record(title=TEXT, input=record(**dict.fromkeys(job.fields, TEXT)), annotations=record(**key))
        told = {"kind": seed.description or seed.category, "context": job.generation.context, **job.told()}
        # Spares stand in for those that fail a check.
        material = f"Write {order.count + 2} cases.\n{as_json(told)}\n\n"
        material += quoted(islice(self._pages(order), _MOST_SHOWN_PAGES))
        return job.advisor.question(
            f"{prompt('cases')}\n{self._instructions(seed)}", material, record(cases=many(case))
        )

    def _instructions(self, seed: Seed) -> str:
        if seed.prompt_file is None:
            return instructions_of(seed.builtin) if seed.builtin else seed.prompt or ""
        if (file := self.job.config.file_named(seed.prompt_file)) is None:
            raise RejudgeError(
                f"{self.job.config.file.name}: the seed's prompt_file {seed.prompt_file} does not exist."
            )
        return text_of(file)

    def _advised(self, written: list[dict[str, Any]], order: Order, grounds: Grounds) -> Iterator[NewCase]:
        for one in grounds.kept(written):
            key = one["annotations"]
            key = {pair["name"]: pair["value"] for pair in key.pop("other_annotations", ())} | key
            files = key["expected_files"] = [path.removeprefix("./") for path in key["expected_files"]]
            if not all(map(grounds.is_doc, files)):
                continue
            if (order.seed.builtin and not files) or (order.page and order.page not in files):
                self.job.refused.append(f"'{one['title']}': it does not expect {order.page or 'any file'}")
                continue
            text = "".join(plain(self.facts.page(path).text) for path in files)
            if "".join(plain(key["doc_excerpt"]).split()) not in "".join(text.split()):
                del key["doc_excerpt"]
            key |= {"expected_rejection": True} if order.seed.builtin == "docs/anti-pattern" else {}
            yield NewCase(one["title"], one["input"], key)
