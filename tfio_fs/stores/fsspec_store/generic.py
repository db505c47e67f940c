"""A store made of the calls that every fsspec filesystem has."""

from __future__ import annotations

import contextlib
import hashlib
import io
import shutil
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import IO, Any

from tfio_fs import errors
from tfio_fs.filesystem import DIRECTORY, Entry, FileStat, FileSystem, Upload, WriteMode
from tfio_fs.logic import uri
from tfio_fs.runtime.descriptors import temporary_file
from tfio_fs.runtime.retry import Retrier
from tfio_fs.stores.fsspec_store.backend import Backend, layers, protocols_of
from tfio_fs.stores.fsspec_store.failures import as_status

_BUCKETS = {"s3", "oci", "oss", "cos", "tos", "lakefs"}
#: Real directories, and a real append. Some object stores take mode a for mode w.
_POSIX = {"file", "memory", "sftp", "ftp", "smb", "hdfs", "webhdfs"}
_READ_ONLY = {"zip", "tar", "libarchive", "git", "github", "gist", "data"}
#: Their URLs start with a server's name.
_HOSTS = {"sftp", "ftp", "smb", "hdfs", "webhdfs", "github"}
#: Built on asyncio, but over other filesystems, which may not allow threads.
_RELAYS = {"dir", "async_wrapper", "reference", "generic"}
_VERSIONS = ("generation", "ETag", "etag", "VersionId", "sha256", "blob_id")
_TIMES = ("mtime", "LastModified", "last_modified", "updated", "created")


def describe(info: dict[str, Any]) -> FileStat:
    if info["type"] == "directory":
        return DIRECTORY
    when = next((info[key] for key in _TIMES if info.get(key)), 0)
    if isinstance(when, str):
        from dateutil.parser import parse  # boto3 brings it

        when = parse(when)
    seconds = when.timestamp() if isinstance(when, datetime) else when
    version = next((str(info[key]) for key in _VERSIONS if info.get(key)), None)
    if version and version.startswith("W/"):  # a weak ETag does not vouch for the bytes
        version = None
    return FileStat(info["size"] or 0, int(seconds * 1e9), False, version)


