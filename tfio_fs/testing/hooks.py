"""What a plugin's author does for the suite, because no FileSystem method can."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any, TypedDict, Unpack


class Hooks(TypedDict, total=False):
    """Each `path` is as the plugin's own methods get it. docs/conformance.md has examples."""

    #: `load(files)`, which a read-only filesystem needs, stores bytes by relative path in a new
    #: directory and returns its URI. It is called once in a process, before the scheme is used.
    load: Callable[[dict[str, bytes]], str] | None
    #: `change(path, data)` replaces a file of a read-only filesystem.
    change: Callable[[str, bytes], object] | None
    #: Within `with deny(path)`, the store refuses to show what is in that directory.
    deny: Callable[[str], AbstractContextManager[object]] | None
    #: Within `with outage(n)`, the store serves `n` more requests and then cannot be reached.
    outage: Callable[[int], AbstractContextManager[object]] | None
    #: `leftovers(path)` lists what the store holds of unfinished uploads to that file.
    leftovers: Callable[[str], Collection[Any]] | None
    #: `sparse(path, offset, data)` makes a file of `offset` zeros and then `data`.
    sparse: Callable[[str, int, bytes], object] | None


registered: dict[str, Hooks] = {}


def register_hooks(scheme: str, **hooks: Unpack[Hooks]) -> None:
    """Tell the suite how to prepare the store behind `scheme`, and how to make it fail."""
    if unknown := sorted(hooks.keys() - Hooks.__annotations__):
        known = ", ".join(Hooks.__annotations__)
        raise TypeError(f"there is no hook named {unknown[0]!r}; the hooks are {known}")
    registered[scheme.lower()] = hooks
