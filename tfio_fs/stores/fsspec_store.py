"""Any fsspec filesystem as a store, which is how gs://, az:// and https:// work."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import fsspec

from tfio_fs import errors
from tfio_fs.filesystem import Entry, FileStat, FileSystem, Reader, Upload, WriteMode
from tfio_fs.runtime import fork

_WEB = {"http", "https"}
_BUCKETS = {"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "oci", "oss", "cos", "tos", "lakefs"}
#: Real directories, and a real append. Some object stores take mode a for mode w.
_POSIX = {"file", "local", "memory", "sftp", "ssh", "smb", "hdfs", "arrow_hdfs", "webhdfs"}
_VERSIONS = ("generation", "ETag", "etag", "VersionId", "sha256", "blob_id")
_TIMES = ("mtime", "LastModified", "last_modified", "updated", "Last-Modified", "created")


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


@contextlib.contextmanager
def _as_status() -> Iterator[None]:
    """Backends raise their libraries' errors, and the HTTP one calls them all "not found"."""
    try:
        yield
    except errors.OpError:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, FileNotFoundError) else None
        real = cause if cause and type(cause).__module__.startswith("aiohttp") else error
        status = getattr(real, "status", None)
        if isinstance(cause, TimeoutError):
            real = cause
        cls: type[errors.OpError] = errors.UnknownError
        if status in (404, 410):
            cls = errors.NotFoundError
        elif status in (401, 403):
            cls = errors.PermissionDeniedError
        elif status or real is not error or type(real).__module__.startswith("aiohttp"):
            cls = errors.UnavailableError
        elif isinstance(error, errors.FAILURES) and errors.redact(str(error)) == str(error):
            raise
        elif isinstance(error, FileNotFoundError):
            cls = errors.NotFoundError
        text = f"{type(real).__name__}: {real}"
        hidden = errors.redact(text)
        raise cls(hidden) from (error if hidden == text and "?" not in str(error) else None)


