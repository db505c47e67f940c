"""Listing directories and trees. Nothing here recurses, so depth is no limit."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.errors import ABSENT, OpError
from tfio_fs.filesystem import DIRECTORY, Entry, FileStat
from tfio_fs.reading.next_files import note_listing
from tfio_fs.runtime.pool import Task

T = TypeVar("T")

#: The entries of each directory in a tree, by its relative path with a final slash ("" on top).
Tree: TypeAlias = dict[str, list[Entry]]
OnError: TypeAlias = Callable[[OpError], object] | None

_ONE_PAGE = 999


def batches(items: Iterable[T], size: int = 250) -> Iterator[list[T]]:
    waiting = iter(items)
    return iter(lambda: list(itertools.islice(waiting, size)), [])


def _ask(location: Location, method: str, *args: str) -> Iterable[Any]:
    """Call one of a plugin's listing methods, and note the versions of immutable files."""
    versions, when = location.store.versions, location.store.versions.clock
    found: Iterable[Any] = getattr(location.store.fs, method)(location.path, *args)
    if method == "list_names" or not location.touches_immutable:
        return found
    return (versions.listed(location, entry, when) for entry in found)


def _list(location: Location, method: str, *args: str) -> list[Any]:
    """What the plugin lists; nothing if there is no such directory."""
    location.require("list", "list")
    with errors.reporting("list", location.uri), errors.ignoring(*ABSENT):
        return location.remembered((method, args), lambda: list(_ask(location, method, *args)))
    return []


def entries(location: Location, prefix: str = "") -> list[Entry]:
    return _list(location, "list_dir", prefix)


def names(location: Location, prefix: str = "") -> list[str]:
    if "list_names" in location.store.offers:
        with errors.ignoring(errors.UnimplementedError):
            return _list(location, "list_names")
    return [entry.name for entry in entries(location, prefix) if entry.name]


def check_directory(location: Location, operation: str = "list") -> None:
    with errors.reporting(operation, location.uri):
        location.store.namespace.check_directory(location)


def listdir(location: Location) -> list[str]:
    found = names(location)
    if not found:
        check_directory(location)
    found = sorted(found if location.store.namespace.needs_directories else set(found))
    note_listing(location, "", found)
    return found


def whole_tree(location: Location, limit: int | None = None) -> list[Entry] | None:
    """`list_tree`, if it is offered and has fewer than `limit` entries."""
    if "list_tree" not in location.store.offers:
        return None
    with errors.ignoring(errors.UnimplementedError), errors.reporting("list", location.uri):
        with errors.ignoring(*ABSENT):
            found = list(itertools.islice(_ask(location, "list_tree"), limit))
            return None if len(found) == limit else found
        return []
    return None


def scan(top: Location, recursive: bool, prefix: str) -> Iterator[tuple[str, FileStat]]:
    top.require("list", "scan")
    is_empty = True
    found = _descendants(top) if recursive else _children(top, prefix)
    order = note_listing(top, "")
    with errors.reporting("scan", top.uri):
        for page in batches(entry for entry in found if entry.name.startswith(prefix)):
            is_empty = False
            if order:
                order.add(entry.name for entry in page if not entry.is_directory)
            known = all(entry.stat or entry.is_directory for entry in page)
            stats = (map if known else top.store.map)(partial(_stat_of, top), page)
            for entry, stat in zip(page, stats, strict=True):
                if stat and entry.name and not entry.name.endswith("/"):
                    yield top.child_prefix + entry.name, stat
    if is_empty and not prefix:
        check_directory(top, "scan")


def _children(location: Location, prefix: str) -> Iterator[Entry]:
    with errors.ignoring(*ABSENT):
        if location.store.metadata is None:
            found = _ask(location, "list_dir", prefix)
        else:
            found = entries(location, prefix)
        yield from found


def _descendants(top: Location) -> Iterator[Entry]:
    """Lazily. Each directory comes once, before what is in it, even if only its keys imply it."""
    if "list_tree" in top.store.offers:
        with errors.ignoring(errors.UnimplementedError), errors.reporting("list", top.uri):
            seen = {""}
            for entry in _ask(top, "list_tree"):
                unseen = []
                name = entry.name if entry.is_directory else entry.name.rpartition("/")[0]
                while name not in seen:
                    seen.add(name)
                    unseen.append(Entry(name, True))
                    name = name.rpartition("/")[0]
                yield from reversed(unseen)
                if not entry.is_directory:
                    yield entry
            return
    yield from _by_levels(top, follow_links=False, onerror=None)


def _stat_of(top: Location, entry: Entry) -> FileStat | None:
    """None if it has gone since it was listed."""
    if entry.is_link:
        return stat_link(top.child(entry.name))
    if entry.stat:
        return entry.stat
    return DIRECTORY if entry.is_directory else top.child(entry.name).stat_or_none("scan")


