"""Makes Ctrl-C, SIGTERM and SIGHUP prompt exceptions, which discard the writes under way."""

from __future__ import annotations

import math
import os
import signal
import threading
import time

_CLEAN_UP_SECONDS = 5.0
_stopped_at = -math.inf


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def _stop(number: int, frame: object) -> None:
    global _stopped_at
    # A second signal must not break off the clean-up. `timeout` sends two, and so do people.
    if time.monotonic() > _stopped_at + _CLEAN_UP_SECONDS:
        _stopped_at = time.monotonic()
        raise Stopped(number)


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
    threading.Thread(target=_relay, args=(reading, threading.get_ident()), daemon=True).start()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
