"""A file or a tree as a local path, for code that cannot take a file object."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.filesystem import FileStat
from tfio_fs.logic import uri as uris
from tfio_fs.trees import listing
from tfio_fs.trees.planning import Existing, File, Tree
from tfio_fs.trees.transfer import Pair, Transfer

#: Gives the Location of a path on this machine.
OnDisk: TypeAlias = Callable[[str], Location]

_OPERATION = "local_path"


def _name(location: Location) -> str:
    return location.name if uris.is_plain(location.name) else "data"


@contextlib.contextmanager
def for_reading(location: Location, on_disk: OnDisk) -> Iterator[str]:
    ask = partial(location.stat, _OPERATION)
    stat = location.remembered_stat("stat", ask) if location.is_immutable else ask()
    if path := location.os_path:
        yield os.path.abspath(path)
        return
    files = _files(location, stat)
    disk, name = location.store.disk, _name(location)
    identity = location.store.plugin.store_id(location.path)

    def is_whole(folder: str) -> bool:
        with errors.ignoring(*errors.ABSENT):
            sizes = [os.stat(f"{folder}/{name}{below}").st_size for below in files]
            return os.path.exists(f"{folder}/{name}") and sizes == [s.size for s in files.values()]
        return False

    def fill(folder: str) -> None:
        _download(location, stat, files, on_disk(f"{folder}/{name}"))

    held = None
    if disk and identity and all(each.version for each in files.values()):
        versions = {below: (each.version, each.size) for below, each in files.items()}
        key = json.dumps([identity, location.path, versions], sort_keys=True)
        with errors.ignoring(OSError):  # as for blocks, a cache that cannot be used is a miss
            held = disk.hold(key, [each.size for each in files.values()])
    if disk and held:
        try:
            with errors.reporting(_OPERATION, location.uri):
                held.ensure(is_whole, fill)
            yield f"{held.path}/{name}"
        finally:
            disk.release(held)
        return
    process, folder = os.getpid(), tempfile.mkdtemp(prefix="tfio-")
    try:
        fill(folder)
        yield f"{folder}/{name}"
    finally:
        if os.getpid() == process:
            shutil.rmtree(folder, ignore_errors=True)


def _files(location: Location, stat: FileStat) -> dict[str, FileStat]:
    """The stat of each file, by what follows the location's name: `/a/b`, or "" for itself."""
    if not stat.is_directory:
        return {"": stat}
    found = listing.scan(location, recursive=True, prefix="")
    skip = len(location.child_prefix) - 1
    return {uri[skip:]: each for uri, each in found if not each.is_directory}


def _download(
    source: Location, stat: FileStat, files: dict[str, FileStat], target: Location
) -> None:
    source = source.with_own_store()
    source.store.disk = None  # or it would be on the disk twice
    if stat.is_directory:
        tree = Tree(source, target)
        tree.survey(_OPERATION, "replace", keep_links=False)
        Transfer(_OPERATION).copy([], [tree])
        copies = tree.files
    else:
        copies = [File(source, target, stat)]
        Transfer(_OPERATION).copy(copies, [])
    done = {file.target.path[len(target.path) :]: file for file in copies}
    for below in done.keys() | files.keys():
        copied = below in done and below in files and done[below].stat
        if not (copied and copied.same_version(files[below])):
            source.changed()  # so that the next try asks again, even if it is immutable
            raise source.error(errors.AbortedError, _OPERATION, "it changed during the download")
        os.chmod(target.path + below, 0o400)  # a change would be lost, or reach other readers


@contextlib.contextmanager
def for_writing(location: Location, on_disk: OnDisk, existing: Existing) -> Iterator[str]:
    """What is written beside the path, as when NumPy adds `.npy`, is published beside it too."""
    if not location.uri:
        raise location.error(errors.NotFoundError, _OPERATION, "the name is empty")
    location = location.anchored()
    location.require("write", _OPERATION)
    parent = location.parent()
    if existing == "refuse":
        location.check_target(_OPERATION, replace=False)
    location.check_parent(_OPERATION)
    beside = parent and parent.os_path  # so that a new file or tree needs only a rename
    if not (beside and os.access(beside, os.W_OK)):
        beside = None
    process, folder = os.getpid(), tempfile.mkdtemp(".tmp", ".tfio-", beside)
    path = f"{folder}/{_name(location)}"
    try:
        if uris.names_directory(location.uri):
            os.mkdir(path)
        yield path
    except BaseException:
        if os.getpid() == process:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    if os.getpid() == process:
        _publish(folder, location, on_disk, existing)


def _publish(folder: str, location: Location, on_disk: OnDisk, existing: Existing) -> None:
    names, parent = os.listdir(folder), location.parent()
    try:
        if not names:
            reason = "nothing was written at the path, so nothing was published"
            raise location.error(errors.FailedPreconditionError, _OPERATION, reason)
        if location.os_path:
            _make_links_relative(folder)
        moves: list[Pair] = []
        copies: list[Pair] = []
        for name in names:
            target = location
            if parent and name != _name(location):
                uri = location.uri.rstrip("/").removesuffix(location.name) + name
                target = Location(location.store, parent.child(name).path, uri)
            for staged, to, is_moved in _steps(f"{folder}/{name}", target, existing):
                (moves if is_moved else copies).append((on_disk(staged), to, None))
        Transfer(_OPERATION, existing).many(copies)
        Transfer(_OPERATION, existing, moves=True).many(moves)
    except BaseException as error:
        if names and isinstance(error, OSError):
            error.add_note(f"What was written is kept in {folder}")
            raise
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def _steps(
    staged: str, target: Location, existing: Existing, is_top: bool = True
) -> Iterator[tuple[str, Location, bool]]:
    """Each (source, target, whether to move it) that publishes `staged`.

    A local directory that exists is filled name by name, as if the program had written there: it
    and its files keep their rights, a new file inherits its group and ACL, and a link stays one.
    """
    path, is_directory = target.os_path, os.path.isdir(staged)
    if path is None:
        yield staged, target, False
    elif os.path.islink(staged) or not os.path.lexists(path):
        yield staged, target, is_top or is_directory or os.path.islink(staged)
    elif is_directory and os.path.isdir(path) and existing == "replace":
        for name in os.listdir(staged):
            yield from _steps(f"{staged}/{name}", target.child(name), existing, is_top=False)
    else:
        yield staged, target, False


def _make_links_relative(folder: str) -> None:
    """Those that lead into `folder`, which is about to go."""
    for top, directories, files in os.walk(folder):
        for link in (f"{top}/{name}" for name in directories + files):
            if os.path.islink(link) and (leads_to := os.readlink(link)).startswith(f"{folder}/"):
                os.unlink(link)
                os.symlink(os.path.relpath(leads_to, top), link)
