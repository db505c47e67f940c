"""The two trees of a `sync`, listed whole, and held so that a million files take little memory."""

from __future__ import annotations

import pickle
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.filesystem import Entry, FileStat, essentials
from tfio_fs.logic import uri as uris
from tfio_fs.logic.pattern import Filter
from tfio_fs.runtime.pool import check_cancelled
from tfio_fs.trees import changes, listing
from tfio_fs.trees.planning import check_names, is_within

#: Whether a relative path takes part. A directory's ends in a slash.
Select: TypeAlias = Callable[[str], bool]
#: A file's relative path, and its stat on one side or both.
Row: TypeAlias = tuple[str, Sequence[FileStat]]


class Rows:
    """Kept in order, in compressed pages. Not thread-safe."""

    def __init__(self) -> None:
        self._pages: deque[bytes] = deque()

    def add(self, rows: Sequence[Row]) -> None:
        if rows:
            plain = [(name, list(map(essentials, stats))) for name, stats in rows]
            self._pages.append(zlib.compress(pickle.dumps(plain), 1))

    def drain(self) -> Iterator[list[Row]]:
        """Page by page, leaving none behind."""
        while self._pages:
            yield _unpacked(self._pages.popleft())

    def __bool__(self) -> bool:
        return bool(self._pages)

    def __iter__(self) -> Iterator[Row]:
        return (row for page in self._pages for row in _unpacked(page))


def _unpacked(page: bytes) -> list[Row]:
    check_cancelled()
    plain = pickle.loads(zlib.decompress(page))
    return [(name, [FileStat(*stat) for stat in stats]) for name, stats in plain]


def add_parents(directories: dict[str, bool], name: str) -> None:
    """Enter the directories that hold `name`, as not empty."""
    while (name := name.rpartition("/")[0]) and not directories.get(name):
        directories[name] = True


class _Side:
    def __init__(self, top: Location, select: Select | None) -> None:
        self.top, self._select = top, select
        #: All of them, chosen or not, each with whether anything is in it.
        self.directories: dict[str, bool] = {}

    def chooses(self, name: str, is_directory: bool = False) -> bool:
        return not self._select or self._select(f"{name}/" if is_directory else name)

    def _is_excluded(self, directory: str) -> bool:
        return isinstance(self._select, Filter) and self._select.excludes_all_in(directory)

    def _pages(self, follow_links: bool) -> Iterator[list[Entry]]:
        for page in listing.batches(self._entries(follow_links)):
            check_cancelled()
            for entry in page:
                add_parents(self.directories, entry.name)
                if entry.is_directory and (follow_links or not entry.is_link):
                    self.directories.setdefault(entry.name, False)
            yield page

    def _entries(self, follow_links: bool) -> Iterator[Entry]:
        """Implied directories are left out, and so is what is in a wholly excluded one."""
        top = self.top
        if "list_tree" in top.store.offers:
            with errors.ignoring(errors.UnimplementedError), errors.reporting("list", top.uri):
                yield from top.store.fs.list_tree(top.path)
                return
        for level in listing.descend(top, follow_links=follow_links):
            stem = level.relative
            level.dirs[:] = [name for name in level.dirs if not self._is_excluded(stem + name)]
            for e in level.entries:
                yield Entry(stem + e.name, e.is_directory, e.stat, e.is_link, e.is_special)


class Source(_Side):
    def survey(self, target: Location) -> None:
        """Also refuses what cannot be copied to `target`."""
        top, is_empty = self.top, True
        self.files = Rows()
        #: The directories that the target needs, each with whether anything will be in it.
        self.wanted: dict[str, bool] = {}
        for page in self._pages(follow_links=True):
            is_empty, page = False, list(filter(self._matters, page))
            check_names(top, target, page, "sync", keep_links=False)
            for link in (top.child(entry.name) for entry in page if entry.is_link):
                if is_within(link, target) or is_within(target, link):
                    reason = "is a link that leads to the target"
                    raise link.error(errors.FailedPreconditionError, "sync", reason)
            files = [entry for entry in page if not entry.is_directory]
            each = map if all(entry.stat for entry in files) else top.store.map
            self.files.add(list(each(self._row, files)))
            for entry in files:
                add_parents(self.wanted, entry.name)
        for name, is_filled in self.directories.items():
            if not is_filled and self.chooses(name, is_directory=True):
                add_parents(self.wanted, name)
                self.wanted[name] = False
        if is_empty:
            self.check_empty("")

    def _matters(self, entry: Entry) -> bool:
        if entry.is_link and entry.is_directory:
            return not self._is_excluded(entry.name)
        return self.chooses(entry.name, entry.is_directory)

    def _row(self, entry: Entry) -> Row:
        return entry.name, [entry.stat or self.top.child(entry.name).stat_file("sync")]

    def check_empty(self, name: str) -> None:
        """A directory that goes away before or while it is listed looks empty, too."""
        directory = self.top.child(name) if name else self.top
        if name and ("list_tree" in directory.store.offers or self._is_excluded(name)):
            return
        listing.check_directory(directory, "sync")
        with errors.reporting("sync", directory.uri):
            if not changes.is_empty(directory):
                raise errors.AbortedError("it changed while it was being listed")


class Target(_Side):
    def survey(self) -> None:
        top = self.top
        self._listed = Rows()
        #: Those of the files that are links, pipes or devices.
        self.others: dict[str, Entry] = {}
        #: The directories that are more than implied.
        self.made: list[Entry] = []
        with errors.ignoring(FileNotFoundError):
            for page in self._pages(follow_links=False):
                self._listed.add([row for entry in page if (row := self._enter(entry))])
        self.exists = bool(self._listed or self.directories)
        if not self.exists and (found := top.stat_if_allowed("sync")):
            if not found.is_directory:
                raise top.error(errors.NotDirectoryError, "sync", "is a file")
            self.exists = True

    def _enter(self, entry: Entry) -> Row | None:
        if not (uris.is_plain(entry.name) or self.top.store.plugin.literal_names):
            return None  # this store may take it for a name outside the tree
        if entry.is_link or entry.is_special:
            self.others[entry.name] = entry
            return entry.name, [FileStat()]
        if entry.is_directory:
            self.made.append(entry)
            return None
        return entry.name, [entry.stat] if entry.stat else []

    def index(self) -> None:
        """Unpack the listing. Call it after the source's survey, or their memory would add up."""
        #: Each with its packed stat, if the listing gave one. `take` removes them.
        self.files = {
            name: pickle.dumps(essentials(stats[0])) if stats else None
            for page in self._listed.drain()
            for name, stats in page
        }

    def take(self, names: Sequence[str]) -> Sequence[FileStat | None]:
        """The stat of each that is there. What is never taken is in the target alone."""
        taken = {name: self.files.pop(name) for name in names if name in self.files}
        stats: dict[str, FileStat | None] = {
            name: FileStat(*pickle.loads(packed)) for name, packed in taken.items() if packed
        }
        unknown = [name for name in taken if name not in stats]
        found = self.top.store.map(lambda n: self.top.child(n).stat_or_none("sync"), unknown)
        stats.update(zip(unknown, found, strict=True))
        return [stats.get(name) for name in names]
