"""What the core builds on any filesystem: compression, `local_path` and `aio`."""

import asyncio
import contextlib
import gzip
from pathlib import Path

from tfio_fs.aio import AsyncEnv
from tfio_fs.errors import Code
from tfio_fs.testing.checks import do, expect
from tfio_fs.testing.layouts import COMPRESSED, FILE, SIZES, TEXT, TREE
from tfio_fs.testing.marks import sizes


class Interrupted(Exception):
    pass


def test_compressed_file_is_read(site):
    """Bytes stay as stored, whatever the name, unless `compression` is given. A cut is an error."""
    site.given(COMPRESSED)
    site.holds(COMPRESSED)

    def decompress(uri):
        with site.env.open(uri, compression="infer") as file:
            return file.read()

    expect(TEXT, decompress, site.uri("whole.gz"))
    expect(Code.DATA_LOSS, decompress, site.uri("cut.gz"))


def test_compressed_file_is_written(site):
    """`compression` stores a stream that others can read, whole or not at all."""
    site.given(FILE)
    uri, read = site.uri("x.gz"), site.env.read_bytes
    site.optional("write", Code.OK, site.write, uri, "w", TEXT, compression="infer")
    with contextlib.suppress(Interrupted), do(site.env.open, uri, "w", compression="gzip") as file:
        do(file.write, "half")
        raise Interrupted
    expect(TEXT.encode(), read, uri, view=gzip.decompress)
    if "append" in site.offers:
        do(site.write, uri, "a", "more", compression="infer")
        expect(TEXT.encode() + b"more", read, uri, view=gzip.decompress)


def on_disk(site):
    def read_local_path(uri):
        """The files there, by their paths from the directory above."""
        with site.env.local_path(uri) as path:
            top = Path(path)
            files = [each for each in (top, *top.rglob("*")) if each.is_file()]
            return {str(each.relative_to(top.parent)): each.read_bytes() for each in files}

    return read_local_path


def test_local_path_is_read(site):
    """local_path gives a file, or a tree, under its own name on this machine."""
    site.given(TREE)
    expect({"g.txt": b"333"}, on_disk(site), site.uri("d/g.txt"))
    expect(Code.NOT_FOUND, on_disk(site), site.uri("x"))
    if "list" in site.offers or site.fs.os_path(site.path()):
        expect({"e/f": b"4444", "e/deep/h.txt": b"55555"}, on_disk(site), site.uri("d/e"))
    else:
        expect(Code.UNIMPLEMENTED, on_disk(site), site.uri("d/e"))


def test_local_path_is_written(site):
    """local_path in mode w publishes a file or a tree, if its block ends well."""
    site.given(FILE)

    def save(uri, files, fails=False):
        with contextlib.suppress(Interrupted), site.env.local_path(uri, "w") as path:
            for name, data in files.items():
                Path(path, name).parent.mkdir(parents=True, exist_ok=True)
                Path(path, name).write_bytes(data)
            if fails:
                raise Interrupted

    site.optional("write", Code.OK, save, site.uri("F"), {"": b"new"})
    do(save, site.uri("F"), {"": b"half"}, fails=True)
    do(save, site.uri("d"), {"f": b"1", "e/g": b"22"})
    site.holds("F=new d/f=1 d/e/g=22")


def test_local_path_in_a_disk_cache_is_fresh(site, tmp_path):
    """A copy in `cache_dir` is never given for another version, or another file."""
    site.needs("write")
    site.cache(True, cache_dir=tmp_path)
    site.given("d/f=111 e/f=222")
    expect({"f": b"111"}, on_disk(site), site.uri("d/f"))
    expect({"f": b"222"}, on_disk(site), site.uri("e/f"))
    do(site.env.write_bytes, site.uri("d/f"), b"333")
    expect({"f": b"333"}, on_disk(site), site.uri("d/f"))


def awaited(coroutine):
    def run(*args):
        return asyncio.run(coroutine(*args))

    run.__name__ = coroutine.__name__
    return run


def test_aio_reads(site):
    """Coroutines that are gathered each get their own bytes, and errors keep their class."""
    site.given(SIZES)
    env = AsyncEnv(site.env)

    async def gather_reads():
        return await asyncio.gather(*(env.read_bytes(site.uri(name)) for name in SIZES))

    async def read_range(uri, offset, n):
        async with env.open_random_access(uri) as file:
            return await file.read(offset, n)

    expect(list(SIZES.values()), awaited(gather_reads))
    expect(SIZES["s48"][40:], awaited(read_range), site.uri("s48"), 40, 8)
    expect(Code.OUT_OF_RANGE, awaited(read_range), site.uri("s48"), 40, 9)
    expect(Code.NOT_FOUND, awaited(env.stat), site.uri("x"))


def test_aio_writes(site):
    """Writes that are gathered each make their own file."""
    site.given(FILE)
    env = AsyncEnv(site.env)

    async def gather_writes():
        await asyncio.gather(*(env.write_bytes(site.uri(n), data) for n, data in SIZES.items()))

    site.optional("write", Code.OK, awaited(gather_writes))
    site.holds(FILE | SIZES)


@sizes
def test_aio_cancelled_write(site, size):
    """A task that is cancelled inside a writer's `async with` leaves the old file."""
    site.needs("write")
    site.given(FILE)
    env, data = AsyncEnv(site.env), site.payload(size)

    async def write_and_cancel():
        with contextlib.suppress(asyncio.CancelledError):
            async with env.open(site.uri("F"), "wb") as file:
                await file.write(data)
                asyncio.current_task().cancel()
                await file.write(data)

    do(awaited(write_and_cancel))
    site.holds(FILE)