def stat_link(link: Location) -> FileStat:
    with errors.ignoring(OSError):  # it may lead nowhere, or to itself
        return link.stat("stat")._replace(is_link=True)
    return FileStat(is_link=True)


def group(found: Iterable[Entry]) -> Tree:
    """Sort entries that are named by relative path into their directories."""
    tree: Tree = {"": []}

    def directory(path: str) -> list[Entry]:
        missing = []
        while path not in tree:
            missing.append(path)
            path = path[: path.rfind("/", 0, -1) + 1]
        for child in reversed(missing):
            tree[path].append(Entry(child[len(path) : -1], True))
            tree[child] = []
            path = child
        return tree[path]

    for entry in found:
        if entry.is_directory:
            directory(entry.name + "/")
            continue
        cut = entry.name.rfind("/") + 1
        siblings = directory(entry.name[:cut])
        if cut < len(entry.name):
            siblings.append(Entry(entry.name[cut:], False, entry.stat, entry.is_link))
    return tree


class Level(NamedTuple):
    """One directory of a descent. Remove names from `dirs` to keep the descent out of them."""

    location: Location
    relative: str
    dirs: list[str]
    entries: list[Entry]


class _Pending:
    """A directory that a descent has yet to visit."""

    __slots__ = ("key", "links", "location", "relative", "task", "tree")

    def __init__(self, location: Location, relative: str, links: frozenset[str | None]) -> None:
        self.location, self.relative = location, relative
        self.links = links  # where the links followed on the way here lead
        self.tree: Tree | None = None  # one that holds this directory, at `key`
        self.key = ""
        self.task: Task[Tree] | None = None


def _list_level(location: Location) -> Tree:
    """A small tree comes whole in one request; a large one, a directory at a time."""
    found = whole_tree(location, _ONE_PAGE) if location.store.metadata is None else None
    return {"": entries(location)} if found is None else group(found)


def descend(
    top: Location,
    topdown: bool = True,
    onerror: OnError = None,
    follow_links: bool = False,
) -> Iterator[Level]:
    """Depth first, listing the next directories in parallel."""
    pool = top.store.pool if top.store.remote else None
    stack: list[_Pending | Level] = [_Pending(top, "", frozenset())]
    while stack:
        here = stack.pop()
        if isinstance(here, Level):
            yield here
            continue
        try:
            tree = here.tree or (here.task.result() if here.task else _list_level(here.location))
            if not tree[here.key] and not here.relative:
                check_directory(top)
        except OpError as error:
            if onerror is None:
                raise
            onerror(error)
            continue
        found = tree[here.key]
        directories = {entry.name: entry for entry in found if entry.is_directory}
        level = Level(here.location, here.relative, sorted(directories), found)
        if topdown:
            yield level
        else:
            stack.append(level)
        for name in reversed(level.dirs):
            child = _Pending(here.location.child(name), f"{here.relative}{name}/", here.links)
            if name in directories and directories[name].is_link:
                target = child.location.stat_or_none("list") if follow_links else None
                if target is None or target.version in here.links:
                    continue
                child.links |= {target.version}
            if (key := f"{here.key}{name}/") in tree:
                child.tree, child.key = tree, key
            stack.append(child)
        if pool:
            for near in reversed(stack[-pool.size :]):
                if isinstance(near, _Pending) and not (near.tree or near.task):
                    near.task = pool.submit(partial(_list_level, near.location))


def walk(
    top: Location, topdown: bool, onerror: OnError, follow_links: bool
) -> Iterator[tuple[str, list[str], list[str]]]:
    order = note_listing(top, "")
    for level in descend(top, topdown, onerror, follow_links):
        uri, dirs = level.location.uri, level.dirs
        files = sorted([entry.name for entry in level.entries if not entry.is_directory])
        if order:
            order.add(level.relative + name for name in files)
        if level.location.path.endswith("/") and not level.location.is_root:
            # The directory has an empty name, as in `d//x`. No way of joining a name to it is safe,
            # so its files are named from the nearest directory above that can be joined to.
            spelled = level.location.child_prefix
            cut = spelled.rstrip("/").rfind("/")
            uri, files = spelled[:cut], [spelled[cut + 1 :] + name for name in files]
            yield f"{uri}/" if uri.endswith(":/") else uri, [], files
        elif "" in dirs:
            named = [name for name in dirs if name]
            yield uri, named, files
            dirs[:] = ["", *named]
        else:
            yield uri, dirs, files


def everything(top: Location, follow_links: bool = False, onerror: OnError = None) -> list[Entry]:
    """All that is below a directory, by relative path. Implied directories may be left out."""
    found = whole_tree(top)
    return list(_by_levels(top, follow_links, onerror)) if found is None else found


def _by_levels(top: Location, follow_links: bool, onerror: OnError) -> Iterator[Entry]:
    return (
        Entry(level.relative + e.name, e.is_directory, e.stat, e.is_link, e.is_special)
        for level in descend(top, onerror=onerror, follow_links=follow_links)
        for e in level.entries
    )
