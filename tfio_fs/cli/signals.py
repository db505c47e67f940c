"""Makes Ctrl-C and SIGTERM prompt exceptions, which discard the writes under way."""

from __future__ import annotations

import os
import signal
import sys
import threading
from typing import NoReturn


def _terminate(number: int, frame: object) -> NoReturn:
    sys.exit(128 + number)


def _relay(signals: int, main_thread: int) -> None:
    """The kernel may give a signal to any thread, and then the main one sleeps on. Wake it."""
    while number := os.read(signals, 1):
        if number[0] != signal.SIGURG:
            signal.pthread_kill(main_thread, signal.SIGURG)


def install() -> None:
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    signal.signal(signal.SIGURG, lambda number, frame: None)
    signal.signal(signal.SIGTERM, _terminate)
    threading.Thread(target=_relay, args=(reading, threading.get_ident()), daemon=True).start()
