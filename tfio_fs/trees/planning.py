"""Deciding what a copy or a move will do, and refusing it before anything is written."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from tfio_fs import errors
from tfio_fs.access.location import Location, Store
from tfio_fs.filesystem import Entry, FileStat
from tfio_fs.logic import uri as uris
from tfio_fs.trees import changes, listing

#: What to do about a file that is in the way.
Existing: TypeAlias = Literal["replace", "refuse", "skip"]


def slower_store(source: Location, target: Location) -> Store:
    """The one whose `map` to use: work is parallel if either side is remote."""
    return source.store if source.store.remote else target.store


def real(location: Location) -> str:
    """Its one spelling, with a final slash, so that `startswith` compares whole names."""
    return location.store.fs.real_path(location.path).rstrip("/") + "/"


def shares_store(one: Location, other: Location) -> bool:
    if one.store.plugin is other.store.plugin:
        return True
    identity = one.store.plugin.store_id(one.path)
    return identity is not None and identity == other.store.plugin.store_id(other.path)


def is_within(inner: Location, outer: Location) -> bool:
    return shares_store(inner, outer) and real(inner).startswith(real(outer))


def is_same(one: Location, other: Location) -> bool:
    return shares_store(one, other) and real(one) == real(other)


class File:
    """One file to copy. `stat` is the source's, if it is known, and later the version copied."""

    __slots__ = ("is_link", "is_new", "is_unseen", "source", "stat", "target", "written")

    def __init__(self, source: Location, target: Location, stat: FileStat | None = None) -> None:
        self.source, self.target, self.stat = source, target, stat
        #: The link itself is moved, wherever it leads.
        self.is_link = False
        #: The target was seen not to exist.
        self.is_new = False
        #: The store will check the source as it copies it.
        self.is_unseen = False
        #: The copy's stat, if the store gave it.
        self.written: FileStat | None = None

    def stat_source(self, operation: str) -> None:
        if self.is_link:
            self.stat = FileStat()
        elif self.stat is None:
            self.stat = self.source.stat_file(operation)


class Tree:
    """One directory to copy. `survey` finds what is in it."""

    def __init__(self, source: Location, target: Location) -> None:
        self.source, self.target = source, target
        self.target_exists = self.is_empty = False
        self.files: list[File] = []
        #: By relative path, outermost first, each with whether anything is in it.
        self.directories: dict[str, bool] = {}

    def check_move(self, existing: Existing) -> bool:
        """False if there is nothing to do."""
        source, target = self.source, self.target
        if old := target.stat_if_allowed("move"):
            if existing == "refuse":
                raise target.error(errors.AlreadyExistsError, "move", "already exists")
            if existing == "skip" or is_same(source, target):
                return False
        with errors.reporting("move", target.uri):
            if source.is_root or is_within(target, source):
                raise errors.InvalidArgumentError("cannot move a root, or into itself")
            if old is None:
                target.check_parent("move")
            elif not old.is_directory:
                raise errors.NotDirectoryError("is a file")
            elif not changes.is_empty(target):
                raise errors.FailedPreconditionError("the directory is not empty")
        return True

    def survey(self, operation: str, existing: Existing, keep_links: bool) -> None:
        source, target = self.source, self.target
        found, present = self._list_both(operation, keep_links)
        check_names(source, target, found, operation, keep_links)
        layout, self.is_empty = listing.group(found), not found
        self.directories = {path[:-1]: bool(layout[path]) for path in sorted(layout) if path}
        if is_within(source, target) and real(source)[len(real(target)) :] in layout:
            raise target.error(
                errors.InvalidArgumentError, operation, "would write into the source"
            )
        files = {entry.name: entry for entry in found if not entry.is_directory}
        check_file_and_directory(source, target, files.keys() & self.directories.keys(), operation)
        if existing == "skip":  # nothing is written there, so it does not matter where a link leads
            for entry in present:
                if entry.is_link:
                    files.pop(entry.name, None)
        for name in self._files_in_the_way(present, files, operation):
            if existing == "refuse":
                raise target.child(name).error(
                    errors.AlreadyExistsError, operation, "already exists"
                )
            if existing == "skip":
                del files[name]

        def planned(entry: Entry) -> File:
            file = File(source.child(entry.name), target.child(entry.name), entry.stat)
            file.is_link = keep_links and entry.is_link
            file.stat_source(operation)
            return file

        each = map if all(entry.stat for entry in files.values()) else source.store.map
        self.files = list(each(planned, files.values()))

    def _list_both(self, operation: str, keep_links: bool) -> tuple[list[Entry], list[Entry]]:
        """All that is in the source, and in the target."""
        source, target = self.source, self.target
        target.require("write", operation)
        if is_within(target, source):
            raise target.error(errors.InvalidArgumentError, operation, "is inside the source")

        def in_source() -> list[Entry]:
            found = listing.everything(source, follow_links=not keep_links)
            if not found:
                listing.check_directory(source, operation)
            for entry in found:
                if keep_links and entry.is_link:
                    entry.is_directory = False
            return found

        def in_target() -> list[Entry]:
            with errors.ignoring(*errors.ABSENT), target.store.namespace.ignoring_denial():
                return listing.everything(target) if "list" in target.store.offers else []
            return []

        found, present, old = slower_store(source, target).together(
            in_source, in_target, lambda: target.stat_if_allowed(operation)
        )
        if old and not old.is_directory:
            raise target.error(errors.NotDirectoryError, operation, "is a file")
        self.target_exists = old is not None
        return found, present

    def _files_in_the_way(
        self, present: list[Entry], files: dict[str, Entry], operation: str
    ) -> list[str]:
        """Refuse what is of the wrong kind, and name the files that would be replaced."""
        implied = {path[:-1] for path in listing.group(present)} & files.keys()
        replaced = []
        for entry in present + [Entry(name, True) for name in implied]:
            if entry.name in files or entry.name in self.directories:
                check_kind(self.target, entry, entry.name in files, operation)
                if not entry.is_directory:
                    replaced.append(entry.name)
        return replaced


