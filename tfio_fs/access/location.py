"""A filesystem as an Env uses it, and a path within it."""

from __future__ import annotations

import copy
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from tfio_fs import errors
from tfio_fs.access.guard import Guard
from tfio_fs.access.namespaces import Namespace, namespace_of
from tfio_fs.access.versions import Versions
from tfio_fs.caches.blocks import BlockStore
from tfio_fs.caches.expiring import ExpiringCache
from tfio_fs.errors import FAILURES, InvalidArgumentError, OpError, convert
from tfio_fs.filesystem import NO_OPTIONS, FileStat, FileSystem, Options
from tfio_fs.logic import uri as uris
from tfio_fs.logic.prefetch.habits import Habits
from tfio_fs.logic.prefetch.link import Link
from tfio_fs.logic.prefetch.sequence import Listing
from tfio_fs.runtime import log
from tfio_fs.runtime.pool import Pool
from tfio_fs.stores.local import LocalFileSystem
from tfio_fs.stores.memory import MemoryFileSystem

if TYPE_CHECKING:
    from tfio_fs.caches.disk import DiskCache

T = TypeVar("T")
U = TypeVar("U")


class Resources(NamedTuple):
    """What the stores of one Env share."""

    pool: Pool
    blocks: BlockStore
    habits: Habits
    disk: DiskCache | None
    versions: Versions
    #: Stats and listings, if `metadata_ttl` is set.
    metadata: ExpiringCache[Any] | None


class Store:
    """Thread-safe. `recipe` pickles to something whose `find(uri)` reaches this store again."""

    def __init__(
        self,
        fs: FileSystem,
        cached: bool,
        immutable: Iterable[str],
        resources: Resources,
        recipe: Any,
    ) -> None:
        #: The filesystem itself, for its traits and for calls with no I/O.
        self.plugin = fs
        self.offers, self.remote = fs.offers(), fs.remote
        self.cached, self.recipe = cached, recipe
        self.pool, self.blocks, self.habits, self.disk, self.versions, self.metadata = resources
        self.keeps_blocks = cached and self.blocks.max_bytes >= self.blocks.block_size > 0
        self.link = Link()
        #: The paths at and below which files never change, each with a final slash.
        self.immutable = tuple(f"{path.rstrip('/')}/" for path in immutable if cached)
        #: For reading/next_files.py: recent listings, and the files fetched before they are opened.
        self.listings: deque[tuple[Location, str, Listing]] = deque(maxlen=8)
        self.started: dict[str, Any] = {}
        #: It checks its own arguments and has no passing faults, so its calls need no guard.
        self.built_in = type(fs) in (LocalFileSystem, MemoryFileSystem)
        guard = Guard(fs, self.pool)
        #: The filesystem for every other call, with retries and logging.
        self.fs = fs if self.built_in and not log.is_on() else cast(FileSystem, guard)
        self.retry = guard.retry
        self.namespace: Namespace = namespace_of(fs)

    def locate(self, uri: str, scheme: str, rest: str) -> Location:
        try:
            return Location(self, self.plugin.translate_name(scheme, rest), uri)
        except FAILURES as error:
            raise convert(error, "translate", uri)  # noqa: B904

    def map(
        self, call: Callable[[U], T], items: Iterable[U], width: int | None = None
    ) -> Iterator[T]:
        """In parallel where that pays."""
        return self.pool.map(call, items, width) if self.remote else map(call, items)

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        return list(self.map(lambda call: call(), calls))

    def options_keyword(self, options: Options, method: str) -> dict[str, Options]:
        """The keyword that hands `options` to a method, or UnimplementedError."""
        if options == NO_OPTIONS:
            return {}
        for name in options.given():
            if not self.takes(name, method):
                raise errors.UnimplementedError(f"this filesystem does not take {name}")
        return {"options": options}

    def takes(self, option: str, method: str) -> bool:
        return option in self.plugin.takes and _has_options(getattr(self.plugin, method))

    def with_supported(self, options: Options, method: str, **wishes: Any) -> Options:
        """`options`, and those of `wishes` that it does not set and that the method takes."""
        unset = {k: v for k, v in wishes.items() if v and getattr(options, k) is None}
        return options._replace(**{k: v for k, v in unset.items() if self.takes(k, method)})


