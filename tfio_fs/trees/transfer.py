"""Every copy and move: check it all, rename what can be, copy the rest, and only then delete."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tfio_fs import errors
from tfio_fs.access.location import Location, changing
from tfio_fs.filesystem import NO_OPTIONS, FileStat, Options, essentials
from tfio_fs.logic import uri as uris
from tfio_fs.trees import changes, listing
from tfio_fs.trees.copying import FileProgress, copy_attributes, copy_file, each_file
from tfio_fs.trees.planning import (
    Existing,
    File,
    Tree,
    check_clashes,
    check_moved_trees,
    is_same,
    shares_store,
    slower_store,
)

_WIND_DOWN_SECONDS = 1.0

#: A source, its target, and the source's stat if the caller has it, which saves a look.
Pair: TypeAlias = tuple[Location, Location, FileStat | None]
#: Told of each (source, target, size) that will be copied, before any is.
Planned: TypeAlias = Callable[[Iterable[tuple[str, str, int]]], object]


class Transfer(NamedTuple):
    """How to copy or move. `operation` names it in errors."""

    operation: str
    existing: Existing = "replace"
    moves: bool = False
    options: Options = NO_OPTIONS
    planned: Planned | None = None
    progress: FileProgress | None = None

    def many(self, pairs: Sequence[Pair]) -> None:
        """Files and trees."""
        if pairs:
            source, target, _ = pairs[0]
            store = slower_store(source, target)
            self._run(list(store.map(lambda pair: self._file_or_tree(*pair), pairs)))

    def file(self, source: Location, target: Location) -> None:
        self._run([self._checked_file(source, target, None)])

    def tree(self, source: Location, target: Location) -> None:
        self._run([Tree(source, target)])

    # Checking

    def _file_or_tree(
        self, source: Location, target: Location, stat: FileStat | None
    ) -> File | Tree | None:
        if self.moves:
            source.require("write", self.operation)
            if not uris.names_directory(source.uri) and source.is_link(self.operation):
                return self._checked_file(source, target, None)
        stat = stat or source.stat(self.operation)
        if not stat.is_directory and uris.names_directory(source.uri) and self.moves:
            listing.check_directory(source, self.operation)  # a flat store may hold both
        elif not stat.is_directory:
            return self._checked_file(source, target, stat, as_plain_write=not self.moves)
        self._check_options_apply(source, target)
        tree = Tree(source, target)
        return tree if not self.moves or tree.check_move(self.existing) else None

    def _check_options_apply(self, source: Location, target: Location) -> None:
        if self.moves and self.options != NO_OPTIONS and is_same(source, target):
            reason = "a move onto itself cannot change the type or metadata; copy it instead"
            raise source.error(errors.InvalidArgumentError, self.operation, reason)

    def _checked_file(
        self,
        source: Location,
        target: Location,
        stat: FileStat | None,
        as_plain_write: bool = False,
    ) -> File | None:
        """None if there is nothing to do. A plain write does not look at a flat store first."""
        operation = self.operation
        if uris.names_directory(target.uri):
            if not uris.is_plain(source.name):
                raise source.error(errors.IsDirectoryError, operation, "is not a file's name")
            target = target.child(source.name)
        self._check_options_apply(source, target)
        file = File(source, target, stat)
        if self.moves:
            source.require("write", operation)
            source.require_file_name(operation)
            file.is_link = source.is_link(operation)  # it may lead to a directory, or nowhere
        target.require("write", operation)

        def check_target() -> FileStat | None:
            namespace = target.store.namespace
            may_swap = file.is_link and self.existing == "replace" and source.os_path
            if may_swap and target.os_path and target.is_link(operation):
                return None  # one link replaces another, wherever that leads
            if self.moves or self.existing != "replace":
                with namespace.ignoring_denial():
                    old = target.stat_or_none(operation, file_likely=False)
                    file.is_new = old is None
                    return target.check_found(old, operation, replace=self.existing != "refuse")
                return None
            (namespace.check_write if as_plain_write else namespace.check_copy_target)(target)
            return None

        if self.moves or (shares_store(source, target) and not self._copies_unseen(source, target)):
            _, old = target.store.together(lambda: file.stat_source(operation), check_target)
            changes_it = source.version_id or self.options != NO_OPTIONS
            if not (self.moves or changes_it) and is_same(source, target):
                return None
        else:  # opening the source will check it
            try:
                old = check_target()
            except errors.OpError:
                file.stat_source(operation)  # the source's fault comes first
                raise
            file.is_unseen = stat is None and self._copies_unseen(source, target)
        looks_same = old and old.version and file.stat and essentials(old) == essentials(file.stat)
        if self.moves and looks_same and source.path == target.path and not is_same(source, target):
            reason = "the target looks like the same file under another scheme"
            raise source.error(errors.FailedPreconditionError, operation, reason)
        return None if old and self.existing == "skip" else file

    def _copies_unseen(self, source: Location, target: Location) -> bool:
        """Whether the store checks the source itself, and this copy asks for nothing more."""
        if not source.store.plugin.copies_unseen:
            return False
        return self == Transfer(self.operation) and not is_same(source, target)

    # Doing

    def _run(self, checked: Iterable[File | Tree | None]) -> None:
        steps = [step for step in checked if step]
        for step in steps:
            with errors.reporting(self.operation, step.target.uri):
                if not step.target.uri:
                    raise errors.NotFoundError("the target's name is empty")
                step.target.store.options_keyword(self.options, "write")
        check_clashes([step for step in steps if isinstance(step, File)], self.operation)
        if self.moves and len(steps) > 1:
            check_moved_trees(steps, self.operation)
        if self.moves:
            steps = [step for step in steps if not self._renamed(step)]
        files = [step for step in steps if isinstance(step, File)]
        trees = [step for step in steps if isinstance(step, Tree)]
        for tree in trees:
            both_local = bool(tree.source.os_path and tree.target.os_path)
            tree.survey(self.operation, self.existing, keep_links=self.moves and both_local)
        if trees and len(steps) > 1:
            check_clashes(files + [file for tree in trees for file in tree.files], self.operation)
        self.copy(files, trees)
        if self.moves:
            each_file(self._delete_file, files)
            for tree in trees:
                self._delete_tree(tree)

    def copy(self, files: list[File], trees: Sequence[Tree]) -> None:
        in_trees = [file for tree in trees for file in tree.files]
        if self.planned:
            every = files + in_trees
            self.planned(
                [(f.source.uri, f.target.uri, f.stat.size if f.stat else 0) for f in every]
            )
        for tree in trees:
            self.make_directories(tree, imitate_top=True)
        self.copy_files(files, in_tree=False)
        self.copy_files(in_trees, in_tree=True)
        for tree in trees:
            for source, target in reversed(_local_directories(tree, with_top=True)):
                with errors.reporting(self.operation, target):
                    copy_attributes(source, target)

    def copy_files(
        self, files: list[File], in_tree: bool, then: Callable[[File], object] | None = None
    ) -> None:
        skipped = [errors.AlreadyExistsError] if self.existing == "skip" and not self.moves else []
        under_way: set[File] = set()

        def one(file: File) -> None:
            source, store = file.source, file.target.store
            preserve = self.moves or (in_tree and source.os_path is not None)
            # An exclusive copy within an object store takes several requests. For the files of a
            # tree, the check by its listing has to do.
            checked = in_tree and store.remote and source.store.plugin is store.plugin
            exclusive = self.existing != "replace" and not checked
            try:
                under_way.add(file)
                with errors.ignoring(*skipped), errors.reporting(self.operation, file.target.uri):
                    copy_file(file, exclusive, self.options, self.progress, preserve)
                    if then:
                        then(file)
            finally:
                under_way.discard(file)

        try:
            each_file(one, files)
        finally:
            # After Ctrl-C the program may exit at once, which would strand their staged files.
            end = time.monotonic() + _WIND_DOWN_SECONDS
            while under_way and time.monotonic() < end:
                time.sleep(0.005)

    def make_directories(self, tree: Tree, imitate_top: bool) -> None:
        store = tree.target.store
        if "directories" not in store.offers:
            return
        needed = store.namespace.needs_directories
        if not tree.target_exists and (needed or tree.is_empty):
            changes.makedirs(tree.target)
        # In a flat store, only an empty directory needs a marker.
        names = [name for name, is_filled in tree.directories.items() if needed or not is_filled]
        each = map if needed else store.map
        list(each(lambda name: changes.make_dir(tree.target.child(name), self.operation), names))
        # Now, so that no one can look into the copy of a private directory while it fills.
        for source, target in _local_directories(tree, imitate_top):
            with errors.reporting(self.operation, target), errors.ignoring(PermissionError):
                os.chmod(target, os.stat(source).st_mode | 0o700)

    def _renamed(self, step: File | Tree) -> bool:
        """Whether it is where it should be, with no copy."""
        source, target = step.source, step.target
        options = source.store.with_supported(
            self.options, "rename", exclusive=self.existing != "replace"
        )
        # A rename that cannot refuse would replace a file that has appeared since the check.
        may_replace = self.existing == "replace" or not isinstance(step, File) or step.is_link
        usable = "rename" in source.store.offers and (may_replace or options.exclusive)
        if source.store.plugin is target.store.plugin and usable and self.options == NO_OPTIONS:
            with (
                errors.ignoring(errors.UnimplementedError),
                changing(target, self.operation),
                changing(source, self.operation),
            ):
                keyword = source.store.options_keyword(options, "rename")
                if isinstance(step, Tree):
                    source.store.versions.forget_on_disk(source, _names_below(source))
                source.store.fs.rename(source.path, target.path, **keyword)
                return True
        if isinstance(step, File) and step.is_link:
            if source.os_path and target.os_path:
                return False
            # Only a local link can be made again. Otherwise, copy the file that it leads to.
            step.is_link, step.stat = False, source.stat_file(self.operation)
        return is_same(source, target)

    def _check_unchanged(
        self, source: Location, copied: FileStat | None, now: FileStat | None
    ) -> None:
        """Deleting the source must not lose a write that came after the copy."""
        if now and not (copied and now.same_version(copied)):
            reason = "it changed while it was being copied, so it was not deleted"
            raise source.error(errors.AbortedError, self.operation, reason)

    def _delete_file(self, file: File) -> None:
        source, target = file.source, file.target
        if not file.is_link:
            self._check_unchanged(source, file.stat, source.stat_or_none(self.operation))
        try:
            with changing(source, self.operation):
                source.store.fs.remove(source.path)
        except errors.PermissionDeniedError:  # only then is the source sure to be there still
            if file.is_new:
                with errors.ignoring(OSError), changing(target, self.operation):
                    target.store.fs.remove(target.path)
            raise

    def _delete_tree(self, tree: Tree) -> None:
        copied = {file.source.path: file.stat for file in tree.files}
        found = listing.everything(tree.source)
        for entry in found:
            if not entry.is_directory and not entry.is_link:
                child = tree.source.child(entry.name)
                now = entry.stat or child.stat_or_none(self.operation)
                self._check_unchanged(child, copied.get(child.path), now)
        changes.remove_entries(tree.source, found, self.operation)


def _names_below(top: Location) -> Iterator[str]:
    """Nothing is listed unless this is iterated."""
    yield from (entry.name for entry in listing.everything(top))


def _local_directories(tree: Tree, with_top: bool) -> list[tuple[str, str]]:
    """Each directory's path in the source and in the target, if both are on this machine."""
    source, target = tree.source.os_path, tree.target.os_path
    if not (source and target):
        return []
    names = ["", *tree.directories] if with_top else tree.directories
    return [(f"{source}/{name}", f"{target}/{name}") for name in names]
