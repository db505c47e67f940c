"""Making one tree like another, by copying only what differs.

Both trees are listed whole, and everything is checked, before anything changes. A file is held as
its name and one short string, so that a million of them fit in little memory.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from tfio_fs import errors
from tfio_fs.access.location import Location, changing
from tfio_fs.filesystem import Entry, FileStat
from tfio_fs.trees import changes, comparing, listing
from tfio_fs.trees.planning import File, Tree, check_kind, check_names, is_within
from tfio_fs.trees.transfer import Transfer

_OPERATION = "sync"
_FILES_AT_ONCE = 10_000
_LINK, _DIRECTORY = "link", "directory"


class Change(NamedTuple):
    """One file that `sync` copies or deletes, by its path below the two trees."""

    action: Literal["copy", "delete"]
    name: str
    size: int


def _pack(stat: FileStat) -> str:
    return f"{stat.size} {stat.mtime_ns} {stat.version or ''}"


def _unpack(text: str) -> FileStat:
    size, mtime, version = text.split(" ", 2)
    return FileStat(int(size), int(mtime), False, version or None)


def _parents(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


class Sync:
    """Not thread-safe. `plan` decides, and `run` then does it."""

    def __init__(
        self, source: Location, target: Location, select: Callable[[str], bool] | None
    ) -> None:
        self._source, self._target, self._select = source, target, select
        self._tree = Tree(source, target)
        #: What is in the target, and after planning what is only there.
        self._present: dict[str, str] = {}
        self._copies: dict[str, str] = {}
        self._deleted: list[str] = []
        #: Local files found equal by reading them. With the source's time, the next run need not.
        self._verified: dict[str, str] = {}

    def plan(self, delete: bool) -> list[Change]:
        source, target = self._source, self._target
        source.require("list", _OPERATION)
        target.require("write", _OPERATION)
        if is_within(target, source) or is_within(source, target):
            raise target.error(errors.InvalidArgumentError, _OPERATION, "overlaps the source")
        store = source.store if source.store.remote else target.store
        store.together(self._list_source, self._list_target)
        self._check_kinds()
        self._drop_unchanged()
        if delete:
            self._choose_deletions()
        done = [
            Change("copy", name, int(text.partition(" ")[0])) for name, text in self._copies.items()
        ]
        for name in self._deleted:
            if (text := self._present[name]) != _DIRECTORY:
                done.append(Change("delete", name, 0 if text == _LINK else _unpack(text).size))
        return done

    def _list_source(self) -> None:
        source, directories, is_empty = self._source, self._tree.directories, True
        self._in_source: set[str] = set()  # directories, also those with nothing chosen
        for page in listing.pages(listing.below(source, follow_links=True)):
            is_empty = False
            self._in_source.update(entry.name for entry in page if entry.is_directory)
            if self._select:  # then a directory is made only for what it holds
                page = [e for e in page if not e.is_directory and self._select(e.name)]
            check_names(source, self._target, page, _OPERATION, keep_links=False)
            for entry, stat in zip(page, self._stats(source, page), strict=True):
                directories.update(dict.fromkeys(_parents(entry.name), True))
                if entry.is_directory:
                    directories.setdefault(entry.name, False)
                else:
                    self._copies[entry.name] = stat
        if is_empty:
            listing.check_directory(source, _OPERATION)

    def _list_target(self) -> None:
        target = self._target
        with errors.ignoring(FileNotFoundError):
            for page in listing.pages(listing.below(target, follow_links=False)):
                plain = [entry for entry in page if not entry.is_link]
                self._present.update((entry.name, _LINK) for entry in page if entry.is_link)
                self._present.update(
                    zip((e.name for e in plain), self._stats(target, plain), strict=True)
                )
            if not self._present:
                listing.check_directory(target, _OPERATION)
            self._tree.target_exists = True

    def _stats(self, top: Location, entries: list[Entry]) -> Iterator[str]:
        def stat(entry: Entry) -> str:
            if entry.is_directory:
                return _DIRECTORY
            return _pack(entry.stat or top.child(entry.name).stat_file(_OPERATION))

        known = all(entry.stat or entry.is_directory for entry in entries)
        return (map if known else top.store.map)(stat, entries)

    def _check_kinds(self) -> None:
        directories, target = self._tree.directories, self._target
        for name in self._copies.keys() & directories.keys():
            if target.store.namespace.needs_directories:
                reason = "is both a file and a directory, which the target cannot hold"
                raise self._source.child(name).error(
                    errors.FailedPreconditionError, _OPERATION, reason
                )
        for name, text in self._present.items():
            if (name in self._copies) != (name in directories):
                entry = Entry(name, text == _DIRECTORY, is_link=text == _LINK)
                check_kind(target, entry, name in self._copies, _OPERATION)
        missing = (name for name in sorted(directories) if name not in self._present)
        self._tree.directories = {name: directories[name] for name in missing}

    def _drop_unchanged(self) -> None:
        def pair(name: str) -> tuple[Location, FileStat, Location, FileStat]:
            old, new = _unpack(self._copies[name]), _unpack(self._present[name])
            return self._source.child(name), old, self._target.child(name), new

        def compare(name: str) -> bool:
            with errors.reporting(_OPERATION, self._source.child(name).uri):
                return comparing.compare(*pair(name))

        both = [name for name in self._copies if self._present.get(name, _DIRECTORY) != _DIRECTORY]
        with errors.reporting(_OPERATION, self._source.uri):
            verdicts = [comparing.is_same(*pair(name)) for name in both]
        unsure = [name for name, verdict in zip(both, verdicts, strict=True) if verdict is None]
        compared = self._source.store.pool.map(compare, unsure)
        for name, verdict in zip(both, verdicts, strict=True):
            if verdict or (verdict is None and next(compared)):
                if verdict is None and self._target.os_path:
                    self._verified[name] = self._copies[name]
                del self._copies[name]
            del self._present[name]

    def _choose_deletions(self) -> None:
        extra = [name for name in self._present if name not in self._in_source]
        spared = {name for name in extra if self._select and not self._select(name)}
        kept = {parent for name in spared for parent in _parents(name)}
        self._deleted = [name for name in extra if name not in spared and name not in kept]

    def run(self, how: Transfer) -> None:
        source, target = self._source, self._target
        if how.planned:
            sizes = ((name, int(text.partition(" ")[0])) for name, text in self._copies.items())
            how.planned(
                (source.child(name).uri, target.child(name).uri, size) for name, size in sizes
            )
        tree, waiting = self._tree, iter(self._copies.items())
        tree.is_empty = not (self._copies or tree.directories)
        how.make_directories(tree)
        while some := list(islice(waiting, _FILES_AT_ONCE)):
            files = [
                File(source.child(name), target.child(name), _unpack(text)) for name, text in some
            ]
            how.copy_files(files, in_tree=True, then=_keep_time)
        for name, text in self._verified.items():
            _keep_time(File(source, target.child(name), _unpack(text)))
        how.finish_directories(tree)
        entries = [Entry(name, self._present[name] == _DIRECTORY) for name in self._deleted]
        with changing(target, _OPERATION):
            for entry, error in list(changes.delete_in_order(target, entries, set())):
                raise errors.convert(error, _OPERATION, target.child(entry.name).uri)


def _keep_time(file: File) -> None:
    if (path := file.target.os_path) and file.stat and file.stat.mtime_ns:
        with errors.ignoring(PermissionError):  # another user's file
            os.utime(path, ns=(file.stat.mtime_ns, file.stat.mtime_ns))
