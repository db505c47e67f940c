"""Making directories, and removing files and trees."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from tfio_fs import errors
from tfio_fs.errors import OpError
from tfio_fs.files.location import ABSENT, Location
from tfio_fs.filesystem import Entry
from tfio_fs.trees import listing

_BATCH = 1000


@contextlib.contextmanager
def changing(location: Location, operation: str) -> Iterator[None]:
    try:
        with errors.reporting(operation, location.uri):
            yield
    finally:
        location.changed()


def make_dir(location: Location, operation: str) -> None:
    """With no checks, and no error if someone else has just made it."""
    with changing(location, operation):
        if location.is_root:
            raise errors.NotFoundError("the bucket does not exist, and is never created here")
        try:
            location.store.fs.make_dir(location.path)
        except FileExistsError:
            found = location.probe(operation)
            if operation == "mkdir" or not (found and found.is_directory):
                raise


def _missing(location: Location, operation: str) -> list[Location]:
    """The directories to make for `location` to exist, outermost first."""
    missing: list[Location] = []
    current: Location | None = location
    while current is not None and not (missing and current.is_root):
        try:
            found = current.probe(operation, at_once=True)
        except errors.PermissionDeniedError:
            if not location.store.fs.implicit_parents:
                raise
            return missing[::-1] or ([] if current.is_root else [current])
        if found is not None:
            if not found.is_directory:
                reason = "a parent is a file" if missing else "is a file"
                raise location.error(errors.NotDirectoryError, operation, reason)
            break
        missing.append(current)
        current = current.parent()
    return missing[::-1]


def mkdir(location: Location) -> None:
    location.require("directories", "mkdir")
    if location.peek("mkdir"):
        raise location.error(errors.AlreadyExistsError, "mkdir", "already exists")
    location.check_parent("mkdir")
    if location.store.fs.implicit_parents and (parent := location.parent()) and not parent.is_root:
        _missing(parent, "mkdir")  # a parent need not exist, but it cannot be a file
    make_dir(location, "mkdir")


def makedirs(location: Location) -> None:
    location.require("directories", "makedirs")
    implicit = location.store.fs.implicit_parents

    def make(directory: Location) -> None:
        try:
            make_dir(directory, "makedirs")
        except errors.PermissionDeniedError:  # rights may begin deeper than this marker
            if directory is location or not implicit:
                raise

    list((location.store.map if implicit else map)(make, _missing(location, "makedirs")))


def _is_link(location: Location, operation: str) -> bool:
    with errors.reporting(operation, location.uri):
        return location.store.fs.is_link(location.path)


def remove(location: Location) -> None:
    location.require("write", "remove")
    if not _is_link(location, "remove"):
        found = location.peek("remove", at_once=False)
        if found is None or found.is_directory:
            with contextlib.suppress(errors.PermissionDeniedError):  # may delete, but not look
                location.stat_file("remove")
    with changing(location, "remove"):
        location.store.fs.remove(location.path)


def rmdir(location: Location) -> None:
    location.require("directories", "rmdir")
    listing.check_directory(location, "rmdir")
    with changing(location, "rmdir"):
        if location.is_root:
            raise errors.FailedPreconditionError("a root or a bucket is never removed")
        if "list" in location.store.offers and not is_empty(location):
            raise errors.FailedPreconditionError("the directory is not empty")
        location.store.fs.remove_dir(location.path)


def is_empty(location: Location) -> bool:
    return next(iter(location.store.fs.list_dir(location.path, "")), None) is None


def rmtree(location: Location) -> None:
    is_file = False
    try:
        location.require("write", "rmtree")
        is_file = (
            _is_link(location, "rmtree") or not location.stat("rmtree", at_once=True).is_directory
        )
        if is_file:
            with changing(location, "rmtree"):
                return location.store.fs.remove(location.path)
        location.require("list", "rmtree")
        if location.path == "." or (
            location.path.split("/")[-1] == ".." and not location.store.fs.literal_names
        ):
            raise location.error(
                errors.InvalidArgumentError, "rmtree", "name it other than by dots"
            )
        if location.path == "/" and location.store.fs.buckets:
            raise location.error(errors.InvalidArgumentError, "rmtree", "name one bucket")
        unlisted: list[OpError] = []
        found = listing.everything(location, onerror=unlisted.append)
    except OpError as error:
        if is_file:
            error.undeleted_files = [location.uri]
        else:
            error.undeleted_dirs = [location.uri]
        raise
    remove_entries(location, found, "rmtree", unlisted)


def remove_entries(
    top: Location, found: Sequence[Entry], operation: str, problems: Sequence[OpError] = ()
) -> None:
    """Delete what `listing.everything(top)` gave, then `top`. Carry on past failures."""
    store, fs = top.store, top.store.fs
    failed: list[tuple[Entry, OpError]] = []
    kept = {""} if problems else set()  # directories that hold something undeleted

    def one(entry: Entry) -> list[tuple[Entry, OSError]]:
        delete: Callable[[str], None] = fs.remove
        if entry.is_directory and not entry.is_link:
            if "directories" not in store.offers:
                return []
            delete = fs.remove_dir
        try:
            delete(top.child(entry.name).path)
        except ABSENT:
            pass
        except OSError as error:
            return [(entry, error)]
        return []

    def batch(entries: Sequence[Entry]) -> list[tuple[Entry, OSError]]:
        try:
            return list(fs.remove_batch(top.path, entries))
        except errors.UnimplementedError:
            return [failure for entry in entries for failure in one(entry)]
        except OSError as error:
            return [(entry, error) for entry in entries]

    def delete_all(entries: list[Entry]) -> None:
        if "remove_batch" in store.offers and "list_tree" in store.offers:
            starts = range(0, len(entries), _BATCH)
            results = store.map(batch, (entries[i : i + _BATCH] for i in starts))
        else:
            results = store.map(one, entries)
        for failures in results:
            for entry, error in failures:
                failed.append((entry, errors.convert(error, operation, top.child(entry.name).uri)))
                parent = entry.name
                while parent and (parent := parent.rpartition("/")[0]) not in kept:
                    kept.add(parent)
                kept.add("")

    def depth(entry: Entry) -> int:
        return 0 if fs.implicit_parents else -entry.name.count("/")

    directories = sorted((e for e in found if e.is_directory and not e.is_link), key=depth)
    with changing(top, operation):
        delete_all([e for e in found if e.is_link or not e.is_directory])
        for _, level in groupby(directories, depth):
            delete_all([entry for entry in level if entry.name not in kept])
        if not kept:
            if top.is_root or "directories" not in store.offers:
                return
            try:
                return fs.remove_dir(top.path)
            except ABSENT:
                return
            except OSError as error:
                problems = [errors.convert(error, operation, top.uri)]
    files = [top.child(e.name).uri for e, _ in failed if e.is_link or not e.is_directory]
    kept.update(e.name for e, _ in failed if e.is_directory and not e.is_link)
    dirs = [top.child(name).uri if name else top.uri for name in sorted(kept | {""})]
    first = problems[0] if problems else failed[0][1]
    shown = ", ".join(map(errors.redact, (files + dirs)[:5]))
    summary = top.error(
        type(first),
        operation,
        f"{len(files)} files and {len(dirs)} directories are left ({shown}): {first.reason}",
    )
    summary.undeleted_files, summary.undeleted_dirs = files, dirs
    raise summary from first
