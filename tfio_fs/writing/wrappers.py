"""Telling whether a wrapper is closing a file because of an exception.

io.TextIOWrapper, contextlib.closing, fsspec.open and the like call a bare `close()` whether their
`with` block ended well or not. Publishing then would replace a good file with half of one, and only
the callers' frames tell the two apart. Nothing else in this package looks at them.
"""

from __future__ import annotations

import opcode
import sys
from types import FrameType

_EXITING_WITH = opcode.opmap["WITH_EXCEPT_START"]


def wrapper_is_failing(known: BaseException | None) -> bool:
    """Whether a caller is the exit of a block that an exception other than `known` is leaving."""
    handling = sys.exception() not in (None, known)
    frame: FrameType | None = sys._getframe()  # documented, for all its underscore
    while frame is not None:
        if frame.f_code.co_name in ("__exit__", "__aexit__"):
            if _was_given_exception(frame, known):
                return True
        elif handling and frame.f_code.co_code[frame.f_lasti] == _EXITING_WITH:
            return True  # its __exit__ may be written in C, and have no frame
        frame = frame.f_back
    return False


def _was_given_exception(frame: FrameType, known: BaseException | None) -> bool:
    # Any variable, not just an argument: an exit stack keeps there what a callback has raised.
    for variable in frame.f_locals.values():
        for value in variable if type(variable) is tuple else [variable]:
            if isinstance(value, BaseException) and value is not known:
                return True
    return False
