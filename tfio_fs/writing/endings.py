"""When a write appears: a writer's states, what can happen to it, and what it then does."""

from __future__ import annotations

from enum import Enum, IntEnum, auto


class State(IntEnum):
    OPEN = 0
    #: Within its own `with` block.
    ENTERED = 1
    #: A wrapper has closed it within its own `with` block, whose end will decide.
    HELD = 2
    #: Open, and only `commit()` or `sync()` will publish it.
    DEFERRED = 3
    #: Closed, and waiting for `commit()`.
    STAGED = 4
    #: Published or discarded; nothing happens any more.
    CLOSED = 5


class Event(Enum):
    SYNC = auto()
    #: `flush()`, in mode a or on a GFile.
    FLUSH = auto()
    #: `close()`, or the clean end of its own `with` block.
    CLOSE = auto()
    COMMIT = auto()
    #: `discard()`, a failed write, or an exception that leaves its own `with` block.
    DISCARD = auto()
    #: The same with an exception that no one will see, such as GeneratorExit.
    UNSEEN_EXCEPTION = auto()
    #: A wrapper closes it or lets go of it, because an exception is leaving the wrapper's block.
    WRAPPER_FAILED = auto()
    #: A wrapper closes it because the wrapper is being garbage-collected.
    WRAPPER_DROPPED = auto()
    DROPPED = auto()
    #: The program is ending. It stays open, as a wrapper that dies later may have more to write.
    LEFT_OPEN = auto()
    #: Any of the last three, while the program is ending on an uncaught exception.
    CRASHED = auto()


class Action(Enum):
    PUBLISH = auto()  # and stay open
    FINISH = auto()  # publish and close
    DISCARD = auto()
    WARN = auto()  # discard, with a DiscardedWriteWarning
    HOLD = auto()
    STAGE = auto()
    NOTHING = auto()


PUBLISH, FINISH, DISCARD, WARN, HOLD, STAGE, NOTHING = Action

# fmt: off
ACTIONS = {
    #                        OPEN     ENTERED  HELD     DEFERRED STAGED   CLOSED
    Event.SYNC:             (PUBLISH, PUBLISH, NOTHING, PUBLISH, NOTHING, NOTHING),
    Event.FLUSH:            (PUBLISH, PUBLISH, NOTHING, NOTHING, NOTHING, NOTHING),
    Event.CLOSE:            (FINISH,  FINISH,  FINISH,  STAGE,   NOTHING, NOTHING),
    Event.COMMIT:           (FINISH,  FINISH,  FINISH,  FINISH,  FINISH,  NOTHING),
    Event.DISCARD:          (DISCARD, DISCARD, DISCARD, DISCARD, DISCARD, NOTHING),
    Event.UNSEEN_EXCEPTION: (WARN,    WARN,    WARN,    WARN,    WARN,    NOTHING),
    Event.WRAPPER_FAILED:   (WARN,    HOLD,    NOTHING, WARN,    NOTHING, NOTHING),
    Event.WRAPPER_DROPPED:  (FINISH,  HOLD,    NOTHING, STAGE,   NOTHING, NOTHING),
    Event.DROPPED:          (FINISH,  WARN,    WARN,    WARN,    WARN,    NOTHING),
    Event.LEFT_OPEN:        (PUBLISH, WARN,    WARN,    WARN,    WARN,    NOTHING),
    Event.CRASHED:          (WARN,    WARN,    WARN,    WARN,    WARN,    NOTHING),
}
# fmt: on

REASONS = {
    Event.UNSEEN_EXCEPTION: "GeneratorExit or SystemExit left its `with` block",
    Event.WRAPPER_FAILED: "an exception left the `with` block of its wrapper",
    Event.DROPPED: "it was dropped before its `with` block ended, or before it was committed",
    Event.LEFT_OPEN: "the program ended within its `with` block or its transaction",
    Event.CRASHED: "it was still open when an uncaught exception ended the program",
}


def leaving_own_block(error: BaseException | None) -> Event:
    if error is None:
        return Event.CLOSE
    unseen = isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code)
    return Event.UNSEEN_EXCEPTION if unseen else Event.DISCARD
