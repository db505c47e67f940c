"""Many threads at once. A race can be missed, so a pass here is evidence and no proof."""

import random

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing.checks import Either, Where, do, expect
from tfio_fs.testing.layouts import LARGE, SIZES
from tfio_fs.testing.marks import cached, sizes, slow
from tfio_fs.testing.parallel import meanwhile, together

THREADS = 6


def read_at_random(data, seed, read, *args):
    chance = random.Random(seed)
    for _ in range(10):
        offset, n = chance.randrange(len(data) - 5000), chance.randrange(1, 5000)
        expect(data[offset : offset + n], read, *args, offset, n)


@cached
def test_threads_share_a_handle(site, cached):
    """Threads that read one open file each get their own range."""
    site.cache(cached, block_size=4096, cache_bytes=65536)
    data = site.given(LARGE)["large"]
    with do(site.env.open_random_access, site.uri("large")) as file:
        together(THREADS, lambda i: read_at_random(data, i, file.read))


def test_threads_share_the_filesystem(site):
    """FileSystem.read may be called from many threads at once."""
    data, path = site.given(LARGE)["large"], site.path("large")
    together(THREADS, lambda i: read_at_random(data, i, site.fs.read, path))


def test_many_files_at_once(site):
    """Files that are read in parallel are not mixed up."""
    files = site.given(SIZES)
    uris = [site.uri(name) for name in files]
    together(3, lambda _: expect([*files.values()], site.env.read_many, uris, view=list))


@sizes
def test_writers_of_different_files(site, size):
    """Writers of different files do not disturb each other."""
    site.needs("write")
    site.given("")
    files = {f"f{i}": site.payload(size, i) for i in range(THREADS if size == "small" else 2)}
    together(len(files), lambda i: do(site.write, site.uri(f"f{i}"), "wb", files[f"f{i}"]))
    site.holds(files)


def test_exclusive_write_has_one_winner(site):
    """Of racing exclusive writes, one succeeds and the others raise FileExistsError."""
    site.needs("write")
    site.given("")

    def winners_of_exclusive_writes(path):
        allowed = Either(Code.OK, Code.ALREADY_EXISTS)
        ends = together(THREADS, lambda i: expect(allowed, site.fs.write, path, b"%d" % i, True))
        return [i for i, end in enumerate(ends) if not isinstance(end, Exception)]

    for name in "abc":
        one = Where("one winner", lambda winners: len(winners) == 1)
        [winner] = expect(one, winners_of_exclusive_writes, site.path(name))
        expect(b"%d" % winner, site.env.read_bytes, site.uri(name))


def test_appenders_lose_nothing(site):
    """Of racing appends, each is in the file once, or raises ABORTED and is not."""
    site.needs("write", "append")
    site.given("log")
    uri, allowed = site.uri("log"), Either(Code.OK, Code.ABORTED)

    def append(i):
        lines = [b"%d-%d\n" % (i, n) for n in range(3)]
        return [line for line in lines if not expect(allowed, site.write, uri, "ab", line)]

    done = sorted(line for lines in together(4, append) for line in lines)
    expect(Where("at least one append that succeeded", bool), list, done)
    expect(done, site.env.read_bytes, uri, view=lambda data: sorted(data.splitlines(True)))


@pytest.mark.parametrize("way", ["write", "copy", "rename", pytest.param("large", marks=slow)])
def test_overwrite_is_atomic(site, way):
    """While a file is replaced, it is always there and always of a size that was written."""
    site.needs("write")
    site.given({"f": b"a" * 100_000})
    new = site.payload("large") if way == "large" else b"b" * 200_000
    uri, other, whole = site.uri("f"), site.uri("other"), Either(100_000, len(new))

    def replace(data):
        if way == "write":
            do(site.fs.write, site.path("f"), data, False)
        elif way == "large":
            do(site.write, uri, "wb", data)
        else:
            do(site.env.write_bytes, other, data)
            do(getattr(site.env, way), other, uri)

    path = site.path("f")
    with meanwhile(lambda: expect(whole, site.fs.stat, path, view=lambda stat: stat.size)):
        for data in [new] if way == "large" else [new, b"a" * 100_000] * 4:
            replace(data)
