"""What botocore knows: the keys, where each bucket is, and how to sign for it.

botocore sends only what `Session.call` is asked for. For the rest, it prepares one request for each
bucket, which is stopped before it is signed, and the route is read off that.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import math
import os
import time
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, Literal
from urllib.parse import urlsplit

import botocore.exceptions as boto
import botocore.session
from botocore import UNSIGNED
from botocore.auth import SIGV4_TIMESTAMP, S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config as BotoConfig
from botocore.credentials import RefreshableCredentials
from botocore.httpsession import get_cert_path

from tfio_fs import errors
from tfio_fs.logic.canonical import digest
from tfio_fs.runtime import fork
from tfio_fs.stores.s3 import failures
from tfio_fs.stores.s3.config import Config, check_endpoint
from tfio_fs.transport import Endpoint

#: Held to make sessions and clients, which is not thread-safe and imports modules as it goes.
SETUP = fork.lock()

_ANY_KEY = "key"
_loaders: list[Any] = []  # botocore's parsed models, which make a second session cheap


@contextlib.contextmanager
def _status_errors() -> Iterator[None]:
    """For settings. Finding keys has its own meanings."""
    try:
        yield
    except (boto.BotoCoreError, ValueError) as error:
        errors.raise_interruption(error)
        if isinstance(error, errors.OpError):
            raise
        if isinstance(error, boto.ParamValidationError) and "value:" in str(error):
            raise errors.InvalidArgumentError("an argument is of the wrong type") from None
        raise errors.InvalidArgumentError(str(error)) from error


def _no_keys(error: Exception) -> errors.OpError:
    errors.raise_interruption(error)
    if isinstance(error, boto.ConnectionError | boto.HTTPClientError):
        return errors.UnavailableError(f"cannot fetch keys: {error}")
    return errors.UnauthenticatedError(f"{error}; for a public bucket, pass anonymous=True")


class _Prepared(Exception):
    pass


def _stop(request: Any, signature_version: Any, region_name: str, **_: Any) -> None:
    raise _Prepared(request, signature_version, region_name)


def _name_payer_in_query(request: Any, **_: Any) -> None:
    """As a signed header, it would have to be sent by whoever is given the URL."""
    payer = "x-amz-request-payer"
    if request.context.get("is_presign_request") and payer in request.headers:
        request.params[payer] = request.headers[payer]
        del request.headers[payer]


class Session:
    """One set of keys. Thread-safe, but made under SETUP."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._clients: dict[tuple[str | None, str | None, bool], Any] = {}
        self._routes: dict[tuple[str, bool], Route] = {}
        self._regions: dict[str, str] = {}
        with _status_errors():
            self._core = core = botocore.session.Session(profile=config.profile)
            if not _loaders:
                _loaders.append(core.get_component("data_loader"))
            core.register_component("data_loader", _loaders[0])
            ca_file = config.ca_file or core.get_config_variable("ca_bundle")
        if ca_file and not os.path.isfile(ca_file):
            raise errors.InvalidArgumentError(f"there is no certificate file {ca_file!r}")
        ca_file = ca_file or os.environ.get("REQUESTS_CA_BUNDLE") or get_cert_path(True)
        self.ca_file: str | Literal[False] = config.verify and str(ca_file)
        self.proxies = config.botocore_config.get("proxies")
        if config.credentials:
            core.set_credentials(*config.credentials)
        try:
            self.credentials: Any = None if config.anonymous else core.get_credentials()
        except Exception as error:
            raise _no_keys(error) from error
        resolved = self.client("").meta
        self.endpoint: str = resolved.endpoint_url
        check_endpoint(self.endpoint)
        self.most_attempts: float = resolved.config.retries.get("total_max_attempts", math.inf)
        self.checksums = resolved.config.request_checksum_calculation != "when_required"

    @functools.cached_property
    def user_id(self) -> str:
        """Keys that renew themselves stay the same user's, so they are known by their source."""
        config, keys = self._config, self.credentials
        renewed = isinstance(keys, RefreshableCredentials)
        who = (keys.method, self._core.get_config_variable("profile")) if renewed else None
        fixed = keys and not renewed and keys.get_frozen_credentials()[:2]
        return digest([who, fixed, config.upload_args.get("SSECustomerKey"), config.bucket_owner])

    def keys(self) -> Any:
        try:
            if self.credentials is None:
                raise boto.NoCredentialsError
            return self.credentials.get_frozen_credentials()
        except Exception as error:  # a RuntimeError, for keys that come already expired
            raise _no_keys(error) from error

    def client(self, bucket: str, signature: str | None = None, sends: bool = False) -> Any:
        region = self._regions.get(bucket, self._config.region)
        with SETUP, _status_errors():
            if (region, signature, sends) not in self._clients:
                chosen: Any = UNSIGNED if self._config.anonymous else signature
                settings = copy.deepcopy(dict(self._config.botocore_config))  # botocore edits it
                made: Any = self._core.create_client(
                    "s3",
                    region,
                    endpoint_url=self._config.endpoint,
                    verify=self.ca_file,
                    config=BotoConfig(
                        **settings, **{"signature_version": chosen} if chosen else {}
                    ),
                )
                for operation in () if sends else ("HeadObject", "CopyObject", "ListBuckets"):
                    made.meta.events.register(f"before-sign.s3.{operation}", _stop)
                made.meta.events.register("before-sign.s3", _name_payer_in_query)
                self._clients[region, signature, sends] = made
            return self._clients[region, signature, sends]

    def call(
        self, bucket: str, operation: str, params: Mapping[str, Any], usual: Mapping[str, Any]
    ) -> dict[str, Any]:
        """With those of `usual` that the operation takes."""
        if not self._config.anonymous:
            self.keys()  # for the error, if there are none
        client = self.client(bucket, sends=True)
        if (name := client.meta.method_to_api_mapping.get(operation)) is None:
            raise errors.InvalidArgumentError(f"S3 has no operation {operation!r}")
        taken = client.meta.service_model.operation_model(name).input_shape.members
        defaults = {key: value for key, value in usual.items() if value and key in taken}
        with _status_errors():
            try:
                return dict(getattr(client, operation)(**{**defaults, **params}))
            except boto.ClientError as error:
                status, found = error.response["ResponseMetadata"], error.response["Error"]
                code, message = found.get("Code", ""), found.get("Message", "")
                raise failures.from_reply(status["HTTPStatusCode"], code, message) from error
            except (boto.ConnectionError, boto.HTTPClientError) as error:
                errors.raise_interruption(error)
                raise errors.UnavailableError(errors.redact(str(error))) from error

    def presign(self, method: str, seconds: int, **params: Any) -> str:
        if not self._config.anonymous:
            self.keys()  # for the error, if there are none
        # Left to itself, botocore presigns in a form that newer buckets refuse.
        usual = self.route(params["Bucket"], False).is_usual
        client = self.client(params["Bucket"], "s3v4" if usual else None)
        with _status_errors():
            return str(client.generate_presigned_url(f"{method.lower()}_object", params, seconds))

    def route(self, bucket: str, copying: bool) -> Route:
        """A directory bucket signs a copy in another way than its other requests."""
        if (bucket, copying) not in self._routes:
            with SETUP, _status_errors():
                self._routes[bucket, copying] = self._routes.get((bucket, copying)) or self._find(
                    bucket, copying
                )
        return self._routes[bucket, copying]

    def _find(self, bucket: str, copying: bool) -> Route:
        client = self.client(bucket)
        try:
            if not bucket:
                client.list_buckets()
            elif copying:
                client.copy_object(Bucket=bucket, Key=_ANY_KEY, CopySource=f"{bucket}/{_ANY_KEY}")
            else:
                client.head_object(Bucket=bucket, Key=_ANY_KEY)
        except _Prepared as prepared:
            return Route(self, client, *prepared.args)
        raise errors.InternalError("a botocore hook has answered in S3's place")

    def move(self, bucket: str, region: str) -> None:
        with SETUP:
            self._regions[bucket] = region
            for copying in (False, True):
                self._routes[bucket, copying] = self._find(bucket, copying)


