"""One process's connection to S3, and the only retry loop."""

from __future__ import annotations

import base64
import hashlib
import io
import logging
import os
import random
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import boto3
import botocore.session
from botocore import UNSIGNED
from botocore.awsrequest import AWSResponse, HTTPHeaders
from botocore.config import Config as BotoConfig
from botocore.exceptions import BotoCoreError, ClientError
from botocore.httpsession import get_cert_path
from botocore.utils import get_environ_proxies
from urllib3 import HTTPResponse

from tfio_fs import errors
from tfio_fs.runtime import fork
from tfio_fs.stores.s3 import failures, lean
from tfio_fs.stores.s3.config import Config, check_endpoint

T = TypeVar("T")

_ATTEMPTS = 10
_ATTEMPTS_IF_NEVER_REACHED = 3
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 2.0
# Seconds of silence. Reads give up early; a write or a copy may keep a server busy for long.
_READ_TIMEOUT, _WRITE_TIMEOUT = 10.0, 120.0
_READS = ("GetObject", "HeadObject", "ListObjectsV2", "ListBuckets", "AbortMultipartUpload")
# These send their status before the work is done, and their outcome in the body.
_RESULT_IN_BODY = (
    "CreateMultipartUpload",
    "CompleteMultipartUpload",
    "CopyObject",
    "UploadPartCopy",
    "DeleteObjects",
)
_PROBE = "tfio-fs-probe-" + os.urandom(8).hex()

#: Held to make sessions and clients, which is not thread-safe and imports modules as it goes.
SETUP = fork.lock()

_log = logging.getLogger("tfio_fs.s3")
_jitter = random.SystemRandom()  # unaffected by the user's seed, and different in each child
_loaders: list[Any] = []  # botocore's parsed models, which make a second session cheap


def _mocked() -> bool:
    """Whether moto is intercepting boto3. It cannot reach an older client, or a lean route."""
    stubber = getattr(sys.modules.get("moto.core.models"), "botocore_stubber", None)
    return getattr(stubber, "enabled", False)


class _Session:
    """The boto3 clients and lean routes for one set of credentials. Changed under SETUP."""

    def __init__(self, config: Config) -> None:
        self.mocked = _mocked()
        core = botocore.session.Session(profile=config.profile)
        if not _loaders:
            _loaders.append(core.get_component("data_loader"))
        core.register_component("data_loader", _loaders[0])
        if config.credentials:
            core.set_credentials(*config.credentials)
        self._boto, self._config = boto3.Session(botocore_session=core), config
        self.credentials = None if config.anonymous else core.get_credentials()
        if self.credentials:
            keys = self.credentials.get_frozen_credentials()
            if not f"{keys.access_key}{keys.token}".isprintable():  # http.client would quote it
                raise errors.InvalidArgumentError("the access key or token holds a line break")
        self.attempts = int(core.get_config_variable("max_attempts") or _ATTEMPTS)
        self.clients: dict[float, Any] = {}
        self.routes: dict[str, lean.Route | None] = {}
        client = self.client(_READ_TIMEOUT)
        self.endpoint: str = client.meta.endpoint_url
        check_endpoint(self.endpoint)
        wanted = core.get_config_variable("request_checksum_calculation")
        self.checksums = str(wanted).lower() != "when_required"
        self.shapes = client.meta.service_model
        self.methods = {api: name for name, api in client.meta.method_to_api_mapping.items()}
        ca_file = config.ca_file or core.get_config_variable("ca_bundle")
        if ca_file and not os.path.isfile(ca_file):
            raise errors.InvalidArgumentError(f"there is no certificate file {ca_file!r}")
        ca_path = ca_file or os.environ.get("REQUESTS_CA_BUNDLE") or get_cert_path(True)
        self._shared = lean.Shared(client, self.credentials, str(ca_path))

    def client(self, timeout: float) -> Any:
        if timeout not in self.clients:
            settings: dict[str, Any] = {
                "connect_timeout": lean.CONNECT_TIMEOUT,
                "read_timeout": timeout,
                "retries": {"total_max_attempts": 1, "mode": "standard"},
                "max_pool_connections": 128,
                "request_checksum_calculation": "when_required",  # writing.py adds its own
                "response_checksum_validation": "when_required",
            }
            if self._config.anonymous:
                settings["signature_version"] = UNSIGNED
            made: Any = self._boto.client(
                "s3",
                endpoint_url=self._config.endpoint,
                region_name=self._config.region,
                verify=self._config.ca_file,
                config=BotoConfig(**settings),
            )
            # Under the least specific name, so that anyone else's hook answers first.
            made.meta.events.register_last("before-send", _answer_probe)
            made.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)
            made.meta.events.register("before-send.s3", _protect_dots)
            for operation in _RESULT_IN_BODY:
                made.meta.events.register(f"before-parse.s3.{operation}", _require_result)
            self.clients[timeout] = made
        return self.clients[timeout]

    def find_route(self, bucket: str, timeout: float) -> lean.Route | None:
        """Have boto3 prepare a request, without sending it, and see where it would go."""
        if self.mocked:
            return None
        try:
            reply = self.client(timeout).head_object(Bucket=bucket, Key=_PROBE)
        except ClientError:  # someone else answered, such as a mock: leave it all to boto3
            return None
        headers = reply["ResponseMetadata"]["HTTPHeaders"]
        url = headers.get(_PROBE, "").removesuffix(_PROBE)
        if not url or get_environ_proxies(url).get(url.partition(":")[0]):
            return None
        return lean.Route.like(url, headers, self._shared)


