"""Reads at and across the ends of blocks and files."""

import contextlib
import time

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing.checks import Where, do, expect
from tfio_fs.testing.layouts import CHANGING, LARGE, SIZES, TREE
from tfio_fs.testing.marks import cached
from tfio_fs.testing.sites import kind

CACHES = {
    "cache_off": (False, {}),
    "cache_on": (True, {}),
    "tiny_blocks": (True, {"block_size": 16, "cache_bytes": 4096}),
    "tiny_cache": (True, {"block_size": 16, "cache_bytes": 32}),
}


def edges(size):
    """Every range between two points of interest."""
    points = sorted({p for p in (0, 1, 15, 16, 17, size - 1, size) if 0 <= p <= size})
    return [(start, end - start) for start in points for end in points if start < end]


@pytest.fixture(params=CACHES)
def cache(request, site):
    on, settings = CACHES[request.param]
    site.cache(on, **settings)


def test_read_gives_exactly_the_range(site):
    """FileSystem.read(path, offset, n) returns exactly those n bytes, as bytes."""
    for name, data in site.given(SIZES).items():
        for offset, n in edges(len(data)):
            expect(data[offset : offset + n], site.fs.read, site.path(name), offset, n)


def test_long_read_is_not_cut_short(site):
    """FileSystem.read returns all n bytes, however many calls the store needs to give them."""
    data = site.given(LARGE)["large"]
    for offset, n in [(0, len(data)), (1, len(data) - 2), (65535, 65538), (len(data) - 1, 1)]:
        expect(data[offset : offset + n], site.fs.read, site.path("large"), offset, n)


def test_stat_of_a_file_is_right_and_steady(site):
    """FileSystem.stat gives the size in bytes, and the same answer until the file changes."""
    typed = Where(
        "a FileStat with an int mtime_ns, and a version that is text or None",
        lambda stat: type(stat.mtime_ns) is int and isinstance(stat.version, str | None),
    )
    for name, data in site.given(SIZES).items():
        expect(f"a file of {len(data)} bytes", site.fs.stat, site.path(name), view=kind)
        first = expect(typed, site.fs.stat, site.path(name))
        expect(data, site.env.read_bytes, site.uri(name))
        expect(first, site.fs.stat, site.path(name))


def test_times_are_in_nanoseconds(site):
    """FileStat.mtime_ns counts nanoseconds since 1970, or is 0 where the store has no time."""
    site.given(TREE)
    year = 365 * 86400 * 10**9
    likely = Where(
        "0, or a time between 1971 and next year",
        lambda ns: ns == 0 or year < ns < time.time_ns() + year,
    )

    def time_of(stat):
        return stat.mtime_ns

    for name in ("top", "d"):
        expect(likely, site.fs.stat, site.path(name), view=time_of)
    if "list" in site.offers:
        listed = Where(likely.description, lambda found: all(map(likely.holds, found)))
        for recursive in (False, True):
            call = (site.env.scan, site.root, recursive)
            expect(listed, *call, view=lambda found: [time_of(stat) for _, stat in found])


def test_stat_of_the_rest(site):
    """FileSystem.stat knows every directory, and raises FileNotFoundError where nothing is."""
    site.given(TREE)
    for name in ("", "d", "d/e", "d/e/deep"):
        expect("a directory", site.fs.stat, site.path(name), view=kind)
    for name in ("x", "x/y", "d/x"):
        expect(Code.NOT_FOUND, site.fs.stat, site.path(name))


def test_ranges(site, cache):
    """Every range of an open file is that slice of its bytes."""
    for name, data in site.given(SIZES).items():
        ranges = [(0, 0), *reversed(edges(len(data))), (len(data), 0)]
        with do(site.env.open_random_access, site.uri(name)) as file:
            for offset, n in ranges:
                expect(data[offset : offset + n], file.read, offset, n)
            expect([data[at : at + n] for at, n in ranges], file.read_ranges, ranges)


def test_end_of_file(site, cache):
    """A read that passes the end is OUT_OF_RANGE with the bytes before it, and harms no other."""
    for name, data in site.given(SIZES).items():
        size = len(data)
        with do(site.env.open_random_access, site.uri(name)) as file:
            for offset, n in [(size + 16, 1), (size, 1), (size // 2, size + 1), (0, 2**60)]:
                error = expect(Code.OUT_OF_RANGE, file.read, offset, n)
                expect(data[offset:], getattr, error, "partial")
            expect(Code.INVALID_ARGUMENT, file.read, -1, 1)
            expect(data, file.read, 0, size)


def test_streams(site, cache):
    """A stream reads, seeks and ends like one of Python's own."""
    data = site.given(SIZES)["s48"]
    with do(site.env.open, site.uri("s48"), "rb") as file:
        expect(data[:17], file.read, 17)
        expect(43, file.seek, -5, 2)
        expect(data[43:], file.read, 100)
        expect(b"", file.read, 1)
        expect(15, file.seek, 15)
        expect(data[15:], file.read)


@cached
def test_large_file(site, cached):
    """A file of many blocks reads the same in ranges, into a buffer and whole."""
    site.cache(cached)
    data, block = site.given(LARGE)["large"], site.env.settings.block_size
    with do(site.env.open_random_access, site.uri("large")) as file:
        for offset, n in [(len(data) - 5, 5), (block - 1, 2), (5 * block, block), (7, 3 * block)]:
            expect(data[offset : offset + n], file.read, offset, n)
        buffer = bytearray(9 * block + 1)
        expect(data[3 : 3 + len(buffer)], file.read_into, 3, buffer, view=lambda _: bytes(buffer))
    expect(data, site.env.read_bytes, site.uri("large"))


def test_offsets_do_not_wrap(site):
    """No read at 4 GiB gives bytes from the file's start. See --largest-file."""
    # This passes the end, as the core never does, so any other outcome will do. Without a stream
    # to write it by, the store is not expected to hold so large a file.
    site.needs("open_upload")
    data, path = site.given(SIZES)["s48"], site.path("s48")
    site.fitting(2**32)

    def read_past_the_end(offset, n):
        with contextlib.suppress(Exception):
            return site.fs.read(path, offset, n)

    other = Where("anything but the bytes at 5", lambda found: found != data[5:25])
    expect(other, read_past_the_end, 2**32 + 5, 20)


def test_file_of_over_4_gib(site):
    """Sizes and offsets have 64 bits."""
    site.given(CHANGING)
    make, offset = site.hook("sparse"), site.fitting(2**32 + 7)
    make(site.path("huge"), offset, b"the end")
    expect(f"a file of {offset + 7} bytes", site.fs.stat, site.path("huge"), view=kind)
    expect(b"\0the", site.fs.read, site.path("huge"), offset - 1, 4)
    for at, data in [(offset, b"the end"), (2**32 - 2, bytes(4)), (2**31, bytes(4))]:
        expect(data, site.read, site.uri("huge"), at, len(data))
