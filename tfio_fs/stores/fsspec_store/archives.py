"""Zip, tar and other archives, read-only."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from tfio_fs import errors
from tfio_fs.filesystem import Entry, FileStat, Reader
from tfio_fs.stores.fsspec_store.backend import Backend
from tfio_fs.stores.fsspec_store.generic import GenericStore, describe


class ArchiveStore(GenericStore):
    #: A compressed member can only be read from its start, so reads must come in order.
    remote = False

    def __init__(self, backend: Backend) -> None:
        if not (backend.is_configured or "fo" in backend.options):
            raise errors.InvalidArgumentError(
                "which archive? Register a scheme with FsspecFileSystem(protocol, fo=its_path)"
            )
        super().__init__(backend)
        self.implicit_parents = False

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_tree"}

    @cached_property
    def _tree(self) -> dict[str, list[Entry]]:
        """Each directory's entries. fsspec's `ls` goes through the whole archive for each."""
        tree = defaultdict(list)
        with self.at("/") as (fs, _):
            fs.ls("")
            for name, info in fs.dir_cache.items():
                parent, _, base = f"/{name}".rpartition("/")
                tree[parent or "/"].append(Entry(base, info["type"] == "directory", describe(info)))
        return tree

    def list_dir(self, path: str, prefix: str) -> Iterable[Entry]:
        return self._tree.get(path, ())

    def open_reader(self, path: str, first: tuple[int, int], known: FileStat | None) -> Reader:
        return _Member(self, path)


class _Member(Reader):
    def __init__(self, store: ArchiveStore, path: str) -> None:
        self._store, self._path, self.stat = store, path, store.stat(path)
        self._fs = self._file = None
        if self.stat.is_directory:
            raise errors.IsDirectoryError("is a directory")

    def read(self, offset: int, n: int) -> bytes:
        with self._store.at(self._path) as (fs, name):
            if fs is not self._fs or self._file is None:  # the first read, or the first in a child
                if not describe(fs.info(name)).same_version(self.stat):
                    raise errors.AbortedError("the archive was replaced while it was open")
                self._file, self._fs = fs.open(name, "rb"), fs
            self._file.seek(offset)
            return bytes(self._file.read(n))
