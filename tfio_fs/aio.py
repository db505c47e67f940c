"""The module's functions as coroutines.

Each call runs on the Env's own threads, with its cache and connections. Cancelling one ends it as
Ctrl-C would: a write leaves the old content or the whole new one.
"""

from __future__ import annotations

import asyncio
import io
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from functools import partial
from itertools import islice
from typing import Any, Self

from tfio_fs import errors
from tfio_fs.env import Env, default

_WIND_DOWN_SECONDS = 1.0
#: What needs no I/O, and so is a plain attribute or call on an AsyncFile.
_PLAIN = frozenset({"name", "mode", "size", "stat", "closed", "prefetch", "version_id"})
#: The methods of a file that move its position, by their first letters.
_MOVING = ("read", "write")


async def _run(env: Env, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[None] = loop.create_future()
    outcome: list[tuple[Any, BaseException | None]] = []
    waiting = [ended]

    def wake() -> None:
        if not waiting[0].done():
            waiting[0].set_result(None)

    def work() -> None:
        try:
            outcome.append((function(*args, **named), None))
        except BaseException as error:
            outcome.append((None, error))
        with errors.ignoring(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(wake)

    task = env.submit(work)
    try:
        await ended
    except asyncio.CancelledError:
        task.cancel()
        if not (task.done or outcome):  # so that it cannot overtake what the caller does next
            waiting[0] = loop.create_future()
            await asyncio.wait(waiting, timeout=_WIND_DOWN_SECONDS)
        raise
    result, error = outcome.pop()
    if error is not None:
        raise error
    return result


class _Awaitable(Coroutine[Any, Any, Any]):
    """A coroutine that can be used in a second way too, and so is made only if it is awaited."""

    def __init__(self, make: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        self._make = make
        self._made: Coroutine[Any, Any, Any] | None = None

    def _coroutine(self) -> Coroutine[Any, Any, Any]:
        self._made = self._made or self._make()
        return self._made

    def send(self, value: Any) -> Any:
        return self._coroutine().send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine().throw(*error)

    def close(self) -> None:
        self._coroutine().close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine().__await__()


class _Opening(_Awaitable):
    """Await it, or use it in `async with`."""

    async def __aenter__(self) -> Any:
        self._file = await self
        return await self._file.__aenter__()

    async def __aexit__(self, *details: Any) -> Any:
        return await self._file.__aexit__(*details)


class _Items(_Awaitable):
    """Use it in `async for`, or await it for a list."""

    def __init__(self, env: Env, start: Callable[[], Iterator[Any]], at_once: int) -> None:
        super().__init__(partial(_run, env, lambda: list(start())))
        self._env, self._start, self._at_once = env, start, at_once

    def __aiter__(self) -> AsyncIterator[Any]:
        return _Steps(self._env, self._start, self._at_once)


class _Steps(AsyncIterator[Any]):
    """Not a generator, which a cancelled step would end as if there were no more items."""

    def __init__(self, env: Env, start: Callable[[], Iterator[Any]], at_once: int) -> None:
        self._env, self._start, self._at_once = env, start, at_once
        self._items: Iterator[Any] | None = None
        self._ready: deque[Any] = deque()
        self._in_doubt = False

    async def __anext__(self) -> Any:
        if self._in_doubt:
            raise errors.AbortedError("a step was cancelled, so an item may be lost; start again")
        if not self._ready:
            try:
                self._items = self._items or await _run(self._env, self._start)
                self._ready = await _run(self._env, deque, islice(self._items, self._at_once))
            except asyncio.CancelledError:
                self._in_doubt = True
                raise
        if not self._ready:
            raise StopAsyncIteration
        return self._ready.popleft()


class AsyncFile:
    """An open file whose methods are coroutines.

    A cancelled read or write may have been done all the same, so the position is then in doubt.
    A reader recovers by seeking. A writer publishes nothing more.
    """

    def __init__(self, env: Env, file: Any, handled_at_open: BaseException | None) -> None:
        self._env, self._file, self._handled_at_open = env, file, handled_at_open
        self._writes, self._in_doubt = hasattr(file, "discard"), False

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._file, name)
        return found if name in _PLAIN or not callable(found) else partial(self._call, name)

    async def _call(self, name: str, /, *args: Any, **named: Any) -> Any:
        is_stream = isinstance(self._file, io.IOBase)
        moves = is_stream and name.startswith(_MOVING) and name != "readable"
        if moves or (self._writes and name != "discard"):
            await self._check_position()
        try:
            result = await _run(self._env, getattr(self._file, name), *args, **named)
        except asyncio.CancelledError:
            self._in_doubt |= moves or name == "commit"
            raise
        if name == "discard" or (name == "seek" and args[1:] != (io.SEEK_CUR,)):
            self._in_doubt = False
        return result

    async def _check_position(self) -> None:
        if self._in_doubt:
            reason = "a read was cancelled, so seek before the next"
            if self._writes:
                reason = "a call was cancelled, so the last writes may not have been published"
                await _run(self._env, self._file.discard)
            raise errors.convert(errors.AbortedError(reason), "use", self._file.name)

    async def close(self) -> None:
        close = self._file.close
        if self._writes:
            close = self._file.closer(self._handled_at_open)
            if isinstance(sys.exception(), asyncio.CancelledError) and self._in_doubt:
                close = self._file.discard  # another error would hide the cancellation
            else:
                await self._check_position()
        try:
            await _run(self._env, close)
        except asyncio.CancelledError:
            self._in_doubt |= self._writes
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._writes and error is None:
            await self._check_position()
        await _run(self._env, self._file.__exit__, kind, error, traceback)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if line := await self.readline():
            return line
        raise StopAsyncIteration


class _LocalPath:
    def __init__(self, env: Env, *args: Any, **named: Any) -> None:
        self._env, self._context = env, partial(env.local_path, *args, **named)

    async def __aenter__(self) -> str:
        self._entered = await _run(self._env, self._context)
        return str(await _run(self._env, self._entered.__enter__))

    async def __aexit__(self, *details: Any) -> Any:
        return await _run(self._env, self._entered.__exit__, *details)


def _coroutine(method: Callable[..., Any]) -> Callable[..., Coroutine[Any, Any, Any]]:
    async def call(self: AsyncEnv, *args: Any, **named: Any) -> Any:
        return await _run(self.env, getattr(self.env, method.__name__), *args, **named)

    call.__name__, call.__doc__ = method.__name__, method.__doc__
    return call


def _opener(method: Callable[..., Any]) -> Callable[..., _Opening]:
    def call(self: AsyncEnv, *args: Any, **named: Any) -> _Opening:
        handled = sys.exception()

        def opened() -> AsyncFile:
            # Entered at once, since a writer that a cancellation drops must not publish.
            return AsyncFile(self.env, method(self.env, *args, **named).__enter__(), handled)

        return _Opening(partial(_run, self.env, opened))

    return call


def _iterator(method: Callable[..., Any], at_once: int = 1) -> Callable[..., _Items]:
    return lambda self, *args, **named: _Items(
        self.env, partial(method, self.env, *args, **named), at_once
    )


class AsyncEnv:
    """An Env's functions, with the same arguments."""

    def __init__(self, env: Env) -> None:
        self.env = env

    def local_path(self, *args: Any, **named: Any) -> _LocalPath:
        return _LocalPath(self.env, *args, **named)

    open, open_random_access = _opener(Env.open), _opener(Env.open_random_access)
    read_many, walk, scan = _iterator(Env.read_many), _iterator(Env.walk), _iterator(Env.scan, 250)


_COROUTINES = (
    *("open_memory_region", "read_bytes", "read_slices", "write_bytes", "sign"),
    *("stat", "exists", "isdir", "isfile", "getsize", "listdir", "glob", "list_versions"),
    *("mkdir", "makedirs", "remove", "remove_many", "rmdir", "rmtree"),
    *("rename", "copy", "copytree", "move", "transfer", "sync"),
)
for _name in _COROUTINES:
    setattr(AsyncEnv, _name, _coroutine(getattr(Env, _name)))

_default = AsyncEnv(default)
_FUNCTIONS = (*_COROUTINES, "open", "open_random_access", "local_path", "read_many", "walk", "scan")
globals().update({name: getattr(_default, name) for name in _FUNCTIONS})
