"""Interrupting a call at each place where Python would run a signal handler."""

import gc
import itertools
import sys
import traceback
import warnings

from tfio_fs.errors import DiscardedWriteWarning


def _interrupted(call, step, error):
    """Whether `call` got as far as `step`, where `error` is raised. It has to come out as it is."""
    left, lost, place = step, [], []

    def handler(frame, event, argument):  # it is handed the frame, as a signal's handler is
        nonlocal left
        if event in ("call", "c_return") and frame.f_code is not _interrupted.__code__:
            left -= 1
            if left == -1:
                place.extend(f.f_code.co_qualname for f, _ in traceback.walk_stack(frame))
                raise error

    hook, sys.unraisablehook = sys.unraisablehook, lambda found: lost.append(found.exc_value)
    gc.disable()  # or the step could fall in the finalizer of an earlier call's garbage
    try:
        sys.setprofile(handler)
        call()
        sys.setprofile(None)
    except BaseException as raised:
        sys.setprofile(None)
        if raised is not error:
            raise
    else:  # Python itself drops what is raised in a finalizer
        assert left >= 0 or error in lost, f"swallowed in {place[:6]}"
    finally:
        gc.enable()
        error.__traceback__ = error.__context__ = None
        sys.unraisablehook = hook
    ours = not any("HTTPResponse" in name for name in place[:2])  # whose finalizer needs it whole
    assert lost in ([], [error]) or not ours, (lost, place[:6])
    return left < 0


def every_step(call, kinds=(KeyboardInterrupt, TimeoutError), stride=1):
    """Yield after each run of `call`, which is interrupted one step later than the last."""
    call()  # so that imports and set-up are not among the steps
    yield
    for step, kind in zip(itertools.count(0, stride), itertools.cycle(kinds)):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DiscardedWriteWarning)
            warnings.simplefilter("ignore", ResourceWarning)
            reached = _interrupted(call, step, kind())
        yield
        if not reached:
            assert step > 10
            return
