"""Deciding what a `sync` will do, and refusing it before anything is written."""

from __future__ import annotations

import time

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.filesystem import Entry
from tfio_fs.runtime.pool import sleep
from tfio_fs.trees.comparing import Judge, seconds_to_settle
from tfio_fs.trees.inventory import Row, Rows, Select, Source, Target, add_parents
from tfio_fs.trees.listing import batches
from tfio_fs.trees.planning import check_file_and_directory, check_kind, is_within, slower_store

_COMPARED_AT_ONCE = 8


class Differences:
    """Making one lists and compares the trees, and changes nothing."""

    def __init__(
        self, source: Location, target: Location, select: Select | None, delete: bool
    ) -> None:
        self.copies, self.deletions = Rows(), Rows()
        #: Files that were found equal by reading them, with both stats.
        self.verified = Rows()
        self.extra_directories: list[Entry] = []
        #: Where the target has something of the other kind, each with whether a file comes.
        self.blocked: dict[str, bool] = {}

        source.require("list", "sync")
        target.require("list", "sync")
        target.require("write", "sync")
        # Also as it is spelled, since the source may be reached by a link in the target.
        is_spelled_within = source.absolute().path.startswith(f"{target.absolute().path}/")
        is_spelled_within &= source.store is target.store
        if is_spelled_within or is_within(target, source) or is_within(source, target):
            raise target.error(errors.InvalidArgumentError, "sync", "overlaps the source")
        source.changed()  # a remembered listing would hide a change
        self.judge = Judge(source, target)
        in_source, in_target = Source(source, select), Target(target, select)
        slower_store(source, target).together(lambda: in_source.survey(target), in_target.survey)
        in_target.index()
        self.target_exists, self.target_files = in_target.exists, len(in_target.files)

        unsure, pause = self._match_files(in_source, in_target)
        self._settled_at = time.monotonic() + pause
        # An empty directory that only its keys imply would go with them.
        lasting = {entry.name for entry in in_target.made} if delete else in_target.directories
        #: Outermost first, each with whether anything will be in it.
        self.missing_directories = {
            name: is_filled
            for name, is_filled in sorted(in_source.wanted.items())
            if name not in (in_target.directories if is_filled else lasting)
        }
        self._check_places(in_source, in_target, delete)
        if unsure:
            self.let_times_settle()
            self._compare(unsure, source)

    def let_times_settle(self) -> None:
        """Call before reading any file. A change after that cannot keep the stat that was seen."""
        sleep(self._settled_at - time.monotonic())

    def _match_files(self, source: Source, target: Target) -> tuple[Rows, float]:
        """Gives the files that must be read to decide, and the seconds until any should be read."""
        unsure, pause = Rows(), 0.0
        for page in source.files.drain():
            names = [name for name, _ in page]
            check_file_and_directory(source.top, target.top, source.wanted.keys() & names, "sync")
            different: list[Row] = []
            undecided: list[Row] = []
            for (name, (original,)), copy in zip(page, target.take(names), strict=True):
                if name in target.others:
                    check_kind(target.top, target.others[name], True, "sync")
                if not copy and name in target.directories and name not in source.wanted:
                    self.blocked[name] = True
                if not copy:
                    different.append((name, [original]))
                elif (is_same := self.judge.is_same(name, original, copy)) is None:
                    undecided.append((name, [original, copy]))
                elif not is_same:
                    different.append((name, [original, copy]))
            for name, stats in different + undecided:
                for top, stat in zip((source.top, target.top), stats, strict=False):
                    pause = max(pause, seconds_to_settle(top, name, stat))
            self.copies.add(different)
            unsure.add(undecided)
        return unsure, pause

    def _check_places(self, source: Source, target: Target, delete: bool) -> None:
        """What is of the wrong kind is refused, unless it is to be deleted anyway."""
        for name in self.missing_directories:
            if name in target.others:
                check_kind(target.top, target.others[name], False, "sync")
            if name in target.files and name not in target.directories:
                self.blocked[name] = False
        kept = self._choose_deletions(source, target) if delete else {}
        for name, file_comes in self.blocked.items():
            stays = name in kept if file_comes else not target.chooses(name)
            if stays or not delete:
                check_kind(target.top, Entry(name, file_comes), file_comes, "sync")

    def _choose_deletions(self, source: Source, target: Target) -> dict[str, bool]:
        """Gives the directories that stay."""
        kept: dict[str, bool] = {}
        for name, is_filled in target.directories.items():
            if name in source.directories or not target.chooses(name, is_directory=True):
                add_parents(kept, f"{name}/")
            if is_filled and source.directories.get(name) is False:
                source.check_empty(name)
        for names in batches(list(target.files)):
            chosen = []
            for name in names:
                is_linked_tree = name in target.others and target.others[name].is_directory
                if target.chooses(name) and target.chooses(name, is_linked_tree):
                    chosen.append(name)
                else:
                    add_parents(kept, name)
            found = zip(chosen, target.take(chosen), strict=True)
            self.deletions.add([(name, [stat]) for name, stat in found if stat])
        self.extra_directories = [entry for entry in target.made if entry.name not in kept]
        return kept

    def _compare(self, unsure: Rows, source: Location) -> None:
        def with_verdict(row: Row) -> tuple[Row, bool]:
            return row, self.judge.compare(row[0], *row[1])

        verdicts = source.store.pool.map(with_verdict, unsure, _COMPARED_AT_ONCE)
        for page in batches(verdicts):
            self.verified.add([row for row, is_same in page if is_same])
            self.copies.add([row for row, is_same in page if not is_same])
