"""Work for the end of the program, and how the program is ending."""

from __future__ import annotations

import atexit
import sys
import threading
from collections.abc import Callable

_calls: list[Callable[[], None]] = []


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
        for call in reversed(_calls):
            call()


def at_end(call: Callable[[], None]) -> None:
    """Have `call` made after all atexit handlers, even older ones, which may still write."""
    if call not in _calls:
        _calls.append(call)
    if not _Last.waiting:
        _Last()


def is_crashing() -> bool:
    """Whether the program is ending on an uncaught exception. At a prompt, none ends it."""
    last = getattr(sys, "last_traceback", None)  # pytest sets it too, but not from the bottom frame
    return (
        last is not None
        and last.tb_frame.f_back is None
        and not (hasattr(sys, "ps1") or sys.flags.inspect)
        and not threading.main_thread().is_alive()
    )