def _answer_probe(request: Any, **_: Any) -> AWSResponse | None:
    if not request.url.endswith(_PROBE):
        return None
    sent = {k: v.decode() if isinstance(v, bytes) else v for k, v in request.headers.items()}
    headers = HTTPHeaders.from_dict({**sent, _PROBE: request.url})
    return AWSResponse(request.url, 200, headers, HTTPResponse(io.BytesIO(), preload_content=False))


def _add_md5(request: Any, **_: Any) -> None:
    """Older stores refuse a batch delete without it."""
    if "Content-MD5" not in request.headers:
        digest = hashlib.md5(request.body, usedforsecurity=False).digest()
        request.headers["Content-MD5"] = base64.b64encode(digest).decode()


def _protect_dots(request: Any, **_: Any) -> None:
    """On the way to a proxy, urllib3 would turn a plain-HTTP `d/../x` into `x`."""
    if request.url.startswith("http://"):
        request.url = re.sub(r"(?<=/)\.(?=\.?(?:[/?]|$))", "%2E", request.url)


def _require_result(response_dict: dict[str, Any], **_: Any) -> None:
    if response_dict["status_code"] == 200 and not response_dict["body"].strip():
        raise failures.BadReply("the reply ended before it gave the outcome")


class Client:
    """Thread-safe. A forked child makes its own session, since sockets cannot be shared."""

    def __init__(self, config: Config) -> None:
        self.config = config.with_environment()
        self._reached = False
        self.after_fork()
        fork.repair(self)

    def after_fork(self) -> None:
        self._session: _Session | None = None

    @property
    def session(self) -> _Session:
        session = self._session
        if session is None or session.mocked != _mocked():
            with SETUP:
                session = self._session
                if session is None or session.mocked != _mocked():
                    session = self._session = self._new_session()
        return session

    def _new_session(self) -> _Session:
        try:
            return _Session(self.config)
        except (BotoCoreError, ClientError) as error:
            raise failures.explain(error) from error
        except errors.OpError:
            raise
        except ValueError as error:
            raise errors.InvalidArgumentError(str(error)) from error

    def accepted(self, operation: str, params: dict[str, Any]) -> dict[str, Any]:
        """Those of `params` that the operation takes."""
        members = self.session.shapes.operation_model(operation).input_shape.members
        return {name: value for name, value in params.items() if name in members}

    def call(self, operation: str, **params: Any) -> dict[str, Any]:
        return self.retry(lambda: self.send(operation, params))

    def retry(self, attempt: Callable[[], T], progress: Callable[[], object] = int) -> T:
        """Call `attempt` until it succeeds. The count starts again when `progress()` changes."""
        failed, mark, renewed = 0, progress(), False
        while True:
            session = self.session
            try:
                return attempt()
            except errors.OpError:
                raise
            except failures.FAILURES as cause:
                error = failures.explain(cause)
                _log.debug("failed: %s", error)
                unreached = isinstance(cause, failures.UNREACHABLE) and not self._reached
            if mark != (now := progress()):
                failed, mark, renewed = 0, now, False
            failed += 1
            if isinstance(error, errors.UnauthenticatedError) and session.credentials is None:
                self._session = None  # none were found: the next call looks again
            elif isinstance(error, errors.UnauthenticatedError) and not renewed:
                if renewed := self._renew(session):
                    continue
                raise error
            passing = isinstance(error, errors.UnavailableError | errors.DeadlineExceededError)
            if not passing or failed >= session.attempts:
                raise error
            if unreached and failed >= _ATTEMPTS_IF_NEVER_REACHED:
                raise error
            time.sleep(
                min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** (failed - 1)) * _jitter.uniform(0.5, 1)
            )

    def _renew(self, stale: _Session) -> bool:
        """Look the keys up again, in case they were rotated. True if that changed them."""

        def keys(session: _Session) -> object:
            return session.credentials and session.credentials.get_frozen_credentials()

        with SETUP:
            if self._session is stale:
                fresh = self._new_session()
                if keys(fresh) != keys(stale):
                    self._session = fresh
            return self._session is not stale

    def send(self, operation: str, params: dict[str, Any], full: bool = False) -> dict[str, Any]:
        """One attempt. `full` asks for every field of the reply, which the lean path omits."""
        session = self.session
        if self.config.requester_pays:
            params = params | self.accepted(operation, {"RequestPayer": "requester"})
        if _log.isEnabledFor(logging.DEBUG):
            shown = ("Bucket", "Key", "Prefix", "Range", "PartNumber")
            _log.debug("%s %r", operation, {k: params[k] for k in shown if k in params})
        timeout = _READ_TIMEOUT if operation in _READS else _WRITE_TIMEOUT
        bucket, body = params.get("Bucket", ""), params.get("Body", io.BytesIO())
        route = None
        if operation in lean.METHODS and not full:
            if bucket not in session.routes:
                with SETUP:
                    if bucket not in session.routes:
                        self._learn(session, bucket, _READ_TIMEOUT)
            route = session.routes[bucket]
        body.seek(0)
        reply = route.send(operation, params, timeout) if route else None
        if reply is None:
            with SETUP:
                method = getattr(session.client(timeout), session.methods[operation])
            body.seek(0)
            try:
                reply = method(**params)
            finally:
                if route and route.refused:  # boto3 may have followed a redirect: learn from it
                    route.refused = False
                    self._learn(session, bucket, timeout)
        self._reached = True
        return reply

    def _learn(self, session: _Session, bucket: str, timeout: float) -> None:
        with SETUP:
            old, new = session.routes.get(bucket), session.find_route(bucket, timeout)
            if not (old and new and old.place == new.place):
                session.routes[bucket] = new

    def pages(self, bucket: str, prefix: str, **params: Any) -> Iterator[dict[str, Any]]:
        """Every page of a listing. A page that does not say whether it is the last is a fault."""
        params.update(Bucket=bucket, Prefix=prefix)

        def fetch() -> dict[str, Any]:
            try:
                page = self.send("ListObjectsV2", params)
            except ClientError as error:
                # Passed on as NotFoundError, it would read as an empty directory.
                if "ContinuationToken" in params and failures.reply_status(error) == 404:
                    raise failures.BadReply(f"the listing broke off ({error})") from error
                raise
            token = page.get("NextContinuationToken")
            stuck = not token or token == params.get("ContinuationToken")
            if "IsTruncated" not in page or (page["IsTruncated"] and stuck):
                raise failures.BadReply("the listing is incomplete")
            return page

        while True:
            yield (page := self.retry(fetch))
            if not page["IsTruncated"]:
                return
            params["ContinuationToken"] = page["NextContinuationToken"]