class Route:
    """How one bucket is reached and signed for. Immutable."""

    def __init__(
        self, session: Session, client: Any, request: Any, signature: Any, region: str
    ) -> None:
        self._session, self._client, self._context = session, client, request.context
        signing = request.context.get("signing", {})
        self.region: str = signing.get("region", region)
        self._service = signing.get("signing_name", "s3")
        self._signature = signature
        self.is_usual = signature in ("s3v4", "v4")
        self.endpoint = Endpoint(request.url, session.ca_file, session.proxies)
        #: What precedes a key.
        self.base = urlsplit(request.url).path.removesuffix(_ANY_KEY)
        self.user_agent: str = client.meta.config.user_agent

    def sign(
        self, method: str, path: str, query: str, headers: dict[str, str], payload: str
    ) -> None:
        if self._signature is UNSIGNED:
            return
        keys = self._session.keys()
        if not self.is_usual:
            return self._sign_in_another_way(method, f"{path}?{query}".rstrip("?"), headers)
        # botocore's signer, handed the canonical request that it would be slow to build.
        headers["x-amz-date"] = stamp = time.strftime(SIGV4_TIMESTAMP, time.gmtime())
        headers["x-amz-content-sha256"] = payload
        if keys.token:
            headers["x-amz-security-token"] = keys.token
        names = sorted(headers)
        lines = "".join([f"{name}:{' '.join(headers[name].split())}\n" for name in names])
        canonical = "\n".join((method, path, query, lines, ";".join(names), payload))
        signer = S3SigV4Auth(keys, self._service, self.region)
        request: Any = SimpleNamespace(context={"timestamp": stamp})
        signature = signer.signature(signer.string_to_sign(request, canonical), request)
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, "
            f"SignedHeaders={';'.join(names)}, Signature={signature}"
        )

    def _sign_in_another_way(self, method: str, target: str, headers: dict[str, str]) -> None:
        """With a directory bucket's session keys, for example."""
        request = AWSRequest(method, self.endpoint.origin + target, headers)
        unsigned_body = BotoConfig(s3={"payload_signing_enabled": False})
        request.context = self._context | {
            "signing": copy.copy(self._context.get("signing", {})),
            "client_config": self._client.meta.config.merge(unsigned_body),
        }
        try:
            self._client.meta.events.emit(
                "request-created.s3.GetObject", request=request, operation_name="GetObject"
            )
        except (boto.BotoCoreError, boto.ClientError) as error:
            raise _no_keys(error) from error
        headers.update({name.lower(): value for name, value in request.headers.items()})
