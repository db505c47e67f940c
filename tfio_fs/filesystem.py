"""The plugin contract. Each method's docstring is its rule; docs/plugins.md is the guide.

What the core has done before it calls a plugin:

- Paths are translated: absolute, clean, `/`-separated text without a NUL.
- A read is not empty and lies within the size that `stat` gave.
- The target of a change is of the right kind, and its parent is a directory.

A plugin may raise Python's own OSErrors or those of `tfio_fs.errors`. FileNotFoundError will do
for a path below a file, and for reading a directory: the core finds the precise error. Every
method may be called from many threads at once, and from a forked child.
"""

from __future__ import annotations

import io
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from tfio_fs.errors import FailedPreconditionError, UnimplementedError
from tfio_fs.logic import uri
from tfio_fs.runtime.pool import start_thread

if TYPE_CHECKING:
    import mmap

WriteMode: TypeAlias = Literal["w", "x", "a"]
Progress: TypeAlias = Callable[[int], object]

#: The optional groups, and the methods that make each.
GROUPS = {
    "list": ("list_dir",),
    "write": ("write", "remove"),
    "append": ("append",),
    "directories": ("make_dir", "remove_dir"),
    "versions": ("list_versions",),
    "sign": ("sign",),
}
#: Optional methods for which the core has a fallback.
FAST_PATHS = (
    "open_reader",
    "open_upload",
    "map_file",
    "list_names",
    "list_tree",
    "remove_batch",
    "copy",
    "rename",
)


class FileStat(NamedTuple):
    size: int = 0
    mtime_ns: int = 0
    is_directory: bool = False
    #: Differs whenever the bytes differ. With None, no handle reuses another's cached blocks.
    version: str | None = None
    content_type: str | None = None
    metadata: Mapping[str, str] = {}
    #: What a store that keeps old versions calls this one.
    version_id: str | None = None
    #: Whatever else the store said of the file, under its own names.
    details: Mapping[str, str] = {}
    #: The name is a symbolic link. Only `scan`, and `stat` without `follow_links`, look for that.
    is_link: bool = False

    def __hash__(self) -> int:
        return hash(essentials(self))

    def same_version(self, other: FileStat) -> bool:
        """By version or, failing that, by time."""
        mark = self.version or self.mtime_ns
        return (self.size, mark) == (other.size, other.version or other.mtime_ns)


def essentials(stat: FileStat) -> tuple[int, int, bool, str | None]:
    """The first fields, which a listing gives too. `FileStat(*them)` is a stat again."""
    return stat[:4]


class Options(NamedTuple):
    """What a call asks for beyond the bytes.

    A method gets one only if something is set, all that is set is in `FileSystem.takes`, and it
    has a parameter named `options`. Otherwise the core refuses the call.
    """

    #: Write only if the file has this `version` still. If not, raise AbortedError.
    if_version: str | None = None
    #: Read or describe this old version.
    version_id: str | None = None
    #: What to store with a file. An append or a copy keeps what is not given.
    content_type: str | None = None
    metadata: Mapping[str, str] | None = None
    #: Keep all that the source has, or for a write the old file: type, storage class and the like.
    preserve: bool | None = None
    #: For `rename`: raise FileExistsError instead of replacing a file.
    exclusive: bool | None = None
    #: Only for an ObjectStore's driver: see `get_object` and `kept_details`.
    unless_version: str | None = None
    details: Mapping[str, str] | None = None

    def given(self) -> list[str]:
        return [name for name, value in self._asdict().items() if value is not None]


class Inferred(str):
    """A content type that was guessed or inherited. One in the filesystem's settings beats it."""


NO_OPTIONS = Options()
DIRECTORY = FileStat(is_directory=True)


def ignore(count: int) -> None:
    """The Progress of a caller that wants none."""


class Entry:
    """One name in a listing. Give `stat` if the listing holds it anyway."""

    __slots__ = ("is_directory", "is_link", "is_special", "name", "stat")

    def __init__(
        self,
        name: str,
        is_directory: bool = False,
        stat: FileStat | None = None,
        is_link: bool = False,
        is_special: bool = False,
    ) -> None:
        self.name = name
        self.is_directory = is_directory
        self.stat = stat
        self.is_link = is_link
        #: A pipe, socket or device, which a tree copy refuses.
        self.is_special = is_special

    def __repr__(self) -> str:
        return f"Entry({self.name!r}, {self.is_directory}, {self.stat}, {self.is_link})"


