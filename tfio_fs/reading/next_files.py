"""Fetching immutable files before they are opened, in the order of a listing."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable
from functools import partial

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.logic.prefetch.habits import HEAD
from tfio_fs.logic.prefetch.link import UNIT
from tfio_fs.logic.prefetch.sequence import Listing
from tfio_fs.reading import parquet
from tfio_fs.reading.cached import CachedReader
from tfio_fs.reading.sources import open_cached, open_trusted
from tfio_fs.runtime.pool import Task


def note_listing(top: Location, prefix: str, names: Iterable[str] = ()) -> Listing | None:
    """Remember the names that the user is given for what is below `top`, each with `prefix`."""
    if not (top.store.keeps_blocks and top.touches_immutable):
        return None
    (listing := Listing()).add(names)
    top.store.listings.appendleft((top, prefix, listing))
    return listing


def open_known(location: Location, whole: bool, from_start: bool = False) -> CachedReader | None:
    """`open_trusted`, once the files that follow are on their way, and `whole` or only in part."""
    if not location.is_immutable:
        return None
    store = location.store
    early = store.started.pop(location.path, None)
    _start_following(location, whole)
    if early:
        store.habits.next_files.earn(2 * early.cost)
        early.task.wait()
    return open_trusted(location, from_start)


class Started:
    """One file's fetch. Its `purpose` is the columns wanted, or else whether all of it is."""

    __slots__ = ("cost", "purpose", "task")

    def __init__(self, task: Task[None], cost: int, purpose: object) -> None:
        self.task, self.cost, self.purpose = task, cost, purpose


def _following(location: Location) -> tuple[list[Location], int]:
    most = max(1, location.store.pool.size * 2 // 3)
    for top, prefix, listing in list(location.store.listings):
        stem = top.child("").path
        name = prefix + location.path.removeprefix(stem)
        if location.path.startswith(stem) and (found := listing.after(name, most)):
            return [top.child(each.removeprefix(prefix)) for each in found[0]], found[1]
    return [], 0


def _start_following(location: Location, whole: bool) -> None:
    store, habits = location.store, location.store.habits
    following, streak = _following(location)
    if not following:
        return
    is_table = parquet.is_named_so(location) and not whole
    purpose = habits.tables.columns if is_table else whole
    this = store.versions.last(location)
    usual = this.size if this else habits.openings.last_size
    # One large file is enough to keep the link busy. Of the next, it is the head that is missed.
    room = min(store.link.window(math.inf), habits.room // 2)
    room = max(min(room, UNIT), room - usual if whole else room)
    for number, each in enumerate(following):
        if room <= 0 or not each.is_immutable:
            break
        started = store.started.get(each.path)
        if started is None or started.purpose != purpose:
            known = store.versions.last(each)
            size = known.size if known else usual
            if whole and number and size > room:  # the rest of it would be fetched too late
                break
            wanted = int(size * habits.tables.share) + HEAD // 4 if is_table else size
            cost = min(wanted if whole or is_table else HEAD, size, max(room, UNIT))
            if not habits.next_files.buys(cost, cost if number < streak - 1 else 0):
                break
            started = Started(
                Task(partial(_fetch, each, None if is_table else cost)), cost, purpose
            )
            store.started[each.path] = started
            store.pool.post(started.task, speculative=True)
        room -= started.cost
    for path in list(store.started)[: -4 * store.pool.size]:  # guesses that were never opened
        store.started.pop(path, None)


def _fetch(location: Location, count: int | None) -> None:
    """The first `count` bytes, or with None the columns that are being read of such files."""
    with errors.ignoring(*errors.FAILURES):  # the open will meet the fault itself
        reader = open_trusted(location)
        if reader is None:
            first = parquet.tail(location) if count is None else (0, min(UNIT, max(HEAD, count)))
            (reader := open_cached(location, first)).absorb_opening(wanted=True)
        with contextlib.closing(reader):
            if count is None:
                reader.prefetch_columns()
            else:
                reader.prefetch([(0, count)], here=True)
