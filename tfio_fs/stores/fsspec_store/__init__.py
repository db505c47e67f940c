"""Any fsspec filesystem as a store, which is how gs:// and az:// work."""

from __future__ import annotations

import contextlib
import hashlib
import os
import select
import tempfile
import threading
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import fsspec
import fsspec.implementations.local

from tfio_fs import errors
from tfio_fs.filesystem import Entry, FileStat, FileSystem, Upload, WriteMode
from tfio_fs.runtime import fork
from tfio_fs.stores.fsspec_store.failures import as_status
from tfio_fs.stores.local import LocalFileSystem

_WEB = {"http", "https"}
_BUCKETS = {"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "oci", "oss", "cos", "tos", "lakefs"}
#: Real directories, and a real append. Some object stores take mode a for mode w.
_POSIX = {"file", "local", "memory", "sftp", "ssh", "smb", "hdfs", "arrow_hdfs", "webhdfs"}
#: Known to allow calls from many threads, as do all that are built on asyncio.
_THREAD_SAFE = {"file", "local", "memory"}
_VERSIONS = ("generation", "ETag", "etag", "VersionId", "sha256", "blob_id")
_TIMES = ("mtime", "LastModified", "last_modified", "updated", "created")


def is_known(scheme: str) -> bool:
    return scheme in fsspec.registry or scheme in fsspec.available_protocols()


def _describe(info: dict[str, Any]) -> FileStat:
    if info["type"] == "directory":
        return FileStat(is_directory=True)
    when = next((info[key] for key in _TIMES if info.get(key)), 0)
    if isinstance(when, str):
        from dateutil.parser import parse  # boto3 brings it

        when = parse(when)
    seconds = when.timestamp() if isinstance(when, datetime) else when
    version = next((str(info[key]) for key in _VERSIONS if info.get(key)), None)
    if version and version.startswith("W/"):  # a weak ETag does not vouch for the bytes
        version = None
    return FileStat(info["size"] or 0, int(seconds * 1e9), False, version)


class FsspecFileSystem(FileSystem):
    """Wraps an fsspec filesystem, or a protocol's name with its options. Thread-safe."""

    def __new__(cls, fs: Any = None, **options: Any) -> Any:
        """fsspec's HTTP filesystem hides a reply's status and version, so our own stands in."""
        protocol = fs if isinstance(fs, str) else getattr(fs, "protocol", "")
        if _WEB.isdisjoint([protocol] if isinstance(protocol, str) else protocol):
            return super().__new__(cls)
        from tfio_fs.stores.web import HttpFileSystem

        given = options if isinstance(fs, str) else fs.storage_options
        if unknown := sorted(given.keys() - {"headers"}):
            raise errors.InvalidArgumentError(
                f"for HTTP, {unknown} are not taken; see HttpFileSystem"
            )
        return HttpFileSystem(**given)

    def __init__(self, fs: Any, **options: Any) -> None:
        if isinstance(fs, str):
            try:
                fs = fsspec.filesystem(fs, **options)
            except ImportError as error:
                raise errors.UnimplementedError(f"{fs}:// needs a package. {error}") from error
        self._fs, self._generation = fs, fork.generation
        protocols = {fs.protocol} if isinstance(fs.protocol, str) else set(fs.protocol)
        self._posix = bool(protocols & _POSIX)
        self._local = isinstance(fs, fsspec.implementations.local.LocalFileSystem)
        self.buckets = bool(protocols & _BUCKETS)
        self.implicit_parents = not self._posix
        self._thread_safe = bool(fs.async_impl or protocols & _THREAD_SAFE)
        self._lock = threading.RLock()
        fork.repair(self)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _generation=fork.generation, _lock=threading.RLock())
        fork.repair(self)

    def after_fork(self) -> None:
        """A child shares the epoll of its parent's event loop, so closing an inherited session
        here would leave the parent deaf to those sockets. Give the child's copy an empty one.
        """
        self._lock = threading.RLock()
        selector = getattr(getattr(self._fs, "_loop", None), "_selector", None)
        if selector is not None and hasattr(select, "epoll"):
            with select.epoll() as empty:
                os.dup2(empty.fileno(), selector.fileno(), inheritable=False)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Held for each call into the backend: an archive or a connection has one cursor."""
        with contextlib.nullcontext() if self._thread_safe else self._lock, as_status():
            yield

    @property
    def fs(self) -> Any:
        if self._generation != fork.generation:  # its event loop and sockets are the parent's
            old = self._fs
            self._fs = type(old)(*old.storage_args, skip_instance_cache=True, **old.storage_options)
            self._generation = fork.generation
        return self._fs

    def _name(self, path: str) -> str:
        return path if self._posix else path[1:]

    def offers(self) -> frozenset[str]:
        return super().offers() - (set() if self._posix else {"append", "directories"})

    def os_path(self, path: str) -> str | None:
        return path if self._local else None

    def real_path(self, path: str) -> str:
        return os.path.realpath(path) if self._local else path

    def is_link(self, path: str) -> bool:
        return self._local and os.path.islink(path)

    def store_id(self, path: str) -> str | None:
        if self._local:
            return f"file://{os.uname().nodename}"
        options = repr((type(self.fs).__name__, self.fs.storage_args, self.fs.storage_options))
        return hashlib.sha256(options.encode()).hexdigest()

    def stat(self, path: str) -> FileStat:
        if self._local:
            return LocalFileSystem().stat(path)
        if path == "/":
            return FileStat(is_directory=True)
        with self.turn():
            self.fs.invalidate_cache()
            return _describe(self.fs.info(self._name(path)))

    def read(self, path: str, offset: int, n: int) -> bytes:
        with self.turn():
            return bytes(self.fs.cat_file(self._name(path), start=offset, end=offset + n))

    def list_dir(self, path: str, prefix: str) -> Iterable[Entry]:
        if self._local:
            return LocalFileSystem().list_dir(path, prefix)
        if not self.stat(path).is_directory:
            return []
        with self.turn():
            found = self.fs.ls(self._name(path), detail=True)
        own = self.fs._strip_protocol(self._name(path)).strip("/")
        return [
            Entry(
                info["name"].rstrip("/").rpartition("/")[2],
                info["type"] == "directory",
                None if info.get("islink") else _describe(info),
                bool(info.get("islink")),
            )
            for info in found
            if info["name"].strip("/") != own
        ]

    def write(self, path: str, data: bytes, exclusive: bool) -> FileStat | None:
        if self._local:  # fsspec's would truncate in place
            return LocalFileSystem().write(path, data, exclusive)
        with self.turn():
            if exclusive and self._posix:
                with self.fs.open(self._name(path), "xb") as file:
                    file.write(data)
            else:
                mode = {"mode": "create"} if exclusive else {}
                self.fs.pipe_file(self._name(path), data, **mode)
        return None

    def open_upload(
        self, path: str, mode: WriteMode, base: FileStat | None, size: int | None
    ) -> Upload:
        if self._local:
            return LocalFileSystem().open_upload(path, mode, base, size)
        if mode != "w":
            raise errors.UnimplementedError
        return _Spooled(self, self._name(path))

    def append(self, path: str, data: bytes) -> None:
        with self.turn(), self.fs.open(self._name(path), "ab") as file:
            file.write(data)

    def remove(self, path: str) -> None:
        with self.turn():
            self.fs.rm_file(self._name(path))

    def make_dir(self, path: str) -> None:
        with self.turn():
            self.fs.mkdir(self._name(path), create_parents=False)

    def remove_dir(self, path: str) -> None:
        with self.turn():
            self.fs.rmdir(self._name(path))


class _Spooled(Upload):
    """Staged on disk, since closing one of fsspec's files publishes it even after an error."""

    def __init__(self, store: FsspecFileSystem, name: str) -> None:
        self._store, self._name = store, name
        self.file = self._staged = tempfile.NamedTemporaryFile()

    def commit(self, durable: bool) -> None:
        with self._staged, self._store.turn():
            self._staged.flush()
            self._store.fs.put_file(self._staged.name, self._name)
