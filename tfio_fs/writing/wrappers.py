"""What the wrappers around a file are doing.

io.TextIOWrapper, contextlib.closing, fsspec.open and the like call a bare `close()` whether their
`with` block ended well or not. Publishing then would replace a good file with half of one, and only
the callers' frames tell the two apart. Nothing else in this package looks at them.
"""

from __future__ import annotations

import gc
import io
import itertools
import opcode
import sys
from collections.abc import Iterator
from types import FrameType

_EXITING_WITH = opcode.opmap["WITH_EXCEPT_START"]


def _callers() -> Iterator[FrameType]:
    frame = sys._getframe(1).f_back  # documented, for all its underscore
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_exit(frame: FrameType) -> bool:
    return frame.f_code.co_name in ("__exit__", "__aexit__")


def _in_contextlib(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "contextlib"


def _is_leaving_block(frame: FrameType) -> bool:
    """The only sign of an `__exit__` that is written in C, and so has no frame."""
    return frame.f_code.co_code[frame.f_lasti] == _EXITING_WITH


def wrapper_is_failing(known: BaseException | None) -> bool:
    """Whether a caller is the exit of a block that an exception other than `known` is leaving."""
    handling = sys.exception() not in (None, known)
    for frame in _callers():
        if _is_exit(frame):
            if _was_given_exception(frame, known):
                return True
        elif handling and _is_leaving_block(frame):
            return True
    return False


def flush_is_part_of_failing_close(known: BaseException | None) -> bool:
    """The wrappers of `io` flush as they close. In any other `__exit__`, a flush is the user's."""
    if sys.exception() in (None, known):
        return False
    for called, frame in itertools.pairwise(_callers()):
        if _is_exit(frame):
            # An exit stack calls a wrapper's `__exit__` itself, and a callback through a helper.
            is_exit_stack = _in_contextlib(frame) and "ExitStack" in frame.f_code.co_qualname
            return is_exit_stack and not _in_contextlib(called)
        if _is_leaving_block(frame):
            return True
    return False


def _was_given_exception(frame: FrameType, known: BaseException | None) -> bool:
    # Any variable, not just an argument: an exit stack keeps there what a callback has raised.
    for variable in frame.f_locals.values():
        for value in variable if type(variable) is tuple else [variable]:
            if isinstance(value, BaseException) and value is not known:
                return True
    return False


def drain_wrappers(file: object, closing: bool = True) -> None:
    """At exit, flush or close the wrappers of `file`, whose finalizers would come too late."""
    holders = gc.get_referrers(file)
    holders += gc.get_referrers(*[each for each in holders if type(each) is dict])
    for wrapper in holders:
        if issubclass(type(wrapper), io.TextIOWrapper | io.BufferedWriter):
            drain_wrappers(wrapper, closing)
            if not wrapper.closed:
                wrapper.flush()
        elif closing and io.IOBase in type(wrapper).__mro__:  # such as gzip, with its trailer
            drain_wrappers(wrapper, closing=False)
            wrapper.close()
