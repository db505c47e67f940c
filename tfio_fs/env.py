"""The user's functions."""

from __future__ import annotations

import math
import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tfio_fs import errors, settings
from tfio_fs.caches.blocks import BlockStore, CacheStats
from tfio_fs.caches.expiring import ExpiringCache
from tfio_fs.files import whole, writer
from tfio_fs.files.location import Location, Resources, Store
from tfio_fs.files.opening import open_file
from tfio_fs.files.random_access import RandomAccessFile
from tfio_fs.filesystem import FileStat, FileSystem
from tfio_fs.logic import uri as uris
from tfio_fs.logic.readahead import Habits
from tfio_fs.logic.uri import PathLike, split, to_text
from tfio_fs.registry import Provider, Registry, UnknownScheme
from tfio_fs.runtime import fork
from tfio_fs.runtime.pool import Pool
from tfio_fs.trees import changes, globbing, listing, transfer

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_MAX_REMEMBERED = 16384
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
        self._resources: Resources | None = None
        self._stores: dict[str, Store] = {}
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
        return self.resources.blocks.stats()

    def flush_caches(self) -> None:
        """Forget the blocks, stats and listings held in memory."""
        self.resources.blocks.flush()
        if self.resources.metadata:
            self.resources.metadata.clear()

    @property
    def resources(self) -> Resources:
        with _setup:
            if self._resources is None:
                chosen, disk = self.settings, None
                if chosen.cache_dir and chosen.disk_cache_bytes:
                    from tfio_fs.caches.disk import DiskCache

                    disk = DiskCache(chosen.cache_dir, chosen.disk_cache_bytes)
                ttl = chosen.metadata_ttl
                self._resources = Resources(
                    Pool(chosen.threads),
                    BlockStore(chosen.block_size, chosen.cache_bytes),
                    Habits(),
                    disk,
                    ExpiringCache(math.inf, _MAX_REMEMBERED),
                    ExpiringCache(ttl, _MAX_REMEMBERED) if ttl else None,
                )
            return self._resources

    # Schemes

    def register_scheme(self, scheme: str, filesystem: Provider, *, replace: bool = False) -> None:
        """Serve `scheme://` with a FileSystem, or with a function that makes one when needed."""
        self._registry.register(scheme, filesystem, replace)
        self._stores.pop(scheme.lower(), None)
        self._token = os.urandom(16)
        _envs[self._token] = self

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
        except UnknownScheme:
            return uris.translate(rest)
        with errors.reporting("translate", text):
            return filesystem.translate_name(scheme, rest)

    def locate(self, path: PathLike) -> Location:
        """For the fronts in this package: where every call starts."""
        uri = to_text(path)
        scheme, rest = split(uri)
        store = self._stores.get(scheme)
        if store is None:
            with errors.reporting("access", uri):
                filesystem = self._registry.get(scheme)
            # A setting for one name of a filesystem, such as `file`, holds for its others.
            chosen, providers = self.settings.cached, self._registry.providers
            shared = (on for name, on in chosen.items() if providers.get(name) is filesystem)
            cached = chosen.get(scheme, next(shared, filesystem.remote))
            store = Store(filesystem, cached, self.resources, self.recipe(scheme))
            store = self._stores.setdefault(scheme, store)
        return store.locate(uri, scheme, rest)

    def recipe(self, scheme: str) -> Recipe:
        provider = self._registry.providers.get(scheme)
        return Recipe(self, self._token, scheme, provider)

    # Files

    def open(
        self,
        path: PathLike,
        mode: str = "r",
        *,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> Any:
        """Like the builtin, but text is UTF-8, and a write appears only at a clean close."""
        return open_file(self.locate(path), mode, encoding, errors, newline)

    def open_random_access(self, path: PathLike) -> RandomAccessFile:
        return RandomAccessFile(self.locate(path))

    def open_memory_region(self, path: PathLike) -> memoryview:
        """A read-only view of a file that is not empty. A local file is mapped, not read."""
        return whole.memory_region(self.locate(path))

    def read_bytes(self, path: PathLike) -> bytes:
        return whole.read_bytes(self.locate(path))

    def read_many(self, paths: Iterable[PathLike]) -> Iterator[bytes]:
        """Each file's bytes, in order, read in parallel a bounded way ahead."""
        if isinstance(paths, str | bytes | os.PathLike):
            raise TypeError("read_many takes many paths; for one, use read_bytes")
        return whole.read_many(map(self.locate, paths))

    def write_bytes(self, path: PathLike, data: ReadableBuffer, *, overwrite: bool = True) -> None:
        writer.write_bytes(self.locate(path), data, "w" if overwrite else "x")

    # Queries

    def stat(self, path: PathLike) -> FileStat:
        return self.locate(path).stat("stat", False)

    def exists(self, path: PathLike) -> bool:
        """False only if nothing is there; a store that denies or cannot be reached raises."""
        return self.locate(path).probe("exists", False) is not None

    def isdir(self, path: PathLike) -> bool:
        found = self.locate(path).probe("isdir", False)
        return found is not None and found.is_directory

    def getsize(self, path: PathLike) -> int:
        return self.locate(path).stat_file("getsize", False).size

    def listdir(self, path: PathLike) -> list[str]:
        """A directory's bare names, sorted."""
        return listing.listdir(self.locate(path))

    def walk(
        self,
        top: PathLike,
        topdown: bool = True,
        onerror: Callable[[errors.OpError], object] | None = None,
        followlinks: bool = False,
    ) -> Iterator[tuple[str, list[str], list[str]]]:
        """Like os.walk, with full URIs. Without `onerror`, a failed listing raises."""
        return listing.walk(self.locate(top), topdown, onerror, followlinks)

    def glob(self, pattern: PathLike) -> list[str]:
        """The sorted URIs that match. `**` is any number of directories."""
        return globbing.glob(to_text(pattern), self.locate)

    # Changes

    def mkdir(self, path: PathLike) -> None:
        changes.mkdir(self.locate(path))

    def makedirs(self, path: PathLike) -> None:
        """Make a directory and its parents. It is no error if it exists."""
        changes.makedirs(self.locate(path))

    def remove(self, path: PathLike) -> None:
        changes.remove(self.locate(path))

    def rmdir(self, path: PathLike) -> None:
        changes.rmdir(self.locate(path))

    def rmtree(self, path: PathLike) -> None:
        """Delete all that can be. An error has `undeleted_files` and `undeleted_dirs`."""
        changes.rmtree(self.locate(path))

    def rename(self, src: PathLike, dst: PathLike, *, overwrite: bool = True) -> None:
        """Move a file, also between schemes."""
        transfer.rename(self.locate(src), self.locate(dst), overwrite)

    def copy(self, src: PathLike, dst: PathLike, *, overwrite: bool = True) -> None:
        """Copy a file, also between schemes."""
        transfer.copy(self.locate(src), self.locate(dst), overwrite)

    def copytree(self, src: PathLike, dst: PathLike, *, overwrite: bool = False) -> None:
        """Make `dst/x` a copy of each `src/x`. Every name is checked before anything is written."""
        transfer.copytree(self.locate(src), self.locate(dst), overwrite)

    def move(self, src: PathLike, dst: PathLike, *, overwrite: bool = True) -> None:
        """Move a file, or a tree to a new or empty directory. All is copied before any goes."""
        transfer.move(self.locate(src), self.locate(dst), overwrite)


_envs: weakref.WeakValueDictionary[bytes, Env] = weakref.WeakValueDictionary()
_unpickled: deque[Env] = deque(maxlen=8)  # kept, so that a worker's tasks share one cache


def _rebuild(given: dict[str, Any], providers: dict[str, Provider]) -> Env:
    env = Env(**given)
    for scheme, provider in providers.items():
        env.register_scheme(scheme, provider, replace=True)
    return env


class Recipe:
    """One scheme of an Env, in a form that pickles: as that Env where it exists, else a copy."""

    def __init__(self, env: Env, token: bytes, scheme: str, provider: Provider | None) -> None:
        self.env, self._token, self._scheme, self._provider = env, token, scheme, provider
        self.locate = env.locate

    def __reduce__(self) -> tuple[Any, ...]:
        state = (self._token, self.env.settings._asdict(), self._scheme, self._provider)
        return _find, state


def _find(token: bytes, given: dict[str, Any], scheme: str, provider: Provider | None) -> Recipe:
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
