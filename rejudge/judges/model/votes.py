"""A poll: the questions that one verdict needs, asked in rounds so that none is paid for once the result is sure."""

import json
import math
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rejudge.judges.definition import ReadyJudge
from rejudge.judges.model.exploring import Exploration
from rejudge.judges.model.prompt import Prompt
from rejudge.judges.model.rubric import Rubric
from rejudge.judges.python_source import compile_condition
from rejudge.llm import Question, Reply
from rejudge.schemas.verdict import Answer, broken


class Poll(Struct):
    judge: ReadyJudge
    rubric: Rubric
    run_id: str
    prompt: Prompt
    votes: dict[int, Answer] = {}

    @property
    def size(self) -> int:
        return self.judge.spec.samples

    def question(self, sample: int) -> Question:
        rubric, explorer = self.rubric, self.judge.explorer
        asked = (rubric.model, rubric.system, self.prompt.content, rubric.schema, sample, self.size > 1)
        inquiry = Exploration(explorer, self.prompt.files or {}) if explorer else None
        return Question(*asked, run_ids=(self.run_id,), inquiry=inquiry)

    def next_samples(self) -> range:
        """The fewest further votes that could decide it. None once it is decided, or no longer can be."""
        cast, left = len(self.votes), self.size - len(self.votes)
        if self._is_yes_or_no:
            yes, no = (sum(vote.flag is side for vote in self.votes.values()) for side in (True, False))
            wanted = min(self.size // 2 + 1 - yes, (self.size + 1) // 2 - no)
        else:
            wanted = left
        return range(cast, cast + wanted) if wanted <= left else range(0)

    def take(self, sample: int, reply: Reply) -> None:
        self.votes[sample] = broken(reply.error) if reply.error else self._vote(reply.value)

    def answer(self) -> Answer:
        good = self._good
        if self._is_yes_or_no:
            yes, no = ([vote for vote in good if vote.flag is side] for side in (True, False))
            agreeing = yes if 2 * len(yes) > self.size else no if 2 * len(no) >= self.size else []
        elif self.rubric.answer == "data":
            agreeing = good  # With no pass mark there is nothing to vote on, so it has one sample.
        else:
            # The lower median, if it is the same whatever the failed votes would have been.
            ranked, middle = sorted(good, key=lambda vote: vote.number or 0), (self.size - 1) // 2
            lowest = middle - (self.size - len(good))
            sure = lowest >= 0 and middle < len(ranked) and ranked[lowest].number == ranked[middle].number
            agreeing = [vote for vote in good if vote.number == ranked[middle].number] if sure else []
        if not agreeing:
            return next(vote for vote in self.votes.values() if vote.status)
        tally = f" ({len(agreeing)} of {len(self.votes)} votes)" if self.size > 1 else ""
        return agreeing[0]._replace(reason=f"{agreeing[0].reason or ''}{tally}".strip())

    @property
    def _is_yes_or_no(self) -> bool:
        return self.rubric.answer == "flag" or self.judge.spec.pass_if is not None

    @property
    def _good(self) -> list[Answer]:
        return [vote for _, vote in sorted(self.votes.items()) if not vote.status]

    def _vote(self, value: Any) -> Answer:
        fields = value if isinstance(value, dict) else {}
        events = fields["events"] if isinstance(fields.get("events"), list) else []
        cited = sorted({seq for seq in events if isinstance(seq, int) and 0 < seq <= self.prompt.last_seq})
        reason = next((fields[key] for key in ("rationale", "reason") if isinstance(fields.get(key), str)), None)
        vote = Answer(reason=reason, evidence=cited or None)
        if self.rubric.answer == "flag":
            return vote._replace(flag=fields["passed"])
        if self.rubric.answer != "data":
            score = float(fields["score"])
            return vote._replace(number=float(math.floor(score + 0.5)) if "whole" in self.rubric.answer else score)
        vote = vote._replace(data=json.dumps(value, ensure_ascii=False, sort_keys=True))
        if (condition := self.judge.spec.pass_if) is None:
            return vote
        try:
            names = {"verdict": value, "annotations": self.prompt.annotations}
            passed = bool(eval(compile_condition(condition), names))
        except Exception as error:
            return broken(f"its `pass_if` raised {type(error).__name__}: {error}")
        return vote._replace(flag=passed, reason=reason or f"`{condition.strip()}` is {passed} of {vote.data}")


class Comparison(Poll):
    """A run against its partner, in both orders, since models favour one place. It wins only if it wins both."""

    partner_id: str = ""
    partner: Prompt | None = None

    @property
    def size(self) -> int:
        return 2

    def question(self, sample: int) -> Question:
        assert self.partner is not None
        first, second = (self.prompt, self.partner) if sample == 0 else (self.partner, self.prompt)
        content = ("# Attempt A", *first.content, "# Attempt B", *second.content)
        run_ids = (self.run_id, self.partner_id)
        return replace(super().question(sample), content=content, repeats=False, run_ids=run_ids)

    def next_samples(self) -> range:
        return range(len(self.votes), self.size)

    def take(self, sample: int, reply: Reply) -> None:
        if reply.error:
            self.votes[sample] = broken(reply.error)
            return
        result = "tie" if reply.value["winner"] == "tie" else "win" if reply.value["winner"] == "AB"[sample] else "loss"
        self.votes[sample] = Answer(data=result, reason=reply.value["rationale"])

    def answer(self) -> Answer:
        first, second = self.votes[0], self.votes[1]
        if first.status or second.status:
            return first if first.status else second
        agreed = first.data == second.data
        result = str(first.data) if agreed else "tie"
        why = f"this run is A: {first.reason}" if agreed else "the preference changed with the order"
        points = {"win": 1.0, "tie": 0.5, "loss": 0.0}[result]
        return Answer(number=points, data=json.dumps(result), reason=f"{result} against {self.partner_id[:8]}; {why}")
