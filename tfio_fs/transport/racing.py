"""Sending a straggler again.

If its answer is late, a twin is sent on another connection, and the first answer wins. If its body
stalls or drips, the connection is dropped, and the caller's retry carries on from there.
"""

from __future__ import annotations

import select
import time
from collections.abc import Callable

from tfio_fs import errors
from tfio_fs.logic.stragglers import Stragglers
from tfio_fs.runtime.pool import NAP, check_cancelled
from tfio_fs.transport.connection import Connection, Reply

_WINDOW_SECONDS = 0.75  # of waiting, over which a body's rate is taken
_LOST_SECONDS = 10.0  # after so long a silence it is a retry, which needs no budget
_STORING_SECONDS = 2.0
_LARGE = 256 * 1024


class _Overdue(Exception):
    pass


class Race:
    """One request that is safe to send twice. `kind` says which others are its peers."""

    def __init__(self, stragglers: Stragglers, kind: str, method: str) -> None:
        self._stragglers, self._kind, self._method = stragglers, kind, method
        self._began, self._answers = time.monotonic(), stragglers.answers
        self._lost_after = _LOST_SECONDS
        self._may_resend = True

    def run(self, start: Callable[[Race], Connection]) -> Reply:
        """`start` sends the request on a connection."""
        try:
            first = start(self)
            self._sent_at, first.watch = time.monotonic(), self._watch_silence
            if self._kind == "part":  # the server will store it, and an abort should come later
                first.cancellable_at = self._sent_at + _STORING_SECONDS
            try:
                reply = Reply.read_from(first, self._method)
                self._stragglers.answered(self._kind, time.monotonic() - self._began)
            except _Overdue:
                reply = self._race(first, start)
        finally:
            self._stragglers.late.discard(id(self))
        assert reply.connection
        reply.connection.watch = None
        if reply.status >= 500 or reply.status == 429:
            self._stragglers.failed(time.monotonic())
        elif self._kind == "part":
            self._moved(reply.connection.moved)
        elif reply.status == 206 or self._kind == "list":  # anything else could not be resumed
            self.watch_body(reply.connection)
            reply.on_close = self._end_body
        return reply

    def _is_overdue(self) -> bool:
        now, overtaken = time.monotonic(), self._stragglers.answers - self._answers
        if now - self._sent_at > self._lost_after:
            self._lost_after *= 3
            return True
        waited = now - self._began
        if self._may_resend and self._stragglers.resends_silent(
            id(self), self._kind, waited, overtaken, now
        ):
            # A twin can straggle too, and so it gets as long as the first one had.
            self._began, self._answers = now, self._stragglers.answers
            self._may_resend = overtaken > 0
            return True
        return False

    def _watch_silence(self, connection: Connection, waited: float) -> None:
        if not connection.has_begun and self._is_overdue():
            raise _Overdue

    def _race(self, first: Connection, start: Callable[[Race], Connection]) -> Reply:
        rivals, overdue = [first], True
        try:
            while True:
                if overdue:
                    with errors.ignoring(OSError):
                        rivals.append(start(self))
                poll = select.poll()
                for connection in rivals:
                    poll.register(connection, select.POLLIN)
                poll.poll(NAP * 1000)
                for connection in [each for each in rivals if each.has_answer()]:
                    rivals.remove(connection)
                    connection.watch = None
                    harmless = [OSError] if rivals else []  # another may still answer
                    with errors.ignoring(*harmless):
                        reply = Reply.read_from(connection, self._method)
                        if connection is first:  # so the server is slow, and that is the new usual
                            self._stragglers.answered(self._kind, time.monotonic() - self._sent_at)
                        return reply
                check_cancelled()
                first.check_patience(self._sent_at)
                overdue = self._is_overdue()
        finally:
            for connection in rivals:
                connection.disconnect()

    def watch_body(self, connection: Connection) -> None:
        self._began, self._waited, self._silent, self._mark = time.monotonic(), 0.0, 0.0, 0
        connection.moved, connection.watch = 0, self._watch_rate

    def _watch_rate(self, connection: Connection, waited: float) -> None:
        self._waited += waited
        if self._waited >= _WINDOW_SECONDS:
            rate = (connection.moved - self._mark) / self._waited
            self._silent = 0.0 if rate else self._silent + self._waited
            self._waited, self._mark = 0.0, connection.moved
            overtaken, now = self._stragglers.answers - self._answers - 1, time.monotonic()
            if self._stragglers.resends_slow(id(self), self._kind, rate, overtaken, now):
                raise errors.StragglerError("the transfer is far slower than its peers")
            if self._silent > _LOST_SECONDS:
                raise errors.DeadlineExceededError("the transfer has stalled")

    def _end_body(self, connection: Connection) -> None:
        self._stragglers.late.discard(id(self))
        self._moved(connection.moved)

    def _moved(self, count: int) -> None:
        if count >= _LARGE:
            self._stragglers.moved(self._kind, count, time.monotonic() - self._began)
