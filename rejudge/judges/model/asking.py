"""Putting polls to the model client, a round at a time, or only counting what that would cost."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rejudge.judges.answers import Answers
from rejudge.judges.definition import ReadyJudge
from rejudge.judges.model.prompt import Prompt
from rejudge.judges.model.votes import Comparison, Poll
from rejudge.llm import Client, Estimate, Question, Reply
from rejudge.schemas.verdict import Answer

WAITING_CHARACTERS = 100_000_000


@dataclass
class Forecast:
    """What `--dry-run` finds. Votes may stop early, so there is a least and a most."""

    first_round: list[Question] = field(default_factory=list, repr=False)
    all_rounds: list[Question] = field(default_factory=list, repr=False)
    least: Estimate = field(init=False)
    most: Estimate = field(init=False)

    def priced(self, client: Client) -> "Forecast":
        self.least, self.most = client.estimate(self.first_round), client.estimate(self.all_rounds)
        return self


class Asking:
    def __init__(
        self, client: Client, answers: Answers, partners: Mapping[tuple[int, str], str], dry_run: bool, no_llm: bool
    ) -> None:
        """`partners` has the run that each pairwise judge compares each of its pending runs with."""
        self._client, self._no_llm = client, no_llm
        self._answers = answers
        self._partners = partners
        self._sides: dict[tuple[int, str], tuple[ReadyJudge, Prompt | Answer]] = {}
        self._polls: list[Poll] = []
        self._characters = 0
        self.forecast = Forecast() if dry_run else None

    def add(self, judge: ReadyJudge, run_id: str, rendered: Prompt | Answer) -> None:
        assert judge.rubric is not None
        if judge.engine == "pairwise":
            self._sides[judge.slot, run_id] = judge, rendered
        elif isinstance(rendered, Answer):
            self._answers.add(judge.name, run_id, rendered)
        else:
            self._answers.warn(judge.name, rendered.warnings)
            self._polls.append(Poll(judge, judge.rubric, run_id, rendered))
            self._characters += len(str(rendered.content[0])) + sum(map(len, (rendered.files or {}).values()))
            if self._characters > WAITING_CHARACTERS:
                self._ask()

    def finish(self) -> None:
        self._polls += self._comparisons()
        self._ask()

    def _comparisons(self) -> Iterator[Comparison]:
        for (slot, run_id), partner_id in self._partners.items():
            (judge, own), (_, other) = self._sides[slot, run_id], self._sides[slot, partner_id]
            if isinstance(own, Answer):
                self._answers.add(judge.name, run_id, own)
            elif isinstance(other, Answer):
                self._answers.add(judge.name, run_id, other._replace(reason=f"for its partner, {other.reason}"))
            elif judge.rubric:
                yield Comparison(judge, judge.rubric, run_id, own, partner_id=partner_id, partner=other)

    def _ask(self) -> None:
        polls, self._polls, self._characters = self._polls, [], 0
        if self.forecast is not None:
            self.forecast.first_round += [poll.question(sample) for poll in polls for sample in poll.next_samples()]
            self.forecast.all_rounds += [poll.question(sample) for poll in polls for sample in range(poll.size)]
            return
        while polls:
            asked = [(poll, sample) for poll in polls for sample in poll.next_samples()]
            due = {id(poll): len(poll.votes) + len(poll.next_samples()) for poll in polls}
            polls = []
            for index, reply in self._replies([poll.question(sample) for poll, sample in asked]):
                poll, sample = asked[index]
                poll.take(sample, reply)
                if len(poll.votes) < due[id(poll)]:
                    continue
                if poll.next_samples():
                    polls.append(poll)
                else:
                    self._answers.add(poll.judge.name, poll.run_id, poll.answer())

    def _replies(self, questions: list[Question]) -> Iterator[tuple[int, Reply]]:
        """With `no_llm`, a poll that lacks a stored reply is never finished, and so gives no verdict."""
        if not self._no_llm:
            return self._client.ask(questions)
        return ((index, reply) for index, reply in enumerate(map(self._client.stored, questions)) if reply)
