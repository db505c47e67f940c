"""Sending one request to S3: signed, following the bucket to its region, and with fresh keys."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Mapping
from typing import IO, Any
from urllib.parse import quote
from xml.etree import ElementTree

from botocore.auth import EMPTY_SHA256_HASH, UNSIGNED_PAYLOAD
from botocore.awsrequest import AWSRequest

from tfio_fs import errors
from tfio_fs.runtime import fork, log
from tfio_fs.stores.s3 import failures
from tfio_fs.stores.s3.config import Config
from tfio_fs.stores.s3.session import SETUP, Route, Session
from tfio_fs.transport import Reply, chunks


def parse(content: bytes) -> ElementTree.Element:
    try:
        # Without its namespace, so that tags can be found by their plain names.
        return ElementTree.fromstring(content.replace(b' xmlns="', b' space="', 1).strip())
    except ElementTree.ParseError as error:
        raise errors.UnavailableError(f"the reply is incomplete or not XML ({error})") from error


def _error_in(
    status: int, headers: Mapping[str, str], content: bytes
) -> tuple[errors.OpError, str]:
    """The error, and the bucket's region if the reply gives it."""
    found: dict[str, str] = {}
    with errors.ignoring(errors.UnavailableError):
        found = {child.tag: child.text or "" for child in parse(content)}
    error = failures.from_reply(status, found.get("Code", ""), found.get("Message", ""), headers)
    return error, headers.get("x-amz-bucket-region") or found.get("Region", "")


class Client:
    """Thread-safe. A forked child makes its own session, as botocore's has locks and sockets."""

    def __init__(self, config: Config) -> None:
        self.config = config.with_environment()
        self.drop_session()
        fork.repair(self)

    def drop_session(self) -> None:
        self._session: Session | None = None

    after_fork = drop_session

    @property
    def session(self) -> Session:
        session = self._session
        if session is None:
            with SETUP:
                session = self._session = self._session or Session(self.config)
        return session

    def stream(
        self,
        method: str,
        bucket: str,
        key: str | None,
        query: Mapping[str, object] = {},
        headers: Mapping[str, str] = {},
        body: IO[bytes] | None = None,
    ) -> Reply:
        """A reply of 2xx or 304, whose body is still to be read. Any other raises."""
        may_move = may_renew = True
        while True:
            session = self.session
            route = session.route(bucket, "x-amz-copy-source" in headers)
            try:
                reply = self._send(route, method, key, query, dict(headers), body)
            except errors.UnauthenticatedError:
                self._session = None  # there are no keys: the next call looks again
                raise
            if reply.status < 300 or reply.status == 304:
                return reply
            with contextlib.closing(reply):
                error, region = _error_in(reply.status, reply.headers, reply.read())
            if (
                may_move
                and reply.status in (301, 302, 307, 400)
                and region not in ("", route.region)
            ):
                session.move(bucket, region)
                may_move = False
            elif (
                may_renew
                and isinstance(error, errors.UnauthenticatedError)
                and self._renew(session)
            ):
                may_renew = False
            else:
                raise error

    def call(self, *request: Any, **named: Any) -> dict[str, str]:
        """`stream`, for a reply that has only headers."""
        with contextlib.closing(self.stream(*request, **named)) as reply:
            if b"<Error>" in (content := reply.read()):
                raise _error_in(reply.status, reply.headers, content)[0]
        return reply.headers

    def ask(self, *request: Any, **named: Any) -> tuple[ElementTree.Element, dict[str, str]]:
        """`stream`, for a reply in XML. S3 may send its status before it has done the work."""
        with contextlib.closing(self.stream(*request, **named)) as reply:
            root = parse(content := reply.read())
        if root.tag == "Error":
            raise _error_in(reply.status, reply.headers, content)[0]
        return root, reply.headers

    def _send(
        self,
        route: Route,
        method: str,
        key: str | None,
        query: Mapping[str, object],
        headers: dict[str, str],
        body: IO[bytes] | None,
    ) -> Reply:
        path = (route.base[:-1] or "/") if key is None else route.base + quote(key, safe="/~")
        pairs = "&".join([f"{name}={quote(str(query[name]), safe='')}" for name in sorted(query)])
        target = f"{path}?{pairs}" if pairs else path
        log.debug("%s %s %s", method, target, headers.get("range", ""), logger="tfio_fs.s3")
        headers["host"] = route.endpoint.host
        if self.config.requester_pays:
            headers["x-amz-request-payer"] = "requester"
        if self.config.bucket_owner:
            headers["x-amz-expected-bucket-owner"] = self.config.bucket_owner
        if method in ("PUT", "POST"):
            headers["content-length"] = str(body.seek(0, os.SEEK_END) if body else 0)
        # A body is covered by its signed checksum header, which is far cheaper than SHA-256.
        route.sign(method, path, pairs, headers, UNSIGNED_PAYLOAD if body else EMPTY_SHA256_HASH)
        headers["user-agent"] = route.user_agent
        mocked = "moto.core.models" in sys.modules and _ask_moto(
            route, method, target, headers, body
        )
        return mocked or route.endpoint.send(
            method, target, headers, body, _kind(method, key, query, body)
        )

    def _renew(self, stale: Session) -> bool:
        """Look the keys up again, in case they were rotated. True if that changed them."""
        with SETUP:
            if self._session is stale and stale.credentials:
                fresh = Session(self.config)
                if fresh.keys() != stale.keys():
                    self._session = fresh
            return self._session is not stale


def _kind(method: str, key: str | None, query: Mapping[str, object], body: object) -> str | None:
    """The peers of a request that may be sent twice. A PUT's twin could undo a later write."""
    if method in ("GET", "HEAD"):
        return "list" if key is None else "read"
    return "part" if body and "partNumber" in query else None


def _ask_moto(
    route: Route, method: str, target: str, headers: dict[str, str], body: IO[bytes] | None
) -> Reply | None:
    """Within `mock_aws`, a request goes to the mock, as boto3's would."""
    stubber = getattr(sys.modules["moto.core.models"], "botocore_stubber", None)
    if not (stubber and stubber.enabled):
        return None
    data = b"".join(chunks(body)) if body else None
    request = AWSRequest(method, route.endpoint.origin + target, headers, data).prepare()
    if (answer := stubber("before-send", request)) is None:
        return None
    content = b"" if method == "HEAD" else answer.content
    found = {name.lower(): str(value) for name, value in answer.headers.items()}
    return Reply(answer.status_code, found, io.BytesIO(content), len(content))