class FsspecFileSystem(FileSystem):
    """Wraps an fsspec filesystem, or a protocol's name with its options. Thread-safe if that is."""

    def __init__(self, fs: Any, **options: Any) -> None:
        if isinstance(fs, str):
            if fs in _WEB:  # the stored bytes, not a decompression of them
                options["client_kwargs"] = {"auto_decompress": False} | options.get(
                    "client_kwargs", {}
                )
                options["headers"] = {"Accept-Encoding": "identity"} | options.get("headers", {})
            try:
                fs = fsspec.filesystem(fs, **options)
            except ImportError as error:
                raise errors.UnimplementedError(f"{fs}:// needs a package. {error}") from error
        self._fs, self._generation = fs, fork.generation
        protocols = {fs.protocol} if isinstance(fs.protocol, str) else set(fs.protocol)
        self._web, self._posix = bool(protocols & _WEB), bool(protocols & _POSIX)
        self._local = "file" in protocols
        self.buckets = bool(protocols & _BUCKETS)
        self.implicit_parents = not self._posix

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _generation=fork.generation)

    @property
    def fs(self) -> Any:
        if self._generation != fork.generation:  # its event loop and sockets are the parent's
            old = self._fs
            self._fs = type(old)(*old.storage_args, skip_instance_cache=True, **old.storage_options)
            self._generation = fork.generation
        return self._fs

    def _name(self, path: str) -> str:
        return path if self._web or self._posix else path[1:]

    def translate_name(self, scheme: str, rest: str) -> str:
        if self._web:  # only the server knows what a URL means
            return f"{scheme if scheme in _WEB else 'https'}://{rest}"
        return super().translate_name(scheme, rest)

    def offers(self) -> frozenset[str]:
        if self._web:
            return frozenset({"open_reader"})
        return (
            super().offers()
            - {"open_reader"}
            - (set() if self._posix else {"append", "directories"})
        )

    def real_path(self, path: str) -> str:
        return os.path.realpath(path) if self._local else path

    def is_link(self, path: str) -> bool:
        return self._local and os.path.islink(path)

    def store_id(self, path: str) -> str | None:
        if self._web:
            return "web"  # the path is the URL
        if self._local:
            return f"file://{os.uname().nodename}"
        options = repr((type(self.fs).__name__, self.fs.storage_args, self.fs.storage_options))
        return hashlib.sha256(options.encode()).hexdigest()

    def _info(self, path: str) -> dict[str, Any]:
        with _as_status():
            self.fs.invalidate_cache()
            info: dict[str, Any] = self.fs.info(self._name(path))
            return info

    def stat(self, path: str) -> FileStat:
        return FileStat(is_directory=True) if path == "/" else _describe(self._info(path))

    def read(self, path: str, offset: int, n: int) -> bytes:
        with _as_status():
            return bytes(self.fs.cat_file(self._name(path), offset, offset + n))

    def open_reader(self, path: str, first: tuple[int, int], known: FileStat | None) -> Reader:
        return _WebReader(self, path)

    def list_dir(self, path: str, prefix: str) -> Iterable[Entry]:
        if not self.stat(path).is_directory:
            return []
        with _as_status():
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

    def write(self, path: str, data: bytes, exclusive: bool) -> None:
        with _as_status():
            if exclusive and self._posix:
                with self.fs.open(self._name(path), "xb") as file:
                    file.write(data)
            else:
                mode = {"mode": "create"} if exclusive else {}
                self.fs.pipe_file(self._name(path), data, **mode)

    def open_upload(
        self, path: str, mode: WriteMode, base: FileStat | None, size: int | None
    ) -> Upload:
        if mode != "w":
            raise errors.UnimplementedError
        return _Spooled(self, self._name(path))

    def append(self, path: str, data: bytes) -> None:
        with _as_status(), self.fs.open(self._name(path), "ab") as file:
            file.write(data)

    def remove(self, path: str) -> None:
        with _as_status():
            self.fs.rm_file(self._name(path))

    def make_dir(self, path: str) -> None:
        with _as_status():
            self.fs.mkdir(self._name(path), create_parents=False)

    def remove_dir(self, path: str) -> None:
        with _as_status():
            self.fs.rmdir(self._name(path))


class _Spooled(Upload):
    """Staged on disk, since closing one of fsspec's files publishes it even after an error."""

    def __init__(self, store: FsspecFileSystem, name: str) -> None:
        self._store, self._name = store, name
        self.file = self._staged = tempfile.NamedTemporaryFile()

    def commit(self, durable: bool) -> None:
        with self._staged, _as_status():
            self._staged.flush()
            if self._store._local:  # put_file would copy the staged file's private mode
                with self._store.fs.open(self._name, "wb") as target:
                    self._staged.seek(0)
                    shutil.copyfileobj(self._staged, target)
            else:
                self._store.fs.put_file(self._staged.name, self._name)


class _WebReader(Reader):
    """A server may ignore Range, or give no size. Then the file is downloaded once, and kept."""

    def __init__(self, store: FsspecFileSystem, url: str) -> None:
        self._store, self._url = store, url
        info = store._info(url)
        self.stat = _describe(info)
        self._whole: bytes | None = None
        self._first = threading.Lock()
        self._generation = fork.generation
        self._ranges_work = False
        if info["size"] is None:
            with _as_status():
                self._whole = store.fs.cat_file(url)
            self.stat = FileStat(len(self._whole or b""), self.stat.mtime_ns)

    def read(self, offset: int, n: int) -> bytes:
        if self._ranges_work or self._generation != fork.generation:
            return self._read(offset, n)
        with self._first:  # until it is known, parallel requests could each bring the whole file
            if not self._ranges_work:
                return self._read(offset, n)
        return self._read(offset, n)

    def _read(self, offset: int, n: int) -> bytes:
        if self._whole is None:
            data = self._store.read(self._url, offset, n)
            if self._store.stat(self._url) != self.stat:
                raise errors.AbortedError("the file was overwritten while it was open")
            if len(data) != self.stat.size:
                self._ranges_work = True
                return data
            self._whole = data
        return self._whole[offset : offset + n]
