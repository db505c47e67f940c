"""Writing, appending to and copying an object.

An append is an upload whose first parts are copied, inside S3, from the version it adds to, and
which commits only if that version is still current. A large copy is the same with nothing added.

A reply can be lost after the request took effect. So a write that cannot simply be sent again
carries a random token in its metadata, and on any failure looks for that token before reporting.
If the token cannot settle it, the error says that the outcome is unknown.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import os
import sys
import threading
import time
import zlib
from datetime import timedelta
from math import ceil
from typing import IO, Any
from urllib.parse import urlencode

from tfio_fs import errors
from tfio_fs.filesystem import FileStat, MultipartUpload, Progress, WriteMode
from tfio_fs.logic import ranges
from tfio_fs.runtime.pool import Pool
from tfio_fs.stores.s3.config import MAX_PART, MAX_PARTS, MIN_PART
from tfio_fs.stores.s3.failures import FAILURES, http_status, may_have_landed
from tfio_fs.stores.s3.lean import chunks
from tfio_fs.stores.s3.objects import Object
from tfio_fs.stores.s3.reading import S3Reader

_TOKEN = "tfio-write-id"
_COPY_PART = 1 << 30
_ABORT_SECONDS_ON_CTRL_C = 3.0
_KEPT = [
    "CacheControl",
    "ContentDisposition",
    "ContentEncoding",
    "ContentLanguage",
    "ContentType",
    "Expires",
    "Metadata",
    "WebsiteRedirectLocation",
]
_KEPT_ON_APPEND = [*_KEPT, "StorageClass", "ServerSideEncryption", "SSEKMSKeyId"]


def part_size(index: int) -> int:
    """Small parts start and finish soonest; doubling takes 10,000 of them past 27 TiB."""
    return MIN_PART if index < 100 else min(MAX_PART, 8 << 20 << (index - 100) // 500)


def _copy_source(source: Object, version: str | None) -> dict[str, Any]:
    params = {"CopySource": {"Bucket": source.bucket, "Key": source.key}}
    secret = {f"CopySource{name}": value for name, value in source.secret.items()}
    return params | secret | ({"CopySourceIfMatch": version} if version else {})


def _finish(upload: S3Upload, data: bytes) -> None:
    try:
        upload.commit(io.BytesIO(data))
    except BaseException:
        upload.abort()
        raise


def put(target: Object, mode: WriteMode, base: FileStat | None, data: bytes) -> None:
    _finish(S3Upload(target, mode, base, None), data)


def copy(source: Object, target: Object, stat: FileStat, progress: Progress) -> None:
    if stat.size > MAX_PART:
        _finish(S3Upload(target, "w", stat, stat.size, source, progress), b"")
        return
    extra = target.client.accepted("CopyObject", dict(target.client.config.upload_args))
    target.call("CopyObject", **extra, **_copy_source(source, stat.version))
    progress(stat.size)


class S3Upload(MultipartUpload):
    def __init__(
        self,
        target: Object,
        mode: WriteMode,
        base: FileStat | None,
        size: int | None,
        source: Object | None = None,
        progress: Progress = int,
    ) -> None:
        self._target, self._source, self._progress = target, source or target, progress
        self._client, self._mode, self._base = target.client, mode, base
        config = self._client.config
        self._fixed = config.part_size
        if size is not None and size > MAX_PARTS * (self._fixed or MAX_PART):
            raise errors.ResourceExhaustedError(f"{size} bytes do not fit in {MAX_PARTS} parts")
        if mode == "a" and base and not base.version:
            raise errors.FailedPreconditionError("without an ETag, another appender goes unseen")
        self._total = size
        self._size = kept = base.size if base else 0
        # What is too short to be a part of its own is downloaded, and sent with the first new one.
        self._resent = kept % self._fixed if self._fixed else kept if kept < MIN_PART else 0
        copied = kept - self._resent
        largest = _COPY_PART if copied < 1000 * _COPY_PART else MAX_PART
        even = ceil(copied / ceil(copied / largest)) if copied else 1
        self._copies = list(ranges.split(0, copied, self._fixed or even))
        default = "CRC32" if self._client.session.checksums else None
        self._algorithm = config.upload_args.get("ChecksumAlgorithm", default)
        if self._copies:  # MinIO cannot copy a part into an upload that names an algorithm
            self._algorithm = None
        self._token = os.urandom(16).hex()
        self._lock = threading.Lock()
        self._id: str | None = None
        self._creating_took = 0.0
        self._in_doubt: set[str] = set()  # operations of which a failed attempt may have landed
        self._parts: dict[int, dict[str, Any]] = {}
        self._refusal: errors.OpError | None = None  # once set, no part starts

    def part_size(self, index: int) -> int:
        number = index + len(self._copies)
        if number >= MAX_PARTS:
            raise errors.ResourceExhaustedError(
                f"the object needs more than {MAX_PARTS} parts; set a larger part_size"
            )
        if self._fixed:
            return self._fixed - (0 if index else self._resent)
        if self._total is not None:
            return max(MIN_PART, ceil(self._total / MAX_PARTS))
        return part_size(number)

    def put_part(self, index: int, data: IO[bytes]) -> None:
        number = index + len(self._copies) + 1
        with self._lock:
            self._size += data.seek(0, os.SEEK_END)
        body = self._body(data if index else self._after_resent(data))
        reply = self._target.call("UploadPart", UploadId=self._begin(), PartNumber=number, **body)
        self._record(number, body | reply)

    def commit(self, whole: IO[bytes] | None) -> FileStat:
        version = self._base and self._base.version
        condition = {}
        if self._mode == "a" and version:
            condition = {"IfMatch": version}
        elif self._mode == "x" or (self._mode == "a" and not self._base):
            condition = {"IfNoneMatch": "*"}
        single = whole is not None and not self._copies
        try:
            if whole is not None and single:
                self._size += whole.seek(0, os.SEEK_END)
                params = self._attributes(bool(condition)) | self._body(self._after_resent(whole))
                reply = self._publish("PutObject", params | condition, bool(condition))
            else:
                if whole is not None and (whole.seek(0, os.SEEK_END) or self._resent):
                    self.put_part(0, whole)
                reply = self._complete(condition)
        except errors.OpError as error:
            lost_race = http_status(error) in (409, 412)
            if self._mode == "x" and lost_race:
                raise errors.AlreadyExistsError("already exists") from error
            vanished = self._base and isinstance(error, errors.NotFoundError)
            if lost_race or vanished:
                raise errors.AbortedError("another writer changed the object first") from error
            raise
        return FileStat(self._size, time.time_ns(), False, reply.get("ETag"))

    def abort(self) -> None:
        self._refusal = errors.CancelledError("the upload was aborted")
        if isinstance(sys.exception(), KeyboardInterrupt):  # do not wait out a stuck server
            thread = threading.Thread(target=self._abort, args=(errors.OpError,), daemon=True)
            thread.start()
            thread.join(_ABORT_SECONDS_ON_CTRL_C)
        else:
            self._abort(errors.NotFoundError, errors.AbortedError)

    def _abort(self, *ignored: type[errors.OpError]) -> None:
        with contextlib.suppress(*ignored):
            if self._id is not None:
                self._sweep()
                self._target.call("AbortMultipartUpload", UploadId=self._id)

    def _after_resent(self, data: IO[bytes]) -> IO[bytes]:
        if not (self._base and self._resent):
            return data
        reader = S3Reader(self._source, (self._base.size - self._resent, self._resent), None)
        with contextlib.closing(reader):
            if reader.stat.version != self._base.version:
                raise errors.AbortedError("another writer changed the object first")
            old = reader.read(self._base.size - self._resent, self._resent)
        data.seek(0)
        return io.BytesIO(old + data.read())

    def _body(self, data: IO[bytes]) -> dict[str, Any]:
        """A body with its checksum in a header, since some stores save boto3's trailer as data."""
        params: dict[str, Any] = {"Body": data, "ContentLength": data.seek(0, os.SEEK_END)}
        data.seek(0)
        if self._algorithm == "CRC32":
            crc = 0
            for chunk in chunks(data):
                crc = zlib.crc32(chunk, crc)
            digest = crc.to_bytes(4)
        elif self._algorithm in (None, "SHA1", "SHA256"):
            hasher = hashlib.new(self._algorithm or "md5", usedforsecurity=False)
            for chunk in chunks(data):
                hasher.update(chunk)
            digest = hasher.digest()
        else:
            raise errors.InvalidArgumentError("ChecksumAlgorithm must be CRC32, SHA1 or SHA256")
        name = f"Checksum{self._algorithm}" if self._algorithm else "ContentMD5"
        return params | {name: base64.b64encode(digest).decode()}

    def _attributes(self, tracked: bool) -> dict[str, Any]:
        """The new object's metadata: the old one's if there is one, and the upload arguments."""
        given = dict(self._client.config.upload_args)
        given.pop("ChecksumAlgorithm", None)
        if self._base:
            old = self._source.call("HeadObject", full=True)
            names = _KEPT_ON_APPEND if self._mode == "a" else _KEPT
            if "ServerSideEncryption" in given:
                names = [name for name in names if name != "SSEKMSKeyId"]
            given = {name: old[name] for name in names if old.get(name)} | given
            if old.get("TagCount"):
                tags = self._source.call("GetObjectTagging")["TagSet"]
                given.setdefault("Tagging", urlencode([(tag["Key"], tag["Value"]) for tag in tags]))
        if tracked:
            kept = {k: v for k, v in given.get("Metadata", {}).items() if k.lower() != _TOKEN}
            given["Metadata"] = kept | {_TOKEN: self._token}
        return given

    def _change(self, operation: str, params: dict[str, Any]) -> dict[str, Any]:
        def attempt() -> dict[str, Any]:
            try:
                return self._target.send(operation, **params)
            except FAILURES as cause:
                if may_have_landed(cause):
                    self._in_doubt.add(operation)
                raise

        return self._client.retry(attempt)

    def _begin(self) -> str:
        with self._lock:
            if self._id is None and not self._refusal:
                params = self._client.accepted("CreateMultipartUpload", self._attributes(True))
                if self._algorithm:
                    params["ChecksumAlgorithm"] = self._algorithm
                started = time.monotonic()
                try:
                    self._id = self._change("CreateMultipartUpload", params)["UploadId"]
                except errors.OpError as error:
                    self._refusal = error
                self._creating_took = time.monotonic() - started
            if self._refusal:
                raise self._refusal
            return str(self._id)

    def _record(self, number: int, reply: dict[str, Any]) -> None:
        names = ("ETag", f"Checksum{self._algorithm}")
        self._parts[number] = {"PartNumber": number} | {k: reply[k] for k in names if k in reply}

    def _copy_part(self, index: int) -> None:
        start, end = self._copies[index]
        reply = self._target.call(
            "UploadPartCopy",
            UploadId=self._begin(),
            PartNumber=index + 1,
            CopySourceRange=f"bytes={start}-{end - 1}",
            **_copy_source(self._source, self._base.version if self._base else None),
        )
        self._record(index + 1, reply["CopyPartResult"])
        self._progress(end - start)

    def _complete(self, condition: dict[str, str]) -> dict[str, Any]:
        upload_id = self._begin()
        if self._copies:
            list(Pool(16).map(self._copy_part, range(len(self._copies))))
        self._sweep()
        parts = {"Parts": [self._parts[number] for number in sorted(self._parts)]}
        params = {"UploadId": upload_id, "MultipartUpload": parts, **condition}
        return self._publish("CompleteMultipartUpload", params, True)

    def _publish(self, operation: str, params: dict[str, Any], tracked: bool) -> dict[str, Any]:
        try:
            return self._change(operation, params)
        except errors.OpError as error:
            if not tracked:
                raise
            found = self._look()
            metadata = found.get("Metadata", {}) if found else {}
            if {k.lower(): v for k, v in metadata.items()}.get(_TOKEN) == self._token:
                return found or {}
            refused = isinstance(error, errors.AbortedError)
            # The next appender keeps our bytes, but not our token.
            if operation in self._in_doubt and (found is None or (refused and self._mode == "a")):
                reason = f"a reply was lost, and the write may have landed: {error.reason}"
                raise errors.UnknownError(reason) from error
            if found and refused and self._mode == "x":
                raise errors.AlreadyExistsError("already exists") from error
            raise

    def _look(self) -> dict[str, Any] | None:
        """What is at the target: empty if nothing is, None if that cannot be found out."""
        try:
            return self._target.call("HeadObject", full=True)
        except errors.OpError as error:
            return {} if isinstance(error, errors.NotFoundError) else None

    def _sweep(self) -> None:
        """Abort the twins made by creations whose replies were lost: as old as ours, and empty."""
        if "CreateMultipartUpload" not in self._in_doubt:
            return
        self._in_doubt.discard("CreateMultipartUpload")
        with contextlib.suppress(errors.OpError):
            listed = self._client.call(
                "ListMultipartUploads", Bucket=self._target.bucket, Prefix=self._target.key
            )
            began = {
                upload["UploadId"]: upload["Initiated"]
                for upload in listed.get("Uploads", ())
                if upload["Key"] == self._target.key
            }
            ours = began.pop(self._id, None)
            for other, when in began.items():
                twin = ours and timedelta(0) <= ours - when <= timedelta(0, self._creating_took + 1)
                if twin and not self._target.call("ListParts", UploadId=other).get("Parts"):
                    self._target.call("AbortMultipartUpload", UploadId=other)
