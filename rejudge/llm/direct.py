"""Asking now, several questions at a time."""

from collections.abc import Iterable, Iterator
from queue import SimpleQueue
from threading import Event, Thread

from rejudge.llm.calls import CallError
from rejudge.llm.ledger import Ledger, failed
from rejudge.llm.questions import Question, Reply
from rejudge.llm.records import Asked


def ask_directly(ledger: Ledger, questions: Iterable[Question]) -> Iterator[tuple[str, Reply]]:
    """Calls start only while the caller iterates. They run on daemon threads, which Ctrl-C does not wait for."""
    finished: SimpleQueue[tuple[str, Reply] | BaseException] = SimpleQueue()
    cancelled = Event()
    running = 0

    def work(question: Question, asked: Asked) -> None:
        try:
            finished.put((question.key, _call(ledger, question, asked, cancelled)))
        except BaseException as error:
            finished.put(error)

    def next_finished() -> tuple[str, Reply]:
        nonlocal running
        running -= 1
        if isinstance(outcome := finished.get(), BaseException):
            raise outcome
        return outcome

    try:
        for question in questions:
            if running >= max(ledger.settings.concurrency, 1):
                yield next_finished()
            asked = ledger.admit(question)
            if isinstance(asked, Reply):
                yield question.key, asked
                continue
            # A finished call usually frees most of what was held for it.
            while not (fits := ledger.budget.hold(asked.worst_usd)) and running:
                yield next_finished()
            if not fits:
                yield question.key, ledger.over_cap(asked)
                continue
            Thread(target=work, args=(question, asked), daemon=True).start()
            running += 1
        while running:
            yield next_finished()
    finally:
        cancelled.set()


def _call(ledger: Ledger, question: Question, asked: Asked, cancelled: Event) -> Reply:
    endpoint = ledger.endpoint(question.model)
    releasable = asked.worst_usd

    def may_pay_again() -> bool:
        """A lost reply may have been billed, so what was held for it stays held."""
        nonlocal releasable
        if not (fits := ledger.budget.hold(asked.worst_usd)):
            releasable = 0
        return fits

    try:
        return ledger.settle(question.key, asked, endpoint.route, endpoint.complete(question, cancelled, may_pay_again))
    except CallError as error:
        return failed(error)
    finally:
        ledger.budget.release(releasable)
