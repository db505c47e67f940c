"""Copying and moving files and trees, within a store or between two."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from tfio_fs import errors
from tfio_fs.files.cached import CachedReader
from tfio_fs.files.location import Location, Store
from tfio_fs.files.sources import open_source
from tfio_fs.files.whole import WHOLE
from tfio_fs.files.writer import Writer, write_bytes
from tfio_fs.filesystem import Entry, FileStat, Progress, Reader, StreamOnlyError, WriteMode
from tfio_fs.logic import ranges
from tfio_fs.logic import uri as uris
from tfio_fs.logic.readahead import MIB, REQUEST
from tfio_fs.trees import changes, listing

T = TypeVar("T")
U = TypeVar("U")

_LARGE_AT_ONCE = 6  # each is parallel in itself, and holds buffers
_SMALL = 2 * MIB


def _real(location: Location) -> str:
    return location.store.fs.real_path(location.path).rstrip("/") + "/"


def _is_within(inner: Location, outer: Location) -> bool:
    return inner.shares_store(outer) and _real(inner).startswith(_real(outer))


def _is_same(one: Location, other: Location) -> bool:
    return one.shares_store(other) and _real(one) == _real(other)


def _chunks(reader: Reader) -> Iterator[memoryview]:
    step = MIB
    if isinstance(reader, CachedReader):
        reader.expect_scan()
        step = REQUEST if reader.caches else 64 * MIB  # with no read-ahead, size gives parallelism
    buffer = memoryview(bytearray(min(reader.stat.size, step)))
    for start, end in ranges.split(0, reader.stat.size, step):
        reader.read_into(start, buffer[: end - start])
        yield buffer[: end - start]


def _stream(source: Location, target: Location, exclusive: bool, progress: Progress) -> FileStat:
    mode: WriteMode = "x" if exclusive else "w"
    try:
        reader = open_source(source, "copy", WHOLE, from_start=True)
    except StreamOnlyError as pipe:
        with pipe.stream, Writer(target, mode) as writer, errors.reporting("copy", source.uri):
            writer.send_all(iter(partial(pipe.stream.read, MIB), b""), progress)
        return FileStat()
    size = reader.stat.size
    with contextlib.closing(reader), errors.reporting("copy", source.uri):
        if size <= _SMALL:
            write_bytes(target, reader.read(0, size) if size else b"", mode)
            progress(size)
        else:
            with Writer(target, mode, size) as writer:
                writer.send_all(_chunks(reader), progress)
    return reader.stat


def _copy(
    source: Location, target: Location, stat: FileStat, overwrite: bool, progress: Progress
) -> FileStat:
    """Copy to a checked target, and return the version that was copied."""
    if source.store.plugin is target.store.plugin and "copy" in source.store.offers:
        fallback = contextlib.suppress(errors.UnimplementedError, StreamOnlyError)
        with fallback, changes.changing(target, "copy"):
            source.store.fs.copy(source.path, target.path, stat, not overwrite, progress)
            return stat
    return _stream(source, target, not overwrite, progress)


def copy(
    source: Location,
    target: Location,
    overwrite: bool,
    progress: Progress = int,
    stat: FileStat | None = None,
) -> None:
    """`stat` is the source's, if the caller has just seen that it is a file."""
    target.require("write", "copy")
    if source.shares_store(target):
        checks = (lambda: stat or source.stat_file("copy"), lambda: _check(target, overwrite))
        stat, _ = target.store.map(operator.call, checks)
        if stat and not _is_same(source, target):
            _copy(source, target, stat, overwrite, progress)
        return
    try:
        _check(target, overwrite)
    except errors.OpError:
        source.stat_file("copy")  # its fault comes first; otherwise, opening it will find that
        raise
    _stream(source, target, not overwrite, progress)


def _check(target: Location, overwrite: bool) -> FileStat | None:
    """`check_target`, skipped where one cheap look shows that it would pass."""
    if overwrite and target.store.fs.implicit_parents and not target.may_be_directory():
        return None
    return target.check_target("copy", overwrite)