class FileSystem(ABC):
    """A store. `stat` and `read` are required; what else is missing raises UnimplementedError."""

    #: Calls are slow, so the core caches blocks and works in parallel.
    remote = True
    #: A write needs no parent directory and checks nothing, as on an object store.
    implicit_parents = False
    #: A path's first name is a bucket: `..` cannot leave it, and it is never made or deleted.
    buckets = False
    #: Names such as `d//x` can exist. Such a spelling, where `stat` finds it, is passed uncleaned.
    literal_names = False
    #: `open_reader` can start at a negative offset, which counts from the end.
    reads_from_end = False
    #: A plain `copy` needs no look at its source, and may be given an empty FileStat.
    copies_unseen = False
    #: The fields of Options that it honours.
    takes: frozenset[str] = frozenset()

    @abstractmethod
    def stat(self, path: str) -> FileStat:
        """Describe a file or directory. Raise FileNotFoundError only if nothing is there."""

    @abstractmethod
    def read(self, path: str, offset: int, n: int) -> bytes:
        """Return exactly `n` bytes. The core stats again afterwards, to notice an overwrite."""

    # Listing

    def list_dir(self, path: str, prefix: str) -> Iterable[Entry]:
        """Every child, by its bare name, in any order. Empty if `path` is no directory.

        Names that do not start with `prefix` may be left out.
        """
        raise UnimplementedError("this filesystem cannot list")

    # Writing

    def write(self, path: str, data: bytes, exclusive: bool) -> FileStat | None:
        """Create or replace a file, whole or not at all. Return its stat, or the core will ask.

        If `exclusive`, raise FileExistsError instead of replacing; of racing calls, one wins.
        """
        raise UnimplementedError("this filesystem is read-only")

    def remove(self, path: str) -> None:
        """Delete a file."""
        raise UnimplementedError("this filesystem is read-only")

    # Appending

    def append(self, path: str, data: bytes) -> FileStat | None:
        """Add to the end of a file, creating it if need be. Never lose another appender's bytes."""
        raise UnimplementedError("this filesystem cannot append")

    # Directories

    def make_dir(self, path: str) -> None:
        """Create a directory. Raise FileExistsError if someone else just did."""
        raise UnimplementedError("this filesystem cannot make directories")

    def remove_dir(self, path: str) -> None:
        """Delete a directory that was just seen to be empty."""
        raise UnimplementedError("this filesystem cannot remove directories")

    # Old versions, and URLs

    def list_versions(self, path: str) -> Iterable[FileStat]:
        """Newest first, each with its `version_id`. A delete marker has no `version`."""
        raise UnimplementedError("this filesystem keeps no versions")

    def sign(self, path: str, seconds: int, method: str) -> str:
        """A URL with which anyone can GET or PUT this file for so long."""
        raise UnimplementedError("this filesystem cannot sign URLs")

    # Fast paths. Any of them may raise UnimplementedError, before it changes anything, to have
    # the core fall back for that call.

    def open_reader(self, path: str, first: tuple[int, int], known: FileStat | None) -> Reader:
        """Open the newest version of a file.

        `first` is the (offset, n) likely to be read first, which may pass the end or be empty.
        `known` is a version that the core holds bytes of: if it is still the newest, fetch nothing.
        """
        raise UnimplementedError

    def open_upload(
        self, path: str, mode: WriteMode, base: FileStat | None, size: int | None
    ) -> Upload | MultipartUpload:
        """Start a `write` (modes w and x) or an `append` (a) that need not fit in memory.

        `base` is the version being appended to, if there is one. `size` is the total, if known.
        """
        raise UnimplementedError

    def map_file(self, path: str) -> mmap.mmap:
        """Map a file that is not empty, read-only."""
        raise UnimplementedError

    def list_names(self, path: str) -> list[str]:
        """The names that `list_dir` gives."""
        raise UnimplementedError

    def list_tree(self, path: str) -> Iterable[Entry]:
        """Lazily, all below `path`, by relative path. Implied directories may be left out."""
        raise UnimplementedError

    def remove_batch(self, path: str, entries: Sequence[Entry]) -> Iterable[tuple[Entry, OSError]]:
        """Delete up to 1,000 entries of `list_tree(path)`, and return those that stay, with why."""
        raise UnimplementedError

    def copy(
        self, source: str, target: str, stat: FileStat, exclusive: bool, progress: Progress
    ) -> None:
        """Copy the version `stat` of a file, as `write` would. Report bytes done to `progress`."""
        raise UnimplementedError

    def rename(self, source: str, target: str) -> None:
        """Atomically move a file over any old one, or a directory over any empty one."""
        raise UnimplementedError

    # Names and identity

    def translate_name(self, scheme: str, rest: str) -> str:
        """The path that the other methods get for the URI `scheme://rest`."""
        return uri.translate(rest, self.buckets)

    def check_name(self, path: str) -> None:  # noqa: B027
        """Raise InvalidArgumentError if no file can have this path. A tree copy asks first."""

    def is_link(self, path: str) -> bool:
        """Whether `path` is a symbolic link, which `stat` follows and `remove` does not."""
        return False

    def real_path(self, path: str) -> str:
        """The one spelling of a path, where links or relative paths give it several."""
        return path

    def checksum(self, path: str, stat: FileStat) -> str | None:
        """With no request: the file's MD5 in hex, or `<MD5 of its parts' MD5s>-<their count>`."""
        return None

    def os_path(self, path: str) -> str | None:
        """Where the operating system finds this file, if it is on this machine."""
        return None

    def store_id(self, path: str) -> str | None:
        """Text that tells the store holding `path` from every other, the same in every process.

        Without it, blocks are not kept on disk.
        """
        return None

    def user_id(self, path: str) -> str:
        """Text that tells apart those whom the store may treat differently. It holds no secret.

        An immutable file is read from the disk cache without asking only by the same one.
        """
        return ""

    def offers(self) -> frozenset[str]:
        """The names of the GROUPS and FAST_PATHS on offer: by default, those overridden."""
        needs = GROUPS | {name: (name,) for name in FAST_PATHS}
        return frozenset(
            name
            for name, methods in needs.items()
            if any(getattr(type(self), m) is not getattr(FileSystem, m) for m in methods)
        )


