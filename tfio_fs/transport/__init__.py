"""HTTP requests, for every store that makes them. urllib3 connects, through any proxy.

Each call is one attempt, and raises status errors. `benchmarks/transport.py` compares its CPU time
with that of sending through urllib3 or http.client.
"""

from __future__ import annotations

import base64
import errno
import functools
import io
import socket
import ssl
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import chain
from typing import IO, Literal
from urllib.parse import SplitResult, unquote, urlsplit

import urllib3.connection
import urllib3.exceptions

from tfio_fs import errors
from tfio_fs.logic.stragglers import Stragglers
from tfio_fs.runtime import fork
from tfio_fs.runtime.pool import aside, context
from tfio_fs.transport.connection import Connection, Reply, idle
from tfio_fs.transport.racing import Race

__all__ = ["Endpoint", "Reply", "basic_authorization", "chunks", "error_for", "http_time"]

_CONNECT_SECONDS = 3.1
_CHUNK = 512 * 1024
_BY_STATUS: dict[int, type[errors.OpError]] = {
    400: errors.InvalidArgumentError,
    401: errors.UnauthenticatedError,
    412: errors.AbortedError,
    416: errors.OutOfRangeError,
    501: errors.UnimplementedError,
    507: errors.ResourceExhaustedError,
    **dict.fromkeys((403, 405, 407), errors.PermissionDeniedError),
    **dict.fromkeys((404, 410), errors.NotFoundError),
    **dict.fromkeys((408, 500, 502, 504), errors.UnavailableError),
    **dict.fromkeys((429, 503, 509), errors.ThrottledError),
}


def error_for(
    status: int, reason: str, headers: Mapping[str, str], cls: type[errors.OpError] | None = None
) -> errors.OpError:
    error = (cls or _BY_STATUS.get(status, errors.UnknownError))(reason)
    error.http_status = status
    if isinstance(error, errors.ThrottledError) and headers.get("retry-after", "").isdecimal():
        error.retry_after = int(headers["retry-after"])
    return error


@functools.lru_cache(1024)
def http_time(text: str | None) -> int:
    """Nanoseconds since the epoch, or 0."""
    with suppress(ValueError):
        return int(parsedate_to_datetime(text or "").timestamp()) * 10**9
    return 0


def basic_authorization(url: SplitResult) -> str:
    keys = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(keys.encode()).decode()}"


def chunks(body: IO[bytes]) -> Iterator[bytes | memoryview]:
    """A body from its start, without a copy if it is in memory."""
    if isinstance(body, io.BytesIO):
        whole = memoryview(body.getvalue())  # which shares the buffer
        return (whole[at : at + _CHUNK] for at in range(0, len(whole), _CHUNK))
    body.seek(0)
    return iter(functools.partial(body.read, _CHUNK), b"")


