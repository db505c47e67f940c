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

T = TypeVar("T")


class Bucket:
    """Thread-safe."""

    def __init__(self, client: Client, name: str, upload_args: Mapping[str, Any]) -> None:
        self.client, self.name, self._upload_args = client, name, upload_args
        is_directory_bucket = name.endswith("--x-s3")
        self.takes_md5 = self.takes_any_prefix = not is_directory_bucket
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

    def head(self, key: str) -> FileStat:
        try:
            found = self.client.call("HEAD", self.name, key, headers=self.secret)
        except (errors.PermissionDeniedError, errors.InvalidArgumentError):
            # A refused HEAD gives no reason. A GET does, and that lets rotated keys be noticed.
            with errors.ignoring(EOFError):
                first_byte = self.secret | {"range": "bytes=0-0"}
                self.client.stream("GET", self.name, key, headers=first_byte).close()
            found = self.client.call("HEAD", self.name, key, headers=self.secret)
        if not found.get("content-length", "").isdecimal():
            raise errors.UnavailableError("the reply does not give the object's size")
        return attributes.describe(found, int(found["content-length"]))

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
