"""Reading a URL through the session of fsspec's HTTP filesystem.

That filesystem's own methods hide a response's status and headers. Without them, a range cannot be
told from a whole file, nor one version from the next, nor a refusal from a missing file.
"""

from __future__ import annotations

import contextlib
import logging
import os
import re
import tempfile
import threading
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import IO, Any, NamedTuple

from fsspec.asyn import sync

from tfio_fs import errors
from tfio_fs.filesystem import FileStat, Reader
from tfio_fs.runtime import fork
from tfio_fs.stores.fsspec_store.failures import as_status, for_status

_log = logging.getLogger("tfio_fs.web")
_content_range = re.compile(r"bytes (\d+)-\d+/(\d+)").fullmatch
_SILENCE_SECONDS = 60


class _Answer(NamedTuple):
    status: int
    headers: Any
    #: The body of a 206.
    part: bytes
    #: The body of a 200, which can be of any size.
    whole: IO[bytes] | None

    def stat(self, size: int) -> FileStat:
        when, tag = 0, self.headers.get("ETag")
        with contextlib.suppress(ValueError):
            when = int(parsedate_to_datetime(self.headers.get("Last-Modified", "")).timestamp())
        vouches = tag and not tag.startswith("W/")
        return FileStat(size, when * 10**9, False, tag if vouches else None)

    def checked(self) -> _Answer:
        if self.status not in (200, 206):
            raise for_status(self.status)(f"the server answered {self.status}")
        return self


async def _exchange(fs: Any, method: str, url: str, headers: dict[str, str]) -> _Answer:
    from aiohttp import ClientTimeout

    options = {"allow_redirects": True} | fs.kwargs
    if "timeout" not in fs.client_kwargs:  # aiohttp's default would end any five-minute download
        options.setdefault("timeout", ClientTimeout(None, None, *[_SILENCE_SECONDS] * 2))
    # The stored bytes, not a decompression of them, so that offsets and sizes agree.
    options["headers"] = {"Accept-Encoding": "identity", **options.get("headers", {}), **headers}
    options |= {"auto_decompress": False, "raise_for_status": False}
    session = await fs.set_session()
    async with session.request(method, fs.encode_url(url), **options) as response:
        part, whole = b"", None
        if response.status == 206:
            part = await response.read()
        elif response.status == 200 and method == "GET":
            with contextlib.ExitStack() as on_failure:
                whole = on_failure.enter_context(tempfile.TemporaryFile())
                async for chunk in response.content.iter_any():
                    whole.write(chunk)
                whole.flush()
                on_failure.pop_all()
        return _Answer(response.status, response.headers, part, whole)


def _ask(fs: Any, method: str, url: str, headers: dict[str, str]) -> _Answer:
    with as_status():
        answer: _Answer = sync(fs.loop, _exchange, fs, method, url, headers)
    _log.debug("%s %r %s -> %d", method, errors.redact(url), headers, answer.status)
    return answer


def _range(offset: int, n: int) -> dict[str, str]:
    return {"Range": f"bytes={offset}-{offset + n - 1}"}


def stat(fs: Any, url: str) -> FileStat:
    answer = _ask(fs, "HEAD", url, {})
    length = answer.headers.get("Content-Length", "")
    if answer.status == 200 and length.isdigit():
        return answer.stat(int(length))
    # A URL signed for GET refuses HEAD, and without a length only the body tells the size.
    with contextlib.closing(WebReader(lambda: fs, url, (0, 0), None)) as reader:
        return reader.stat


class WebReader(Reader):
    """If the server ignores Range, the file is downloaded once, to a temporary file."""

    def __init__(
        self, fs: Callable[[], Any], url: str, first: tuple[int, int], known: FileStat | None
    ) -> None:
        self._fs, self._url = fs, url
        self._whole: IO[bytes] | None = None
        self._first = b""
        self._ranges_work = False
        self.after_fork()
        fork.repair(self)
        offset, n = first
        condition = {"If-None-Match": known.version} if known and known.version else {}
        answer = self._get(_range(offset, n or 1) | condition)
        if known and answer.status == 304:
            self.stat, self._tag = known, known.version
            return
        if answer.status == 416 and offset:
            answer, offset = self._get(_range(0, 1)), 0
        if answer.status == 416 or answer.headers.get("Content-Range", "").endswith("/*"):
            answer = self._get({})  # it is empty, or of unknown size
        self.stat, self._tag = self._describe(answer, offset), answer.headers.get("ETag")
        self._keep(answer)
        if n and answer.part:
            self._first, self.ready = answer.part, (offset, len(answer.part))

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def _get(self, headers: dict[str, str]) -> _Answer:
        return _ask(self._fs(), "GET", self._url, headers)

    @staticmethod
    def _describe(answer: _Answer, offset: int) -> FileStat:
        if answer.checked().whole:
            return answer.stat(os.fstat(answer.whole.fileno()).st_size)  # type: ignore[union-attr]
        span = _content_range(answer.headers.get("Content-Range", ""))
        if not span or int(span[1]) != offset or not answer.part:
            raise errors.DataLossError("the server sent a range that was not asked for")
        return answer.stat(int(span[2]))

    def _keep(self, answer: _Answer) -> None:
        self._whole = self._whole or answer.whole
        self._ranges_work = self._whole is None

    def read(self, offset: int, n: int) -> bytes:
        data = self._some(offset, n)
        while 0 < len(data) < n:  # a server may cap the length of a range
            data += self._some(offset + len(data), n - len(data))
        return data

    def _some(self, offset: int, n: int) -> bytes:
        first, at = self._first, offset - self.ready[0]
        if 0 <= at < len(first):
            if at + n >= len(first):  # the cache has it now
                self._first = b""
            return first[at : at + n]
        if self._ranges_work:
            return self._fetch(offset, n)
        with self._lock:  # until it is known, parallel requests could each bring the whole file
            if self._whole is None:
                return self._fetch(offset, n)
        return os.pread(self._whole.fileno(), n, offset)

    def _fetch(self, offset: int, n: int) -> bytes:
        answer = self._get(_range(offset, n))
        gone = answer.status in (404, 410, 416)
        now = None if gone else self._describe(answer, offset)
        if not (now and now.same_version(self.stat) and answer.headers.get("ETag") == self._tag):
            if answer.whole:
                answer.whole.close()
            raise errors.AbortedError("the file was overwritten or deleted while it was open")
        self._keep(answer)
        return os.pread(answer.whole.fileno(), n, offset) if answer.whole else answer.part[:n]

    def close(self) -> None:
        if self._whole is not None:
            self._whole.close()
