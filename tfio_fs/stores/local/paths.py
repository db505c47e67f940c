"""Like `os.path`, whose functions would swallow the TimeoutError that a user's alarm raises."""

from __future__ import annotations

import os
from stat import S_ISLNK

from tfio_fs import errors


def mode_of(path: str, follow_links: bool = True) -> int:
    """The `st_mode`, or 0 if there is none to be had."""
    with errors.ignoring(OSError):
        return os.stat(path, follow_symlinks=follow_links).st_mode
    return 0


def is_link(path: str) -> bool:
    return S_ISLNK(mode_of(path, follow_links=False))


def real_path(path: str) -> str:
    parent, name = os.path.split(path)
    with errors.ignoring(OSError):
        if mode_of(path, follow_links=False):
            return os.path.realpath(path, strict=True)
        return os.path.join(os.path.realpath(parent, strict=True), name)
    return os.path.realpath(path)  # it leads nowhere
