"""A filesystem as an Env uses it, and a path within it."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tfio_fs import errors
from tfio_fs.caches.blocks import BlockStore
from tfio_fs.caches.expiring import ExpiringCache
from tfio_fs.errors import FAILURES, OpError, convert, reporting
from tfio_fs.filesystem import FileStat, FileSystem, Probe, first_found
from tfio_fs.logic import uri as uris
from tfio_fs.logic.readahead import Habits
from tfio_fs.runtime.pool import Pool

if TYPE_CHECKING:
    from tfio_fs.caches.disk import DiskCache

T = TypeVar("T")
U = TypeVar("U")

#: A path is not there.
ABSENT = (FileNotFoundError, NotADirectoryError)


class Resources(NamedTuple):
    """What the stores of one Env share."""

    pool: Pool
    blocks: BlockStore
    habits: Habits
    disk: DiskCache | None
    #: The version last opened at each path, for conditional requests.
    versions: ExpiringCache[FileStat]
    #: Stats and listings, if `metadata_ttl` is set.
    metadata: ExpiringCache[Any] | None


class _Traced:
    """Logs each call into a filesystem."""

    def __init__(self, fs: FileSystem, log: Any) -> None:
        self._fs, self._log = fs, log

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._fs, name)
        if not callable(found) or name in ("translate_name", "check_name", "store_id", "probes"):
            return found

        def call(path: str, *args: Any) -> Any:
            self._log.debug("%s.%s %r", type(self._fs).__name__, name, errors.redact(path))
            return found(path, *args)

        return call


class Store:
    """Immutable. `recipe` pickles to something whose `locate(uri)` finds this store again."""

    def __init__(self, fs: FileSystem, cached: bool, resources: Resources, recipe: Any) -> None:
        self.plugin = self.fs = fs
        self.offers = fs.offers()
        self.cached, self.recipe = cached, recipe
        self.pool, self.blocks, self.habits, self.disk, self.versions, self.metadata = resources
        logging = sys.modules.get("logging")  # if nobody imported it, nobody is listening
        if logging and (log := logging.getLogger("tfio_fs")).isEnabledFor(logging.DEBUG):
            self.fs = _Traced(fs, log)  # type: ignore[assignment]

    def locate(self, uri: str, scheme: str, rest: str) -> Location:
        try:
            path = self.fs.translate_name(scheme, rest)
        except FAILURES as error:
            raise convert(error, "translate", uri)  # noqa: B904
        if self.fs.literal_names:
            literal = "/" + rest.lstrip("/").removesuffix("/")
            if literal != path:
                location = Location(self, literal, uri)
                try:
                    if location.probe():
                        return location
                except errors.InvalidArgumentError:  # this server cannot hold such a name
                    pass
                except errors.PermissionDeniedError:
                    # Without the right to list, that is how S3 says "missing". Only `..` could
                    # make the clean name a file with other rights.
                    if ".." in literal.split("/"):
                        raise
        return Location(self, path, uri)

    def map(
        self, call: Callable[[U], T], items: Iterable[U], width: int | None = None
    ) -> Iterator[T]:
        """In parallel where that pays."""
        return self.pool.map(call, items, width) if self.fs.remote else map(call, items)


class Location:
    """A translated `path`, and its `uri` as the user spelled it. Immutable."""

    __slots__ = ("path", "store", "uri")

    def __init__(self, store: Store, path: str, uri: str) -> None:
        self.store = store
        self.path = path
        self.uri = uri

    @property
    def is_root(self) -> bool:
        return self.path == "/" or (self.store.fs.buckets and self.path.count("/") == 1)

    @property
    def child_prefix(self) -> str:
        """What precedes a child's name in its URI."""
        if self.path.endswith("/") and self.path != "/":  # a directory with an empty name
            return self.uri.rstrip("/") + self.path[len(self.path.rstrip("/")) :] + "/"
        return self.uri if self.uri.endswith("/") else self.uri + "/"

    def child(self, name: str) -> Location:
        path = f"/{name}" if self.path == "/" else f"{self.path}/{name}"
        return Location(self.store, path, self.child_prefix + name)

    def parent(self) -> Location | None:
        head, slash, name = self.path.rpartition("/")
        if self.is_root or not slash or name == ".." or "://" in self.path:
            return None
        return Location(self.store, head or "/", self.uri)

    def anchored(self) -> Location:
        """For a handle: the same file after the working directory changes."""
        if self.path[:1] in ("/", "") or "://" in self.path:
            return self
        return Location(self.store, os.path.join(os.getcwd(), self.path), self.uri)

    @property
    def address(self) -> str:
        """What to locate it by again."""
        return self.uri if uris.split(self.uri)[0] else self.path

    def respell(self, uri: str) -> Location:
        """Another URI of the same scheme."""
        return self.store.locate(uri, *uris.split(uri))

    def shares_store(self, other: Location) -> bool:
        if self.store.plugin is other.store.plugin:
            return True
        identity = self.store.fs.store_id(self.path)
        return identity is not None and identity == other.store.fs.store_id(other.path)

    def require(self, group: str, operation: str) -> None:
        if group not in self.store.offers:
            error = errors.UnimplementedError(f"this filesystem does not offer {group!r}")
            raise convert(error, operation, self.uri)

    def remembered(self, kind: object, compute: Callable[[], T]) -> T:
        """`compute()`, or its recent result if `metadata_ttl` is set."""
        cache = self.store.metadata
        if cache is None:
            return compute()
        found: T = cache.lookup_or_compute((self.store, self.path, kind), compute)
        return found

    def changed(self) -> None:
        """Call after any attempt at a change, which may touch any parent's stat or listing."""
        if self.store.metadata is not None:
            self.store.metadata.clear()

    def _stat(self, fresh: bool, at_once: bool = False) -> FileStat:
        fs = self.store.fs
        if not fresh and self.store.metadata is not None:
            return self.remembered("stat", lambda: self._stat(True))
        if not fs.remote or not (probes := fs.probes(self.path)):
            return fs.stat(self.path)
        return first_found(self._overlapped(probes, 0 if at_once else 1))

    def _overlapped(self, probes: Sequence[Probe], alone: int) -> Iterator[Probe]:
        """The first few on their own, as they will usually do; then the rest together."""
        yield from probes[:alone]
        tasks = [self.store.pool.submit(probe) for probe in probes[alone:]]
        for task in tasks:
            task.wait()
        yield from (task.result for task in tasks)

    def probe(
        self, operation: str = "stat", fresh: bool = True, at_once: bool = False
    ) -> FileStat | None:
        """The stat, or None if nothing is there. `at_once` says that a file is unlikely."""
        try:
            return self._stat(fresh, at_once)
        except ABSENT:
            return None
        except FAILURES as error:
            raise convert(error, operation, self.uri)  # noqa: B904

    def peek(self, operation: str, at_once: bool = True) -> FileStat | None:
        """Like `probe`, for checks that someone with the right to write, but not to look, skips."""
        try:
            return self.probe(operation, True, at_once)
        except errors.PermissionDeniedError:
            if self.store.fs.implicit_parents:
                return None
            raise

    def may_be_directory(self) -> bool:
        """False if that is quickly ruled out."""
        try:
            probes = self.store.fs.probes(self.path)
            return len(probes) < 2 or probes[1]() is not None
        except FAILURES:
            return True

    def stat(self, operation: str = "stat", fresh: bool = True, at_once: bool = False) -> FileStat:
        try:
            return self._stat(fresh, at_once)
        except FAILURES as error:
            raise self.explain(error, operation)  # noqa: B904

    def stat_file(self, operation: str, fresh: bool = True) -> FileStat:
        found = self.stat(operation, fresh)
        if found.is_directory:
            raise self.error(errors.IsDirectoryError, operation, "is a directory")
        return found

    def error(self, cls: type[OpError], operation: str, reason: str) -> OpError:
        return convert(cls(reason), operation, self.uri)

    def explain(self, error: BaseException, operation: str, as_file: bool = False) -> OpError:
        """The precise status. What seemed missing may be below a file, or be a directory."""
        status = convert(error, operation, self.uri)
        if not isinstance(status, errors.NotFoundError):
            return status
        try:
            checks = [self._is_below_file, self._is_directory][: 1 + as_file]
            below_file, *directory = self.store.map(operator.call, checks)
        except OpError:
            return status
        if any(directory):
            precise = self.error(errors.IsDirectoryError, operation, "is a directory")
        elif below_file:
            precise = self.error(errors.NotDirectoryError, operation, "a parent is a file")
        else:
            return status
        precise.__cause__ = error
        return precise

    def _is_directory(self) -> bool:
        found = self.probe(at_once=True)
        return found is not None and found.is_directory

    def _is_below_file(self) -> bool:
        ancestor = self.parent()
        while ancestor is not None and not ancestor.is_root:
            if (found := ancestor.probe(at_once=True)) is not None:
                return not found.is_directory
            ancestor = ancestor.parent()
        return False

    def check_parent(self, operation: str) -> None:
        parent = self.parent()
        if parent is None or self.store.fs.implicit_parents:
            return
        with reporting(operation, self.uri):
            if not parent.stat(operation).is_directory:
                raise errors.NotDirectoryError("a parent is a file")

    def check_target(
        self, operation: str, replace: bool = True, likely: bool = False
    ) -> FileStat | None:
        """Check that a file can be put here, and return the one that is, which may be `likely`."""
        found = self.peek(operation, not likely)
        if found is None:
            self.check_parent(operation)
        elif not replace:
            raise self.error(errors.AlreadyExistsError, operation, "already exists")
        elif found.is_directory:
            raise self.error(errors.IsDirectoryError, operation, "is a directory")
        return found
