"""Google Cloud Storage, with the credentials, endpoint and project of a gcsfs filesystem.

The requests go through our own transport. gcsfs's calls retry for half a minute whatever the
timeout, decompress what they read, and log an error for a range of an empty object.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import IO, Any
from urllib.parse import quote, urlencode, urlsplit

from tfio_fs import errors
from tfio_fs.filesystem import NO_OPTIONS, FileStat, Options
from tfio_fs.logic.attributes import TOKEN
from tfio_fs.objectstore import Download, Page
from tfio_fs.stores.fsspec_store.backend import Backend
from tfio_fs.stores.fsspec_store.cloud import PART, CloudStore
from tfio_fs.stores.fsspec_store.failures import as_status
from tfio_fs.transport import Endpoint, Reply, error_for, http_time
from tfio_fs.transport.ranges import content_range

_API, _META, _BATCH, _MAX_NAME = "/storage/v1/", "x-goog-meta-", 100, 1024
#: What any copy keeps, beside the type and the metadata; and what an append or a move keeps too.
_CONTENT = (
    "cacheControl",
    "contentDisposition",
    "contentEncoding",
    "contentLanguage",
    "customTime",
)
_STORAGE = ("storageClass", "kmsKeyName")


def _address(key: str) -> str:
    bucket, _, name = key.partition("/")
    return f"b/{quote(bucket, safe='')}/o/{quote(name, safe='')}"


def _describe(found: Mapping[str, Any]) -> FileStat:
    # Whole seconds, as a download's header has no more.
    seconds = int(datetime.fromisoformat(found["updated"]).timestamp())
    details = {name: found[name] for name in (*_CONTENT, *_STORAGE) if found.get(name)}
    metadata, kind = found.get("metadata") or {}, found.get("contentType")
    version = str(found["generation"])
    return FileStat(
        int(found["size"]), seconds * 10**9, False, version, kind, metadata, None, details
    )


def _resource(options: Options) -> tuple[dict[str, Any], str | None]:
    """A new object's description, and its encryption key's name, which goes in the query."""
    resource: dict[str, Any] = dict(options.details or {})
    resource["contentType"] = options.content_type or "application/octet-stream"
    resource["metadata"] = dict(options.metadata or {})
    return resource, resource.pop("kmsKeyName", "").partition("/cryptoKeyVersions/")[0] or None


def _multipart(kind: str, parts: Sequence[tuple[str, bytes]]) -> tuple[bytes, dict[str, str]]:
    boundary = os.urandom(16).hex()
    pieces = [
        piece
        for part_kind, data in parts
        for piece in (f"--{boundary}\r\nContent-Type: {part_kind}\r\n\r\n".encode(), data, b"\r\n")
    ]
    header = {"content-type": f"multipart/{kind}; boundary={boundary}"}
    return b"".join([*pieces, f"--{boundary}--".encode()]), header


def _body(reply: Reply) -> bytes:
    with contextlib.closing(reply):
        return reply.read()


def _json(reply: Reply) -> Any:
    try:
        return json.loads(_body(reply))
    except ValueError as error:
        errors.raise_interruption(error)
        raise errors.UnavailableError("the reply is not JSON") from error


class GcsStore(CloudStore):
    """A version is a generation. Thread-safe."""

    copies_unseen = True

    def __init__(self, backend: Backend) -> None:
        self._backend, fs = backend, backend.fs
        self._location = fs.base.removesuffix(_API).rstrip("/")
        if fs.session_kwargs.keys() - {"trust_env"} or ".mtls." in self._location:
            raise errors.InvalidArgumentError(
                "session_kwargs and client certificates are not taken; "
                "set https_proxy for a proxy, and SSL_CERT_FILE for an authority"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return GcsStore, (self._backend,)

    @cached_property
    def _endpoint(self) -> Endpoint:
        return Endpoint(self._location, None)

    def _send(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str] = {},
        body: bytes = b"",
        **query: object,
    ) -> Reply:
        fs = self._backend.fs
        asked: dict[str, str] = {}
        with as_status():
            fs.credentials.apply(asked)
        asked |= {"host": self._endpoint.host, "user-agent": "tfio_fs", **headers}
        if method != "GET":
            asked["content-length"] = str(len(body))
        if payer := fs.requester_pays:
            query["userProject"] = payer if isinstance(payer, str) else fs.project
        if given := {name: value for name, value in query.items() if value is not None}:
            target += ("&" if "?" in target else "?") + urlencode(given, quote_via=quote)
        if target.startswith("/"):
            target = urlsplit(self._location).path + target
        else:  # the URL of an upload
            target = "/" + target.split("/", 3)[3]
        kind = ("read" if "range" in headers else "list") if method == "GET" else None
        reply = self._endpoint.send(method, target, asked, io.BytesIO(body) if body else None, kind)
        if reply.status < 300 or reply.status == 308:
            return reply
        text = _body(reply).decode(errors="replace")
        said = re.search(r'"message":\s*"((?:[^"\\]|\\.)*)"|<Message>(.*?)</', text)
        reason = repr(said[1] or said[2]) if said else "no reason"
        raise error_for(
            reply.status, f"the server answered {reply.status}: {reason}", reply.headers
        )

    def _post(self, target: str, resource: Mapping[str, Any], **query: Any) -> Reply:
        kind = {"content-type": "application/json"}
        return self._send("POST", target, kind, json.dumps(resource).encode(), **query)

    def check_name(self, path: str) -> None:
        name = path[1:].partition("/")[2]
        if re.search("[\r\n\ud800-\udfff]", path) or len(name.encode()) > _MAX_NAME:
            raise errors.InvalidArgumentError(
                f"a name is one line of valid Unicode, of {_MAX_NAME} bytes at most"
            )
        if name in (".", ".."):
            raise errors.InvalidArgumentError(f"{name!r} is not an object's name")

    def store_id(self, path: str) -> str:
        return f"gs:{self._location}"

    def user_id(self, path: str) -> str:
        return self._backend.identity()

    # Reading

    def head_object(self, key: str, options: Options) -> FileStat:
        return _describe(_json(self._send("GET", _API + _address(key))))

    def get_object(self, key: str, offset: int, n: int, options: Options) -> Download | None:
        """By the XML API, whose reply has the metadata too, but which has no `unless_version`."""
        if (
            options.unless_version
            and self.head_object(key, options).version == options.unless_version
        ):
            return None
        # Unless gzip is accepted, the server decompresses what is stored so, and ignores the range.
        asked = {"range": f"bytes={offset}-{offset + n - 1}", "accept-encoding": "gzip"}
        target = "/" + "/".join(quote(part, safe="") for part in key.split("/", 1))
        reply = self._send("GET", target, asked, generation=options.if_version)
        found = reply.headers
        if reply.status == 206:
            start, end, size = content_range(reply, offset)
        elif found.get("content-length", "").isdecimal():
            start, end, size = 0, int(found["content-length"]), int(found["content-length"])
        else:
            reply.close()
            raise errors.UnavailableError("the reply does not say which bytes it holds")
        metadata = {k.removeprefix(_META): v for k, v in found.items() if k.startswith(_META)}
        mtime, version = http_time(found.get("last-modified")), found.get("x-goog-generation")
        stat = FileStat(size, mtime, False, version, found.get("content-type"), metadata)
        return Download(stat, start, end, reply)

    def list_objects(self, prefix: str, shallow: bool, token: str | None, limit: int) -> Page:
        bucket, _, within = prefix.partition("/")
        query = {"prefix": within, "delimiter": "/" if shallow else None, "maxResults": limit}
        target = f"{_API}b/{quote(bucket, safe='')}/o"
        page = _json(self._send("GET", target, {}, b"", pageToken=token, **query))
        for item in page.get("items", ()):
            (item.get("metadata") or {}).pop(TOKEN, None)
        return Page(
            [(f"{bucket}/{item['name']}", _describe(item)) for item in page.get("items", ())],
            [f"{bucket}/{name}" for name in page.get("prefixes", ())],
            page.get("nextPageToken"),
        )

    def list_buckets(self) -> list[str]:
        with as_status():
            self._backend.fs.invalidate_cache()
            return [name.rstrip("/") for name in self._backend.fs.buckets]

    # Writing

    def put_object(self, key: str, data: IO[bytes], options: Options) -> FileStat:
        if options.if_version and not re.fullmatch("[1-9][0-9]*", options.if_version):
            raise errors.AbortedError("no object has that version")
        (bucket, _, name), (resource, kms_key) = key.partition("/"), _resource(options)
        digest = hashlib.md5(usedforsecurity=False)
        while chunk := data.read(1 << 20):
            digest.update(chunk)
        resource |= {"name": name, "md5Hash": base64.b64encode(digest.digest()).decode()}
        target, size = f"/upload{_API}b/{quote(bucket, safe='')}/o", data.tell()
        query = {"ifGenerationMatch": 0 if options.exclusive else options.if_version}
        query["kmsKeyName"] = kms_key
        if size > PART:
            _body(reply := self._post(target, resource, uploadType="resumable", **query))
            return _describe(self._resumably(key, reply.headers["location"], data, size))
        data.seek(0)
        parts = [("application/json", json.dumps(resource).encode())]
        body, kind = _multipart("related", [*parts, (resource["contentType"], data.read())])
        return _describe(
            _json(self._send("POST", target, kind, body, uploadType="multipart", **query))
        )

    def _resumably(self, key: str, url: str, data: IO[bytes], size: int) -> Any:
        stored = 0

        def send_the_rest() -> Any:
            nonlocal stored
            while True:
                data.seek(stored)
                chunk = data.read(PART)
                span = {"content-range": f"bytes {stored}-{stored + len(chunk) - 1}/{size}"}
                if (reply := self._send("PUT", url, span, chunk)).status != 308:
                    return _json(reply)
                _body(reply)
                before, last = stored, reply.headers.get("range", "").partition("-")[2]
                if (stored := int(last or -1) + 1) <= before:
                    raise errors.UnavailableError("the upload does not advance")

        return self._calls.retry(key, send_the_rest, progress=lambda: stored)

    def kept_details(self, key: str, stat: FileStat, preserve: bool) -> Mapping[str, str]:
        names = (*_CONTENT, *_STORAGE) if preserve else _CONTENT
        return {name: stat.details[name] for name in names if name in stat.details}

    def copy_object(self, source: str, target: str, stat: FileStat, options: Options) -> None:
        resource, kms_key = _resource(
            Options(
                content_type=options.content_type or stat.content_type,
                metadata=stat.metadata if options.metadata is None else options.metadata,
                details=self.kept_details(source, stat, bool(options.preserve)),
            )
        )
        if options._replace(exclusive=None) == NO_OPTIONS:
            resource = {}  # which has the server copy the source's
        query = {"sourceGeneration": stat.version, "destinationKmsKeyName": kms_key}
        query["ifGenerationMatch"] = "0" if options.exclusive else None
        address = f"{_API}{_address(source)}/rewriteTo/{_address(target)}"
        done: dict[str, Any] = {}
        try:
            while not done.get("done"):  # between regions or storage classes, it takes several
                query["rewriteToken"] = done.get("rewriteToken")
                done = _json(self._post(address, resource, **query))
        except errors.AbortedError as error:
            raise errors.AlreadyExistsError("already exists") from error
        except errors.NotFoundError as error:
            if stat.version and self.head_object(source, options).version != stat.version:
                raise errors.AbortedError("the source has changed") from error
            raise

    # Deleting

    def delete_object(self, key: str) -> None:
        _body(self._send("DELETE", _API + _address(key)))

    def delete_objects(self, keys: Sequence[str]) -> Mapping[str, OSError]:
        for start in range(0, len(keys), _BATCH):
            some = keys[start : start + _BATCH]
            calls = [f"DELETE {_API}{_address(key)} HTTP/1.1\r\n\r\n".encode() for key in some]
            body, kind = _multipart("mixed", [("application/http", call) for call in calls])
            answer = _body(self._send("POST", "/batch/storage/v1", kind, body))
            if len(re.findall(rb"(?m)^HTTP/1.1 (?:20.|404)", answer)) != len(some):
                raise errors.UnimplementedError("one by one, each key gets its own error")
        return {}