class Endpoint:
    """One server. Thread-safe. With a `ca_file` of False, any certificate is accepted."""

    def __init__(
        self,
        url: str,
        ca_file: str | Literal[False] | None,
        proxies: Mapping[str, str] | None = None,
    ) -> None:
        self._url, self._ca_file = urlsplit(url), ca_file
        self.host = self._url.netloc.rpartition("@")[2].encode("idna").decode()
        self.origin = f"{self._url.scheme}://{self.host}"
        proxy = (urllib.request.getproxies() if proxies is None else proxies).get(self._url.scheme)
        self._proxy: SplitResult | None = None
        self._proxy_headers: dict[str, str] = {}
        if proxy and (proxies or not urllib.request.proxy_bypass(self.host)):
            self._proxy = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
            if self._proxy.username:
                self._proxy_headers["proxy-authorization"] = basic_authorization(self._proxy)
        self._stragglers = Stragglers()
        self._key = _shared_key((self.origin, ca_file, self._proxy))

    def send(
        self,
        method: str,
        target: str,
        headers: dict[str, str],
        body: IO[bytes] | None = None,
        kind: str | None = None,
    ) -> Reply:
        """`headers` has to hold the host, and the length of any body.

        A request that is safe to send twice names its `kind`: "read", "list" or "part".
        """
        if self._proxy and self._url.scheme == "http":
            target, headers = self.origin + target, headers | self._proxy_headers
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        if not lines.count("\n") == lines.count("\r") == len(headers) or not lines.isascii():
            raise errors.InvalidArgumentError("a header must be one line of ASCII")
        head = f"{method} {target} HTTP/1.1\r\n{lines}\r\n".encode()
        used: list[Connection] = []

        def start(race: Race | None) -> Connection:
            used.append(connection := idle.take(self._key) or self._connect())
            connection.patience = context.patience
            if race and body:
                race.watch_body(connection)
            connection.send(chain([head], chunks(body)) if body else [head])
            return connection

        try:
            if kind:
                reply = Race(self._stragglers, kind, method).run(start)
            else:
                reply = Reply.read_from(start(None), method)
        except BaseException as error:
            for connection in used:
                connection.disconnect()
            if isinstance(error, OSError) and not isinstance(error, errors.StragglerError):
                self._stragglers.failed(time.monotonic())
                idle.clear(self._key)  # as behind a NAT, the others may be dead too
            raise
        assert reply.connection
        reply.connection.patience = context.pool.timeout
        # A server that refuses a body may not have read all of it.
        reply.keeps_alive &= body is None or reply.status < 300
        return reply

    def _connect(self) -> Connection:
        # On another thread, as looking up a name cannot be interrupted, and urllib3 takes an
        # alarm's TimeoutError for a reason to try the next address.
        task = aside(self._open_socket)
        task.join()
        try:
            return task.result()
        except (OSError, urllib3.exceptions.HTTPError, ValueError) as error:
            errors.raise_interruption(error)
            cause = error.__cause__ or error
            if isinstance(error, ssl.SSLCertVerificationError):
                reason = f"{error}; name its authority with ca_file"
                raise errors.FailedPreconditionError(reason) from error
            if _lacks_descriptors(cause):
                if idle.clear():
                    return self._connect()
                raise errors.ResourceExhaustedError("out of file descriptors") from error
            reason = f"cannot connect to {self.origin} ({cause})"
            if isinstance(error, ssl.SSLError):
                reason += "; if the server has no TLS, start its address with http://"
            raise errors.UnreachableError(reason) from error

    def _open_socket(self) -> Connection:
        url, first = self._url, self._proxy or self._url
        made: urllib3.connection.HTTPConnection
        if "https" not in (url.scheme, first.scheme):
            made = urllib3.connection.HTTPConnection(
                first.hostname or "", first.port, timeout=_CONNECT_SECONDS
            )
        else:
            tls = _tls(self._ca_file)
            made = urllib3.connection.HTTPSConnection(
                first.hostname or "",
                first.port or (443 if first.scheme == "https" else 80),
                timeout=_CONNECT_SECONDS,
                ssl_context=tls,
                proxy_config=urllib3.connection.ProxyConfig(tls, False, None, None),
            )
            if self._proxy and url.scheme == "https":
                made.set_tunnel(
                    url.hostname or "", url.port or 443, self._proxy_headers, first.scheme
                )
        made.connect()
        sock, made.sock = made.sock, None
        return Connection(sock, self._key)


def _lacks_descriptors(cause: BaseException) -> bool:
    if isinstance(cause, socket.gaierror):  # which then says that there is no such name
        try:
            socket.socket().close()
        except OSError as error:
            cause = errors.classify(error)
    return getattr(cause, "errno", None) in (errno.EMFILE, errno.ENFILE)


@functools.lru_cache(1024)
def _shared_key(key: tuple[object, ...]) -> object:
    """One object for equal keys, which is quicker to compare."""
    return key


_loading = fork.lock()


def _tls(ca_file: str | Literal[False] | None) -> ssl.SSLContext:
    with _loading:  # loading the authorities is slow, so it is done once
        return _load_tls(ca_file)


@functools.lru_cache(16)
def _load_tls(ca_file: str | Literal[False] | None) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=ca_file or None)
    if ca_file is False:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as lenient as botocore
    return tls