def _has_options(method: Any) -> bool:
    """Without `inspect`, which is slow to import, and cannot be imported as Python ends."""
    while hasattr(method, "__wrapped__"):
        method = method.__wrapped__
    code = method.__code__
    return "options" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


class Location:
    """A translated `path`, and its `uri` as the user spelled it. Immutable."""

    __slots__ = ("path", "store", "uri", "version_id")

    def __init__(self, store: Store, path: str, uri: str, version_id: str | None = None) -> None:
        self.version_id = version_id
        self.store = store
        self.path = path
        self.uri = uri

    # Names. None of these does I/O.

    def at(self, path: str) -> Location:
        """Another path, reported under the same URI."""
        return Location(self.store, path, self.uri)

    def at_version(self, version_id: str | None) -> Location:
        if version_id is None:
            return self
        if not (version_id and isinstance(version_id, str)):
            raise InvalidArgumentError(
                f"version_id must be text that is not empty, not {version_id!r}"
            )
        return Location(self.store, self.path, self.uri, version_id)

    def with_own_store(self) -> Location:
        """The same place in a copy of the Store, whose caches can then be turned off."""
        return Location(copy.copy(self.store), self.path, self.uri)

    def version_keyword(self, method: str) -> dict[str, Options]:
        return self.store.options_keyword(Options(version_id=self.version_id), method)

    @property
    def key(self) -> tuple[Store, str, str | None]:
        return self.store, self.path, self.version_id

    @property
    def is_immutable(self) -> bool:
        return bool(self.store.immutable) and f"{self.path}/".startswith(self.store.immutable)

    @property
    def touches_immutable(self) -> bool:
        """Whether it, or anything below it, is immutable."""
        stem = f"{self.path.rstrip('/')}/"
        return self.is_immutable or any(each.startswith(stem) for each in self.store.immutable)

    @property
    def is_root(self) -> bool:
        return self.store.namespace.is_root(self.path)

    @property
    def name(self) -> str:
        """The last name as it was spelled, without a web URL's query."""
        spelled = self.path if self.path.startswith("/") else self.uri.rstrip("/")
        return (spelled.partition("?")[0] if "://" in self.path else spelled).rpartition("/")[2]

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
        return self.at(head or "/")

    def anchored(self) -> Location:
        """For a handle: the same file after the working directory changes."""
        if self.path[:1] in ("/", "") or "://" in self.path:
            return self
        path = f"{os.getcwd().rstrip('/')}/{self.path}"
        return self.at(path).at_version(self.version_id)

    def absolute(self) -> Location:
        """As `immutable` prefixes are spelled."""
        anchored = self.anchored()
        return self if anchored is self else self.at(uris.clean(anchored.path))

    @property
    def address(self) -> tuple[str, str | None]:
        """The arguments with which `Recipe.find` gives this location again."""
        return self.uri if uris.split(self.uri)[0] else self.path, self.version_id

    @property
    def os_path(self) -> str | None:
        return self.store.plugin.os_path(self.path)

    def error(self, cls: type[OpError], operation: str, reason: str) -> OpError:
        return convert(cls(reason), operation, self.uri)

    def require(self, group: str, operation: str) -> None:
        if group not in self.store.offers:
            reason = f"this filesystem does not offer {group!r}"
            raise self.error(errors.UnimplementedError, operation, reason)

    def require_file_name(self, operation: str) -> None:
        if uris.names_directory(self.uri):
            reason = "a name that ends in a slash stands for a directory, never a file"
            raise self.error(errors.IsDirectoryError, operation, reason)

    # Looking

    def resolved(self) -> Location:
        """What the user means, on a store where `d//x` can exist beside `d/x`."""
        return self.store.namespace.resolve(self)

    def remembered(self, kind: object, compute: Callable[[], T]) -> T:
        """`compute()`, or its recent result if `metadata_ttl` is set."""
        cache = self.store.metadata
        if cache is None:
            return compute()
        found: T = cache.lookup_or_compute((self.key, kind), compute)
        return found

    def remembered_stat(self, kind: str, ask: Callable[[], T], full: bool = False) -> T | FileStat:
        """`remembered`, but an immutable file's stat is kept for good.

        With `full`, a kept stat will do only if it has the type and the metadata.
        """
        if not self.is_immutable:
            return self.remembered(kind, ask)
        versions, when = self.store.versions, self.store.versions.clock
        if known := versions.trusted(self, full):
            return known
        if isinstance(found := self.remembered(kind, ask), FileStat):
            versions.learn(self, found, when)
        return found

    def changed(self) -> None:
        """Call after any attempt at a change, which may touch any parent's stat or listing."""
        if self.store.metadata is not None:
            self.store.metadata.clear()
        if self.store.immutable and (location := self.absolute()).touches_immutable:
            self.store.versions.changed(location)

    def stat(self, operation: str, *, file_likely: bool = True) -> FileStat:
        """With `file_likely`, a flat store asks for the file before it looks for a directory."""
        try:
            if self.version_id is not None:
                return self.store.fs.stat(self.path, **self.version_keyword("stat"))
            return self.store.namespace.stat(self, file_likely)
        except FAILURES as error:
            raise convert(error, operation, self.uri)  # noqa: B904

    def stat_or_none(self, operation: str, *, file_likely: bool = True) -> FileStat | None:
        try:
            return self.store.namespace.find(self, file_likely)
        except FAILURES as error:
            raise convert(error, operation, self.uri)  # noqa: B904

    def stat_if_allowed(self, operation: str, *, file_likely: bool = False) -> FileStat | None:
        """`stat_or_none`, for a check that someone who may write, but not look, can skip."""
        with self.store.namespace.ignoring_denial():
            return self.stat_or_none(operation, file_likely=file_likely)
        return None

    def stat_file(self, operation: str) -> FileStat:
        if self.version_id is not None:
            return self.stat(operation)
        with errors.reporting(operation, self.uri):
            if found := self.store.namespace.find_file(self):
                return found
        raise self.explain(errors.NotFoundError("no such file or directory"), operation)

    def is_link(self, operation: str) -> bool:
        with errors.reporting(operation, self.uri):
            return self.store.fs.is_link(self.path)

    def explain(self, error: BaseException, operation: str) -> OpError:
        """Why a file cannot be opened. What seems missing may be a directory, or below a file."""
        status = convert(error, operation, self.uri)
        if isinstance(status, errors.NotFoundError):
            with errors.ignoring(*FAILURES):
                if precise := self.store.namespace.why_no_file(self):
                    precise.__cause__ = error
                    return convert(precise, operation, self.uri)
        return status

    def check_parent(self, operation: str) -> None:
        with errors.reporting(operation, self.uri):
            self.store.namespace.check_parent(self)

    def check_target(
        self, operation: str, *, replace: bool = True, file_likely: bool = False
    ) -> FileStat | None:
        """Check that a file can be put here, and return the one that is."""
        found = self.stat_if_allowed(operation, file_likely=file_likely)
        return self.check_found(found, operation, replace=replace)

    def check_found(
        self, found: FileStat | None, operation: str, *, replace: bool
    ) -> FileStat | None:
        """`check_target`, for a caller that has already looked."""
        if found is None:
            self.check_parent(operation)
        elif not replace:
            raise self.error(errors.AlreadyExistsError, operation, "already exists")
        elif found.is_directory:
            raise self.error(errors.IsDirectoryError, operation, "is a directory")
        return found


class changing(errors.reporting):
    """Around a change to a location: converts failures, and forgets what was remembered."""

    __slots__ = ("_location",)

    def __init__(self, location: Location, operation: str) -> None:
        self._location, self.operation, self.uri = location, operation, location.uri

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._location.changed()
        super().__exit__(kind, error, traceback)
