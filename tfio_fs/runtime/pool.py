"""A pool of daemon threads with two priorities.

Whoever waits for a task that has not started runs it itself. So a waiter only ever sleeps on a
task that is running, nested use cannot deadlock, and awaited work never queues behind other work.

A signal handler can raise in the main thread when a function starts, a call returns or a loop
turns. So state changes here are runs of plain assignments, and nothing sleeps holding a lock. For
that reason too, threads are started without `threading`, whose handshake an interrupt can break.
"""

from __future__ import annotations

import math
import sys
import time
from _thread import start_new_thread
from collections import deque
from collections.abc import Callable, Generator, Iterable
from functools import partial
from threading import Lock, get_ident, local
from typing import Any, Generic, TypeVar

from tfio_fs import errors
from tfio_fs.runtime import fork
from tfio_fs.runtime.locks import RLock

T = TypeVar("T")
U = TypeVar("U")

#: The longest sleep between looks for a cancellation, or for a signal that another thread took.
NAP = 0.1
_IDLE_SECONDS = 10.0
_FIRST_THREADS = 24  # enough for one large transfer
_FIRST_PAUSE = 0.01
_FULL_LOAD = 0.8  # of a core, which is about all that the GIL lets threads use
_WIND_DOWN_SECONDS = 5.0


class Cancelled(BaseException):
    """To a task that is called off while it runs, what Ctrl-C is to the main thread."""


def check_cancelled() -> None:
    """Raise Cancelled, once, if this thread's task has been called off."""
    task = context.task
    if task is not None and task.cancelling:
        task.cancelling = False
        raise Cancelled


def sleep(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, NAP))
        check_cancelled()


def _never() -> bool:
    return False


class Task(Generic[T]):
    """A call that one thread runs and any may wait for. Thread-safe."""

    __slots__ = (
        "_call",
        "_owner",
        "_unclaimed",
        "_value",
        "_waiters",
        "cancelling",
        "done",
        "error",
    )
    _value: T

    def __init__(self, call: Callable[[], T]) -> None:
        self._call: Callable[[], T] | None = call
        self._unclaimed = True  # deleting it is an atomic claim
        self._owner: tuple[int, int] | None = None
        self._waiters: list[Lock] = []
        self.error: BaseException | None = None
        self.done = self.cancelling = False

    def run(self) -> bool:
        """Run the call, unless another thread has begun to. Says whether this one did."""
        owner, call = (fork.generation, get_ident()), self._call
        try:
            del self._unclaimed
        except AttributeError:
            return False
        try:
            self._owner = owner
            if call is None:
                raise Cancelled
            self._value = call()
        except BaseException as error:
            self.error = error
        finally:
            self._call, self.done = None, True
            self.wake()
        return True

    def cancel(self) -> None:
        """Keep the call from starting, or have it end soon. Its error is then Cancelled."""
        try:
            del self._unclaimed
        except AttributeError:
            self.cancelling = not self.done
        else:
            self._call, self.error, self.done = None, _CANCELLED, True
            self.wake()

    def wake(self) -> None:
        """Wake the waiters, to look again."""
        bells, self._waiters = self._waiters, []
        for bell in bells:
            bell.release()

    def join(self, timeout: float = math.inf, until: Callable[[], object] = _never) -> None:
        """Sleep until it is done, or `until()` holds after a `wake`."""
        end = time.monotonic() + timeout
        while not (self.done or until()) and (left := end - time.monotonic()) > 0:
            bell = Lock()
            bell.acquire()
            self._waiters.append(bell)
            if not (self.done or until()):
                bell.acquire(timeout=min(left, NAP))
            check_cancelled()

    def wait(self, timeout: float = math.inf, until: Callable[[], object] = _never) -> None:
        """`join`, but run the call here if no other thread will finish it."""
        if self.done:
            return
        if self._owner and (
            self._owner[0] != fork.generation  # its thread stayed in the parent
            or self._owner[1] == get_ident()  # a signal handler has come between
            or sys.is_finalizing()  # daemon threads have been stopped
        ):
            self._unclaimed = True
        if self.run() and self.error is not None:
            errors.raise_interruption(self.error)
        self.join(timeout, until)

    def result(self) -> T:
        self.wait()
        if self.error is _CANCELLED:
            raise errors.CancelledError("it was called off")
        if self.error is not None:
            raise self.error
        return self._value


_CANCELLED = Cancelled()


def aside(call: Callable[[], T]) -> Task[T]:
    """Start a call on a thread of its own; or, if no thread can start, run it here."""
    return start_aside(Task(call))


def start_aside(task: Task[T]) -> Task[T]:
    """For a caller that must hold the task even if an interrupt comes as it starts."""
    pool = context.pool

    def run() -> None:
        context.pool = pool
        task.run()
        pool.cpu_seconds += time.thread_time()

    if not start_thread(run):
        task.wait()
    return task


def start_thread(call: Callable[[], object]) -> bool:
    with errors.ignoring(RuntimeError):  # at exit, or out of threads
        return not sys.is_finalizing() and bool(start_new_thread(call, ()))
    return False


