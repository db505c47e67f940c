"""The `tfio_fs` logger, which costs nothing unless somebody listens."""

from __future__ import annotations

import sys

#: The writers that are flushing. One may be the log's own file, whose handler holds a lock that a
#: thread working for that flush would then wait for. So meanwhile nothing is logged.
flushing: set[object] = set()


def is_on() -> bool:
    logging = sys.modules.get("logging")
    return bool(logging and logging.getLogger("tfio_fs").isEnabledFor(logging.DEBUG))


def debug(message: str, *args: object, logger: str = "tfio_fs") -> None:
    if not flushing and is_on():
        sys.modules["logging"].getLogger(logger).debug(message, *args)