def _renamed(source: Location, target: Location, operation: str) -> bool:
    if source.store.plugin is target.store.plugin and "rename" in source.store.offers:
        with contextlib.suppress(errors.UnimplementedError), changes.changing(source, operation):
            source.store.fs.rename(source.path, target.path)
            return True
    return False


def _check_unchanged(source: Location, copied: FileStat, now: FileStat | None) -> None:
    """Deleting the source must not lose a write that came after the copy."""
    if now and not now.same_version(copied):
        reason = "it changed while it was being copied, so it was not deleted"
        raise source.error(errors.AbortedError, "move", reason)


def rename(source: Location, target: Location, overwrite: bool, progress: Progress = int) -> None:
    source.require("write", "rename")
    if source.store.fs.is_link(source.path):  # it may lead to a directory, or nowhere
        target.check_target("rename", overwrite)
        if _renamed(source, target, "rename"):
            return
    target.require("write", "rename")
    checks = (lambda: source.stat_file("rename"), lambda: target.check_target("rename", overwrite))
    stat, old = target.store.map(operator.call, checks)
    assert stat is not None
    if _renamed(source, target, "rename") or _is_same(source, target):
        return
    if old == stat and stat.version and source.path == target.path:
        reason = "the target looks like the same file under another scheme, so it was not deleted"
        raise source.error(errors.FailedPreconditionError, "rename", reason)
    copied = _copy(source, target, stat, overwrite, progress)
    _check_unchanged(source, copied, source.probe("rename"))
    try:
        with changes.changing(source, "rename"):
            source.store.fs.remove(source.path)
    except errors.PermissionDeniedError:  # only then is the source sure to be there still
        if old is None:
            with contextlib.suppress(OSError):
                target.store.fs.remove(target.path)
        raise


def in_parallel(
    store: Store, call: Callable[[U], T], items: Sequence[U], size: Callable[[U], int]
) -> Iterator[T]:
    """Copy the small files many at a time, then the large ones a few at a time."""
    yield from store.map(call, [item for item in items if size(item) <= _SMALL])
    yield from store.map(call, [item for item in items if size(item) > _SMALL], _LARGE_AT_ONCE)


def _loops(link: Location) -> bool:
    parent = link.parent()
    return parent is not None and _is_within(parent, link)


def _check_names(source: Location, target: Location, found: list[Entry], operation: str) -> None:
    for entry in found:
        if not uris.is_plain(entry.name):
            reason = "this key is not a clean path, so it has no safe place in a copy of the tree"
            raise source.child(entry.name).error(errors.InvalidArgumentError, operation, reason)
        if entry.is_special or (entry.is_link and _loops(source.child(entry.name))):
            reason = "is a pipe, a device, or a link to a directory that holds it"
            raise source.child(entry.name).error(errors.FailedPreconditionError, operation, reason)
        child = target.child(entry.name)
        with errors.reporting(operation, child.uri):
            target.store.fs.check_name(child.path)


def _check_existing(
    target: Location, files: list[Entry], directories: set[str], overwrite: bool, operation: str
) -> None:
    """Refuse whatever in the target's tree is in the way."""
    incoming = {entry.name for entry in files}
    try:
        existing = listing.everything(target) if "list" in target.store.offers else []
    except errors.PermissionDeniedError:
        if not target.store.fs.implicit_parents:
            raise
        return
    present = {path[:-1] for path in listing.group(existing)}
    for entry in existing + [Entry(name, True) for name in present & incoming]:
        cls: type[errors.OpError]
        if entry.name not in incoming and entry.name not in directories:
            continue
        if entry.is_link:
            cls, reason = (
                errors.FailedPreconditionError,
                "is a link, which may lead out of the tree",
            )
        elif entry.is_directory and entry.name in incoming:
            cls, reason = errors.IsDirectoryError, "is a directory"
        elif not entry.is_directory and entry.name not in incoming:
            cls, reason = errors.NotDirectoryError, "is a file"
        elif not entry.is_directory and not overwrite:
            cls, reason = errors.AlreadyExistsError, "already exists"
        else:
            continue
        raise target.child(entry.name).error(cls, operation, reason)


