"""Whether a file that `sync` finds on both sides is sure to be the same.

That the target is the newer proves nothing: clocks differ, and it may have come from another source
or another writer. So what decides is the ledger of earlier runs, or checksums, or the bytes where
both sides are at hand. Only a local target that has no ledger is judged by its times.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from math import ceil

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.filesystem import FileStat
from tfio_fs.logic import ranges
from tfio_fs.logic.sizes import MIB
from tfio_fs.reading.sources import open_source
from tfio_fs.runtime.pool import check_cancelled
from tfio_fs.trees.ledger import Ledger
from tfio_fs.trees.planning import File, real

_SECOND = 10**9
#: S3 refuses a client whose clock is further off than this.
_SKEW = 16 * 60 * _SECOND
#: The seconds for which a file's time may stand still, if it has fractions and if it has none.
_FINE_TICK, _COARSE_TICK = 0.02, 2.0
#: Ours, and those of aws, the MinIO and Go clients, s3cmd, s3fs and s5cmd, and Hadoop.
_USUAL_PARTS = tuple(size * MIB for size in (5, 8, 16, 15, 50, 64, 128))


class Judge:
    """For the files below two directories. `original` and `copy` are the two stats of a name."""

    def __init__(self, source: Location, target: Location) -> None:
        self._source, self._target = source, target
        # A local file's version tells it from all others, under any host name.
        self._origin = None if source.os_path else _identity(source)
        self._source_has_id = bool(source.store.plugin.store_id(source.path))
        self._target_has_id = bool(target.store.plugin.store_id(target.path))
        self._copies_keep_checksums = False
        self.ledger = Ledger(_identity(target))

    def is_same(self, name: str, original: FileStat, copy: FileStat) -> bool | None:
        """With no request. None if it takes reading, which `compare` does."""
        if original.size != copy.size:
            return False
        if (fact := self._fact(name, original, copy)) and self.ledger.holds(fact):
            return True
        source, target = self._source.child(name), self._target.child(name)
        sums = _checksum(source, original), _checksum(target, copy)
        if sums[0] and sums[0] == sums[1]:
            return True
        is_stamped = target.os_path and original.mtime_ns and original.mtime_ns == copy.mtime_ns
        if self.ledger.is_new and is_stamped:
            with errors.reporting("sync", source.uri):
                if _changed_at(source, original) + _SKEW < _changed_at(target, copy):
                    self.remember(name, original, copy)
                    return True
        # Only local files are worth reading: two of them, or one to check the other's checksum.
        remote = source.store.remote, target.store.remote
        can_compare = not any(remote) or (not all(remote) and any(sums))
        return None if can_compare or not original.size else False

    def compare(self, name: str, original: FileStat, copy: FileStat) -> bool:
        source, target, size = self._source.child(name), self._target.child(name), original.size
        with errors.reporting("sync", source.uri):
            for far, stat, near in ((source, original, target), (target, copy, source)):
                if far.store.remote:
                    # An encrypted object's ETag only looks like a checksum, and so never matches.
                    wanted = _checksum(far, stat)
                    return not size or bool(wanted and wanted in _checksums(near, size, wanted))
            pairs = zip(_chunks(source, 0, size), _chunks(target, 0, size), strict=True)
            return all(one and one == other for one, other in pairs)

    def remember(self, name: str, original: FileStat, copy: FileStat) -> None:
        if fact := self._fact(name, original, copy):
            self.ledger.add(fact)

    def remember_copy(self, name: str, original: FileStat, file: File) -> None:
        if not (file.stat and file.stat.same_version(original)):
            return  # it changed after it was listed
        target, copy = file.target, file.written
        if target.os_path or not (copy and copy.version and self._target_has_id):
            checksum = _checksum(file.source, original)
            is_plain = checksum and "-" not in checksum  # the MD5 of the whole, not of parts
            if is_plain and self._copies_keep_checksums:
                return  # the next listing will tell, which saves a request
            with errors.reporting("sync", target.uri), target.store.namespace.ignoring_denial():
                copy = target.store.namespace.find_file(target)
            if is_plain and copy and _checksum(target, copy) == checksum:
                self._copies_keep_checksums = True
        if copy:
            self.remember(name, original, copy)

    def _fact(self, name: str, original: FileStat, copy: FileStat) -> object:
        """The ledger's entry for "these two are equal", if both versions can be told again."""
        marks = _mark(original, self._source_has_id), _mark(copy, self._target_has_id)
        return (self._origin, name, marks) if all(marks) else None


def _identity(top: Location) -> tuple[str, str]:
    plugin = top.store.plugin
    return plugin.store_id(top.path) or type(plugin).__qualname__, real(top)


def _mark(stat: FileStat, has_id: bool) -> object:
    """What tells this version from others. A store with no id may repeat another's versions."""
    if stat.version and has_id:
        return stat.size, stat.version
    return (stat.size, stat.version, stat.mtime_ns) if stat.mtime_ns else None


def seconds_to_settle(top: Location, name: str, stat: FileStat) -> float:
    """For how long after this stat the file could change, and yet keep its times."""
    if stat.version and not top.os_path:
        return 0
    if stat.mtime_ns % _SECOND:
        return _FINE_TICK
    with errors.reporting("sync", (location := top.child(name)).uri):
        changed = _changed_at(location, stat)
    is_recent = abs(time.time_ns() - changed) < _SKEW
    return _COARSE_TICK if is_recent and not changed % _SECOND else _FINE_TICK


def _changed_at(location: Location, stat: FileStat) -> int:
    """A local file's own time can be set, as `mv` and `cp -p` keep an old one."""
    return os.stat(path).st_ctime_ns if (path := location.os_path) else stat.mtime_ns


def _checksum(location: Location, stat: FileStat) -> str | None:
    return location.store.plugin.checksum(location.path, stat)


def _chunks(location: Location, start: int, end: int) -> Iterator[bytes]:
    """Empty where the file has become shorter."""
    with contextlib.closing(open_source(location, "sync", (0, 0))) as reader:
        for low, high in ranges.split(start, end, MIB):
            check_cancelled()
            yield reader.read(low, high - low) if high <= reader.stat.size else b""


def _checksums(location: Location, size: int, like: str) -> Iterator[str]:
    """In the form of `like`. One of parts does not give their size, so likely sizes are tried."""

    def md5(start: int, end: int) -> bytes:
        digest = hashlib.md5(usedforsecurity=False)
        for chunk in _chunks(location, start, end):
            digest.update(chunk)
        return digest.digest()

    if "-" not in like:
        yield md5(0, size).hex()
        return
    count = int(like.partition("-")[2])
    even = ceil(size / max(1, count) / MIB) * MIB
    likely = (*_USUAL_PARTS, even, ceil(size / 10_000))
    for part in dict.fromkeys(min(size, part) for part in likely):
        if ceil(size / part) == count:
            digests = b"".join(md5(*span) for span in ranges.split(0, size, part))
            yield f"{hashlib.md5(digests, usedforsecurity=False).hexdigest()}-{count}"
