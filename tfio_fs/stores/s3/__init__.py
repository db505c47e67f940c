"""Amazon S3 and stores like it. docs/s3.md lists the settings, rights and limits."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfio_fs import errors
from tfio_fs.filesystem import (
    Entry,
    FileStat,
    FileSystem,
    MultipartUpload,
    Probe,
    Progress,
    Reader,
    WriteMode,
    first_found,
)
from tfio_fs.stores.s3 import directories, writing
from tfio_fs.stores.s3.client import SETUP, Client
from tfio_fs.stores.s3.config import Config
from tfio_fs.stores.s3.objects import Object
from tfio_fs.stores.s3.reading import S3Reader

_MAX_KEY = 1024
_DIRECTORY = FileStat(is_directory=True)


class S3FileSystem(FileSystem):
    """Thread-safe. What is not given comes from boto3's own settings and credential chain.

    `buckets` maps a bucket's name to the arguments that differ for it.
    """

    implicit_parents = True
    buckets = True
    literal_names = True

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        region: str | None = None,
        profile: str | None = None,
        anonymous: bool = False,
        requester_pays: bool = False,
        ca_file: str | os.PathLike[str] | None = None,
        credentials: tuple[str, ...] | None = None,
        upload_args: Mapping[str, Any] | None = None,
        part_size: int | str | None = None,
        buckets: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self._config = Config().changed(
            {
                "endpoint": endpoint,
                "region": region,
                "profile": profile,
                "anonymous": anonymous,
                "requester_pays": requester_pays,
                "ca_file": ca_file,
                "credentials": credentials,
                "upload_args": upload_args,
                "part_size": part_size,
            }
        )
        self._overrides = {name: self._config.changed(o) for name, o in (buckets or {}).items()}
        self._clients: dict[str | None, Client] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_clients": {}}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._config!r})"

    def _client(self, bucket: str) -> Client:
        name = bucket if bucket in self._overrides else None
        if name not in self._clients:
            with SETUP:
                if name not in self._clients:
                    self._clients[name] = Client(self._overrides.get(bucket, self._config))
        return self._clients[name]

    def _object(self, path: str) -> Object:
        self.check_name(path)
        bucket, _, key = path[1:].partition("/")
        return Object(self._client(bucket), bucket, key)

    def _file(self, path: str) -> Object:
        target = self._object(path)
        if not target.key or path.endswith("/"):
            raise errors.IsDirectoryError("is a bucket or a directory")
        return target

    def _prefix(self, path: str) -> tuple[Client, str, str]:
        target = self._object(path)
        return target.client, target.bucket, f"{path}/"[len(target.bucket) + 2 :]

    def check_name(self, path: str) -> None:
        try:
            size = len(path[1:].partition("/")[2].encode())
        except UnicodeEncodeError:
            raise errors.InvalidArgumentError("a key must be valid Unicode") from None
        if size > _MAX_KEY:
            raise errors.InvalidArgumentError(f"a key may have {_MAX_KEY} bytes, not {size}")

    def store_id(self, path: str) -> str:
        return self._object(path).client.session.endpoint

    def stat(self, path: str) -> FileStat:
        return _DIRECTORY if path == "/" else first_found(self.probes(path))

    def probes(self, path: str) -> Sequence[Probe]:
        if path == "/":
            return ()
        target, (client, bucket, prefix) = self._object(path), self._prefix(path)
        named = bool(target.key) and not path.endswith("/")

        def file() -> FileStat | None:
            with contextlib.suppress(errors.NotFoundError):
                return target.stat() if named else None
            return None

        def keys_below() -> FileStat | None:
            fits = len(prefix.encode()) <= _MAX_KEY
            found = fits and (directories.has_keys(client, bucket, prefix) or not prefix)
            return _DIRECTORY if found else None

        return file, keys_below, lambda: _DIRECTORY if directories.hadoop_marker(target) else None

    def read(self, path: str, offset: int, n: int) -> bytes:
        with contextlib.closing(self.open_reader(path, (offset, n), None)) as reader:
            return reader.read(offset, n)

    def open_reader(self, path: str, first: tuple[int, int], known: FileStat | None) -> Reader:
        return S3Reader(self._file(path), first, known)

    def list_dir(self, path: str, prefix: str) -> Iterable[Entry]:
        if path == "/":
            found = self._client("").call("ListBuckets")["Buckets"]
            return [Entry(bucket["Name"], True) for bucket in found]
        return directories.list_dir(*self._prefix(path), prefix)

    def list_tree(self, path: str) -> Iterable[Entry]:
        if path == "/":
            raise errors.UnimplementedError("buckets are listed one by one")
        return directories.list_tree(*self._prefix(path))

    def open_upload(
        self, path: str, mode: WriteMode, base: FileStat | None, size: int | None
    ) -> MultipartUpload:
        return writing.S3Upload(self._file(path), mode, base, size)

    def write(self, path: str, data: bytes, exclusive: bool) -> None:
        writing.put(self._file(path), "x" if exclusive else "w", None, data)

    def append(self, path: str, data: bytes) -> None:
        target, base = self._file(path), None
        with contextlib.suppress(errors.NotFoundError):
            base = target.stat()
        writing.put(target, "a", base, data)

    def copy(
        self, source: str, target: str, stat: FileStat, exclusive: bool, progress: Progress
    ) -> None:
        old, new = self._file(source), self._file(target)
        if old.client is not new.client:
            raise errors.UnimplementedError("the buckets are reached with different settings")
        # Servers ignore conditions on a copy's target, so `exclusive` rests on the core's check.
        writing.copy(old, new, stat, progress)

    def remove(self, path: str) -> None:
        self._file(path).call("DeleteObject")

    def remove_batch(self, path: str, entries: Sequence[Entry]) -> Iterable[tuple[Entry, OSError]]:
        return directories.remove_batch(*self._prefix(path), entries)

    def make_dir(self, path: str) -> None:
        client, bucket, prefix = self._prefix(path)
        writing.put(Object(client, bucket, prefix), "w", None, b"")

    def remove_dir(self, path: str) -> None:
        client, bucket, prefix = self._prefix(path)
        Object(client, bucket, prefix).call("DeleteObject")
        if marker := directories.hadoop_marker(self._object(path)):
            marker.call("DeleteObject")
