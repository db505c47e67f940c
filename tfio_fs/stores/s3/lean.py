"""The five busy requests, sent with http.client at a fraction of boto3's cost.

Nothing is decided here. The URL and signing scope are read off a request that boto3 prepared, the
parameters are placed as botocore's model says, and botocore signs. Calls take and return boto3's
shapes, and raise its errors, so the caller cannot tell the two apart. `send` returns None for what
it leaves to boto3: redirects, refusals, and parameters that need boto3's own processing.
"""

from __future__ import annotations

import contextlib
import functools
import http.client
import io
import re
import ssl
import threading
import time
from collections.abc import Iterator
from datetime import datetime
from email.utils import parsedate_to_datetime
from types import SimpleNamespace
from typing import IO, Any, cast
from urllib.parse import quote, unquote_plus, urlsplit
from xml.etree import ElementTree

from botocore.auth import EMPTY_SHA256_HASH, SIGV4_TIMESTAMP, UNSIGNED_PAYLOAD, S3SigV4Auth
from botocore.exceptions import ClientError, EndpointConnectionError
from botocore.parsers import RestXMLParser
from urllib3.util import wait_for_read

from tfio_fs.stores.s3.failures import BadReply

METHODS = {
    "GetObject": "GET",
    "HeadObject": "HEAD",
    "ListObjectsV2": "GET",
    "PutObject": "PUT",
    "UploadPart": "PUT",
}
CONNECT_TIMEOUT = 3.1

_FRAMING = frozenset({"transfer-encoding", "connection"})
_SEND_CHUNK = 512 * 1024
_SCOPE = r"AWS4-HMAC-SHA256 Credential=.*?/\d{8}/([^/]*)/s3/aws4_request"
_is_plain = re.compile(r"[ -~]*").fullmatch
_http_date = functools.lru_cache(1024)(parsedate_to_datetime)


def chunks(body: IO[bytes]) -> Iterator[bytes | memoryview]:
    """A body from its start, without a copy if it is in memory."""
    if isinstance(body, io.BytesIO):
        whole = memoryview(body.getvalue())  # which shares the buffer
        return (whole[at : at + _SEND_CHUNK] for at in range(0, len(whole), _SEND_CHUNK))
    body.seek(0)
    return iter(functools.partial(body.read, _SEND_CHUNK), b"")


class _Reply(http.client.HTTPResponse):
    """Reads the usual head by splitting it, since the email parser costs more than the request."""

    fields: dict[str, str]

    def begin(self) -> None:
        head, whole, _ = self.fp.peek().partition(b"\r\n\r\n")
        status, *lines = head.decode("latin-1").split("\r\n")
        pairs = (line.partition(":") for line in lines)
        self.fields = fields = {name.lower(): value.strip() for name, _, value in pairs}
        usual = status.startswith(("HTTP/1.1 200", "HTTP/1.1 206")) and _FRAMING.isdisjoint(fields)
        if whole and usual and fields.get("content-length", "").isdecimal():
            self.fp.read(len(head) + len(whole))
            self.status, self.chunked, self.will_close = int(status[9:12]), False, False
            self.length = 0 if self._method == "HEAD" else int(fields["content-length"])  # type: ignore[attr-defined]
        else:
            super().begin()
            self.fields = {name.lower(): value for name, value in self.getheaders()}


def _sign(
    keys: Any, region: str, method: str, path: str, query: str, headers: dict[str, str]
) -> None:
    """botocore's signer, handed the canonical request that it would be slow to build."""
    headers["x-amz-date"] = stamp = time.strftime(SIGV4_TIMESTAMP, time.gmtime())
    # A body is covered by its signed checksum header, which is far cheaper than SHA-256.
    payload = UNSIGNED_PAYLOAD if method == "PUT" else EMPTY_SHA256_HASH
    headers["x-amz-content-sha256"] = payload
    if keys.token:
        headers["x-amz-security-token"] = keys.token
    names = sorted(headers)
    lines = "".join([f"{name}:{' '.join(headers[name].split())}\n" for name in names])
    canonical = "\n".join((method, path, query, lines, ";".join(names), payload))
    signer = S3SigV4Auth(keys, "s3", region)
    request: Any = SimpleNamespace(context={"timestamp": stamp})
    signature = signer.signature(signer.string_to_sign(request, canonical), request)
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, "
        f"SignedHeaders={';'.join(names)}, Signature={signature}"
    )


