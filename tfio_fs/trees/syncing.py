"""Making one tree like another, by copying only what differs.

All is copied before anything is deleted. So a file that is to replace a directory, or the reverse,
waits in a hidden directory of the target until its place is free.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from stat import S_ISREG, S_IWUSR
from typing import TYPE_CHECKING, Literal, NamedTuple

from tfio_fs import errors
from tfio_fs.access.location import Location, changing
from tfio_fs.filesystem import Entry, FileStat
from tfio_fs.logic.pattern import Filter
from tfio_fs.logic.uri import scratch_name
from tfio_fs.trees import changes
from tfio_fs.trees.copying import SMALL
from tfio_fs.trees.listing import batches
from tfio_fs.trees.planning import File, Tree
from tfio_fs.trees.transfer import Transfer

if TYPE_CHECKING:
    from tfio_fs.trees.inventory import Row

_FILES_AT_ONCE = 10_000


class Change(NamedTuple):
    """One file that `sync` copies or deletes, by its path below the two trees."""

    action: Literal["copy", "delete"]
    name: str
    size: int


class Sync:
    """Not thread-safe. `plan` decides, and `run` then does it."""

    def __init__(
        self, source: Location, target: Location, select: Callable[[str], bool] | None
    ) -> None:
        if isinstance(select, Filter):
            select = select.below(_full_name(each) for each in (source, target))
        self._source, self._target, self._select = source, target, select
        self._stage = target.child(scratch_name())
        # For small files, which would only fill the cache: they need no read-ahead.
        self._uncached = source.with_own_store()
        self._uncached.store.cached = False

    def plan(self, delete: bool) -> list[Change]:
        from tfio_fs.trees.differences import Differences  # slow to import

        self._found = found = Differences(self._source, self._target, self._select, delete)
        done = [Change("copy", name, stats[0].size) for name, stats in found.copies]
        done.extend(Change("delete", name, stats[0].size) for name, stats in found.deletions)
        done.sort()
        return done

    def run(self, how: Transfer) -> None:
        source, target, found = self._source, self._target, self._found
        if how.planned:
            how.planned(
                (source.child_prefix + name, target.child_prefix + name, stats[0].size)
                for name, stats in found.copies
            )
        try:
            self._make_directories(how)
            found.let_times_settle()
            with found.judge.ledger.writing(found.target_files):
                for name, (original, copy) in found.verified:
                    self._accept(name, original, copy)
                for rows in batches(found.copies, _FILES_AT_ONCE):
                    self._copy(rows, how)
            for rows in batches(found.deletions, _FILES_AT_ONCE):
                self._delete([Entry(name) for name, _ in rows])
            self._delete(found.extra_directories)
            waiting = [(self._stage.child(n), target.child(n), None) for n in found.blocked]
            Transfer("sync", moves=True).many(waiting)
        finally:
            if found.blocked:
                with errors.ignoring(OSError):
                    changes.rmtree(self._stage)

    def _must_wait(self, name: str) -> bool:
        blocked = self._found.blocked
        while blocked and name and name not in blocked:
            name = name.rpartition("/")[0]
        return name in blocked

    def _make_directories(self, how: Transfer) -> None:
        found = self._found
        tree, staged = Tree(self._source, self._target), Tree(self._source, self._stage)
        tree.target_exists = found.target_exists
        tree.is_empty = not (found.copies or found.missing_directories)
        for name in found.blocked:
            parts = name.split("/")
            staged.directories |= {"/".join(parts[:n]): True for n in range(1, len(parts))}
        for name, is_filled in found.missing_directories.items():
            (staged if self._must_wait(name) else tree).directories[name] = is_filled
        for each in (tree, staged) if found.blocked else (tree,):
            how.make_directories(each, imitate_top=not each.target_exists)

    def _copy(self, rows: list[Row], how: Transfer) -> None:
        listed: dict[File, tuple[str, FileStat]] = {}
        for name, (stat, *_) in rows:
            source = self._source if stat.size > SMALL else self._uncached
            target = self._stage if self._must_wait(name) else self._target
            if source.os_path and (path := target.child(name).os_path):
                _let_owner_write(path)
            listed[File(source.child(name), target.child(name), stat)] = name, stat

        def finish(file: File) -> None:
            if file.stat:
                _keep_time(file.target, file.stat)
            self._found.judge.remember_copy(*listed[file], file)

        how.copy_files(list(listed), in_tree=True, then=finish)

    def _accept(self, name: str, original: FileStat, copy: FileStat) -> None:
        """For a file that was found equal: give it the source's time, and note it in the ledger."""
        target = self._target.child(name)
        if target.os_path:
            if not target.stat_file("sync").same_version(copy):
                return
            _keep_time(target, original)
            copy = target.stat_file("sync")
        self._found.judge.remember(name, original, copy)

    def _delete(self, entries: list[Entry]) -> None:
        with changing(self._target, "sync"):
            if failures := list(changes.delete_in_order(self._target, entries, set())):
                entry, error = failures[0]
                raise errors.convert(error, "sync", self._target.child(entry.name).uri)


def _full_name(location: Location) -> str:
    return os.path.abspath(path) if (path := location.os_path) else location.uri


def _let_owner_write(path: str) -> None:
    """A copy of a read-only file is read-only, and gets its mode again when it is replaced."""
    with errors.ignoring(OSError):
        found = os.lstat(path)
        if S_ISREG(found.st_mode) and not found.st_mode & S_IWUSR:
            os.chmod(path, found.st_mode | S_IWUSR)


def _keep_time(target: Location, source: FileStat) -> None:
    if (path := target.os_path) and source.mtime_ns:
        with changing(target, "sync"), errors.ignoring(PermissionError):  # another user's file
            os.utime(path, ns=(source.mtime_ns, source.mtime_ns))
