"""Ranged reads of one version of an object. Every reply is checked against its request."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from tfio_fs import errors
from tfio_fs.filesystem import NO_OPTIONS, FileStat, Options, Reader
from tfio_fs.objectstore.driver import Download
from tfio_fs.runtime import fork

#: One attempt at (offset, n), as `Driver.get_object` makes it.
Get: TypeAlias = Callable[[int, int, Options], Download | None]

_PIECE = 512 * 1024
_MAX_SKIP = 64 << 20
_CHANGED = "the file was overwritten or deleted while it was open"


class PinnedReader(Reader):
    def __init__(
        self,
        get: Get,
        head: Callable[[], FileStat],
        retry: Callable[..., Any],
        first: tuple[int, int],
        known: FileStat | None,
    ) -> None:
        self._get, self.retry = get, retry
        self._opening: list[Download] = []  # a list, so that exactly one thread pops it
        self._generation = fork.generation
        (offset, n), found = first, None
        options = Options(unless_version=known.version) if known else NO_OPTIONS
        try:
            found = retry(lambda: get(offset, n, options)) if n else None
        except EOFError as error:  # it is empty, or shorter than was thought
            errors.raise_interruption(error)
            errors.forget_frames(error)
            known = None
        if found:
            self.stat = found.stat
        elif known and n:  # the answer was "not modified"
            self.stat = known
        else:
            self.stat = head()
        if self.stat.is_directory:
            raise errors.IsDirectoryError("is a directory")
        self._from_end = offset < 0
        if found and (self._from_end or found.start == offset) and found.start < found.end:
            self.ready = (found.start, min(n, found.end - found.start))
            self._opening.append(found)
        elif found:
            found.body.close()

    def request(self, offset: int, n: int) -> Download:
        """One attempt, whose body starts at `offset`."""
        # A tail starts within a block, so its first bytes are not asked for.
        start, count = self.ready[0], self.ready[1] if self._from_end else 1
        found = None
        if (
            self._opening
            and start <= offset < start + count
            and self._generation == fork.generation
        ):
            with errors.ignoring(IndexError):
                found = self._opening.pop()
        try:
            found = found or self._get(offset, n, Options(if_version=self.stat.version))
        except (FileNotFoundError, EOFError, errors.AbortedError) as error:
            errors.raise_interruption(error)
            raise errors.AbortedError(_CHANGED) from error
        if found is None:
            raise errors.UnavailableError("the reply does not answer the request")
        try:
            weak_tags = {stat.details.get("etag") for stat in (found.stat, self.stat)}
            if not found.stat.same_version(self.stat) or (
                not self.stat.version and len(weak_tags) > 1
            ):
                raise errors.AbortedError(_CHANGED)
            if not found.start <= offset < found.end:
                raise errors.UnavailableError(f"asked for offset {offset}, got {found.start}")
            if offset - found.start > _MAX_SKIP:
                raise errors.UnimplementedError(
                    "the server ignores Range, and the file is too large"
                )
            for at in range(found.start, offset, _PIECE):
                if len(found.body.read(min(_PIECE, offset - at))) < min(_PIECE, offset - at):
                    raise errors.UnavailableError("the reply ended early")
        except BaseException:
            found.body.close()
            raise
        return found

    def read(self, offset: int, n: int) -> bytes:
        with contextlib.closing(_Cursor(self, offset, n)) as cursor:
            return cursor.read(n)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        def take(body: Any, most: int) -> int:
            return int(body.readinto(buffer[cursor.position - offset :][: min(most, _PIECE)]))

        with contextlib.closing(_Cursor(self, offset, len(buffer))) as cursor:
            cursor.advance(len(buffer), take)

    def pieces(self, offset: int, n: int, size: int) -> Iterator[bytes]:
        step = max(size, _PIECE - _PIECE % size)
        with contextlib.closing(_Cursor(self, offset, n)) as cursor:
            for done in range(0, n, step):
                yield cursor.read(min(step, n - done))

    def close(self) -> None:
        while self._opening:
            self._opening.pop().body.close()


class _Cursor:
    """One range, from one request that is resumed wherever it breaks. Not thread-safe."""

    def __init__(self, reader: PinnedReader, offset: int, n: int) -> None:
        self._reader, self.position, self._end = reader, offset, offset + n
        self._download: Download | None = None

    def read(self, n: int) -> bytes:
        chunks = []

        def take(body: Any, most: int) -> int:
            chunks.append(body.read(most))
            return len(chunks[-1])

        self.advance(n, take)
        return b"".join(chunks)

    def advance(self, n: int, take: Callable[[Any, int], int]) -> None:
        """`take` reads up to so many bytes from a body, and returns how many it got."""
        goal = self.position + n

        def attempt() -> None:
            while self.position < goal:
                download = self._download = self._download or self._reader.request(
                    self.position, self._end - self.position
                )
                got = 0
                try:
                    self.position += (
                        got := take(download.body, min(goal, download.end) - self.position)
                    )
                finally:
                    if not got or self.position == download.end:
                        self.close()
                if not got:
                    raise errors.UnavailableError("the reply ended early")

        self._reader.retry(attempt, progress=lambda: self.position)

    def close(self) -> None:
        download, self._download = self._download, None
        if download:
            download.body.close()
