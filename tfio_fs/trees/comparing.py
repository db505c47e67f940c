"""Whether a file that `sync` finds on both sides, at one size, is sure to be the same.

It is if the target was written well after the source last changed. Times that are close cannot
decide, as clocks differ and S3's have whole seconds. Then checksums do, or the bytes if both are at
hand. Otherwise it counts as changed.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator

from tfio_fs.access.location import Location
from tfio_fs.filesystem import FileStat
from tfio_fs.logic import ranges
from tfio_fs.reading.sources import open_source

_SECOND, _MIB = 10**9, 1 << 20
#: How much later "well after" is: on one clock; on two; on two, where a checksum can decide.
_TICK, _CLOSE, _CLOSE_WITH_CHECKSUM = _SECOND // 20, 3 * _SECOND, 60 * _SECOND
_USUAL_PARTS = (5 * _MIB, 8 * _MIB, 16 * _MIB, 50 * _MIB)


def is_same(source: Location, old: FileStat, target: Location, new: FileStat) -> bool | None:
    """None if that takes reading, which `compare` does."""
    if old.size != new.size:
        return False
    sums = _checksum(source, old), _checksum(target, new)
    if not old.size or (sums[0] and sums[0] == sums[1]):
        return True
    if sums[0] and sums[1] and "-" not in sums[0] + sums[1]:
        return None
    remote = source.store.remote + target.store.remote
    if remote:
        can_compare = remote == 1 and any(sums)
        margin = _CLOSE_WITH_CHECKSUM if can_compare else _CLOSE
    else:
        can_compare, margin = True, _TICK if old.mtime_ns % _SECOND else _CLOSE
    stamped = not target.os_path or new.mtime_ns == old.mtime_ns
    if old.mtime_ns and stamped and _changed_at(source, old) + margin < _changed_at(target, new):
        return True
    return None if can_compare else False


def compare(source: Location, old: FileStat, target: Location, new: FileStat) -> bool:
    sides = [(source, old), (target, new)]
    far = [side for side in sides if side[0].store.remote]
    near = [location for location, _ in sides if not location.store.remote]
    if not far:
        return all(a == b for a, b in zip(*(_chunks(each, old.size) for each in near), strict=True))
    if near and (wanted := _checksum(*far[0])) and wanted in _checksums(near[0], old.size, wanted):
        return True
    # An encrypted object's ETag only looks like a checksum. A stat lets its store find that out.
    sums = [_checksum(*side) for side in far]
    if all(sums) and not any("-" in str(each) for each in sums):
        for location, _ in far:
            location.stat_or_none("sync")
        if not all(_checksum(*side) for side in far):
            return bool(is_same(source, old, target, new))
    return False


def _checksum(location: Location, stat: FileStat) -> str | None:
    return location.store.plugin.checksum(location.path, stat)


def _changed_at(location: Location, stat: FileStat) -> int:
    """A local file's own time can be set, as `mv` and `cp -p` keep an old one."""
    return os.stat(path).st_ctime_ns if (path := location.os_path) else stat.mtime_ns


def _chunks(location: Location, size: int, start: int = 0) -> Iterator[bytes]:
    with contextlib.closing(open_source(location, "sync", (0, 0))) as reader:
        for low, high in ranges.split(start, size, _MIB):
            yield reader.read(low, high - low) if high <= reader.stat.size else b""


def _checksums(location: Location, size: int, like: str) -> Iterator[str]:
    """In the form of `like`. One of parts does not give their size, so likely sizes are tried."""

    def md5(start: int, end: int) -> bytes:
        digest = hashlib.md5(usedforsecurity=False)
        for chunk in _chunks(location, end, start):
            digest.update(chunk)
        return digest.digest()

    if "-" not in like:
        yield md5(0, size).hex()
        return
    count = int(like.partition("-")[2])
    even = -(-size // max(1, count))
    for part in dict.fromkeys((*_USUAL_PARTS, even + -even % _MIB, -(-size // 10_000))):
        if -(-size // part) == count:
            digests = b"".join(md5(*span) for span in ranges.split(0, size, part))
            yield f"{hashlib.md5(digests, usedforsecurity=False).hexdigest()}-{count}"
