"""The one retry policy.

A passing fault is tried again, after a wait that doubles, until the call has gone `timeout`
seconds without progress. A store that has never answered gets two seconds. A store that says
"slow down" gets half as many requests at once, and then one more after each round that it accepts.
"""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from tfio_fs import errors
from tfio_fs.runtime import fork
from tfio_fs.runtime.pool import check_cancelled, context, sleep

T = TypeVar("T")

PASSING = (errors.UnavailableError, errors.DeadlineExceededError)

_FIRST_WAIT, _LONGEST_WAIT = 0.05, 2.0
_SECONDS_IF_NEVER_REACHED = 2.0
_UNLIMITED = 256


def _jitter() -> float:
    """From 0.5 to 1: unaffected by the user's seed, and different in each forked child."""
    return 0.5 + int.from_bytes(os.urandom(3)) / 2**25


class Retrier:
    """For the calls to one store. Thread-safe; a lost update only costs a little speed."""

    def __init__(self) -> None:
        self._reached = False
        self.after_fork()
        fork.repair(self)

    def __reduce__(self) -> tuple[type[Retrier], tuple[()]]:
        return Retrier, ()

    def after_fork(self) -> None:
        self._running: set[int] = set()  # the threads that are in an attempt
        self._limit: float = _UNLIMITED
        self._slowed_at = 0.0

    def call(
        self,
        attempt: Callable[[], T],
        *,
        repeatable: bool = True,
        progress: Callable[[], object] | None = None,
        timeout: float | None = None,
        most_attempts: float = math.inf,
    ) -> T:
        """Call `attempt` until it succeeds. The clock starts again when `progress()` changes.

        One that is not `repeatable` is tried again only if it is known to have had no effect.
        """
        timeout = timeout or context.pool.timeout
        failures, deadline = 0, math.inf
        mark = progress() if progress else None
        while True:
            began = time.monotonic()
            context.patience = min(timeout, max(deadline - began, 1.0))
            try:
                return self._admitted(attempt)
            except errors.FAILURES as cause:
                error = errors.classify(cause)
                if isinstance(error, errors.StragglerError):  # the transport limits how often
                    continue
                passing = isinstance(error, PASSING)
                if error.http_status or not passing:
                    self._reached = True
                if not passing or error.exhausted:
                    raise
            now = time.monotonic()
            if progress and (advanced := progress()) != mark:
                self._reached = True
                failures, mark, began = 0, advanced, now
            if not failures:  # the time that an attempt spent in silence counts
                silent = isinstance(error, errors.DeadlineExceededError)
                allowed = timeout if self._reached else min(timeout, _SECONDS_IF_NEVER_REACHED)
                deadline = (began if silent or not self._reached else now) + allowed
            failures += 1
            wait = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(failures - 1, 10)) * _jitter()
            if isinstance(error, errors.ThrottledError):
                self._slow_down(began)
                wait = max(wait, error.retry_after)
            harmless = isinstance(error, errors.UnreachableError | errors.ThrottledError)
            if now >= deadline or failures >= most_attempts or not (repeatable or harmless):
                error.exhausted = True
                raise error
            sleep(min(wait, deadline - now))

    def _admitted(self, attempt: Callable[[], T]) -> T:
        """Make the attempt once there is room under the limit on requests at once."""
        check_cancelled()
        thread = threading.get_ident()
        if thread in self._running:  # one attempt within another
            return attempt()
        if self._limit < _UNLIMITED:
            end = time.monotonic() + context.patience
            while len(self._running) >= self._limit and time.monotonic() < end:
                sleep(0.02 * _jitter())
        try:
            self._running.add(thread)
            result = attempt()
        finally:
            self._running.discard(thread)
        self._reached = True
        if self._limit < _UNLIMITED:
            self._limit += 1 / self._limit
        return result

    def _slow_down(self, began: float) -> None:
        if began > self._slowed_at:  # once for all the requests that were in flight together
            self._limit = max(1.0, min(self._limit, len(self._running) + 1) / 2)
            self._slowed_at = time.monotonic()
