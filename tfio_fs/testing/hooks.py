"""What a plugin's author does for the suite, because no FileSystem method can."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, TypeAlias

Load: TypeAlias = Callable[[dict[str, bytes]], str]
Deny: TypeAlias = Callable[[str], AbstractContextManager[object]]


class Hooks(NamedTuple):
    load: Load | None = None
    deny: Deny | None = None


registered: dict[str, Hooks] = {}


def register_hooks(scheme: str, *, load: Load | None = None, deny: Deny | None = None) -> None:
    """Tell the suite how to prepare the store behind `scheme`.

    `load(files)`, which a read-only filesystem needs, stores bytes by relative path in a new
    directory and returns its URI. It is called once in a process, before the scheme is used.

    Within `with deny(path)`, the store refuses to show what is in that directory.
    """
    registered[scheme.lower()] = Hooks(load, deny)