#: What a scheme is registered with.
Provider: TypeAlias = FileSystem | Callable[[], FileSystem]


class Reader(ABC):
    """One version of one file. Thread-safe.

    Reads lie within `stat.size`, and give that version's bytes or raise AbortedError.
    """

    stat: FileStat
    #: The (offset, n) that opening has already asked the store for. The core reads it first.
    ready = (0, 0)

    @abstractmethod
    def read(self, offset: int, n: int) -> bytes: ...

    def read_into(self, offset: int, buffer: memoryview) -> None:
        buffer[:] = self.read(offset, len(buffer))

    def pieces(self, offset: int, n: int, size: int) -> Iterator[bytes]:
        """The range as it arrives, in multiples of `size` but for the last piece."""
        yield self.read(offset, n)

    def grown(self) -> int:
        """The size now, if the file has only been appended to. Reads may then go that far."""
        return self.stat.size

    def fileno(self) -> int:
        raise io.UnsupportedOperation("only a local file has a descriptor")

    def close(self) -> None:  # noqa: B027
        """Called once nothing is reading."""


_CHEAP_TO_COPY = 256 * 1024


def filled(n: int, fill: Callable[[memoryview], object]) -> bytes:
    """`n` bytes that `fill` writes. Many are not copied: BytesIO gives up its buffer as it is."""
    if n <= _CHEAP_TO_COPY:
        fill(memoryview(small := bytearray(n)))
        return bytes(small)
    result = io.BytesIO(bytes(n))
    with result.getbuffer() as buffer:
        try:
            fill(buffer)
        except BaseException:
            start_thread(partial(_outlive_views, result, buffer.obj))
            raise
    return result.getvalue()


def _outlive_views(result: io.BytesIO, exporter: object) -> None:
    """A traceback may hold views of it. Collected with them, it warns, or crashes Python 3.12.1."""
    while True:
        with suppress(BufferError):
            return result.close()
        time.sleep(1)


class BytesReader(Reader):
    """A Reader of bytes in memory."""

    def __init__(self, data: bytes, stat: FileStat) -> None:
        self.data = data
        self.stat = stat

    def read(self, offset: int, n: int) -> bytes:
        return self.data[offset : offset + n]

    def read_into(self, offset: int, buffer: memoryview) -> None:
        buffer[:] = memoryview(self.data)[offset : offset + len(buffer)]


class StreamOnlyError(FailedPreconditionError):
    """Raised by `open_reader` for a pipe or the like, with the open `stream` to read it by."""

    stream: IO[bytes]


class Upload(ABC):
    """A file being staged. Used by one thread, and ended by `commit`, or failing that `abort`."""

    #: The core writes here, and seeks if it can. Readers see nothing of it before `commit`.
    file: IO[bytes]
    #: `file` is the target itself, such as a pipe, so there is nothing to commit.
    in_place = False

    @abstractmethod
    def commit(self, durable: bool) -> FileStat | None:
        """Publish; if `durable`, so as to survive a power cut. Return the new stat, if known."""

    def abort(self) -> None:
        """Leave the store as it was."""
        self.file.close()


class MultipartUpload(ABC):
    """An upload whose parts the core sends in parallel while the user keeps writing."""

    @abstractmethod
    def part_size(self, index: int) -> int:
        """The size of that part, counted from 0, unless it is the last."""

    @abstractmethod
    def put_part(self, index: int, data: IO[bytes]) -> None:
        """Store one part. Called from many threads, in any order, and again after a fault.

        `data` is a seekable file at its start. It may be closed, and is valid only during the call.
        """

    @abstractmethod
    def commit(self, whole: IO[bytes] | None) -> FileStat:
        """Publish the parts or, if none was put, `whole`, a file like `put_part`'s."""

    def start(self) -> None:  # noqa: B027
        """Prepare for parts. The first may arrive last, since its header may yet be mended."""

    @abstractmethod
    def abort(self) -> None:
        """Leave the store as it was. Called again after any part that ends later."""
