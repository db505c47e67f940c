"""Reads at and across the ends of blocks and files."""

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing.checks import Where, do, expect
from tfio_fs.testing.layouts import LARGE, SIZES, TREE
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


@pytest.mark.parametrize("cached", [False, True], ids=["cache_off", "cache_on"])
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
