"""http:// and https://, read-only."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Mapping
from functools import partial
from typing import IO, Any
from urllib.parse import quote, urljoin, urlsplit

from tfio_fs import errors
from tfio_fs.filesystem import NO_OPTIONS, FileStat, FileSystem, Options, Reader
from tfio_fs.logic.canonical import digest
from tfio_fs.objectstore.driver import Download
from tfio_fs.objectstore.reading import PinnedReader
from tfio_fs.runtime import fork, log
from tfio_fs.runtime.descriptors import temporary_file
from tfio_fs.runtime.locks import RLock
from tfio_fs.runtime.retry import Retrier
from tfio_fs.transport import Endpoint, Reply, basic_authorization, error_for, http_time
from tfio_fs.transport.ranges import content_range, range_headers

_MOST_REDIRECTS = 10
_CHUNK = 1 << 20


class HttpFileSystem(FileSystem):
    """`headers` go with each request, but not along a redirect to another server. Thread-safe."""

    def __init__(
        self, headers: Mapping[str, str] = {}, *, ca_file: str | os.PathLike[str] | None = None
    ) -> None:
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._ca_file = ca_file and os.fspath(ca_file)
        self._servers: dict[str, tuple[Endpoint, Retrier]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_servers": {}}

    def translate_name(self, scheme: str, rest: str) -> str:
        """Only the server knows what a URL means, so the path is the URL."""
        return f"{'http' if scheme == 'http' else 'https'}://{rest}"

    def store_id(self, path: str) -> str:
        return "web"

    def user_id(self, path: str) -> str:
        return digest(self._headers)

    def stat(self, path: str) -> FileStat:
        def head() -> FileStat | None:
            with contextlib.closing(self.request("HEAD", path, {})) as reply:
                length = reply.headers.get("content-length", "")
                if reply.status == 200 and length.isdecimal():
                    return _describe(reply, int(length))
            return None

        # A URL signed for GET refuses HEAD, and without a length only the body tells the size.
        return self._server(path)[1].call(head) or _Resource(self, path).describe()

    def read(self, path: str, offset: int, n: int) -> bytes:
        with contextlib.closing(self.open_reader(path, (offset, n), None)) as reader:
            return reader.read(offset, n)

    def open_reader(self, path: str, first: tuple[int, int], known: FileStat | None) -> Reader:
        resource = _Resource(self, path)
        return PinnedReader(resource.get, resource.describe, resource.retry, first, known)

    def _server(self, url: str) -> tuple[Endpoint, Retrier]:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
            origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            if origin not in self._servers:
                self._servers[origin] = Endpoint(origin, self._ca_file or None), Retrier()
        except ValueError:  # whose text may quote a password
            raise errors.InvalidArgumentError("this is not a URL with a host") from None
        return self._servers[origin]

    def request(self, method: str, url: str, asked: dict[str, str]) -> Reply:
        """One attempt, following redirects."""
        home = self._server(url)[0]
        for _ in range(_MOST_REDIRECTS):
            endpoint, parts = self._server(url)[0], urlsplit(url)
            # The stored bytes, not a decompression of them, so that offsets and sizes agree.
            headers = {
                "host": endpoint.host,
                "user-agent": "tfio_fs",
                "accept-encoding": "identity",
            }
            headers |= (self._headers if endpoint is home else {}) | asked
            if parts.username:
                headers["authorization"] = basic_authorization(parts)
            target = re.sub(r"^[^/]*//[^/?#]*/?", "/", url).partition("#")[0]
            target = re.sub(r"[^!-~]+", lambda found: quote(found[0]), target)
            log.debug("%s %s %s", method, errors.redact(url), asked.get("range", ""))
            reply = endpoint.send(method, target, headers, kind="read")
            if reply.status not in (301, 302, 303, 307, 308) or "location" not in reply.headers:
                return reply
            with contextlib.closing(reply):
                reply.read(_CHUNK)
                url = urljoin(url, reply.headers["location"])
        raise errors.FailedPreconditionError("the redirects go round in a circle")


def _describe(reply: Reply, size: int) -> FileStat:
    tag = reply.headers.get("etag", "")
    version = tag if tag and not tag.startswith("W/") else None  # a weak one vouches for no bytes
    mtime = http_time(reply.headers.get("last-modified"))
    content_type = reply.headers.get("content-type")
    return FileStat(size, mtime, False, version, content_type, details={"etag": tag})


class _Resource:
    """One handle's URL. If the server ignores Range, it is downloaded once, to a temporary file."""

    _whole: tuple[IO[bytes], FileStat] | None = None

    def __init__(self, fs: HttpFileSystem, url: str) -> None:
        self._request = partial(fs.request, "GET", url)
        self.retry = fs._server(url)[1].call
        self._ranges_work = False
        self.after_fork()
        fork.repair(self)

    def after_fork(self) -> None:
        self._lock = RLock()

    def __del__(self) -> None:
        if self._whole:
            self._whole[0].close()

    def describe(self) -> FileStat:
        with errors.ignoring(EOFError):
            if found := self.retry(lambda: self.get(0, 1, NO_OPTIONS)):
                found.body.close()
                return found.stat
        return self.retry(lambda: self._keep(self._request({})))[1]

    def get(self, offset: int, n: int, options: Options) -> Download | None:
        # Until ranges are known to work, parallel requests could each bring the whole file.
        with contextlib.nullcontext() if self._ranges_work else self._lock:
            if self._whole is None:
                # Each reply's version is checked. Some caches mishandle If-Match.
                reply = self._request(range_headers(offset, n, options._replace(if_version=None)))
                if reply.status == 304:
                    reply.close()
                    return None
                if reply.status == 206 and not reply.headers.get("content-range", "").endswith("*"):
                    start, end, size = content_range(reply, offset)
                    self._ranges_work = True
                    return Download(_describe(reply, size), start, end, reply)
                if reply.status == 206:  # of unknown size
                    reply.close()
                    reply = self._request({})
                self._whole = self._keep(reply)
        file, stat = self._whole
        data = os.pread(file.fileno(), n, offset)
        return Download(stat, offset, offset + len(data), io.BytesIO(data))

    def _keep(self, reply: Reply) -> tuple[IO[bytes], FileStat]:
        with contextlib.closing(reply), contextlib.ExitStack() as on_failure:
            if reply.status != 200:
                raise error_for(reply.status, f"the server answered {reply.status}", reply.headers)
            file = on_failure.enter_context(temporary_file())
            file.writelines(iter(partial(reply.read, _CHUNK), b""))
            file.flush()
            on_failure.pop_all()
        self._whole = file, _describe(reply, file.tell())
        return self._whole
