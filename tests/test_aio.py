"""The functions as coroutines."""

import asyncio
import contextlib
import gc
import inspect
import threading
from pathlib import Path

import pytest
from support.faultproxy import Fault
from support.scenes import MIB, noise, on_minio, wait_until  # noqa: F401

import tfio_fs
from tfio_fs import aio


def test_every_function_that_does_io_has_a_twin():
    set_up = {"register_scheme", "schemes", "get_filesystem", "translate_name"}
    set_up |= {"configure", "cache_stats", "flush_caches"}
    functions = {name for name in dir(tfio_fs) if inspect.ismethod(getattr(tfio_fs, name))}
    assert [name for name in functions - set_up if not hasattr(aio, name)] == []


def test_calls_files_and_iterators(place):
    env, root = aio.AsyncEnv(place[0]), place[1]

    async def main():
        uris = [f"{root}/{n}" for n in range(5)]
        await asyncio.gather(*(env.write_bytes(uri, uri.encode()) for uri in uris))
        assert await asyncio.create_task(env.glob(f"{root}/*")) == uris
        assert [data async for data in env.read_many(uris)] == [uri.encode() for uri in uris]
        assert sorted(uri for uri, _ in await env.scan(root)) == uris
        async with env.open(uris[0], "w") as file:
            await file.write("0123456789")
        async with await env.open_random_access(uris[0]) as file:
            assert (file.size, await file.read_ranges([(8, 2), (0, 1)])) == (10, [b"89", b"0"])
            with pytest.raises(tfio_fs.OutOfRangeError):
                await file.read(9, 2)
        async with env.open(uris[0]) as file:
            assert [line async for line in file] == ["0123456789"]
        async with env.local_path(uris[0]) as path:
            assert Path(path).read_text() == "0123456789"
        with pytest.raises(FileNotFoundError):
            await env.stat(f"{root}/missing")

    asyncio.run(main())


def test_it_shares_the_envs_cache(s3):
    s3.env.read_bytes(uri := s3.put("k", data := noise(MIB)))
    assert asyncio.run(aio.AsyncEnv(s3.env).read_bytes(uri)) == data
    assert s3.bytes_served == len(data)


def test_no_call_runs_on_the_loops_thread():
    threads = set()

    class Watched(tfio_fs.MemoryFileSystem):
        def stat(self, path):
            threads.add(threading.get_ident())
            return super().stat(path)

    env = tfio_fs.Env()
    env.register_scheme("watched", Watched())
    assert asyncio.run(aio.AsyncEnv(env).isdir("watched://"))
    assert threads and threading.get_ident() not in threads


@pytest.mark.parametrize(
    ("method", "call"),
    [
        ("GET", lambda env, uri: env.read_bytes(uri)),
        ("PUT", lambda env, uri: env.write_bytes(uri, b"new")),
        ("PUT", lambda env, uri: env.write_bytes(uri, bytes(11 * MIB))),
    ],
    ids=["read", "put", "parts"],
)
def test_a_cancelled_call_frees_its_thread_and_leaves_the_old_content(b, method, call):
    env, uri = aio.AsyncEnv(b.new_env(threads=1)), b.put("k", b"old")
    rule = b.proxy.add(Fault.STALL, method=method, times=None)

    async def main():
        task = asyncio.create_task(call(env, uri))
        while not rule.fired:  # which also shows that the loop is not blocked
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.wait_for(env.getsize(uri), 10) == 3

    asyncio.run(main())
    wait_until(lambda: not b.uploads("k"))
    assert b.get("k") == b"old"


def test_a_close_by_a_failing_exit_stack_keeps_the_old_content(place):
    env, uri = aio.AsyncEnv(place[0]), f"{place[1]}/f"

    async def write(data, fails):
        async with contextlib.AsyncExitStack() as stack:
            file = await env.open(uri, "wb")
            stack.push_async_callback(file.close)
            await file.write(data)
            if fails:
                raise KeyError

    async def main():
        await write(b"old", fails=False)
        with contextlib.suppress(KeyError):
            await write(b"half", fails=True)

    with pytest.warns(tfio_fs.errors.DiscardedWriteWarning):
        asyncio.run(main())
        wait_until(lambda: gc.collect() == 0)
    assert place[0].read_bytes(uri) == b"old"


def test_a_file_that_is_written_while_a_block_fails_is_published():
    env = aio.AsyncEnv(tfio_fs.Env())

    class Reporting(contextlib.AbstractAsyncContextManager):
        async def __aexit__(self, kind, error, traceback):
            file = await env.open("memory://report", "w")
            await file.write(kind.__name__)
            await file.close()
            return True

    async def main():
        async with Reporting():
            raise KeyError

    asyncio.run(main())
    assert env.env.read_bytes("memory://report") == b"KeyError"


async def cancel(call):
    task = asyncio.create_task(call)
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_after_a_cancelled_call_a_file_neither_repeats_nor_skips_bytes(place):
    env, uri = aio.AsyncEnv(place[0]), f"{place[1]}/f"

    async def main():
        await env.write_bytes(uri, b"old")
        with pytest.raises(tfio_fs.AbortedError, match="cancelled"):
            async with env.open(uri, "wb") as file:
                await cancel(file.write(b"new"))
        async with env.open(uri, "rb") as file:
            await cancel(file.read(1))
            with pytest.raises(tfio_fs.AbortedError, match="seek"):
                await file.read()
            await file.seek(0)
            assert await file.read() == b"old"

    asyncio.run(main())


def test_a_cancelled_step_or_close_does_not_pass_for_the_end(place):
    env, uri = aio.AsyncEnv(place[0]), f"{place[1]}/f"

    async def main():
        await env.write_bytes(uri, b"1\n2\n3\n")
        async with env.open(uri) as file:
            for steps in (aiter(file), aiter(env.read_many([uri] * 3))):
                await anext(steps)
                await cancel(anext(steps))
                with pytest.raises(tfio_fs.AbortedError, match="cancelled"):
                    await anext(steps)
        file = await env.open(uri, "wb")
        await cancel(file.close())
        with pytest.raises(tfio_fs.AbortedError, match="may not have been published"):
            await file.close()

    asyncio.run(main())
