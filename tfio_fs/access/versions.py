"""The versions of files that have been seen, in memory and in the disk cache.

The last version of any file is a hint, for a conditional request. Below an `immutable` prefix it is
trusted without asking, unless this Env has changed the file, or a directory above it, since.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from tfio_fs.caches.expiring import ExpiringCache
from tfio_fs.filesystem import Entry, FileStat, essentials

if TYPE_CHECKING:
    from tfio_fs.access.location import Location
    from tfio_fs.caches.disk import DiskCache

_MOST = 16384


class _Seen(NamedTuple):
    stat: FileStat
    #: The clock when the store was asked.
    when: int
    #: It has the type and the metadata, which a listing does not give.
    is_full: bool


def disk_name(location: Location) -> list[str] | None:
    """What the disk cache knows a file by, if it can."""
    store = location.store
    if store.disk is None or (identity := store.plugin.store_id(location.path)) is None:
        return None
    name = [identity, location.path]
    return [*name, location.version_id] if location.version_id else name


def _note_name(location: Location, trusted: bool) -> list[object] | None:
    """The key of a file's stat on disk.

    A trusted stat is used without asking the store, which might refuse. So each user has their own.
    """
    if (name := disk_name(location)) is None:
        return None
    return [*name, {"for": location.store.plugin.user_id(location.path)}] if trusted else [*name]


class Versions:
    """Thread-safe."""

    def __init__(self, disk: DiskCache | None) -> None:
        self._disk = disk
        self._seen: ExpiringCache[_Seen] = ExpiringCache(math.inf, _MOST)
        self._changed_at: dict[str, int] = {}  # by path alone, as a store can have several names
        #: Advances with each change. Read it before asking the store.
        self.clock = 0

    def last(self, location: Location) -> FileStat | None:
        seen = self._seen.lookup(location.key)
        return seen and seen.stat

    def last_on_disk(self, location: Location) -> FileStat | None:
        noted = self._noted(location, trusted=False)
        return noted and noted.stat

    def trusted(self, location: Location, full: bool = False) -> FileStat | None:
        """An immutable file's known stat. With `full`, only if it has the type and the metadata."""
        if not location.is_immutable:
            return None
        seen = self._seen.lookup(location.key)
        if seen is None and (seen := self._noted(location, trusted=True)):
            self._seen.insert(location.key, seen)
        if seen and (seen.is_full or not full) and not self._changed_since(location, seen.when):
            return seen.stat
        return None

    def learn(self, location: Location, stat: FileStat, when: int, is_full: bool = True) -> None:
        if stat.is_directory or stat.version is None:
            return
        self._seen.insert(location.key, _Seen(stat, when, is_full))
        if self._disk and location.is_immutable and not self._changed_since(location, when):
            self._note(location, stat if is_full else essentials(stat), trusted=True)

    def keep_on_disk(self, location: Location, stat: FileStat) -> None:
        """As a hint for every user."""
        self._note(location, essentials(stat), trusted=False)

    def listed(self, directory: Location, entry: Entry, when: int) -> Entry:
        """Learn from one entry of a listing, and pass it on."""
        if (stat := entry.stat) and stat.version and not stat.is_directory:
            child = directory.child(entry.name)
            if child.is_immutable:
                seen = self._seen.lookup(child.key)
                if not (seen and seen.when >= when and stat.same_version(seen.stat)):
                    self._seen.insert(child.key, _Seen(stat, when, False))
        return entry

    def changed(self, location: Location) -> None:
        """Stop trusting what has been seen at and below this location."""
        self.clock += 1
        if len(self._changed_at) >= _MOST:
            self._changed_at = {"": self.clock}
        self._changed_at[location.path.rstrip("/")] = self.clock
        self._remove_note(location)

    def forget_on_disk(self, top: Location, names: Iterable[str]) -> None:
        """For files below `top` that have gone: later processes will not know of `changed(top)`."""
        if self._disk and top.store.immutable and (top := top.absolute()).touches_immutable:
            for name in names:
                self._remove_note(top.child(name))

    def _remove_note(self, location: Location) -> None:
        if self._disk and (name := _note_name(location, trusted=True)):
            self._disk.remove_note(name)

    def forget(self) -> None:
        self._seen.clear()

    def _changed_since(self, location: Location, when: int) -> bool:
        if when >= self.clock:
            return False
        path = location.path
        while path and self._changed_at.get(path, 0) <= when:
            path = path.rpartition("/")[0]
        return self._changed_at.get(path, 0) > when

    def _noted(self, location: Location, trusted: bool) -> _Seen | None:
        name = _note_name(location, trusted)
        fields = name and self._disk and self._disk.read_note(name)
        return _Seen(FileStat(*fields), 0, len(fields) > 4) if fields else None

    def _note(self, location: Location, fields: tuple[object, ...], trusted: bool) -> None:
        if self._disk and (name := _note_name(location, trusted)):
            plain = [dict(each) if isinstance(each, Mapping) else each for each in fields]
            if not self._disk.write_note(name, plain):  # too long, with the metadata
                self._disk.write_note(name, plain[:4])
