"""One bucket, and the ways round its server's gaps and faults, each learned from a refusal."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import IO, Any, TypeVar
from urllib.parse import quote

from tfio_fs import errors
from tfio_fs.filesystem import FileStat
from tfio_fs.stores.s3 import headers as attributes
from tfio_fs.stores.s3.client import Client
from tfio_fs.transport import Reply

T = TypeVar("T")


def _check_version(found: Mapping[str, str], version_id: str | None) -> None:
    if version_id and found.get("x-amz-version-id", "null") != version_id:
        raise errors.UnimplementedError("this server ignores version_id")


class Bucket:
    """Thread-safe."""

    def __init__(self, client: Client, name: str, upload_args: Mapping[str, Any]) -> None:
        self.client, self.name, self._upload_args = client, name, upload_args
        is_directory_bucket = name.endswith("--x-s3")
        self.takes_md5 = self.takes_any_prefix = not is_directory_bucket
        self._is_located = False
        self.etags_are_md5 = not is_directory_bucket
        self.takes_batches = self._takes_quoted_tags = True

    @cached_property
    def configured(self) -> dict[str, str]:
        """The headers for the filesystem's `upload_args`."""
        if not self._upload_args:
            return {}
        return attributes.from_upload_args(self.client.session.client(self.name), self._upload_args)

    @cached_property
    def secret(self) -> dict[str, str]:
        """SSE-C's key, which every request for an object's bytes carries."""
        return {k: v for k, v in self.configured.items() if k.startswith(attributes.CUSTOMER_KEY)}

    def algorithm(self, copies: bool = False) -> str | None:
        if copies and self.takes_md5:  # MinIO cannot copy a part into an upload that names one
            return None
        default = "CRC32" if self.client.session.checksums or not self.takes_md5 else None
        return self.configured.get(attributes.ALGORITHM, default)

    def head(self, key: str, version_id: str | None = None) -> FileStat:
        query = {"versionId": version_id} if version_id else {}
        try:
            found = self.client.call("HEAD", self.name, key, query, self.secret)
        except (errors.PermissionDeniedError, errors.InvalidArgumentError):
            # A refused HEAD gives no reason. A GET does, and that lets rotated keys be noticed.
            with errors.ignoring(EOFError):
                self.get(key, version_id, {"range": "bytes=0-0"}).close()
            found = self.client.call("HEAD", self.name, key, query, self.secret)
        if not found.get("content-length", "").isdecimal():
            raise errors.UnavailableError("the reply does not give the object's size")
        _check_version(found, version_id)
        self.etags_are_md5 &= not (self.secret or "kms" in found.get(attributes.ENCRYPTION, ""))
        return attributes.describe(found, int(found["content-length"]))

    def get(self, key: str, version_id: str | None, asked: dict[str, str]) -> Reply:
        query = {"versionId": version_id} if version_id else {}
        try:
            reply = self.client.stream("GET", self.name, key, query, asked | self.secret)
        except errors.PermissionDeniedError as error:
            if version_id and error.http_status == 405:
                raise errors.NotFoundError("that version is a delete marker") from error
            raise
        try:
            if reply.status != 304:
                _check_version(reply.headers, version_id)
        except BaseException:
            reply.close()
            raise
        return reply

    def _locate(self) -> None:
        """Learn the bucket's region, for what botocore does in our place."""
        if self.name and not self._is_located:
            # A refusal will do, since a redirect comes before it.
            with errors.ignoring(OSError):
                self.client.call("HEAD", self.name, None)
            self._is_located = True

    def call(self, operation: str, params: Mapping[str, Any]) -> dict[str, Any]:
        self._locate()
        config = self.client.config
        usual = {**self._upload_args, "ExpectedBucketOwner": config.bucket_owner}
        usual["RequestPayer"] = "requester" if config.requester_pays else None
        return self.client.session.call(self.name, operation, params, usual)

    def sign(self, key: str, seconds: int, method: str, given: Mapping[str, Any]) -> str:
        self._locate()
        # Encryption is part of the signature, so that a PUT without it fails.
        wanted = "SSECustomer" if method == "GET" else ("SSE", "ServerSideEncryption")
        params = {
            name: value for name, value in self._upload_args.items() if name.startswith(wanted)
        }
        params |= {"RequestPayer": "requester"} if self.client.config.requester_pays else {}
        params |= given
        return self.client.session.presign(method, seconds, Bucket=self.name, Key=key, **params)

    def with_checksum(
        self, data: IO[bytes], algorithm: str | None, send: Callable[[dict[str, str]], T]
    ) -> T:
        if algorithm is None and not self.takes_md5:
            return send({})
        try:
            return send(attributes.checksum(data, algorithm))
        except errors.UnimplementedError:
            if algorithm is not None:
                raise
            result = send({})
            self.takes_md5 = False
            return result

    def if_match(self, key: str, version: str | None, send: Callable[[str | None], T]) -> T:
        """Ceph and its kin refuse an ETag in quotes, though it is the right one."""
        if version and self._takes_quoted_tags:
            try:
                return send(version)
            except errors.AbortedError as error:
                if error.http_status != 412 or not self.has_version(key, version):
                    raise
        result = send(version and version.strip('"'))
        self._takes_quoted_tags &= not version
        return result

    def has_version(self, key: str, version: str | None) -> bool:
        with errors.ignoring(FileNotFoundError, PermissionError):
            return self.head(key).version == version
        return False

    def as_source(self, key: str, stat: FileStat, send: Callable[[dict[str, str]], T]) -> T:
        """Send a copy of that version. SeaweedFS refuses every ETag of a multipart object."""
        between = "/object/" if self.name.startswith("arn:") else "/"
        source = {"x-amz-copy-source": quote(self.name + between + key, safe="/~")}
        source |= {k.replace("x-amz-", "x-amz-copy-source-"): v for k, v in self.secret.items()}

        def pinned(tag: str | None) -> T:
            return send(source | ({"x-amz-copy-source-if-match": tag} if tag else {}))

        try:
            return self.if_match(key, stat.version, pinned)
        except errors.AbortedError as error:
            if error.http_status != 412 or not self.has_version(key, stat.version):
                raise
        result = pinned(None)
        if not self.has_version(key, stat.version):
            raise errors.AbortedError("the source changed while it was being copied")
        return result
