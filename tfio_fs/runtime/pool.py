"""A pool of daemon threads with two priorities.

Whoever waits for a task that has not started runs it itself. So a waiter only ever sleeps on a
task that is running, nested use cannot deadlock, and awaited work never queues behind other work.
"""

from __future__ import annotations

import contextlib
import math
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import Generic, TypeVar

from tfio_fs.runtime import fork

T = TypeVar("T")
U = TypeVar("U")

#: The longest sleep of a waiter. The kernel may give Ctrl-C to another thread, which wakes nobody.
NAP = 0.25
_IDLE_SECONDS = 10.0


class Task(Generic[T]):
    """A call that runs at most once in a process. Thread-safe."""

    __slots__ = ("_call", "_claim", "_generation", "_running", "_value", "done", "error")
    _value: T

    def __init__(self, call: Callable[[], T]) -> None:
        self._call: Callable[[], T] | None = call
        self.error: BaseException | None = None
        self.done = False
        self._arm()

    def _arm(self) -> None:
        self._generation = fork.generation
        self._claim, self._running = threading.Lock(), threading.Lock()
        self._running.acquire()

    def run(self) -> None:
        if self._claim.acquire(False):
            try:
                if self._call is not None:
                    self._value = self._call()
            except BaseException as error:
                self.error = error
            finally:
                self._call, self.done = None, True
                self._running.release()

    def cancel(self) -> None:
        """Make sure that the call does not start. Do not ask for its result afterwards."""
        self._call = None

    def wait(self, timeout: float = math.inf) -> None:
        if self.done:
            return
        if self._generation != fork.generation:  # the thread that had it is gone
            self._arm()
        self.run()
        if self.error is not None and not isinstance(self.error, Exception):
            raise self.error  # Ctrl-C arrived while this thread was running it
        while timeout > 0 and not self.done:
            if self._running.acquire(timeout=min(timeout, NAP)):
                self._running.release()
            timeout -= NAP

    def result(self) -> T:
        self.wait()
        if self.error is not None:
            raise self.error
        return self._value


class Pool:
    """Threads start when needed and end when idle. Thread-safe."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.after_fork()
        fork.repair(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._urgent: deque[Callable[[], None]] = deque()
        self._speculative: deque[Callable[[], None]] = deque()
        self._idle: list[threading.Lock] = []
        self._threads = 0
        self._spare = max(1, self.size * 3 // 4)  # threads that speculation may still take

    def post(self, call: Callable[[], None], speculative: bool = False) -> None:
        """Queue a call that raises nothing."""
        with self._lock:
            (self._speculative if speculative else self._urgent).append(call)
            if speculative and not self._spare:
                return
            if self._idle:
                self._idle.pop().release()
                return
            if self._threads >= self.size:
                return
            self._threads += 1
        try:
            threading.Thread(target=self._work, name="tfio_fs", daemon=True).start()
        except RuntimeError:  # at exit, or out of threads: the waiter will run it
            with self._lock:
                self._threads -= 1

    def submit(self, call: Callable[[], T]) -> Task[T]:
        task = Task(call)
        self.post(task.run)
        return task

    def map(
        self, call: Callable[[U], T], items: Iterable[U], width: int | None = None
    ) -> Generator[T, None, None]:
        """Results in order, with at most `width` calls started ahead of the consumer.

        After an error nothing more starts, and calls under way end before it is raised.
        """
        width = width or 4 * self.size
        tasks: deque[Task[T]] = deque()
        try:
            for item in items:
                tasks.append(self.submit(partial(call, item)))
                if len(tasks) >= width:
                    yield tasks.popleft().result()
            while tasks:
                yield tasks.popleft().result()
        except BaseException as error:
            for task in tasks:
                task.cancel()
            if isinstance(error, Exception):  # Ctrl-C does not wait
                for task in tasks:
                    task.wait()
            raise

    def _work(self) -> None:
        bell = threading.Lock()
        bell.acquire()
        while True:
            speculative = False
            with self._lock:
                if self._urgent:
                    call = self._urgent.popleft()
                elif self._speculative and self._spare:
                    call, speculative = self._speculative.popleft(), True
                    self._spare -= 1
                else:
                    call = None
                    self._idle.append(bell)
            if call is not None:
                call()
                del call
                if speculative:
                    with self._lock:
                        self._spare += 1
            elif not bell.acquire(timeout=_IDLE_SECONDS):
                with self._lock, contextlib.suppress(ValueError):  # rung just now: carry on
                    self._idle.remove(bell)
                    self._threads -= 1
                    return
                bell.acquire()
