"""Running calls at the same time, in threads and in a forked child."""

from __future__ import annotations

import contextlib
import multiprocessing
import queue
import threading
import time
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
        while not stop.wait(0.0001):  # spinning would only starve the other thread
            work()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        started.wait()
        try:
            yield
        finally:
            stop.set()
        running.result()


def in_child(
    work: Callable[[], object], timeout: float, in_parent: Callable[[], object] | None = None
) -> None:
    """Fork, run `work` in the child, and raise Violation here if it fails or hangs there.

    Until the child is done, the thread that forked repeats `in_parent`.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        try:
            work()
            sender.send(None)
        except Exception as error:
            sender.send(show(error).replace("\n", "\n          "))

    child, deadline = context.Process(target=run), time.monotonic() + timeout
    with sender, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # forking among threads is the point
        child.start()
    try:
        while in_parent and not receiver.poll() and time.monotonic() < deadline:
            in_parent()
        ended = receiver.poll(max(0, deadline - time.monotonic()))
        failure = receiver.recv() if ended else f"it hung for {timeout} s"
    except EOFError:
        failure = "it died"
    finally:
        child.kill()
        child.join()
        receiver.close()
    if failure:
        raise Violation(f"{work.__name__}() in a forked child", "OK", failure)


def in_new_thread(work: Callable[[], object], timeout: float) -> None:
    """Run `work` in a thread of its own, which is left behind if it hangs."""
    ends: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def run() -> None:
        try:
            work()
            ends.put(None)
        except BaseException as error:
            ends.put(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        failure = ends.get(timeout=timeout)
    except queue.Empty:
        failure = Violation(f"{work.__name__}()", "OK", f"it hung for {timeout} s")
    if failure:
        raise failure
