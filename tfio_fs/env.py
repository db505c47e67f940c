"""The user's functions."""

from __future__ import annotations

import math
import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from tfio_fs import errors, settings
from tfio_fs.access.location import Location, Resources, Store
from tfio_fs.access.versions import Versions
from tfio_fs.caches.blocks import BlockStore, CacheStats
from tfio_fs.caches.expiring import ExpiringCache
from tfio_fs.filesystem import FileStat, FileSystem, Provider
from tfio_fs.logic import uri as uris
from tfio_fs.logic.pattern import selector
from tfio_fs.logic.prefetch.habits import Habits
from tfio_fs.logic.uri import PathLike, split, to_text
from tfio_fs.opening import open_file
from tfio_fs.reading import whole
from tfio_fs.reading.random_access import RandomAccessFile, read_slices
from tfio_fs.registry import Registry
from tfio_fs.runtime import fork
from tfio_fs.runtime.pool import Pool, Task
from tfio_fs.trees import changes, globbing, listing
from tfio_fs.trees.copying import FileProgress
from tfio_fs.trees.planning import Existing
from tfio_fs.trees.syncing import Change, Sync
from tfio_fs.trees.transfer import Pair, Planned, Transfer
from tfio_fs.writing import uploads

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from tfio_fs.caches.disk import DiskCache

T = TypeVar("T")
U = TypeVar("U")

_MAX_REMEMBERED = 16384
_MAX_VARIANTS = 64
_setup = fork.lock()


