"""Blocks on disk, shared by any number of processes.

Format 1, in a private folder `tfio_fs-v1-<uid>` under `cache_dir`:

- `<2 hex>/<32 hex>`: an entry, named by a hash of its key. It is a little-endian CRC-32 for each
  64 KiB of payload, each seeded with the name and position, then the payload. Its modification
  time is its last use. It is written as `<name>.<16 hex>` and renamed.
- A note is an entry of 1,024 bytes of JSON, which says what version of a file was last stored.
- `usage`: the bytes in use, as 20 digits, under a lock. A writer adds to it first, so a kill can
  only make it too high. Once it passes the budget, that writer scans, evicts and corrects it.
- `files/`: whole files for `local_path`, described in whole_files.py.

Nothing here raises for a disk fault: a read is then a miss, and a write is skipped.
"""

from __future__ import annotations

import fcntl
import hashlib
import io
import json
import os
import re
import struct
import zlib
from collections.abc import Iterator
from stat import S_ISDIR
from typing import Any

from tfio_fs import errors
from tfio_fs.caches import whole_files
from tfio_fs.runtime.descriptors import open_owned
from tfio_fs.runtime.locks import RLock

#: The unit of checksums, and so of reading.
PIECE = 64 * 1024

_PAGE, _NOTE = 4096, 1024
_LOW_WATER = 0.95
_is_shard = re.compile(r"[0-9a-f]{2}").fullmatch
_is_entry = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{16})?").fullmatch

# A POSIX lock belongs to a process, which suits forks; this one keeps its threads apart.
_ledger_lock = RLock()


def _after_fork() -> None:
    global _ledger_lock
    _ledger_lock = RLock()


os.register_at_fork(after_in_child=_after_fork)