class Body:
    """A response body that hands its connection back once it is read to the end."""

    def __init__(
        self, route: Route, connection: http.client.HTTPConnection, reply: http.client.HTTPResponse
    ) -> None:
        self._route, self._reply = route, reply
        self._connection: http.client.HTTPConnection | None = connection
        self.read, self.readinto = reply.read, reply.readinto

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is None:
            return
        finished = not self._reply.length and (self._reply.isclosed() or self._reply.length == 0)
        self._reply.close()
        if finished and connection.sock:
            self._route.idle.append((connection, time.monotonic()))
        else:
            connection.close()


class Route:
    """How one bucket is reached, and the idle connections to it. Thread-safe."""

    def __init__(self, url: str, region: str | None, shared: Shared) -> None:
        self._url, self._region, self._shared = urlsplit(url), region, shared
        self.place = (url, region)
        #: Set when a reply was left to boto3, which may then know a better route.
        self.refused = False
        self.idle: list[tuple[http.client.HTTPConnection, float]] = []

    @classmethod
    def like(cls, url: str, headers: dict[str, str], shared: Shared) -> Route | None:
        """The route that a prepared request takes; `url` ends where its key would start."""
        if "x-amz-s3session-token" in headers:  # directory buckets sign with session keys
            return None
        if "authorization" not in headers:
            return cls(url, None, shared)
        scope = re.match(_SCOPE, headers["authorization"])
        return cls(url, scope[1], shared) if scope else None

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self.idle.pop()[0].close()

    __del__ = close

    def send(self, operation: str, params: dict[str, Any], timeout: float) -> dict[str, Any] | None:
        request = self._prepare(operation, params)
        if request is None:
            return None
        connection = self._connect(timeout)
        try:
            reply = self._exchange(connection, METHODS[operation], *request, params.get("Body"))
            body = Body(self, connection, reply)
            if operation == "GetObject" and reply.status in (200, 206):
                return {**_described(reply), "Body": body}
            content = reply.read()
        except BaseException:
            connection.close()
            raise
        if operation.startswith(("Put", "Upload")) and reply.status != 200:
            connection.close()  # the server may not have read all that was sent
        body.close()
        if reply.status == 200 and operation == "ListObjectsV2":
            return _page(content)
        if reply.status == 200 and not content:
            return _described(reply)
        if reply.status in (301, 302, 307, 308, 401, 403) or (
            reply.status == 400 and not re.search(b"Digest|Mismatch", content)
        ):
            self.refused = True
            return None
        status = 500 if reply.status == 200 else reply.status
        parser: Any = RestXMLParser()
        parsed = parser.parse({"status_code": status, "headers": {}, "body": content}, None)
        raise ClientError(parsed, operation)

    def _prepare(self, operation: str, params: dict[str, Any]) -> tuple[str, dict[str, str]] | None:
        listing = operation == "ListObjectsV2"
        headers = {"host": self._url.netloc}
        query = ["list-type=2", "encoding-type=url"] if listing else []
        places = self._shared.places(operation)
        for name, value in params.items():
            if name in ("Bucket", "Key", "Body"):
                continue
            location, wire_name = places.get(name, ("", ""))
            if location == "querystring":
                query.append(f"{wire_name}={quote(str(value), safe='')}")
            elif location == "header" and type(value) in (str, int) and _is_plain(str(value)):
                headers[wire_name.lower()] = str(value)
            else:
                return None
        path = self._url.path
        path = (path[:-1] or "/") if listing else path + quote(params["Key"], safe="/~")
        ordered = "&".join(sorted(query))
        if self._region is not None:
            keys = self._shared.credentials.get_frozen_credentials()
            _sign(keys, self._region, METHODS[operation], path, ordered, headers)
        headers["user-agent"] = self._shared.user_agent
        return f"{path}?{ordered}" if query else path, headers

    def _connect(self, timeout: float) -> http.client.HTTPConnection:
        with contextlib.suppress(IndexError):
            while True:
                connection, since = self.idle.pop()
                # An idle socket with something to read has been closed by the server.
                if time.monotonic() - since > 0.5 and wait_for_read(connection.sock, 0):
                    connection.close()
                    continue
                if connection.sock.gettimeout() != timeout:
                    connection.sock.settimeout(timeout)
                return connection
        if self._url.scheme == "https":
            connection = http.client.HTTPSConnection(
                self._url.netloc, timeout=CONNECT_TIMEOUT, context=self._shared.tls()
            )
        else:
            connection = http.client.HTTPConnection(self._url.netloc, timeout=CONNECT_TIMEOUT)
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            if isinstance(error, ssl.SSLError):
                raise
            endpoint = f"{self._url.scheme}://{self._url.netloc}"
            raise EndpointConnectionError(endpoint_url=endpoint) from error
        connection.sock.settimeout(timeout)
        connection.response_class = _Reply
        return connection

    @staticmethod
    def _exchange(
        connection: http.client.HTTPConnection,
        method: str,
        target: str,
        headers: dict[str, str],
        body: IO[bytes] | None,
    ) -> _Reply:
        connection.putrequest(method, target, skip_host=True)
        for name, value in headers.items():
            connection.putheader(name, value)
        connection.endheaders()
        # In chunks, since the timeout covers a whole send. A server that refuses may hang up
        # early, and its answer is still worth reading.
        with contextlib.suppress(ConnectionError):
            for chunk in chunks(body) if body else ():
                connection.send(chunk)
        return cast(_Reply, connection.getresponse())


