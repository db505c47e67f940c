"""Work for the end of the program, and how the program is ending."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable

_calls: list[Callable[[], None]] = []
_watched_process = 0


def _make_calls() -> None:
    for call in reversed(_calls):
        call()


class _Last:
    """Makes the calls from its finalizer.

    atexit drops its handlers' arguments after the last handler has run, while Python still works.
    So this registers itself as the argument of one that does nothing.
    """

    waiting = False

    def __init__(self) -> None:
        _Last.waiting = True
        atexit.register(id, self)

    def __del__(self) -> None:
        _Last.waiting = False
        _make_calls()


def _watch_worker() -> None:
    """Before Python 3.13, a forked multiprocessing worker ends without running atexit."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is None or multiprocessing.parent_process() is None:
        return
    if multiprocessing.get_start_method() != "spawn":
        multiprocessing.util.Finalize(None, _worker_is_ending, exitpriority=0)


def _worker_is_ending() -> None:
    if threading.main_thread().is_alive():  # otherwise this is called by atexit, which does run
        threading.Thread(target=_outlast_other_threads, daemon=False).start()


def _outlast_other_threads() -> None:
    """The worker waits for its threads, which may still be writing, and so for this one."""

    def is_awaited(thread: threading.Thread) -> bool:
        return thread.is_alive() and not thread.daemon and thread is not threading.current_thread()

    while other := next(filter(is_awaited, threading.enumerate()), None):
        other.join()
    _make_calls()


def at_end(call: Callable[[], None]) -> None:
    """Have `call` made after all atexit handlers, even older ones, which may still write."""
    global _watched_process
    if call not in _calls:
        _calls.append(call)
    if not _Last.waiting:
        _Last()
    if _watched_process != os.getpid():
        _watched_process = os.getpid()
        _watch_worker()


def is_crashing() -> bool:
    """Whether the program is ending on an uncaught exception. At a prompt, none ends it."""
    last = getattr(sys, "last_traceback", None)  # pytest sets it too, but not from the bottom frame
    return (
        last is not None
        and last.tb_frame.f_back is None
        and not (hasattr(sys, "ps1") or sys.flags.inspect)
        and not threading.main_thread().is_alive()
    )