class Pool:
    """Threads start when needed and end when idle. Thread-safe."""

    def __init__(self, size: int, timeout: float) -> None:
        self.size = size
        #: The seconds that a call made for this pool's Env may go without progress.
        self.timeout = timeout
        #: What its threads have used, as of the end of each one's last task.
        self.cpu_seconds = 0.0
        self.after_fork()
        fork.repair(self)

    def after_fork(self) -> None:
        self._lock = RLock()
        self._urgent: deque[Task[Any]] = deque()
        self._speculative: deque[Task[Any]] = deque()
        self._idle: list[Lock] = []
        self._threads = 0
        self._grown_at = 0.0  # when `_grow` was last known to run
        self._speculative_slots = max(1, self.size * 3 // 4)  # that are free

    def post(self, task: Task[Any], speculative: bool = False) -> None:
        if sys.is_finalizing():  # a stopped thread may hold the lock
            return
        with self._lock:
            (self._speculative if speculative else self._urgent).append(task)
            if speculative and not self._speculative_slots:
                return
            if self._idle:
                self._idle.pop().release()
            elif self._threads < min(self.size, _FIRST_THREADS):
                self._start_worker()
            elif self._threads < self.size and time.monotonic() - self._grown_at > 3 * NAP:
                self._grown_at = time.monotonic()
                start_thread(self._grow)

    def _start_worker(self) -> None:
        try:
            self._threads += 1
            start_new_thread(self._work, ())
        except RuntimeError as error:  # at exit, or out of threads: the waiter will run the task
            errors.raise_interruption(error)
            self._threads -= 1

    def _grow(self) -> None:
        """Add threads while tasks wait for one, unless it is CPU time that they lack.

        A thread usually means a new connection, whose handshake costs as much as ten requests.
        """
        began = time.monotonic()
        while True:
            since, in_all, own = time.monotonic(), time.process_time(), self.cpu_seconds
            is_early = since - began < NAP
            time.sleep(_FIRST_PAUSE if is_early else NAP)
            used = time.process_time() - in_all
            if not is_early:  # tasks have reported by now, so other work can be left out
                used = min(used, 2 * (self.cpu_seconds - own))
            spare = 1 - used / (time.monotonic() - since) / _FULL_LOAD
            with self._lock:
                waiting = len(self._urgent) + min(len(self._speculative), self._speculative_slots)
                wanted = min(waiting, self.size - self._threads)
                self._grown_at = time.monotonic() if wanted else 0.0
                if not wanted:
                    return
                for _ in range(min(wanted, int(self._threads * spare))):
                    self._start_worker()

    def submit(self, call: Callable[[], T]) -> Task[T]:
        task = Task(call)
        self.post(task)
        return task

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        return list(self.map(lambda call: call(), calls))

    def map(
        self, call: Callable[[U], T], items: Iterable[U], width: int | None = None
    ) -> Generator[T, None, None]:
        """Results in order, with at most `width` calls started ahead of the consumer.

        After an error the other calls are cancelled, and get a moment to end before it is raised.
        """
        if isinstance(items, list | tuple | range) and len(items) == 1:
            yield call(items[0])
            return
        width = width or 4 * self.size
        tasks: deque[Task[T]] = deque()
        try:
            for item in items:
                tasks.append(Task(partial(call, item)))
                self.post(tasks[-1])
                if len(tasks) >= width:
                    yield tasks[0].result()
                    tasks.popleft()
            while tasks:
                yield tasks[0].result()
                tasks.popleft()
        except BaseException as error:
            for task in tasks:
                task.cancel()
            errors.raise_interruption(error)  # which does not wait
            join_all(tasks, _WIND_DOWN_SECONDS)
            raise

    def _work(self) -> None:
        context.pool, bell, spent = self, Lock(), 0.0
        bell.acquire()
        while True:
            with self._lock:
                speculative = not self._urgent and bool(
                    self._speculative and self._speculative_slots
                )
                queue = self._speculative if speculative else self._urgent
                context.task = queue.popleft() if queue else None
                if speculative:
                    self._speculative_slots -= 1
                if context.task is None:
                    self._idle.append(bell)
            if context.task is not None:
                context.task.run()
                before, spent = spent, time.thread_time()
                self.cpu_seconds += spent - before
                if speculative:
                    with self._lock:
                        self._speculative_slots += 1
            elif not bell.acquire(timeout=_IDLE_SECONDS):
                with self._lock:
                    if bell in self._idle:
                        self._idle.remove(bell)
                        self._threads -= 1
                        return
                bell.acquire(False)  # it was rung just now


def join_all(tasks: Iterable[Task[Any]], seconds: float) -> None:
    end = time.monotonic() + seconds
    for task in tasks:
        task.join(end - time.monotonic())


class _Context(local):
    """What this thread is working for."""

    #: The pool of the Env that last called a filesystem here. The default serves direct calls.
    pool = Pool(16, timeout=60.0)
    #: On a pool's thread, its task.
    task: Task[Any] | None = None
    #: The seconds left, in the present attempt, for an answer to begin.
    patience = 60.0


context = _Context()