class Shared:
    """What the routes of one boto3 client take from it."""

    def __init__(self, client: Any, credentials: Any, ca_path: str) -> None:
        self.credentials = credentials
        self.user_agent: str = client.meta.config.user_agent
        model = client.meta.service_model

        @functools.cache
        def places(operation: str) -> dict[str, tuple[str, str]]:
            members = model.operation_model(operation).input_shape.members
            return {
                name: (shape.serialization.get("location"), shape.serialization.get("name"))
                for name, shape in members.items()
                if "SSECustomer" not in name  # boto3 encodes and hashes that key
            }

        self.places = places
        self._ca_path, self._lock = ca_path, threading.Lock()
        self._tls: ssl.SSLContext | None = None

    def tls(self) -> ssl.SSLContext:
        with self._lock:  # loading the authorities is slow, so it is done once
            if self._tls is None:
                self._tls = ssl.create_default_context(cafile=self._ca_path)
                self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as lenient as botocore
            return self._tls


def _described(reply: _Reply) -> dict[str, Any]:
    headers = reply.fields
    found: dict[str, Any] = {"ResponseMetadata": {"HTTPStatusCode": reply.status}}
    for key, name, parse in (
        ("ETag", "etag", str),
        ("ContentRange", "content-range", str),
        ("ContentLength", "content-length", int),
        ("LastModified", "last-modified", _http_date),
    ):
        if name in headers:
            with contextlib.suppress(ValueError):
                found[key] = parse(headers[name])
    return found


def _page(content: bytes) -> dict[str, Any]:
    try:
        root = ElementTree.fromstring(content)
        space = root.tag[: root.tag.find("}") + 1]
        decode = unquote_plus if root.findtext(space + "EncodingType") == "url" else str
        key, size, etag, date = (space + tag for tag in ("Key", "Size", "ETag", "LastModified"))
        page: dict[str, Any] = {
            "Contents": [
                {
                    "Key": decode(item.findtext(key, "")),
                    "Size": int(item.findtext(size, "")),
                    "ETag": item.findtext(etag),
                    "LastModified": datetime.fromisoformat(item.findtext(date, "")),
                }
                for item in root.findall(space + "Contents")
            ],
            "CommonPrefixes": [
                {"Prefix": decode(item.findtext(space + "Prefix", ""))}
                for item in root.findall(space + "CommonPrefixes")
            ],
            "NextContinuationToken": root.findtext(space + "NextContinuationToken"),
        }
    except (ElementTree.ParseError, ValueError) as error:
        raise BadReply(f"the listing cannot be parsed ({error})") from error
    if truncated := root.findtext(space + "IsTruncated"):
        page["IsTruncated"] = truncated == "true"
    return page
