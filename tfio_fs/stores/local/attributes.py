"""Giving a new file the owner, mode, ACL and other attributes of the one that it replaces."""

from __future__ import annotations

import os
from stat import S_IMODE

from tfio_fs import errors

#: These vouch for the old bytes, and a write in place would drop them too.
_TIED_TO_CONTENT = {"security.capability", "security.ima", "security.evm"}


def _extended(file: str | int) -> dict[str, bytes]:
    names: list[str] = []
    with errors.ignoring(OSError, AttributeError):  # not every filesystem or system has them
        names = os.listxattr(file)
    return {name: os.getxattr(file, name) for name in names if name not in _TIED_TO_CONTENT}


def imitate(fd: int, path: str, old: os.stat_result) -> bool:
    """False if it cannot be done, as when the old file is another user's."""
    with errors.ignoring(OSError):
        new = os.fstat(fd)
        if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
            os.fchown(fd, old.st_uid, old.st_gid)
        wanted, inherited = _extended(path), _extended(fd)
        for name in inherited.keys() - wanted.keys():  # the directory's default ACL
            os.removexattr(fd, name)
        for name, value in wanted.items() - inherited.items():
            os.setxattr(fd, name, value)
        if new.st_mode != old.st_mode or wanted or inherited:
            os.fchmod(fd, S_IMODE(old.st_mode))
        return True
    return False
