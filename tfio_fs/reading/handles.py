"""Opening a handle, so that the requests which open it bring the first bytes too."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.filesystem import Reader
from tfio_fs.logic import ranges
from tfio_fs.logic.prefetch.link import UNIT
from tfio_fs.logic.ranges import Range
from tfio_fs.reading import next_files, parquet
from tfio_fs.reading.cached import CachedReader
from tfio_fs.reading.sources import is_held, open_cached, open_source, open_trusted

_MOST_EXPECTED = 4 * UNIT  # of one range, whose end may be far past the file's


def open_stream(location: Location) -> Reader:
    """For a file object, which will probably be read as the last ones were."""
    if not location.store.keeps_blocks:
        return _open_without_blocks(location, from_start=True)
    habits = location.store.habits
    reader = next_files.open_known(location, habits.openings.reads_through, from_start=True)
    if reader is None and parquet.is_named_so(location):
        reader = _open_with(location, "open", [parquet.tail(location)], from_start=True)
    elif reader is None:
        reader = open_at_start(location, "open", habits.openings.expected)
    if habits.openings.reads_through:
        reader.expect_scan()
    return reader


def open_at_start(location: Location, operation: str, count: int) -> CachedReader:
    """For a store that keeps blocks, with the first `count` bytes on their way."""
    spans = [(0, min(count, max(1, location.store.blocks.max_bytes // 8)))]
    several = count > UNIT and not is_held(location, 0)
    firsts = _requests(location, spans) if several else []
    firsts = firsts or [(0, min(UNIT, spans[0][1]))]  # also if another thread has just fetched it
    return _open_with(location, operation, firsts, from_start=True)


def open_for_ranges(location: Location, expected: Sequence[Range]) -> Reader:
    if not location.store.keeps_blocks:
        return _open_without_blocks(location, from_start=False)
    if reader := next_files.open_known(location, whole=False):
        return reader
    if not expected and parquet.is_named_so(location):
        return _open_with(location, "open", [parquet.tail(location)], from_start=False)
    spans = ranges.merge(expected, 2 * location.store.blocks.block_size)
    firsts = _requests(
        location, [(start, min(end, start + _MOST_EXPECTED)) for start, end in spans]
    )
    firsts = firsts or [(expected[0][0] if expected else 0, 1)]
    return _open_with(location, "open", firsts, from_start=False, wanted=bool(expected))


def _open_without_blocks(location: Location, from_start: bool) -> Reader:
    known = open_trusted(location, from_start) if location.store.immutable else None
    return known or open_source(location, "open", (0, 0), from_start=from_start)


def _requests(location: Location, spans: Sequence[Range]) -> list[tuple[int, int]]:
    """An (offset, n) for each request that can go out before the version is known."""
    store, found = location.store, []
    several = store.disk is None and "open_reader" in store.offers
    room = store.blocks.max_bytes // 4 if several else 0
    step = min(UNIT, max(1, store.blocks.max_bytes // 8))
    for span in spans:
        for start, end in ranges.split(*span, step):
            if not is_held(location, start):
                found.append((start, end - start))
                if (room := room - (end - start + 2 * store.blocks.block_size)) <= 0:
                    return found
    return found


def _open_with(
    location: Location,
    operation: str,
    firsts: Sequence[tuple[int, int]],
    *,
    from_start: bool,
    wanted: bool = False,
) -> CachedReader:
    """Blocks are keyed by version, so any of another version than the handle's go unused."""
    early = [location.store.pool.submit(partial(_warm, location, each)) for each in firsts[1:]]
    try:
        reader = open_source(location, operation, firsts[0], from_start=from_start)
        assert isinstance(reader, CachedReader)
        reader.absorb_opening(wanted)
    except BaseException:
        for task in early:
            task.cancel()
        raise
    for task, (offset, _) in zip(early, firsts[1:], strict=True):
        if offset < reader.stat.size:
            task.wait()
    return reader


def _warm(location: Location, first: tuple[int, int]) -> None:
    with errors.ignoring(*errors.FAILURES):  # then the handle asks again
        open_cached(location, first).absorb_opening(wanted=True)
