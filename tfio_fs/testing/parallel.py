"""Running calls at the same time, in threads and in a forked child."""

from __future__ import annotations

import contextlib
import multiprocessing
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tfio_fs.testing.checks import Violation, show

T = TypeVar("T")


def together(count: int, work: Callable[[int], T]) -> list[T]:
    """`work(i)` in `count` threads that start at the same moment."""
    start = threading.Barrier(count)

    def run(i: int) -> T:
        start.wait()
        return work(i)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


@contextlib.contextmanager
def meanwhile(work: Callable[[], object]) -> Iterator[None]:
    """Repeat `work` in another thread, from before the block starts until it ends."""
    started, stop = threading.Event(), threading.Event()

    def repeat() -> None:
        started.set()
        work()
        while not stop.is_set():
            work()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        started.wait()
        try:
            yield
        finally:
            stop.set()
        running.result()


def in_child(work: Callable[[], object], timeout: float) -> None:
    """Fork, run `work` in the child, and raise Violation here if it fails or hangs there."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        try:
            work()
            sender.send(None)
        except Exception as error:
            sender.send(show(error).replace("\n", "\n          "))

    child = context.Process(target=run)
    with sender, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # forking among threads is the point
        child.start()
    try:
        failure = receiver.recv() if receiver.poll(timeout) else f"it hung for {timeout} s"
    except EOFError:
        failure = "it died"
    finally:
        child.kill()
        child.join()
        receiver.close()
    if failure:
        raise Violation(f"{work.__name__}() in a forked child", "OK", failure)
