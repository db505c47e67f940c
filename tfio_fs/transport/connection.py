"""One HTTP/1.1 connection, its replies, and the pool of those that are idle.

The socket does not block. So a wait can be cancelled, and an upload hears a refusal at once.
"""

from __future__ import annotations

import functools
import http.client
import io
import os
import resource
import select
import ssl
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from types import SimpleNamespace
from typing import Any

from tfio_fs import errors
from tfio_fs.runtime.pool import NAP, check_cancelled, context, start_thread

_MOST_IDLE = 128
_IDLE_SECONDS = 15.0  # S3 hangs up after about 20
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_RECORD = 16 * 1024  # the most that TLS sends in one piece
_FRAMING = frozenset({"transfer-encoding", "connection"})


_turn = threading.Lock()


def _after_fork() -> None:
    global _turn
    _turn = threading.Lock()
    idle.after_fork()


class Connection(io.RawIOBase):
    """Not thread-safe. Connections with the same `key` can stand in for each other."""

    def __init__(self, sock: Any, key: Hashable) -> None:
        self._socket, self.key = sock, key
        # TLS within TLS, to an https:// proxy, is not a real socket and has to block.
        sock.settimeout(0 if hasattr(sock, "setblocking") else context.pool.timeout)
        self._poll = select.poll()
        self._early = b""  # the start of an answer, read to see that there is one
        #: The seconds of silence after which it gives up.
        self.patience = 0.0
        #: Called after each spell of waiting, with its seconds. It may raise, to end the wait.
        self.watch: Callable[[Connection, float], None] | None = None
        #: The time until which a wait goes on though its task has been called off.
        self.cancellable_at = 0.0
        #: The bytes sent and received since this was last set to 0.
        self.moved = 0
        #: Whether the server has said anything since the request.
        self.has_begun = False
        self.sent_all = False

    def readable(self) -> bool:
        return True

    #: Each reply's buffer calls it. It does nothing, in C, as Python code could lose a Ctrl-C.
    close: Any = tuple

    def disconnect(self) -> None:
        self._socket.close()

    __del__ = disconnect

    def fileno(self) -> int:
        return int(self._socket.fileno())

    def _wait(self, events: int) -> int:
        self._poll.register(self._socket, events)
        since = last = time.monotonic()
        while True:
            ready = self._poll.poll(NAP * 1000)
            if self.watch:
                now = time.monotonic()
                self.watch(self, now - last)
                last = now
            if ready:
                return ready[0][1]
            if time.monotonic() >= self.cancellable_at:
                check_cancelled()
            self.check_patience(since)

    def check_patience(self, since: float) -> None:
        if time.monotonic() - since > self.patience:
            raise errors.DeadlineExceededError(f"the server was silent for {self.patience:.3g} s")

    def has_answer(self) -> bool:
        """Whether the server has said something, or hung up."""
        if self._socket.gettimeout():
            return False
        try:
            self._early = self._early or self._socket.recv(4096)
        except OSError as error:
            errors.raise_interruption(error)
            return not isinstance(error, _NOT_READY)
        return True

    def send(self, chunks: Iterable[bytes | memoryview]) -> None:
        """It stops early if the server refuses, since that reply is worth reading."""
        self.has_begun = self.sent_all = False
        self.cancellable_at = 0.0
        for chunk in chunks:
            check_cancelled()
            view = memoryview(chunk)
            while view:
                try:
                    n = self._socket.send(view)
                except _NOT_READY:
                    ready = self._wait(select.POLLOUT | select.POLLIN)
                    if ready & select.POLLIN and self.has_answer():
                        return
                except OSError as error:
                    return errors.raise_interruption(error)
                else:
                    view, self.moved = view[n:], self.moved + n
        self.sent_all = True

    def readinto(self, buffer: Any) -> int:
        n: int
        if self._early:
            n = min(len(buffer), len(self._early))
            buffer[:n], self._early, self.has_begun = self._early[:n], self._early[n:], True
            return n
        if not self.has_begun and not self._socket.gettimeout():
            self._wait(select.POLLIN)  # an answer takes a while, and a vain look is not free
        while True:
            try:
                n = self._drain(buffer) if len(buffer) > _RECORD else self._socket.recv_into(buffer)
            except _NOT_READY:
                self._wait(select.POLLIN)
            except OSError as error:
                errors.raise_interruption(error)
                raise errors.UnavailableError(f"the connection broke ({error})") from error
            else:
                self.moved, self.has_begun = self.moved + n, True
                return int(n)

    def _drain(self, buffer: memoryview) -> int:
        """Take all that has arrived.

        TLS gives one record at a time, and lets go of the GIL for each. Threads that do so side by
        side spend more on handing it over than on decrypting, so they take turns.
        """
        sock, got = self._socket, 0
        if not isinstance(sock, ssl.SSLSocket):
            return int(sock.recv_into(buffer))
        read: Any = sock.read  # given a buffer, it returns a count
        size = len(buffer)
        turn = _turn if context.task and _turn.acquire(timeout=NAP) else None
        try:
            while got < size and (n := read(size - got, buffer[got:])):
                got += n
        except _NOT_READY:
            if not got:
                raise
        finally:
            if turn:
                turn.release()
        return got