class GenericStore(FileSystem):
    """Thread-safe. Where each URL names its server, that name takes the place of a bucket's."""

    def __init__(self, backend: Backend) -> None:
        own = protocols_of(backend.cls)
        self._thread_safe = bool(backend.cls.async_impl) and own.isdisjoint(_RELAYS)
        self._backend = backend.another() if self._thread_safe and backend.cls.cachable else backend
        self._by_url = bool(own & _HOSTS) and not backend.is_configured
        self._servers: dict[str, Backend] = {}
        # A server's filesystem connects as soon as it is made, so here its class stands for it.
        stack = [backend.cls] if own & _HOSTS else layers(self._backend.fs)
        self._innermost = stack[-1] if own & _HOSTS else type(stack[-1])
        self._protocols = protocols_of(stack[-1])
        self._posix = bool(self._protocols & _POSIX)
        self._absolute = self._posix and "dir" not in own
        self.buckets = self._by_url or bool(own & _BUCKETS)
        self.implicit_parents = not self._posix
        self.retrier = Retrier()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_servers": {}}

    def offers(self) -> frozenset[str]:
        if self._protocols & _READ_ONLY:
            return super().offers() - {"write", "append", "directories", "open_upload"}
        if self._posix:
            return super().offers()
        # s3fs keeps the slash that ends a marker's name. Others would take `d/` for the file `d`.
        if "s3" in protocols_of(self._backend.cls):
            return super().offers() - {"append"}
        return super().offers() - {"append", "directories"}

    # Names

    def translate_name(self, scheme: str, rest: str) -> str:
        if not (self._by_url and rest.strip("/")):
            return super().translate_name(scheme, rest)
        authority, _, path = rest.partition("/")
        user, _, host = authority.rpartition("@")
        if not host and "hdfs" not in self._protocols:  # which has a default
            raise errors.InvalidArgumentError("the URL names no host")
        if ":" in user:  # a path may be logged, so the password stays out of it
            user = f"{user.partition(':')[0]}~{hashlib.sha256(user.encode()).hexdigest()[:8]}"
        server = f"{user}@{host}"
        if server not in self._servers:
            try:
                self._servers.setdefault(server, self._backend.another(f"any://{authority}/"))
            except ValueError:  # whose text may quote a password
                raise errors.InvalidArgumentError("the host or its port is not valid") from None
        return f"/{server}{uri.translate(path).rstrip('/')}"

    def locate(self, path: str) -> tuple[Backend, str]:
        """The backend that has this path, and what it calls it."""
        backend, name = self._backend, path[1:]
        if self._by_url and name:
            server, _, name = name.partition("/")
            backend = self._servers[server]
        return backend, f"/{name}" if self._absolute else name

    def check_name(self, path: str) -> None:
        name = self.locate(path)[1].strip("/")
        understood = self._innermost._strip_protocol(f"/{name}").rstrip("/")
        if not understood.endswith(name) or ("s3" in self._protocols and "?versionId=" in name):
            raise errors.InvalidArgumentError("the backend would take this name for another")

    def store_id(self, path: str) -> str | None:
        return self._backend.identity()

    @contextlib.contextmanager
    def at(self, path: str) -> Iterator[tuple[Any, str]]:
        """Around each call into the backend: its filesystem, and its name for the path."""
        self.check_name(path)
        backend, name = self.locate(path)
        turn = contextlib.nullcontext(backend.fs) if self._thread_safe else backend.turn()
        with turn as fs, as_status():
            for layer in layers(fs):
                layer.invalidate_cache()
            yield fs, name

    # Reading

    def stat(self, path: str) -> FileStat:
        if path == "/":
            return DIRECTORY
        with self.at(path) as (fs, name):
            return describe(fs.info(name))

    def read(self, path: str, offset: int, n: int) -> bytes:
        with self.at(path) as (fs, name):
            return bytes(fs.cat_file(name, start=offset, end=offset + n))

    def list_dir(self, path: str, prefix: str) -> Iterable[Entry]:
        with self.at(path) as (fs, name):
            found, own = fs.ls(name, detail=True), fs._strip_protocol(name)
        return [
            Entry(
                info["name"].rstrip("/").rpartition("/")[2],
                info["type"] == "directory",
                None if info.get("islink") else describe(info),
                bool(info.get("islink")),
            )
            for info in found
            if info["name"].strip("/") != own.strip("/")  # a file lists as itself
        ]

    # Changing

    def put(self, path: str, data: IO[bytes], mode: WriteMode) -> None:
        """One attempt to publish or append all of `data`, which is at its start."""
        how = {"mode": "create"} if mode == "x" else {}
        try:
            with self.at(path) as (fs, name):
                if self._posix and mode != "w":
                    with fs.open(name, f"{mode}b") as file:
                        shutil.copyfileobj(data, file)
                elif isinstance(data, io.BytesIO):
                    fs.pipe_file(name, data.getvalue(), **how)
                else:  # not one of fsspec's files, as closing those publishes even after an error
                    fs.put_file(f"/dev/fd/{data.fileno()}", name, **how)
        except errors.AbortedError as error:
            if mode == "x":  # its one condition has failed
                raise errors.AlreadyExistsError("already exists") from error
            raise

    def write(self, path: str, data: bytes, exclusive: bool) -> None:
        self.put(path, io.BytesIO(data), "x" if exclusive else "w")

    def append(self, path: str, data: bytes) -> None:
        self.put(path, io.BytesIO(data), "a")

    def open_upload(
        self, path: str, mode: WriteMode, base: FileStat | None, size: int | None
    ) -> Upload:
        if mode == "a" and not self._posix:
            raise errors.UnimplementedError
        self.check_name(path)
        return _Spooled(self, path, mode)

    def remove(self, path: str) -> None:
        with self.at(path) as (fs, name):
            fs.rm_file(name)

    def make_dir(self, path: str) -> None:
        with self.at(path) as (fs, name):
            if self._posix:
                fs.mkdir(name, create_parents=False)
            else:
                fs.pipe_file(f"{name}/", b"")

    def remove_dir(self, path: str) -> None:
        with self.at(path) as (fs, name):
            if self._posix:
                fs.rmdir(name)
            else:
                fs.rm_file(f"{name}/")


class _Spooled(Upload):
    def __init__(self, store: GenericStore, path: str, mode: WriteMode) -> None:
        self._store, self._path, self._mode = store, path, mode
        self.file = temporary_file()

    def commit(self, durable: bool) -> None:
        def attempt() -> None:
            self.file.seek(0)
            self._store.put(self._path, self.file, self._mode)

        with self.file:
            self.file.flush()
            if self._mode != "w":  # it gets one attempt, so first replace a connection that idled
                with errors.ignoring(*errors.ABSENT, PermissionError):
                    self._store.retrier.call(lambda: self._store.stat(self._path))
            self._store.retrier.call(attempt, repeatable=self._mode == "w")
