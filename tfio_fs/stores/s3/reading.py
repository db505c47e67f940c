"""Ranged reads of one version of an object. Every reply is checked against its request."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from tfio_fs.errors import AbortedError, NotFoundError, OpError, UnimplementedError
from tfio_fs.filesystem import FileStat, Reader
from tfio_fs.runtime import fork
from tfio_fs.stores.s3.failures import BadReply, http_status
from tfio_fs.stores.s3.objects import Object, describe

_PIECE = 512 * 1024
_MAX_SKIP = 64 << 20
_CHANGED = "the object was overwritten or deleted while it was open"
_content_range = re.compile(r"bytes (\d+)-(\d+)/(\d+)").fullmatch
#: Reads up to so many bytes from a body, and returns how many it got.
_Take = Callable[[Any, int], int]


class _Response:
    """The part of an object that one GET brings. Not thread-safe."""

    def __init__(self, target: Object, offset: int, n: int, condition: dict[str, Any]) -> None:
        reply = target.send("GetObject", Range=f"bytes={offset}-{offset + n - 1}", **condition)
        self._body = reply["Body"]
        self.generation = fork.generation
        try:
            length = reply.get("ContentLength")
            if reply["ResponseMetadata"]["HTTPStatusCode"] == 206:
                found = _content_range(reply.get("ContentRange", ""))
                start, last, size = map(int, found.groups()) if found else (-1, -1, 0)
                self.position, self.end = start, last + 1
                fits = offset == start <= last < size and length in (None, self.end - start)
                if not fits:
                    raise BadReply(f"asked for offset {offset}, got {reply.get('ContentRange')!r}")
            elif length is None or "ContentRange" in reply or "ETag" not in reply:
                raise BadReply("the reply does not say which bytes it holds")
            else:  # the server ignored Range
                self.position, self.end, size = 0, length, length
            self.stat = describe(reply, size)
        except BaseException:
            self.close()
            raise

    def skip_to(self, offset: int) -> None:
        if offset - self.position > _MAX_SKIP:
            raise UnimplementedError("the server ignores Range, and the object is too large")
        while self.position < offset:
            self.consume(min(_PIECE, offset - self.position), lambda body, n: len(body.read(n)))

    def consume(self, most: int, take: _Take) -> int:
        n = take(self._body, min(most, self.end - self.position))
        if not n:
            raise BadReply(f"the reply ended {self.end - self.position} bytes early")
        self.position += n
        return n

    def close(self) -> None:
        self._body.close()


class S3Reader(Reader):
    def __init__(self, target: Object, first: tuple[int, int], known: FileStat | None) -> None:
        self.target = target
        self._opening: list[_Response] = []  # a list, so that exactly one thread pops it
        offset, n = first
        if not n:
            self.stat = target.stat()
            return
        condition = {"IfNoneMatch": known.version} if known and known.version else {}
        try:
            response = target.client.retry(lambda: _Response(target, offset, n, condition))
        except OpError as error:
            if known and http_status(error) == 304:
                self.stat = known
            elif http_status(error) == 416:  # empty, or shorter than was thought
                self.stat = target.stat()
            else:
                raise
        else:
            self.stat = response.stat
            if response.position == offset < response.end:
                self.ready = (offset, min(n, response.end - offset))
                self._opening.append(response)
            else:
                response.close()

    def request(self, offset: int, n: int) -> _Response:
        if offset == self.ready[0]:
            try:
                response = self._opening.pop()
            except IndexError:
                pass
            else:
                if response.generation == fork.generation:
                    return response
        version = self.stat.version
        response = _Response(self.target, offset, n, {"IfMatch": version} if version else {})
        try:
            found = response.stat
            if (found.version, found.size) != (version, self.stat.size) or (
                version is None and found != self.stat
            ):
                raise AbortedError(_CHANGED)
            response.skip_to(offset)
        except BaseException:
            response.close()
            raise
        return response

    def read(self, offset: int, n: int) -> bytes:
        with contextlib.closing(_Cursor(self, offset, n)) as cursor:
            return cursor.read(n)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        with contextlib.closing(_Cursor(self, offset, len(buffer))) as cursor:
            cursor.advance(len(buffer), lambda body, n: body.readinto(buffer[cursor.done :][:n]))

    def pieces(self, offset: int, n: int, size: int) -> Iterator[bytes]:
        step = max(size, _PIECE - _PIECE % size)
        with contextlib.closing(_Cursor(self, offset, n)) as cursor:
            for done in range(0, n, step):
                yield cursor.read(min(step, n - done))

    def close(self) -> None:
        while self._opening:
            self._opening.pop().close()


class _Cursor:
    """One range, from one request that is resumed wherever it breaks. Not thread-safe."""

    def __init__(self, reader: S3Reader, offset: int, n: int) -> None:
        self._reader, self._offset, self._n = reader, offset, n
        self._response: _Response | None = None
        self.done = 0

    def read(self, n: int) -> bytes:
        chunks = []

        def take(body: Any, most: int) -> int:
            chunks.append(body.read(most))
            return len(chunks[-1])

        self.advance(n, take)
        return b"".join(chunks)

    def advance(self, n: int, take: _Take) -> None:
        goal = self.done + n

        def attempt() -> None:
            while self.done < goal:
                response = self._response = self._response or self._reader.request(
                    self._offset + self.done, self._n - self.done
                )
                got = 0
                try:
                    self.done += (got := response.consume(goal - self.done, take))
                finally:
                    if not got or response.position == response.end:
                        self.close()

        try:
            self._reader.target.client.retry(attempt, progress=lambda: self.done)
        except OpError as error:
            if isinstance(error, NotFoundError) or http_status(error) in (412, 416):
                raise AbortedError(_CHANGED) from error
            raise

    def close(self) -> None:
        response, self._response = self._response, None
        if response:
            response.close()