def check_kind(target: Location, present: Entry, file_comes: bool, operation: str) -> None:
    """Refuse to put a file, or else a directory, where the target has another kind of thing."""
    cls: type[errors.OpError]
    if present.is_link:
        cls, reason = errors.FailedPreconditionError, "is a link, which may lead out of the tree"
    elif present.is_special:
        cls, reason = errors.FailedPreconditionError, "is a pipe or a device"
    elif present.is_directory and file_comes:
        cls, reason = errors.IsDirectoryError, "is a directory, where the source has a file"
    elif not (present.is_directory or file_comes):
        cls, reason = errors.NotDirectoryError, "is a file, where the source has a directory"
    else:
        return
    if operation == "sync":
        reason += "; it is replaced only when deleting, and if nothing in it is excluded"
    raise target.child(present.name).error(cls, operation, reason)


def check_file_and_directory(
    source: Location, target: Location, names: Iterable[str], operation: str
) -> None:
    """Refuse `names`, which are a file's and a directory's at once, unless the target is flat."""
    if target.store.namespace.needs_directories:
        for name in names:
            reason = "is both a file and a directory, which the target cannot hold"
            raise source.child(name).error(errors.FailedPreconditionError, operation, reason)


def check_names(
    source: Location, target: Location, found: list[Entry], operation: str, keep_links: bool
) -> None:
    for entry in found:
        if not uris.is_plain(entry.name):
            reason = "this key is not a clean path, so it has no safe place in a copy of the tree"
            raise source.child(entry.name).error(errors.InvalidArgumentError, operation, reason)
        is_kept_link = entry.is_link and keep_links
        may_loop = entry.is_link and entry.is_directory
        if not is_kept_link and (entry.is_special or (may_loop and _loops(source, entry.name))):
            reason = "is a pipe, a device, or a link to a directory that holds it"
            raise source.child(entry.name).error(errors.FailedPreconditionError, operation, reason)
        child = target.child(entry.name)
        with errors.reporting(operation, child.uri):
            target.store.plugin.check_name(child.path)


def _loops(top: Location, link: str) -> bool:
    """Whether it leads to a directory that holds any of those on the way to it."""
    leads_to, names = real(top.child(link)), link.split("/")
    on_the_way = [top, *(top.child("/".join(names[:depth])) for depth in range(1, len(names)))]
    return any(real(directory).startswith(leads_to) for directory in on_the_way)


def _place(location: Location) -> tuple[int, str]:
    return id(location.store.plugin), real(location)


def check_clashes(files: Sequence[File], operation: str) -> None:
    """No file may be written twice, or replaced while it is still to be read."""
    if len(files) > 1:
        taken = {_place(file.source) for file in files}
        for file in files:
            if (place := _place(file.target)) in taken:
                reason = f"{errors.redact(file.source.uri)} would replace another of these files"
                raise file.target.error(errors.InvalidArgumentError, operation, reason)
            taken.add(place)


def check_moved_trees(steps: Sequence[File | Tree], operation: str) -> None:
    """A tree is moved to an empty directory, so nothing else may be moved there too."""
    trees = {_place(step.target): step for step in steps if isinstance(step, Tree)}
    if not trees:
        return
    for step in steps:
        store, path = _place(step.target)
        while path:
            if trees.get((store, path), step) is not step:
                reason = f"{errors.redact(step.source.uri)} would go where another tree is moved"
                raise step.target.error(errors.InvalidArgumentError, operation, reason)
            path = path[: path.rfind("/", 0, -1) + 1]
