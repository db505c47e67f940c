"""Making directories, and removing files and trees."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from tfio_fs import errors
from tfio_fs.access.location import Location, changing
from tfio_fs.errors import ABSENT, OpError
from tfio_fs.filesystem import Entry, FileStat
from tfio_fs.logic import uri as uris
from tfio_fs.objectstore import result_or_denial
from tfio_fs.trees import listing

_BATCH = 1000
_BATCHES_AT_ONCE = 8  # S3 allows 3,500 deletes a second under one prefix


def make_dir(location: Location, operation: str) -> None:
    """With no checks, and no error if someone else has just made it."""
    with changing(location, operation):
        if location.is_root:
            raise errors.NotFoundError("the bucket does not exist, and is never created here")
        try:
            location.store.fs.make_dir(location.path)
        except FileExistsError:
            found = location.stat_or_none(operation)
            if operation == "mkdir" or not (found and found.is_directory):
                raise


def mkdir(location: Location) -> None:
    location.require("directories", "mkdir")
    with errors.reporting("mkdir", location.uri):
        location.store.namespace.check_new_directory(location)
    make_dir(location, "mkdir")


def makedirs(location: Location) -> None:
    location.require("directories", "makedirs")
    namespace = location.store.namespace

    def make(directory: Location) -> None:
        if directory is location:
            return make_dir(directory, "makedirs")
        with namespace.ignoring_denial():  # rights may begin deeper than this parent
            make_dir(directory, "makedirs")

    with errors.reporting("makedirs", location.uri):
        missing = namespace.missing_directories(location)
    list((map if namespace.needs_directories else location.store.map)(make, missing))


def remove(location: Location) -> None:
    location.require("write", "remove")
    location.require_file_name("remove")
    if not location.is_link("remove"):
        with location.store.namespace.ignoring_denial():  # the user may delete, but not look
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


def rmtree(top: Location) -> None:
    unlisted: list[OpError] = []
    try:
        top.require("write", "rmtree")
        is_file, found = _survey(top, unlisted)
    except OpError as error:
        error.undeleted_dirs = [top.uri]
        raise
    if is_file:
        try:
            with changing(top, "rmtree"):
                top.store.fs.remove(top.path)
        except OpError as error:
            error.undeleted_files = [top.uri]
            raise
        if not found and not top.store.namespace.needs_directories:
            # MinIO hides the keys below a file until it has gone.
            with (
                top.store.namespace.ignoring_denial(),
                errors.ignoring(*ABSENT, NotImplementedError),
            ):
                found = listing.everything(top) or None
    if found is not None:
        remove_entries(top, found, "rmtree", unlisted)


def _survey(top: Location, unlisted: list[OpError]) -> tuple[bool, list[Entry] | None]:
    """Whether there is a file to delete, and what is in the directory if there is one."""
    namespace, only_directory = top.store.namespace, uris.names_directory(top.uri)
    if top.is_link("rmtree"):
        if only_directory:
            reason = "is a link; to remove the link, leave out the final slash"
            raise top.error(errors.NotDirectoryError, "rmtree", reason)
        return True, None
    if not top.path.startswith("/") and top.path.rpartition("/")[2] in (".", ".."):
        raise top.error(errors.InvalidArgumentError, "rmtree", "name it other than by dots")
    if top.path == "/" and top.store.plugin.buckets:
        raise top.error(errors.InvalidArgumentError, "rmtree", "name one bucket")
    if not namespace.needs_directories:  # it can be both
        file, found = top.store.together(
            lambda: result_or_denial(lambda: namespace.find_file(top)),
            lambda: result_or_denial(lambda: listing.whole_tree(top)),
        )
        if isinstance(found, list) and found:
            return isinstance(file, FileStat) and not only_directory, found
    if only_directory:
        listing.check_directory(top, "rmtree")
    elif not top.stat("rmtree", file_likely=False).is_directory:
        return True, None
    top.require("list", "rmtree")
    return False, listing.everything(top, onerror=unlisted.append)


def _is_tree(entry: Entry) -> bool:
    return entry.is_directory and not entry.is_link


def _delete(top: Location, entries: Sequence[Entry]) -> Iterator[tuple[Entry, OSError]]:
    """Delete files and empty directories below `top`, and give those that stay, with why."""
    store, fs = top.store, top.store.fs

    def one(entry: Entry) -> list[tuple[Entry, OSError]]:
        try:
            if not _is_tree(entry):
                fs.remove(top.child(entry.name).path)
            elif "directories" in store.offers:
                fs.remove_dir(top.child(entry.name).path)
        except OSError as error:
            errors.raise_interruption(error)
            return [] if isinstance(error, ABSENT) else [(entry, error)]
        return []

    def batch(start: int) -> list[tuple[Entry, OSError]]:
        some = entries[start : start + _BATCH]
        try:
            return list(fs.remove_batch(top.path, some))
        except errors.UnimplementedError:
            return [failure for failures in store.map(one, some) for failure in failures]
        except OSError as error:
            errors.raise_interruption(error)
            return [(entry, error) for entry in some]

    if "remove_batch" in store.offers and "list_tree" in store.offers:
        results = store.map(batch, range(0, len(entries), _BATCH), _BATCHES_AT_ONCE)
    else:
        results = store.map(one, entries)
    try:
        yield from (failure for failures in results for failure in failures)
    finally:
        store.versions.forget_on_disk(top, (entry.name for entry in entries))


def delete_in_order(
    top: Location, found: Sequence[Entry], kept: set[str]
) -> Iterator[tuple[Entry, OSError]]:
    """Files, then directories from the deepest. Those that hold a failure are added to `kept`."""

    def turn(entry: Entry) -> float:
        if top.store.namespace.needs_directories and _is_tree(entry):
            return -entry.name.count("/")
        return -math.inf  # files, and a flat store's markers, all go at once

    for _, entries in groupby(sorted(found, key=turn), turn):
        for entry, error in _delete(top, [e for e in entries if not (e.name and e.name in kept)]):
            parent = entry.name
            while parent and (parent := parent.rpartition("/")[0]) not in kept:
                kept.add(parent)
            kept.add("")
            yield entry, error


def remove_many(locations: Sequence[Location]) -> None:
    """Files, in batches where the store has them. Carry on past failures, and ignore absence."""
    groups: dict[tuple[object, str], tuple[Location, list[Entry]]] = {}
    failed: list[tuple[str, OpError]] = []
    for location in locations:
        location.require("write", "remove")
        location.require_file_name("remove")
    for location in locations:
        if location.store.namespace.needs_directories or location.is_root:
            try:
                with errors.ignoring(FileNotFoundError):
                    remove(location)
            except OpError as error:
                failed.append((location.uri, error))
            continue
        top = f"/{uris.split_bucket(location.path)[0]}" if location.store.plugin.buckets else "/"
        root = Location(location.store, top, f"{uris.split(location.uri)[0]}:/{top}")
        name = location.path[len(top) :].removeprefix("/")
        groups.setdefault((location.store, top), (root, []))[1].append(Entry(name))
    for root, entries in groups.values():
        with changing(root, "remove"):
            for entry, why in _delete(root, entries):
                uri = root.child(entry.name).uri
                failed.append((uri, errors.convert(why, "remove", uri)))
    if failed:
        first = failed[0][1]
        first.undeleted_files = [uri for uri, _ in failed]
        if len(failed) > 1:
            first.reason += f" (and {len(failed) - 1} more files are left)"
        raise first


def remove_entries(
    top: Location, found: Sequence[Entry], operation: str, problems: Sequence[OpError] = ()
) -> None:
    """Delete what `listing.everything(top)` gave, then `top`. Carry on past failures."""
    failed: list[tuple[Entry, OpError]] = []
    kept = {""} if problems else set()  # directories that hold something undeleted

    with changing(top, operation):
        for entry, error in delete_in_order(top, found, kept):
            failed.append((entry, errors.convert(error, operation, top.child(entry.name).uri)))
        if not kept:
            try:
                with errors.ignoring(*ABSENT):
                    if not top.is_root and "directories" in top.store.offers:
                        top.store.fs.remove_dir(top.path)
                return
            except OSError as error:
                problems = [errors.convert(error, operation, top.uri)]
    files = [top.child(e.name).uri for e, _ in failed if not _is_tree(e)]
    kept.update(e.name for e, _ in failed if _is_tree(e))
    dirs = [top.child(name).uri if name else top.uri for name in sorted(kept | {""})]
    first = problems[0] if problems else failed[0][1]
    shown = ", ".join(map(errors.redact, (files + dirs)[:5]))
    reason = f"{len(files)} files and {len(dirs)} directories are left ({shown}): {first.reason}"
    summary = top.error(type(first), operation, reason)
    summary.undeleted_files, summary.undeleted_dirs = files, dirs
    raise summary from first