def _copy_tree(
    source: Location,
    target: Location,
    overwrite: bool,
    operation: str,
    progress: Progress,
    planned: Callable[[int], object],
) -> dict[str, FileStat]:
    """Check everything, then copy. Return the versions copied, by relative path."""
    target.require("write", operation)
    if _is_within(target, source):
        raise target.error(errors.InvalidArgumentError, operation, "is inside the source")
    found = listing.everything(source, follow_links=True)
    if not found:
        listing.check_directory(source, operation)
    _check_names(source, target, found, operation)
    tree = listing.group(found)
    directories = {path[:-1] for path in tree if path}
    files = [entry for entry in found if not entry.is_directory]
    if _is_within(source, target) and _real(source)[len(_real(target)) :] in tree:
        raise target.error(errors.InvalidArgumentError, operation, "would write into the source")
    implicit = target.store.fs.implicit_parents
    for entry in files:
        if entry.name in directories and not implicit:
            reason = "is both a file and a directory, which the target cannot hold"
            raise source.child(entry.name).error(errors.FailedPreconditionError, operation, reason)
        entry.stat = entry.stat or source.child(entry.name).stat_file(operation)
    if old := target.peek(operation):
        if not old.is_directory:
            raise target.error(errors.NotDirectoryError, operation, "is a file")
        _check_existing(target, files, directories, overwrite, operation)
    sized = [(entry.name, entry.stat) for entry in files if entry.stat]
    planned(sum(stat.size for _, stat in sized))

    if "directories" in target.store.offers:
        if not old and not (implicit and found):
            changes.makedirs(target)
        # Where parents are implicit, only an empty directory needs a marker.
        needed = sorted(path[:-1] for path in tree if path and not (implicit and tree[path]))
        each = target.store.map if implicit else map
        list(each(lambda name: changes.make_dir(target.child(name), operation), needed))

    stopped = False

    def report(n: int) -> None:
        if stopped:
            raise errors.CancelledError("the copy was stopped")
        progress(n)

    def one(item: tuple[str, FileStat]) -> tuple[str, FileStat]:
        name, stat = item
        return name, _copy(source.child(name), target.child(name), stat, overwrite, report)

    store = source.store if source.store.fs.remote else target.store
    try:
        return dict(in_parallel(store, one, sized, lambda item: item[1].size))
    finally:
        stopped = True


def copytree(
    source: Location,
    target: Location,
    overwrite: bool,
    progress: Progress = int,
    planned: Callable[[int], object] = int,
) -> None:
    _copy_tree(source, target, overwrite, "copytree", progress, planned)


def move(
    source: Location,
    target: Location,
    overwrite: bool,
    progress: Progress = int,
    planned: Callable[[int], object] = int,
) -> None:
    source.require("write", "move")
    is_link = source.store.fs.is_link(source.path)
    if is_link or not (stat := source.stat("move")).is_directory:
        planned(0 if is_link else stat.size)
        return rename(source, target, overwrite, progress)
    if old := target.peek("move"):
        if not overwrite:
            raise target.error(errors.AlreadyExistsError, "move", "already exists")
        if _is_same(source, target):
            return
    if source.is_root or _is_within(target, source):
        raise target.error(
            errors.InvalidArgumentError, "move", "cannot move a root, or into itself"
        )
    with errors.reporting("move", target.uri):
        if old is None:
            target.check_parent("move")
        elif not old.is_directory:
            raise errors.NotDirectoryError("is a file")
        elif not changes.is_empty(target):
            raise errors.FailedPreconditionError("the directory is not empty")
    if _renamed(source, target, "move"):
        return
    copied = _copy_tree(source, target, overwrite, "move", progress, planned)
    found = listing.everything(source)
    for entry in found:
        if not entry.is_directory and not entry.is_link:
            child = source.child(entry.name)
            now = entry.stat or child.probe("move")
            _check_unchanged(child, copied.get(entry.name, FileStat(-1)), now)
    changes.remove_entries(source, found, "move")
