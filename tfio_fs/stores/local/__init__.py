"""The machine's own files."""

from __future__ import annotations

import contextlib
import mmap
import os
from collections.abc import Iterable
from stat import S_ISDIR, S_ISREG

from tfio_fs.errors import InvalidArgumentError, raise_interruption
from tfio_fs.filesystem import (
    NO_OPTIONS,
    Entry,
    FileStat,
    FileSystem,
    Options,
    Progress,
    Reader,
    Upload,
    WriteMode,
)
from tfio_fs.logic import uri
from tfio_fs.stores.local import paths
from tfio_fs.stores.local.reading import LocalReader, describe
from tfio_fs.stores.local.writing import open_upload

_NAME_MAX, _PATH_MAX = 255, 4095
_COPY_CHUNK = 1 << 20


class LocalFileSystem(FileSystem):
    """Bare paths, which may be relative, and `file://` URIs. Thread-safe."""

    remote = False
    takes = frozenset({"if_version", "exclusive"})

    def translate_name(self, scheme: str, rest: str) -> str:
        if not scheme:
            return rest and uri.clean(rest)
        host, _, path = rest.partition("/")
        if host and host.lower() != "localhost":
            raise InvalidArgumentError(
                f"{host!r} would be a host; a local path is written {scheme}:///{rest}"
            )
        return uri.translate(path)

    def check_name(self, path: str) -> None:
        raw = os.fsencode(path)
        if len(raw) > _PATH_MAX or max(map(len, raw.split(b"/"))) > _NAME_MAX:
            raise InvalidArgumentError(
                f"a local name may have {_NAME_MAX} bytes, and a path {_PATH_MAX}"
            )

    def store_id(self, path: str) -> str:
        return f"file://{os.uname().nodename}"

    def os_path(self, path: str) -> str:
        return path

    def stat(self, path: str) -> FileStat:
        return describe(os.stat(path))

    def read(self, path: str, offset: int, n: int) -> bytes:
        with contextlib.closing(LocalReader(path)) as reader:
            return reader.read(offset, n)

    def open_reader(self, path: str, first: tuple[int, int], known: FileStat | None) -> Reader:
        return LocalReader(path, first[1])

    def map_file(self, path: str) -> mmap.mmap:
        with open(path, "rb", buffering=0) as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def list_dir(self, path: str, prefix: str) -> Iterable[Entry]:
        with os.scandir(path) as found:
            return [
                Entry(e.name) if e.is_file(follow_symlinks=False) else _not_a_file(e) for e in found
            ]

    def list_names(self, path: str) -> list[str]:
        return os.listdir(path)

    def is_link(self, path: str) -> bool:
        return paths.is_link(path)

    def real_path(self, path: str) -> str:
        return paths.real_path(path)

    def open_upload(
        self,
        path: str,
        mode: WriteMode,
        base: FileStat | None,
        size: int | None,
        options: Options = NO_OPTIONS,
    ) -> Upload:
        return open_upload(path, mode, size, options.if_version)

    def write(
        self, path: str, data: bytes, exclusive: bool, options: Options = NO_OPTIONS
    ) -> FileStat | None:
        mode: WriteMode = "x" if exclusive else "w"
        return _store(open_upload(path, mode, len(data), options.if_version), [data])

    def append(self, path: str, data: bytes) -> None:
        _store(open_upload(path, "a", len(data), None), [data])

    def copy(
        self, source: str, target: str, stat: FileStat, exclusive: bool, progress: Progress
    ) -> None:
        def chunks(reader: Reader) -> Iterable[bytes]:
            for offset in range(0, reader.stat.size, _COPY_CHUNK):
                yield (chunk := reader.read(offset, min(_COPY_CHUNK, reader.stat.size - offset)))
                progress(len(chunk))

        # As with cp, a new copy of a private file is private.
        with contextlib.closing(LocalReader(source)) as reader:
            permissions = os.fstat(reader.fileno()).st_mode & 0o777
            upload = open_upload(target, "x" if exclusive else "w", None, None, permissions)
            _store(upload, chunks(reader))

    def remove(self, path: str) -> None:
        os.unlink(path)

    def make_dir(self, path: str) -> None:
        os.mkdir(path)

    def remove_dir(self, path: str) -> None:
        os.rmdir(path)

    def rename(self, source: str, target: str, options: Options = NO_OPTIONS) -> None:
        if options.exclusive and _moved_by_link(source, target):
            return
        onto_own_file = (
            paths.is_link(source)
            and not paths.is_link(target)
            and paths.real_path(source) == paths.real_path(target)
        )
        if onto_own_file:  # renaming would replace the data with a link to itself
            os.unlink(source)
        else:
            os.replace(source, target)


def _moved_by_link(source: str, target: str) -> bool:
    """A link never replaces. False for a directory, or on a filesystem without links."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError as error:
        raise_interruption(error)
        if isinstance(error, FileExistsError):
            raise
        return False
    try:
        os.unlink(source)
    except OSError as error:
        raise_interruption(error)
        os.unlink(target)
        raise
    return True


def _not_a_file(entry: os.DirEntry[str]) -> Entry:
    if entry.is_dir(follow_symlinks=False):
        return Entry(entry.name, True)
    mode = paths.mode_of(entry.path)  # DirEntry's methods would raise for a link that loops
    special = bool(mode) and not (S_ISDIR(mode) or S_ISREG(mode))
    return Entry(entry.name, S_ISDIR(mode), None, entry.is_symlink(), special)


def _store(upload: Upload, chunks: Iterable[bytes]) -> FileStat | None:
    try:
        upload.file.writelines(chunks)
        return upload.commit(False)
    except BaseException:
        upload.abort()
        raise
