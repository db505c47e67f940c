"""The `tfio_fs` logger, which costs nothing unless somebody listens."""

from __future__ import annotations

import functools
import sys
from typing import Any

_DEBUG = 10

#: The writers that are flushing. One may be the log's own file, whose handler holds a lock that a
#: thread working for that flush would then wait for. So meanwhile nothing is logged.
flushing: set[object] = set()


@functools.cache  # getLogger takes a lock, which an interrupt can leave held
def _logger(name: str) -> Any:
    return sys.modules["logging"].getLogger(name)


def is_on(logger: str = "tfio_fs") -> bool:
    return "logging" in sys.modules and bool(_logger(logger).isEnabledFor(_DEBUG))


def debug(message: str, *args: object, logger: str = "tfio_fs") -> None:
    if not flushing and is_on(logger):
        _logger(logger).debug(message, *args)