def _on_disk(size: int) -> int:
    return -(-size // _PAGE) * _PAGE


def _checksums(name: str, first: int, *parts: bytes | memoryview) -> bytes:
    seed = int(name[-8:], 16) + first
    pieces = (memoryview(part)[at:][:PIECE] for part in parts for at in range(0, len(part), PIECE))
    sums = [zlib.crc32(piece, seed + i) for i, piece in enumerate(pieces)]
    return struct.pack(f"<{len(sums)}I", *sums)


class DiskCache:
    """Thread-safe and process-safe."""

    def __init__(self, directory: str, max_bytes: int) -> None:
        self.root = os.path.join(directory, f"tfio_fs-v1-{os.geteuid()}")
        self.max_bytes = max_bytes

    def _path(self, key: str) -> str:
        digest = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
        return f"{self.root}/{digest[:2]}/{digest[2:34]}"

    def read_into(self, key: str, size: int, offset: int, buffer: memoryview) -> bool:
        """Fill `buffer` with whole pieces of an entry of `size` bytes. False is a miss."""
        path, first = self._path(key), offset // PIECE
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with errors.ignoring(OSError), open_owned(path, flags) as file:
            fd = file.fileno()
            if os.fstat(fd).st_uid != os.geteuid():
                return False
            if os.preadv(fd, (buffer,), -(-size // PIECE) * 4 + offset) != len(buffer):
                return False
            sums = _checksums(path, first, buffer)
            if os.pread(fd, len(sums), first * 4) != sums:
                return False
            with errors.ignoring(OSError):
                os.utime(fd)
            return True
        return False

    def has(self, key: str) -> bool:
        return os.access(self._path(key), os.F_OK)

    def write(self, key: str, *parts: bytes | memoryview) -> None:
        """Store the parts as one entry. Each but the last is whole pieces."""
        path, payload = self._path(key), sum(map(len, parts))
        if payload > self.max_bytes // 4:
            return
        sums = _checksums(path, 0, *parts)
        size, staged = len(sums) + payload, f"{path}.{os.urandom(8).hex()}"
        try:
            with _ledger_lock, self._ledger() as ledger:
                self._charge(ledger, _on_disk(size))
                with errors.ignoring(FileExistsError):
                    os.mkdir(os.path.dirname(path), 0o700)
                # Sized under the lock, so that another process's scan counts it in full.
                file = open_owned(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
                with errors.ignoring(OSError):
                    file.truncate(size)
            with file:
                if os.writev(file.fileno(), (sums, *parts)) != size:
                    raise OSError("the disk is full")
            os.replace(staged, path)
        except BaseException as error:
            with errors.ignoring(OSError):
                os.unlink(staged)
            errors.raise_interruption(error)
            if not isinstance(error, OSError):
                raise

    def read_note(self, name: object) -> Any:
        note = bytearray(_NOTE)
        found = self.read_into(json.dumps(name), _NOTE, 0, memoryview(note))
        return json.loads(note.decode()) if found else None

    def write_note(self, name: object, value: object) -> bool:
        """False if it is too long."""
        if fits := len(note := json.dumps(value).encode()) <= _NOTE:
            self.write(json.dumps(name), note.ljust(_NOTE))
        return fits

    def remove_note(self, name: object) -> None:
        with errors.ignoring(OSError):
            os.unlink(self._path(json.dumps(name)))

    def _charge(self, ledger: io.FileIO, size: int) -> None:
        """Count bytes that are about to be stored, and make room for them."""
        used = os.pread(ledger.fileno(), 20, 0)
        total = int(used) + size if len(used) == 20 and used.isdigit() else None
        if total is None or total > self.max_bytes:
            total = self._evict(min(int(self.max_bytes * _LOW_WATER), self.max_bytes - size)) + size
        os.pwrite(ledger.fileno(), b"%020d" % total, 0)

    def hold(self, key: str, sizes: list[int]) -> whole_files.HeldFolder:
        """A folder for files of these sizes. It may pass the budget until it is released."""
        with _ledger_lock, self._ledger() as ledger:
            os.makedirs(f"{self.root}/files", 0o700, exist_ok=True)
            held = whole_files.HeldFolder(f"{self.root}/files/{self._path(key)[-32:]}")
            size = sum(map(_on_disk, sizes))
            self._charge(ledger, size - held.size)
            held.declare(size)
        return held

    def release(self, held: whole_files.HeldFolder) -> None:
        held.close()
        with errors.ignoring(OSError), _ledger_lock, self._ledger() as ledger:
            self._charge(ledger, 0)

    def admits(self, size: int) -> bool:
        """Whether entries of this size can be evicted without leaving the cache far from full."""
        return size + _PAGE <= self.max_bytes * (1 - _LOW_WATER)

    def size(self) -> int:
        """The bytes that the entries take, by a scan."""
        return sum(size for _, size, _ in self._entries())

    def clear(self) -> None:
        if os.path.isdir(self.root):
            with _ledger_lock, self._ledger() as ledger:
                os.pwrite(ledger.fileno(), b"%020d" % self._evict(0), 0)

    def _ledger(self) -> io.FileIO:
        """Locked until it is closed. Hold `_ledger_lock` too."""
        try:
            found = os.lstat(self.root)
        except FileNotFoundError:
            os.makedirs(self.root, 0o700, exist_ok=True)
            found = os.lstat(self.root)
        if not S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
            raise PermissionError(f"{self.root} is not this user's own folder")
        ledger = open_owned(f"{self.root}/usage", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW)
        try:
            fcntl.lockf(ledger, fcntl.LOCK_EX)
            return ledger
        except BaseException:
            ledger.close()
            raise

    def _entries(self) -> Iterator[tuple[int, int, str]]:
        """(last use, size, path) of each file that this cache wrote."""
        for entry in _scan(f"{self.root}/files"):
            if entry.name.endswith(whole_files.USE):
                with errors.ignoring(FileNotFoundError):
                    yield entry.stat().st_mtime_ns, whole_files.size_of(entry.path), entry.path
        for shard in _scan(self.root):
            if _is_shard(shard.name) and shard.is_dir(follow_symlinks=False):
                for entry in _scan(shard.path):
                    if _is_entry(entry.name) and entry.is_file(follow_symlinks=False):
                        with errors.ignoring(FileNotFoundError):
                            found = entry.stat()
                            yield found.st_mtime_ns, _on_disk(found.st_size), entry.path

    def _evict(self, target: int) -> int:
        entries = sorted(self._entries())
        total = sum(size for _, size, _ in entries)
        for _, size, path in entries:
            if total <= target:
                break
            if path.endswith(whole_files.USE):
                if whole_files.evict(path):
                    total -= size
                continue
            with errors.ignoring(FileNotFoundError):
                os.unlink(path)
            total -= size
        return total


def _scan(path: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(path))
    except FileNotFoundError:
        return []
