"""A re-entrant lock that an interrupt cannot leave held."""

from __future__ import annotations

import _thread
import sys

if sys.version_info < (3, 14):
    RLock = _thread.RLock
else:

    class RLock(_thread.RLock):  # type: ignore[misc]
        """Python 3.14 may run a signal handler between a C `__enter__` and its block."""

        __slots__ = ()

        def __enter__(self) -> bool:
            taken: list[bool] = []
            try:
                taken.extend(map(self.acquire, [True]))  # with no step between the two
            except BaseException:
                if taken:
                    self.release()
                raise
            return True
