"""Running batches in other processes of this machine.

Workers are fresh interpreters, so a caller's script needs no `__main__` guard and nothing relies on fork.
One that hangs or dies is replaced, and the caller learns how far its batch got.
"""

import gc
import io
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, Generic

from rejudge.errors import RejudgeError
from rejudge.masking import inert, masked
from rejudge.workers.pool import Batch, Item, Lost, Pool, TimeLimit, no_limit

_GATHER_SECONDS = 0.001
"""Waking for every small item would take a core from the workers."""
_START = "import sys; sys.path[:] = sys.argv[3:]; from rejudge.workers.local import serve; serve(*sys.argv[1:3])"


class _Channel:
    """Pickled messages over a socket. Unlike multiprocessing's, it takes all that has come in one read."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._unread = bytearray()

    def send(self, message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self.socket.sendall(len(data).to_bytes(8) + data)

    def receive(self) -> list[Any]:
        if not (data := self.socket.recv(1 << 18)):
            raise EOFError
        self._unread += data
        messages = []
        while len(self._unread) >= (end := 8 + int.from_bytes(self._unread[:8])):
            messages.append(pickle.loads(self._unread[8:end]))
            del self._unread[:end]
        return messages


class _Worker(Generic[Batch]):
    def __init__(self, module: str) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), module, *sys.path],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.channel = _Channel(ours)
        self.batch: Batch
        self.items_done = 0
        self.allowed: float | None = None
        self.deadline = float("inf")

    def allow(self, seconds: float | None) -> None:
        self.allowed = seconds
        self.deadline = float("inf") if seconds is None else time.monotonic() + seconds

    def stop(self) -> int:
        # The whole group, since a judge may have started programs of its own.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.channel.socket.close()
        self.process.communicate()
        return self.process.returncode


class LocalPool(Pool[Batch, Item]):
    """Hands back each item as soon as it is made."""

    def __init__(self, function: Callable[[Batch], Iterable[Item]], size: int) -> None:
        super().__init__(function)
        self._size = size
        self._idle: list[_Worker[Batch]] = []
        self._busy: dict[_Channel, _Worker[Batch]] = {}

    def __exit__(self, *_: object) -> None:
        for worker in (*self._idle, *self._busy.values()):
            worker.stop()

    def warm_up(self) -> None:
        self._idle += [_Worker(self._function.__module__) for _ in range(self._size - len(self._idle))]

    def results(self, time_limit: TimeLimit[Batch] = no_limit) -> Iterator[tuple[Batch, Item | Lost]]:
        while self._hand_out(time_limit):
            soonest = min(worker.deadline for worker in self._busy.values())
            with selectors.DefaultSelector() as selector:
                for channel in self._busy:
                    selector.register(channel.socket, selectors.EVENT_READ, channel)
                ready = [key.data for key, _ in selector.select(max(0, min(soonest - time.monotonic(), 3600)))]
            woke = time.monotonic()
            for worker in list(self._busy.values()):
                if worker.channel in ready:
                    yield from self._receive(worker, time_limit)
                elif woke >= worker.deadline:
                    self._busy.pop(worker.channel).stop()
                    yield worker.batch, Lost(worker.items_done, f"it ran for more than {worker.allowed:g} s")
            time.sleep(_GATHER_SECONDS)

    def _hand_out(self, time_limit: TimeLimit[Batch]) -> bool:
        """Whether any worker is now busy."""
        batches = self._draw(self._size - len(self._busy))
        self._idle += [_Worker(self._function.__module__) for _ in range(len(batches) - len(self._idle))]
        for batch in batches:
            worker = self._idle.pop()
            self._busy[worker.channel] = worker
            worker.batch, worker.items_done = batch, 0
            with suppress(ConnectionError):  # A dead worker is noticed when it is read from.
                worker.channel.send((self._function, worker.batch))
            worker.allow(time_limit(worker.batch, 0))
        return bool(self._busy)

    def _receive(self, worker: _Worker[Batch], time_limit: TimeLimit[Batch]) -> Iterator[tuple[Batch, Item | Lost]]:
        try:
            messages = worker.channel.receive()
        except (EOFError, OSError):
            status = self._busy.pop(worker.channel).stop()
            how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"
            yield worker.batch, Lost(worker.items_done, f"its process ended with {how}", died=True)
            return
        for kind, payload in messages:
            if kind == "error":
                raise payload
            if kind == "done":
                self._idle.append(self._busy.pop(worker.channel))
                return
            worker.items_done += 1
            worker.allow(time_limit(worker.batch, worker.items_done))
            yield worker.batch, payload


class _Printed(io.TextIOBase):
    """What a judge prints may be a trace's text, and must not mix with the command's results."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def write(self, text: str) -> int:
        os.write(self._descriptor, inert(masked(text)).encode(errors="replace"))
        return len(text)


def serve(descriptor: str, module: str) -> None:
    os.set_inheritable(int(descriptor), False)
    channel = _Channel(socket.socket(fileno=int(descriptor)))
    gc.set_threshold(50_000, 20, 50)  # Batches make many objects and few cycles.
    threading.Thread(target=_end_with_parent, args=(os.dup(0),), daemon=True).start()
    sys.stdout = sys.stderr = _Printed(os.dup(2))
    for standard in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)
    __import__(module)
    with suppress(EOFError, ConnectionError):
        for function, batch in chain.from_iterable(iter(channel.receive, None)):
            try:
                for item in function(batch):
                    channel.send(("item", item))
            except (RejudgeError, OSError) as error:
                channel.send(("error", error))
            else:
                channel.send(("done", None))


def _end_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os.killpg(0, signal.SIGKILL)