class Reply:
    """`headers` has lower-case names. Not thread-safe. Close it, to free its connection."""

    def __init__(self, status: int, headers: dict[str, str], body: Any, length: int | None) -> None:
        self.status, self.headers, self._body, self._left = status, headers, body, length
        self.connection: Connection | None = None
        self.keeps_alive = False
        self.on_close: Callable[[Connection], None] | None = None

    @classmethod
    def read_from(cls, connection: Connection, method: str) -> Reply:
        buffer = io.BufferedReader(connection, _RECORD)
        # The usual head is split here, since http.client's parser costs more than the request.
        head, whole, _ = buffer.peek().partition(b"\r\n\r\n")
        status, *lines = head.decode("latin-1").split("\r\n")
        headers = dict(map(_header, lines))
        usual = status.startswith(("HTTP/1.1 200", "HTTP/1.1 206")) and _FRAMING.isdisjoint(headers)
        if whole and usual and headers.get("content-length", "").isdecimal():
            buffer.read(len(head) + len(whole))
            length = 0 if method == "HEAD" else int(headers["content-length"])
            reply = cls(int(status[9:12]), headers, buffer, length)
            reply.keeps_alive = True
        else:
            source: Any = SimpleNamespace(makefile=lambda mode: buffer)
            parsed = http.client.HTTPResponse(source, method=method)
            _unless_garbled(parsed.begin)
            headers = {name.lower(): value for name, value in parsed.getheaders()}
            reply = cls(parsed.status, headers, parsed, parsed.length)
            reply.keeps_alive = not parsed.will_close
        reply.connection = connection
        return reply

    def read(self, n: int | None = None) -> bytes:
        """Up to `n` bytes; or all that are left, which is an error if the body is cut short."""
        if self._left is None:
            data: bytes = _unless_garbled(self._body.read, n)
            self._left = 0 if n is None or len(data) < n else None
            return data
        data = self._body.read(self._left if n is None else min(n, self._left))
        self._left -= len(data)
        if self._left and (n is None or not data):
            raise errors.UnavailableError(f"the reply ended {self._left} bytes early")
        return data  # type: ignore[no-any-return]

    def readinto(self, buffer: memoryview) -> int:
        if self._left is None:
            return int(_unless_garbled(self._body.readinto, buffer))
        n: int = self._body.readinto(buffer[: self._left])
        self._left -= n
        return n

    def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection is None:
            return
        self._body.close()
        connection.watch = None
        if self.on_close:
            self.on_close(connection)
        if self.keeps_alive and connection.sent_all and self._left == 0:
            idle.put(connection)
        else:
            connection.disconnect()


@functools.lru_cache(256)  # most lines are the same in every reply
def _header(line: str) -> tuple[str, str]:
    name, _, value = line.partition(":")
    return name.lower(), value.strip()


def _unless_garbled(call: Any, *args: Any) -> Any:
    try:
        return call(*args)
    except (http.client.HTTPException, ValueError) as error:
        errors.raise_interruption(error)
        raise errors.UnavailableError(f"the reply is cut short or garbled ({error!r})") from error


class _Idle:
    """Thread-safe with no lock, since a finalizer that writes a file may run anywhere."""

    def __init__(self) -> None:
        self.after_fork()

    def after_fork(self) -> None:
        self._since: dict[Connection, float] = {}  # oldest first
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = _MOST_IDLE if limit == resource.RLIM_INFINITY else min(_MOST_IDLE, limit // 4)
        self._swept_at = 0.0

    def take(self, key: Hashable) -> Connection | None:
        for connection in reversed(list(self._since)):
            if connection.key is key and (since := self._since.pop(connection, None)):
                age = time.monotonic() - since
                if age < 0.5 or (age < _IDLE_SECONDS and not connection.has_answer()):
                    return connection
                connection.disconnect()
        return None

    def put(self, connection: Connection) -> None:
        self._since[connection] = now = time.monotonic()
        if len(self._since) > self._most:
            self._drop(list(self._since)[:1])
        if now - self._swept_at > 3:  # so the last sweeper has ended
            self._swept_at = now
            start_thread(self._sweep)

    def clear(self, key: Hashable = None) -> bool:
        """Says whether there were any."""
        self._drop(found := [each for each in list(self._since) if key in (None, each.key)])
        return bool(found)

    def _drop(self, connections: list[Connection]) -> None:
        for connection in connections:
            if self._since.pop(connection, None):
                connection.disconnect()

    def _sweep(self) -> None:
        while self._since or time.monotonic() - self._swept_at < 3:
            time.sleep(1)
            if waiting := self._since.copy():
                self._swept_at = now = time.monotonic()
                self._drop([each for each, since in waiting.items() if now - since > _IDLE_SECONDS])


idle = _Idle()
os.register_at_fork(after_in_child=_after_fork)
