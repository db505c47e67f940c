"""Keeping objects usable in a forked child, where only the forking thread survives."""

from __future__ import annotations

import os
import weakref
from typing import Protocol

from tfio_fs.runtime.locks import RLock


class _Repairable(Protocol):
    def after_fork(self) -> None: ...


#: Grows by one in each child: a cheap way to tell whether an object was made in this process.
generation = 0

_registering = RLock()
_objects: weakref.WeakValueDictionary[int, _Repairable] = weakref.WeakValueDictionary()
_locks: weakref.WeakSet[RLock] = weakref.WeakSet()
_held: list[RLock] = []


def repair(obj: _Repairable) -> None:
    """Have `obj.after_fork()` called in every child."""
    with _registering:
        _objects[id(obj)] = obj


def lock() -> RLock:
    """A lock that a fork waits for, so that a child never sees what it guards half changed.

    It is re-entrant because a finalizer may run anywhere. Hold it briefly, and only one at a time.
    """
    made = RLock()
    with _registering:
        _locks.add(made)
    return made


def _acquire_all() -> None:
    # Back off rather than wait while holding: a finalizer can take one lock inside another.
    while True:
        _registering.acquire()
        _held.append(_registering)
        for guard in list(_locks):
            if not guard.acquire(timeout=0.05):
                _release_all()
                break
            _held.append(guard)
        else:
            return


def _release_all() -> None:
    while _held:
        _held.pop().release()


def _in_child() -> None:
    global generation
    generation += 1
    _release_all()
    for obj in list(_objects.values()):
        obj.after_fork()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_in_child)
