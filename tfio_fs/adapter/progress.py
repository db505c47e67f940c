"""A transfer's progress, as fsspec's callbacks expect it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable
from typing import Any, Self


def in_bytes(callback: Any) -> Callable[[str, int], None]:
    """For one file, whose parts may be reported from many threads."""
    lock = threading.RLock()

    def report(uri: str, count: int) -> None:
        with lock:
            callback.relative_update(count)

    return report


class Meter:
    """Counts files on the callback, and each file's bytes on a branch of it. Thread-safe."""

    def __init__(self, callback: Any, files: Iterable[tuple[str, str, str, int]]) -> None:
        """A file is its URI, the callback's names for its source and target, and its size."""
        self._callback, self._lock = callback, threading.RLock()
        self._waiting: dict[str, list[tuple[str, str, int]]] = {}
        self._running: dict[str, tuple[Any, contextlib.ExitStack, int]] = {}
        for uri, source, target, size in files:
            self._waiting.setdefault(uri, []).append((source, target, size))
        callback.set_size(sum(map(len, self._waiting.values())))

    def __call__(self, uri: str, count: int) -> None:
        with self._lock:
            while uri in self._running or self._start(uri):
                branch, stack, left = self._running[uri]
                self._running[uri] = branch, stack, left - count
                branch.relative_update(min(count, left))
                if count >= left:
                    self._finish(uri)
                if (count := count - left) <= 0:  # more is for another copy of the same source
                    return

    def _start(self, uri: str) -> bool:
        if not self._waiting.get(uri):
            return False
        (source, target, size), stack = self._waiting[uri].pop(), contextlib.ExitStack()
        branch = stack.enter_context(self._callback.branched(source, target))
        self._running[uri] = branch, stack, size
        branch.set_size(size)
        return True

    def _finish(self, uri: str) -> None:
        self._running.pop(uri)[1].close()
        self._callback.relative_update(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:  # finish the files that were never reported, as they needed no copy
            for uri in self._waiting:
                while uri in self._running or self._start(uri):
                    self(uri, self._running[uri][2])
        for _, stack, _ in self._running.values():
            stack.close()