class Env:
    """One registry, one cache and one pool of threads. Thread-safe.

    docs/api.md lists the settings. A pickle holds them and the registered filesystems.
    """

    def __init__(self, **given: Any) -> None:
        self._given = settings.parse(given)
        self._registry = Registry()
        self._reset()

    def _reset(self) -> None:
        self._made: Resources | None = None
        self._stores: dict[str, Store] = {}
        self._variants: ExpiringCache[Env] = ExpiringCache(math.inf, _MAX_VARIANTS)
        self._renew_token()

    def _renew_token(self) -> None:
        """A pickle that has the token loads as this very Env, so each change needs a new one."""
        self._token = os.urandom(16)
        _envs[self._token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.settings._asdict(), self._registry.providers)

    # Set-up

    @property
    def settings(self) -> settings.Settings:
        inherited = settings.from_environment() if self is default else {}
        return settings.Settings(**inherited | self._given)

    def configure(self, **given: Any) -> None:
        """Change settings, and start with an empty memory cache. Open files keep the old ones."""
        with _setup:
            self._given |= settings.parse(given)
            self._reset()

    def cache_stats(self) -> CacheStats:
        return self._resources.blocks.stats()

    def flush_caches(self) -> None:
        """Forget the blocks, stats and listings held in memory."""
        self._resources.blocks.flush()
        self._resources.versions.forget()
        if self._resources.metadata:
            self._resources.metadata.clear()

    @property
    def disk_cache(self) -> DiskCache | None:
        return self._resources.disk

    def map(self, call: Callable[[U], T], items: Iterable[U]) -> Iterator[T]:
        """Like the builtin, in order, but on this Env's threads."""
        return self._resources.pool.map(call, items)

    def submit(self, call: Callable[[], T]) -> Task[T]:
        """Start a call on this Env's threads. Its `cancel()` ends it as Ctrl-C would."""
        return self._resources.pool.submit(call)

    @property
    def _resources(self) -> Resources:
        with _setup:
            if self._made is None:
                chosen, disk = self.settings, None
                if chosen.cache_dir and chosen.disk_cache_bytes:
                    from tfio_fs.caches.disk import DiskCache

                    disk = DiskCache(chosen.cache_dir, chosen.disk_cache_bytes)
                ttl = chosen.metadata_ttl
                self._made = Resources(
                    Pool(chosen.threads, chosen.timeout),
                    BlockStore(chosen.block_size, chosen.cache_bytes),
                    Habits(chosen.cache_bytes),
                    disk,
                    Versions(disk),
                    ExpiringCache(ttl, _MAX_REMEMBERED) if ttl else None,
                )
            return self._made

    # Schemes

    def register_scheme(self, scheme: str, filesystem: Provider, *, replace: bool = False) -> None:
        """Serve `scheme://` with a FileSystem, or with a function that makes one when needed."""
        self._registry.register(scheme, filesystem, replace)
        self._stores.pop(scheme.lower(), None)
        self._variants.clear()
        self._renew_token()

    def with_scheme(self, scheme: str, filesystem: Provider) -> Env:
        """An Env that differs in one scheme, and shares this one's cache budget and threads.

        Asking again soon for the same filesystem gives the same Env, and so its cached blocks.
        """

        def make() -> Env:
            other = Env(**self.settings._asdict())
            other._registry, other._made = self._registry.copy(), self._resources
            other.register_scheme(scheme, filesystem, replace=True)
            return other

        return self._variants.lookup_or_compute((scheme, id(filesystem)), make)

    def schemes(self) -> list[str]:
        """The built-in, registered and installed schemes. The empty one is bare paths."""
        return self._registry.schemes()

    def origin(self, scheme: str) -> str:
        """Where a scheme's filesystem comes from."""
        return self._registry.origin(scheme.lower())

    def get_filesystem(self, scheme: PathLike) -> FileSystem:
        """The filesystem for a scheme's name, a URI or a local path."""
        text = to_text(scheme)
        return self._registry.get(text.lower() if uris.is_scheme(text) else split(text)[0])

    def translate_name(self, path: PathLike) -> str:
        """The path within its filesystem that a URI stands for."""
        text = to_text(path)
        scheme, rest = split(text)
        try:
            filesystem = self._registry.get(scheme)
        except errors.UnknownSchemeError:
            return uris.translate(rest)
        with errors.reporting("translate", text):
            return filesystem.translate_name(scheme, rest)

    def _find(self, path: PathLike, version_id: str | None = None) -> Location:
        """Where every call starts."""
        location = self._locate(path).resolved()
        return location if version_id is None else location.at_version(version_id)

    def _on_disk(self, path: str) -> Location:
        return self._locate(f"file://{os.path.abspath(path)}")

    def _locate(self, path: PathLike) -> Location:
        uri = to_text(path)
        scheme, rest = split(uri)
        if not scheme and ":/" in uri:
            self._refuse_collapsed_uri(uri)
        store = self._stores.get(scheme) or self._store(self._registry.main_name(scheme), uri)
        return store.locate(uri, scheme, rest)

    def _store(self, scheme: str, uri: str) -> Store:
        if scheme not in self._stores:
            with errors.reporting("access", uri):
                filesystem = self._registry.get(scheme)
            # A setting for one name of a filesystem, such as `file`, holds for its others.
            chosen = self.settings.cached
            shared = (on for name, on in chosen.items() if self._registry.is_alias(name, scheme))
            cached = chosen.get(scheme, next(shared, filesystem.remote))
            immutable = self._immutable_paths(scheme, filesystem)
            store = Store(filesystem, cached, immutable, self._resources, self.recipe(scheme))
            self._stores.setdefault(scheme, store)
        return self._stores[scheme]

    def _immutable_paths(self, scheme: str, filesystem: FileSystem) -> Iterator[str]:
        for uri in self.settings.immutable:
            name, rest = split(uri)
            if self._registry.is_alias(name, scheme):
                with errors.reporting("translate", uri):
                    yield filesystem.translate_name(name, rest)

    def _refuse_collapsed_uri(self, path: str) -> None:
        """pathlib turns `s3://b/f` into `s3:/b/f`, which would pass for a local path."""
        for found in uris.collapsed_schemes(path):
            # Deeper in a path, as after Path.resolve(), it is refused unless that folder exists.
            parent = path[: found.start()]
            is_folder = parent == "./" or (parent and os.path.isdir(parent + found[0]))
            if not is_folder and self._registry.knows(found[1].lower()):
                raise errors.InvalidArgumentError(
                    f"{errors.redact(path.replace(':/', '://', 1))!r} has lost a slash after its "
                    f"scheme, as URIs do in pathlib.Path. Pass it as a string, or for a local "
                    f"folder named {found[0]!r}, start the path with './'"
                )

    def recipe(self, scheme: str) -> Recipe:
        """For a pickle that needs only one of this Env's schemes."""
        scheme = self._registry.main_name(scheme)
        provider = self._registry.providers.get(scheme)
        return Recipe(self, self._token, scheme, provider)

    # Files

    def open(
        self,
        path: PathLike,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        closefd: bool = True,
        opener: None = None,
        *,
        compression: str | None = None,
        version_id: str | None = None,
        if_version: str | None = None,
        content_type: str | None = None,
        metadata: Mapping[str, str] | None = None,
        publish: str = "close",
    ) -> Any:
        """Like the builtin, but text is UTF-8, and a write appears whole or not at all."""
        if opener is not None or not closefd:
            raise ValueError("closefd and opener are for descriptors, and this opens a name")
        location, text = self._find(path, version_id), (encoding, errors, newline)
        options = uploads.write_options(if_version, content_type, metadata, "x" in mode)
        file, state = open_file(location, mode, buffering, text, compression, publish, options)
        if state is None:
            return file
        try:  # last of all: an interrupt must not drop a writer that would then publish nothing
            file.writer.begin(file, state)
            return file
        except BaseException:
            file.discard()
            raise

    def open_random_access(
        self, path: PathLike, *, version_id: str | None = None
    ) -> RandomAccessFile:
        return RandomAccessFile(self._find(path, version_id))

    def open_memory_region(self, path: PathLike) -> memoryview:
        """A read-only view of a file that is not empty. A local file is mapped, not read."""
        return whole.memory_region(self._find(path))

    def read_bytes(self, path: PathLike, *, version_id: str | None = None) -> bytes:
        return whole.read_bytes(self._find(path, version_id))

    def read_slices(
        self, path: PathLike, slices: Sequence[slice], *, version_id: str | None = None
    ) -> list[bytes]:
        """`read_bytes(path)[s]` for each, fetching only those bytes."""
        return read_slices(self._find(path, version_id), slices)

    def read_many(self, paths: Iterable[PathLike]) -> Iterator[bytes]:
        """Each file's bytes, in order, read in parallel a bounded way ahead."""
        if isinstance(paths, str | bytes | os.PathLike):
            raise TypeError("read_many takes many paths; for one, use read_bytes")
        return whole.read_many(map(self._find, paths))

    def write_bytes(
        self,
        path: PathLike,
        data: ReadableBuffer,
        *,
        overwrite: bool = True,
        if_version: str | None = None,
        content_type: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> FileStat:
        options = uploads.write_options(if_version, content_type, metadata, not overwrite)
        return uploads.write_bytes(self._find(path), data, "w" if overwrite else "x", options)

    def local_path(self, path: PathLike, mode: str = "r") -> AbstractContextManager[str]:
        """A file or tree as a local path. Modes w and x publish it if the block ends well."""
        from tfio_fs.trees import local_paths

        if mode in ("r", "rb"):
            return local_paths.for_reading(self._find(path), self._on_disk)
        if mode in ("w", "wb", "x", "xb"):
            return local_paths.for_writing(self._find(path), self._on_disk, _existing("w" in mode))
        raise errors.InvalidArgumentError(f"local_path takes mode r, w or x, not {mode!r}")

    def sign(self, path: PathLike, expires: float = 3600, method: str = "GET") -> str:
        """A URL with which anyone can GET or PUT the file, for `expires` seconds."""
        if not hasattr(expires, "__float__"):
            raise TypeError(f"expires is a number of seconds, not {type(expires).__name__}")
        location = self._find(path)
        location.require("sign", "sign")
        location.require_file_name("sign")
        with errors.reporting("sign", location.uri):
            if method.upper() not in ("GET", "PUT") or not 1 <= expires < math.inf:
                raise errors.InvalidArgumentError("method is GET or PUT, and expires at least 1")
            return location.store.fs.sign(location.path, int(expires), method.upper())

    # Queries

    def list_versions(self, path: PathLike, *, delete_markers: bool = False) -> list[FileStat]:
        """Newest first. A delete marker has a `version_id`, but no `version`."""
        location = self._find(path)
        location.require("versions", "list_versions")
        with errors.reporting("list_versions", location.uri):
            if not (found := list(location.store.fs.list_versions(location.path))):
                raise errors.NotFoundError("no such file, in any version")
        return [stat for stat in found if stat.version or delete_markers]

    def stat(
        self, path: PathLike, *, version_id: str | None = None, follow_links: bool = True
    ) -> FileStat:
        """Without `follow_links`, a link is no error wherever it leads, and has `is_link`."""
        location = self._find(path, version_id)
        if not follow_links and location.is_link("stat"):
            return listing.stat_link(location)
        return location.remembered_stat("stat", lambda: location.stat("stat"), full=True)

    def _stat_or_none(self, path: PathLike, operation: str) -> FileStat | None:
        location = self._find(path)
        if location.store.metadata is None and not location.store.immutable:
            return location.stat_or_none(operation)
        return location.remembered_stat("stat", lambda: location.stat_or_none(operation))

    def exists(self, path: PathLike) -> bool:
        """False only if nothing is there; a store that denies or cannot be reached raises."""
        return self._stat_or_none(path, "exists") is not None

    def isdir(self, path: PathLike) -> bool:
        if isinstance(path, uris.Terse):  # one listing, with no look for a file first
            location = self._find(path)
            unsure = errors.ignoring(errors.NotFoundError, errors.PermissionDeniedError)
            with errors.reporting("isdir", path), unsure:
                find = location.store.namespace.find_directory
                return location.remembered("directory", lambda: find(location)) is not None
        found = self._stat_or_none(path, "isdir")
        return found is not None and found.is_directory

    def isfile(self, path: PathLike) -> bool:
        location = self._find(path)
        with errors.reporting("isfile", location.uri):
            find = location.store.namespace.find_file
            return location.remembered_stat("file", lambda: find(location)) is not None

    def getsize(self, path: PathLike) -> int:
        location = self._find(path)
        return location.remembered_stat("file", lambda: location.stat_file("getsize")).size

    def listdir(self, path: PathLike) -> list[str]:
        """A directory's bare names, sorted."""
        return listing.listdir(self._find(path))

    def scan(
        self, top: PathLike, recursive: bool = False, *, prefix: str = ""
    ) -> Iterator[tuple[str, FileStat]]:
        """Lazily, the URI and stat of each file and directory whose name starts with `prefix`."""
        return listing.scan(self._find(top), recursive, prefix)

    def walk(
        self,
        top: PathLike,
        topdown: bool = True,
        onerror: Callable[[errors.OpError], object] | None = None,
        followlinks: bool = False,
    ) -> Iterator[tuple[str, list[str], list[str]]]:
        """Like os.walk, with full URIs. Without `onerror`, a failed listing raises."""
        return listing.walk(self._find(top), topdown, onerror, followlinks)

    def glob(self, pattern: PathLike, *, recursive: bool = True) -> list[str]:
        """The sorted URIs that match. `**` is any number of directories, if `recursive`."""
        return globbing.glob(to_text(pattern), self._find, recursive)

    # Changes

    def mkdir(self, path: PathLike) -> None:
        changes.mkdir(self._find(path))

    def makedirs(self, path: PathLike) -> None:
        """Make a directory and its parents. It is no error if it exists."""
        changes.makedirs(self._find(path))

    def remove(self, path: PathLike) -> None:
        changes.remove(self._find(path))

    def remove_many(self, paths: Iterable[PathLike]) -> None:
        """Delete files, in batches where the store has them. A missing one is no error."""
        if isinstance(paths, str | bytes | os.PathLike):
            raise TypeError("remove_many takes many paths; for one, use remove")
        changes.remove_many([self._find(path) for path in paths])

    def rmdir(self, path: PathLike) -> None:
        changes.rmdir(self._find(path))

    def rmtree(self, path: PathLike) -> None:
        """Delete all that can be. An error has `undeleted_files` and `undeleted_dirs`."""
        changes.rmtree(self._find(path))

    def rename(self, src: PathLike, dst: PathLike, *, overwrite: bool = True) -> None:
        """Move a file, also between schemes."""
        Transfer("rename", _existing(overwrite), moves=True).file(self._find(src), self._find(dst))

    def copy(
        self,
        src: PathLike,
        dst: PathLike,
        *,
        overwrite: bool = True,
        version_id: str | None = None,
        content_type: str | None = None,
        metadata: Mapping[str, str] | None = None,
        progress: FileProgress | None = None,
    ) -> None:
        """Copy a file, also between schemes. It keeps the type and metadata that are not given."""
        options = uploads.write_options(None, content_type, metadata)
        how = Transfer("copy", _existing(overwrite), options=options, progress=progress)
        how.file(self._find(src, version_id), self._find(dst))

    def copytree(self, src: PathLike, dst: PathLike, *, overwrite: bool = False) -> None:
        """Make `dst/x` a copy of each `src/x`. Every name is checked before anything is written."""
        Transfer("copytree", _existing(overwrite)).tree(self._find(src), self._find(dst))

    def move(self, src: PathLike, dst: PathLike, *, overwrite: bool = True) -> None:
        """Move a file, or a tree to a new or empty directory. All is copied before any goes."""
        self.transfer([(src, dst)], move=True, existing=_existing(overwrite))

    def transfer(
        self,
        pairs: Iterable[tuple[PathLike, PathLike] | tuple[PathLike, PathLike, FileStat]],
        *,
        move: bool = False,
        existing: Existing = "replace",
        content_type: str | None = None,
        metadata: Mapping[str, str] | None = None,
        planned: Planned | None = None,
        progress: FileProgress | None = None,
    ) -> None:
        """Copy or move many files and trees as one job. A pair may carry its source's stat."""
        if existing not in ("replace", "refuse", "skip"):
            raise errors.InvalidArgumentError("existing is 'replace', 'refuse' or 'skip'")
        options = uploads.write_options(None, content_type, metadata)
        how = Transfer("move" if move else "copy", existing, move, options, planned, progress)

        def located(src: PathLike, dst: PathLike, stat: FileStat | None = None) -> Pair:
            return self._find(src), self._find(dst), stat

        how.many([located(*pair) for pair in pairs])

    def sync(
        self,
        src: PathLike,
        dst: PathLike,
        delete: bool = False,
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        dry_run: bool = False,
        *,
        select: Callable[[str], bool] | None = None,
        planned: Planned | None = None,
        progress: FileProgress | None = None,
    ) -> list[Change]:
        """Copy the files of `src` that `dst` lacks or holds otherwise, and say what was done."""
        if (by_pattern := selector(include, exclude)) and select:
            raise errors.InvalidArgumentError("give patterns or `select`, not both")
        job = Sync(self._find(src), self._find(dst), select or by_pattern)
        done = job.plan(delete)
        if not dry_run:
            job.run(Transfer("sync", planned=planned, progress=progress))
        return done


def _existing(overwrite: bool) -> Existing:
    return "replace" if overwrite else "refuse"


_envs: weakref.WeakValueDictionary[bytes, Env] = weakref.WeakValueDictionary()
_unpickled: deque[Env] = deque(maxlen=8)  # kept, so that a worker's tasks share one cache


def _rebuild(given: dict[str, Any], providers: dict[str, Provider]) -> Env:
    env = Env(**given)
    for scheme, provider in providers.items():
        env.register_scheme(scheme, provider, replace=True)
    return env


class Recipe:
    """How a pickled handle finds its store again.

    It loads as the same Env in a process that has it unchanged. Elsewhere it loads as a new Env
    with the same settings and this one scheme, so the other filesystems need not pickle.
    """

    def __init__(self, env: Env, token: bytes, scheme: str, provider: Provider | None) -> None:
        self.env, self._token, self._scheme, self.provider = env, token, scheme, provider
        self.find = env._find

    def __reduce__(self) -> tuple[Any, ...]:
        state = (self._token, self.env.settings._asdict(), self._scheme, self.provider)
        return _unpickle_recipe, state


def _unpickle_recipe(
    token: bytes, given: dict[str, Any], scheme: str, provider: Provider | None
) -> Recipe:
    with _setup:
        env = _envs.get(token)
        if env is None or env._token != token:
            key = token + scheme.encode()
            env = _envs.get(key)
            if env is None:
                env = _envs[key] = _rebuild(given, {scheme: provider} if provider else {})
                _unpickled.append(env)
    return Recipe(env, token, scheme, provider)


#: The Env behind the module's functions.
default = Env()
