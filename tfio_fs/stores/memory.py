"""Files in this process's memory."""

from __future__ import annotations

import errno
import itertools
import os
import posixpath
import time
import weakref
from collections.abc import Iterable
from typing import Any

from tfio_fs.errors import AbortedError
from tfio_fs.filesystem import (
    DIRECTORY,
    NO_OPTIONS,
    BytesReader,
    Entry,
    FileStat,
    FileSystem,
    Options,
    Progress,
    Reader,
)
from tfio_fs.runtime import fork

_versions = itertools.count(1)
_instances: weakref.WeakValueDictionary[bytes, MemoryFileSystem] = weakref.WeakValueDictionary()


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class _Node:
    __slots__ = ("children", "chunks", "stat")

    def __init__(self, data: bytes = b"", stat: FileStat | None = None) -> None:
        """With no `stat`, a new directory."""
        self.children: dict[str, _Node] = {}
        self.chunks = [data]  # joined when read, so that appending stays linear
        self.stat = stat or FileStat(0, time.time_ns(), True)


def _file_stat(size: int, options: Options, old: FileStat = DIRECTORY) -> FileStat:
    """A new version. A type or metadata that `options` does not set is kept from `old`."""
    metadata = old.metadata if options.metadata is None else options.metadata
    content_type = options.content_type or old.content_type
    return FileStat(size, time.time_ns(), False, str(next(_versions)), content_type, metadata)


class MemoryFileSystem(FileSystem):
    """Real directories, atomic changes. Thread-safe.

    A forked child gets a copy. A pickle holds no files: it loads as this instance where that
    exists, and as an empty one elsewhere.
    """

    remote = False
    takes = frozenset({"if_version", "content_type", "metadata", "preserve", "exclusive"})

    def __init__(self) -> None:
        self._lock = fork.lock()
        self._nodes = {"/": _Node()}
        self._token = os.urandom(16)
        _instances[self._token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (type(self), self._token)

    def _node(self, path: str) -> _Node:
        node = self._nodes.get(path)
        if node is None:
            raise _error(errno.ENOENT)
        return node

    def _directory(self, path: str) -> _Node:
        node = self._node(path)
        if not node.stat.is_directory:
            raise _error(errno.ENOTDIR)
        return node

    def _file(self, path: str) -> _Node:
        node = self._node(path)
        if node.stat.is_directory:
            raise _error(errno.EISDIR)
        return node

    def _attach(self, path: str, node: _Node) -> None:
        parent, name = posixpath.split(path)
        self._directory(parent).children[name] = self._nodes[path] = node

    def _detach(self, path: str) -> None:
        parent, name = posixpath.split(path)
        del self._nodes[parent].children[name], self._nodes[path]

    def stat(self, path: str) -> FileStat:
        with self._lock:
            return self._node(path).stat

    def read(self, path: str, offset: int, n: int) -> bytes:
        return self.open_reader(path, (offset, n), None).read(offset, n)

    def open_reader(self, path: str, first: tuple[int, int], known: FileStat | None) -> Reader:
        with self._lock:
            node = self._file(path)
            if len(node.chunks) > 1:
                node.chunks = [b"".join(node.chunks)]
            return BytesReader(node.chunks[0], node.stat)

    def list_dir(self, path: str, prefix: str) -> Iterable[Entry]:
        with self._lock:
            children = self._directory(path).children
            return [Entry(name, n.stat.is_directory, n.stat) for name, n in children.items()]

    def list_names(self, path: str) -> list[str]:
        with self._lock:
            return list(self._directory(path).children)

    def _check_version(self, path: str, options: Options) -> None:
        if options.if_version is not None:
            node = self._nodes.get(path)
            if node is None or node.stat.version != options.if_version:
                raise AbortedError("someone else has changed the file")

    def write(
        self, path: str, data: bytes, exclusive: bool, options: Options = NO_OPTIONS
    ) -> FileStat:
        with self._lock:
            self._check_version(path, options)
            old = DIRECTORY
            if path in self._nodes:
                if exclusive:
                    raise _error(errno.EEXIST)
                old = self._file(path).stat
            node = _Node(
                data, _file_stat(len(data), options, old if options.preserve else DIRECTORY)
            )
            self._attach(path, node)
            return node.stat

    def append(self, path: str, data: bytes, options: Options = NO_OPTIONS) -> FileStat:
        with self._lock:
            self._check_version(path, options)
            if path not in self._nodes:
                self._attach(path, _Node(b"", _file_stat(0, options)))
            node = self._file(path)
            stat = _file_stat(node.stat.size + len(data), options, node.stat)
            node.chunks += (data,)  # not a call, so no interrupt parts it from the next line
            node.stat = stat
            return stat

    def remove(self, path: str) -> None:
        with self._lock:
            self._file(path)
            self._detach(path)

    def make_dir(self, path: str) -> None:
        with self._lock:
            if path in self._nodes:
                raise _error(errno.EEXIST)
            self._attach(path, _Node())

    def remove_dir(self, path: str) -> None:
        with self._lock:
            if self._directory(path).children:
                raise _error(errno.ENOTEMPTY)
            self._detach(path)

    def copy(
        self,
        source: str,
        target: str,
        stat: FileStat,
        exclusive: bool,
        progress: Progress,
        options: Options = NO_OPTIONS,
    ) -> None:
        reader = self.open_reader(source, (0, 0), None)
        new = _file_stat(0, options, reader.stat)
        kept = Options(content_type=new.content_type, metadata=new.metadata or None)
        keyword = {} if kept == NO_OPTIONS else {"options": kept}  # a subclass may not take one
        self.write(target, reader.read(0, reader.stat.size), exclusive, **keyword)
        progress(reader.stat.size)

    def rename(self, source: str, target: str, options: Options = NO_OPTIONS) -> None:
        with self._lock:
            node = self._node(source)
            if source == target:
                return
            if target.startswith(source.rstrip("/") + "/"):
                raise _error(errno.EINVAL)
            if target in self._nodes:
                if options.exclusive:
                    raise _error(errno.EEXIST)
                old = (self._directory if node.stat.is_directory else self._file)(target)
                if old.children:
                    raise _error(errno.ENOTEMPTY)
            self._attach(target, node)
            self._detach(source)
            below = [("", node)]
            for relative, parent in below:
                for name, child in parent.children.items():
                    path = f"{relative}/{name}"
                    self._nodes[target + path] = self._nodes.pop(source + path)
                    below.append((path, child))


def _find(cls: type[MemoryFileSystem], token: bytes) -> MemoryFileSystem:
    return _instances.get(token) or cls()
