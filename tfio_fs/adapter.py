"""Any scheme as an fsspec filesystem."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import io
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from glob import has_magic
from typing import Any, ClassVar

import fsspec
from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.implementations.local import make_path_posix
from fsspec.utils import isfilelike, other_paths, stringify_path

from tfio_fs import errors
from tfio_fs.env import Env, Recipe, default
from tfio_fs.files.location import Location
from tfio_fs.files.opening import parse_mode
from tfio_fs.files.publishing import WritableFile, WritableText
from tfio_fs.files.random_access import RandomAccessFile
from tfio_fs.files.streams import as_text
from tfio_fs.files.writer import Writer
from tfio_fs.filesystem import Entry, FileStat
from tfio_fs.logic import uri as uris
from tfio_fs.stores.local import LocalFileSystem
from tfio_fs.trees import listing

Info = dict[str, Any]


def _info(name: str, stat: FileStat) -> Info:
    kind = "directory" if stat.is_directory else "file"
    mtime = stat.mtime_ns / 1e9
    return {"name": name, "size": stat.size, "type": kind, "mtime": mtime, "version": stat.version}


class _Deferred(WritableFile):
    """A file in an fsspec transaction: closing it publishes nothing, committing does."""

    def close(self) -> None:
        pass

    def commit(self) -> None:
        super().close()


class _Compressed(io.BufferedIOBase):
    """A compressor that also closes the file under it, which fsspec leaves to the collector."""

    def __init__(self, compressor: Any, file: Any) -> None:
        self._compressor, self._file = compressor, file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return int(self._compressor.write(data))

    def close(self) -> None:
        if not self.closed:
            super().close()
            try:
                self._compressor.close()
            except BaseException:
                self._file.discard()
                raise
            self._file.close()

    def _dealloc_warn(self, source: object = None) -> None:
        if not self.closed:
            super().close()
            self._compressor.close()

    __del__ = _dealloc_warn


class Adapter(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """One scheme of one Env; `as_fsspec` makes the subclass. Thread-safe.

    Names are as in fsspec's own filesystems: `bucket/key` in a bucket store, else `/a/b`.
    """

    cachable = False
    protocol: ClassVar[str]
    env: ClassVar[Env]
    _is_local: ClassVar[bool]

    def __init__(self, **options: Any) -> None:
        ignored = {"asynchronous", "auto_mkdir", "use_listings_cache", "skip_instance_cache"}
        if unknown := sorted(set(options) - ignored):  # ignoring `endpoint_url` would be dangerous
            raise errors.InvalidArgumentError(
                f"storage_options {unknown} are not taken here; register a configured filesystem"
            )
        super().__init__()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.env.recipe(self.protocol), self.protocol)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(one) for one in path]
        text = uris.to_text(stringify_path(path))
        scheme, rest = uris.split(text)
        if cls._is_local:
            name = cls.env.translate_name(text) if scheme else make_path_posix(text)
        else:
            name = cls.root_marker + (rest if scheme == cls.protocol else text).lstrip("/")
        return name.rstrip("/") or cls.root_marker

    def _uri(self, path: Any) -> str:
        name = self._strip_protocol(path)
        return str(name) if self._is_local else f"{self.protocol}://{name}"

    def _locate(self, path: Any) -> Location:
        return self.env.locate(self._uri(path))

    # Queries

    def info(self, path: Any, **kwargs: Any) -> Info:
        return _info(self._strip_protocol(path), self.env.stat(self._uri(path)))

    def exists(self, path: Any, **kwargs: Any) -> bool:
        return self.env.exists(self._uri(path))

    def isdir(self, path: Any) -> bool:
        return self.env.isdir(self._uri(path))

    def isfile(self, path: Any) -> bool:
        found = self._locate(path).probe(fresh=False)
        return found is not None and not found.is_directory

    def sizes(self, paths: Any) -> list[int]:
        return list(self._locate("/").store.map(self.size, paths))

    def modified(self, path: Any) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], UTC)

    def _infos(self, parent: str, location: Location, entries: list[Entry]) -> Iterator[Info]:
        prefix = parent if parent == self.root_marker else parent + "/"
        for entry in entries:
            stat = FileStat(is_directory=True) if entry.is_directory else entry.stat
            stat = stat or location.child(entry.name).probe() or FileStat()
            yield _info(prefix + entry.name, stat) | {"islink": entry.is_link}

    def ls(self, path: Any, detail: bool = False, **kwargs: Any) -> list[Any]:
        name, location = self._strip_protocol(path), self._locate(path)
        entries = [entry for entry in listing.entries(location) if entry.name]
        if not detail and entries:
            return sorted({f"{name.rstrip('/')}/{e.name}" if name else e.name for e in entries})
        found = sorted(self._infos(name, location, entries), key=lambda info: info["name"])
        if not found and (own := self.info(name))["type"] == "file":
            found = [own]
        return found if detail else [info["name"] for info in found]

    def walk(
        self, path: Any, maxdepth: Any = None, topdown: bool = True, on_error: Any = None, **kw: Any
    ) -> Any:
        def report(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise error

        # The base class passes `on_error` only to the top; its recursion comes through here.
        return super().walk(path, maxdepth, topdown, on_error or report, **kw)

    def find(
        self,
        path: Any,
        maxdepth: Any = None,
        withdirs: bool = False,
        detail: bool = False,
        **kw: Any,
    ) -> Any:
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        name, top = self._strip_protocol(path), self._locate(path)
        found: dict[str, Info] = {}
        try:
            for level in listing.descend(top, whole=maxdepth is None):
                parent = f"{name.rstrip('/')}/{level.relative}"[:-1] if level.relative else name
                wanted = [e for e in level.entries if e.name and (withdirs or not e.is_directory)]
                found |= {i["name"]: i for i in self._infos(parent, level.location, wanted)}
                if level.relative.count("/") + 1 == maxdepth:
                    level.dirs.clear()
            if withdirs and name:
                found[name] = _info(name, FileStat(is_directory=True))
        except (FileNotFoundError, NotADirectoryError):
            if self.isfile(name):
                found[name] = self.info(name)
        return dict(sorted(found.items())) if detail else sorted(found)

    def _expand(self, path: Any, recursive: bool, maxdepth: Any) -> tuple[dict[str, Info], bool]:
        """What a name, pattern or list stands for, and whether a pattern was used."""
        found: dict[str, Info] = {}
        patterned = False

        def match(name: str) -> tuple[dict[str, Info], bool]:
            if has_magic(name) and not self.exists(name):
                return self.glob(name, maxdepth, detail=True), True
            return {name: self.info(name)}, False

        names = self._strip_protocol(list(path) if isinstance(path, list | tuple) else [path])
        for roots, is_pattern in self._locate("/").store.map(match, names):
            patterned |= is_pattern
            depth = maxdepth and maxdepth - is_pattern
            for name, info in roots.items():
                covered = depth is None and name in found
                found[name] = info
                opens = info["type"] == "directory" and not info.get("islink")
                if recursive and depth != 0 and opens and not covered:
                    found |= self.find(name, depth, withdirs=True, detail=True)
        if names and not found:
            raise errors.NotFoundError(f"nothing matches {path!r}")
        return dict(sorted(found.items())), patterned

    def expand_path(
        self, path: Any, recursive: bool = False, maxdepth: Any = None, **kw: Any
    ) -> Any:
        return list(self._expand(path, recursive, maxdepth)[0])

    # Reading and writing

    def _with_parents(self, path: Any, action: Any) -> Any:
        """fsspec's programs expect a write to make its parents."""
        try:
            return action()
        except errors.NotFoundError:
            if self._locate(path).store.fs.implicit_parents or self.isdir(self._parent(path)):
                raise
        self.makedirs(self._parent(path), exist_ok=True)
        return action()

    def open(
        self,
        path: Any,
        mode: str = "rb",
        block_size: Any = None,
        cache_options: Any = None,
        compression: str | None = None,
        **kwargs: Any,
    ) -> Any:
        kind, binary, plus = parse_mode(mode)
        uri, binary_mode = self._uri(path), kind + "b" + "+" * plus
        file: Any
        if kind == "r":
            file = self.env.open(uri, binary_mode)
        elif kwargs.get("autocommit", not self._intrans):
            file = self._with_parents(path, lambda: self.env.open(uri, binary_mode))
        else:
            raw = self._with_parents(path, lambda: Writer(self._locate(path), kind))  # type: ignore[arg-type]
            self.transaction.files.append(file := _Deferred(raw))
        text = (kwargs.get("encoding") or "utf-8", kwargs.get("errors"), kwargs.get("newline"))
        if codec := get_compression(uri, compression):
            wrapped = compr[codec](file, mode=kind)
            wrapped = wrapped if kind == "r" else _Compressed(wrapped, file)
            return wrapped if binary else io.TextIOWrapper(wrapped, *text)
        if binary:
            return file
        return (
            WritableText(file, *text)
            if file.writable()
            else as_text(file, self._locate(path), *text)
        )

    def cat_file(
        self, path: Any, start: int | None = None, end: int | None = None, **kw: Any
    ) -> Any:
        if not start and end is None:
            return self.env.read_bytes(self._uri(path))
        return self._slices(path, [(start, end)])[0]

    def _slices(self, path: Any, bounds: list[tuple[int | None, int | None]]) -> list[bytes]:
        expected = [(a or 0, b) for a, b in bounds if b is not None and b > (a or 0) >= 0]
        with RandomAccessFile(self._locate(path), expected) as file:
            spans = (slice(*pair).indices(file.size) for pair in bounds)
            return file.read_ranges([(start, max(0, end - start)) for start, end, _ in spans])

    def cat_ranges(
        self,
        paths: Any,
        starts: Any,
        ends: Any,
        max_gap: Any = None,
        on_error: str = "return",
        **kw: Any,
    ) -> list[Any]:
        starts, ends = (
            x if isinstance(x, list | tuple) else [x] * len(paths) for x in (starts, ends)
        )
        by_path: dict[str, dict[int, tuple[int | None, int | None]]] = {}
        for i, (path, start, end) in enumerate(zip(paths, starts, ends, strict=True)):
            by_path.setdefault(path, {})[i] = (start, end)
        results: list[Any] = [None] * len(paths)

        def read(path: str) -> None:
            try:
                found: list[Any] = self._slices(path, list(by_path[path].values()))
            except OSError as error:
                if on_error != "return":
                    raise
                found = [error] * len(by_path[path])
            for i, data in zip(by_path[path], found, strict=True):
                results[i] = data

        list(self._locate("/").store.map(read, by_path))
        return results

    def cat(self, path: Any, recursive: bool = False, on_error: str = "raise", **kw: Any) -> Any:
        many = isinstance(path, list)
        names = self._strip_protocol(path if many else [path])
        if recursive or any(map(has_magic, names)):
            found, patterned = self._expand(path, recursive, None)
            many = many or patterned or list(found) != names
            names = [name for name, info in found.items() if info["type"] == "file"]
        if not many:
            return self.cat_file(path, **kw)

        def read(name: str) -> Any:
            try:
                return self.cat_file(name, **kw)
            except OSError as error:
                if on_error == "raise":
                    raise
                return error

        pairs = zip(names, self._locate("/").store.map(read, names), strict=True)
        return {k: v for k, v in pairs if on_error == "return" or not isinstance(v, OSError)}

    def pipe_file(self, path: Any, value: Any, mode: str = "overwrite", **kwargs: Any) -> None:
        uri, overwrite = self._uri(path), mode != "create"
        self._with_parents(path, lambda: self.env.write_bytes(uri, value, overwrite=overwrite))

    def pipe(self, path: Any, value: Any = None, **kwargs: Any) -> None:
        items = path.items() if isinstance(path, dict) else [(path, value)]
        list(self._locate("/").store.map(lambda item: self.pipe_file(*item, **kwargs), items))

    # Changes

    def mkdir(self, path: Any, create_parents: bool = True, **kwargs: Any) -> None:
        if create_parents:
            return self.makedirs(path, exist_ok=self._locate(path).store.fs.implicit_parents)
        self.env.mkdir(self._uri(path))

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        location = self._locate(path)
        if not exist_ok and location.peek("makedirs"):
            raise location.error(errors.AlreadyExistsError, "makedirs", "already exists")
        if "directories" in location.store.offers:
            self.env.makedirs(location.uri)

    def rmdir(self, path: Any) -> None:
        self.env.rmdir(self._uri(path))

    def rm_file(self, path: Any) -> None:
        self.env.remove(self._uri(path))

    def rm(self, path: Any, recursive: bool = False, maxdepth: Any = None) -> None:
        limited = recursive and maxdepth is not None
        found, _ = self._expand(path, limited, maxdepth)
        trees = [n for n, i in found.items() if i["type"] == "directory" and not i.get("islink")]
        if trees and not recursive:
            raise self._locate(trees[0]).error(
                errors.IsDirectoryError, "rm", "needs recursive=True"
            )
        list(self._locate("/").store.map(self.rm_file, found.keys() - set(trees)))
        for name in reversed(trees):
            if limited:
                self._prune(name)
            elif self._parent(name) == name or self._parent(name) not in found:
                with contextlib.suppress(errors.NotFoundError):  # it was only implied
                    self.env.rmtree(self._uri(name))

    def _prune(self, name: str) -> None:
        with contextlib.suppress(errors.NotFoundError, errors.FailedPreconditionError):
            self.rmdir(name)

    def _plan(
        self, source: Any, to: Adapter, target: Any, recursive: bool, maxdepth: Any
    ) -> list[tuple[Info, str]]:
        """Each source with its target, by fsspec's rules for trailing slashes and directories."""
        if isinstance(source, list) and isinstance(target, list):
            infos = self._locate("/").store.map(self.info, source)
            return list(zip(infos, target, strict=True))
        single = not isinstance(source, list)
        found, patterned = self._expand(source, recursive, maxdepth)
        if single and (not recursive or maxdepth is not None):
            found = {name: info for name, info in found.items() if info["type"] == "file"}
        if not found:
            return []
        if isinstance(target, list):
            return list(zip(found.values(), target, strict=True))
        into = os.fspath(target).endswith("/") or to.isdir(target)
        keeps_name = single and (
            len(found) == 1 if patterned else into and not os.fspath(source).endswith("/")
        )
        base = to._strip_protocol(target).rstrip("/")
        targets = other_paths(list(found), "\0", exists=keeps_name, flatten=not single)
        for name, below in zip(found, targets, strict=True):
            if below != "\0" and not uris.is_plain(below[1:].removeprefix("/")):
                reason = "this key is not a clean path, so it has no safe place in a copy"
                raise errors.convert(errors.InvalidArgumentError(reason), "copy", name)
        return [
            (info, base + below[1:]) for info, below in zip(found.values(), targets, strict=True)
        ]

    def _transfer(
        self, plan: list[tuple[Info, str]], to: Adapter, callback: Any, overwrite: bool = True
    ) -> None:
        def one(pair: tuple[Info, str]) -> None:
            source, target = self._uri(pair[0]["name"]), to._uri(pair[1])
            to._with_parents(pair[1], lambda: self.env.copy(source, target, overwrite=overwrite))

        callback.set_size(len(plan))
        for info, target in plan:
            if info["type"] == "directory":
                to.makedirs(target, exist_ok=True)
                callback.relative_update()
        store = (to if self._is_local else self)._locate("/").store
        for _ in store.map(one, [pair for pair in plan if pair[0]["type"] == "file"]):
            callback.relative_update()

    def copy(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: Any = None, **kw: Any
    ) -> None:
        self._transfer(self._plan(path1, self, path2, recursive, maxdepth), self, DEFAULT_CALLBACK)

    def cp_file(self, path1: Any, path2: Any, **kwargs: Any) -> None:
        self.copy([path1], [path2])

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: Any = None, **kw: Any
    ) -> None:
        if path1 == path2:
            return
        plan = self._plan(path1, self, path2, recursive, maxdepth)
        if not plan:
            raise errors.FailedPreconditionError(f"moving {path1!r} needs recursive=True")
        top, target = plan[0][0]["name"], plan[0][1]
        one_tree = all(f"{info['name']}/".startswith(f"{top}/") for info, _ in plan)
        if one_tree and recursive and maxdepth is None and not self.exists(target):
            plan = plan[:1]
        for info, target in plan:
            if info["type"] == "directory" and len(plan) > 1:
                self.makedirs(target, exist_ok=True)
            else:
                pair = self._uri(info["name"]), self._uri(target)
                self._with_parents(target, functools.partial(self.env.move, *pair))
        for info, _ in reversed(plan):
            if info["type"] == "directory":
                self._prune(info["name"])

    def get(
        self,
        rpath: Any,
        lpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: Any = None,
        **kw: Any,
    ) -> None:
        local = as_fsspec("file", self.env)
        self._transfer(self._plan(rpath, local, lpath, recursive, maxdepth), local, callback)

    def put(
        self,
        lpath: Any,
        rpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: Any = None,
        **kw: Any,
    ) -> None:
        local = as_fsspec("file", self.env)
        plan = local._plan(lpath, self, rpath, recursive, maxdepth)
        local._transfer(plan, self, callback, kw.get("mode") != "create")

    def get_file(self, rpath: Any, lpath: Any = None, **kwargs: Any) -> None:
        if lpath is None or isfilelike(lpath) or kwargs.get("outfile"):
            super().get_file(rpath, lpath, **kwargs)
        else:
            self.get([rpath], [lpath], **kwargs)

    def put_file(self, lpath: Any, rpath: Any, **kwargs: Any) -> None:
        self.put([lpath], [rpath], **kwargs)


def _class_for(scheme: str, env: Env) -> type[Adapter]:
    filesystem = env.get_filesystem(scheme)
    is_local = isinstance(filesystem, LocalFileSystem)
    rooted = is_local or (not filesystem.buckets and filesystem.translate_name(scheme, "a") == "/a")
    members = {"protocol": scheme, "env": env, "_is_local": is_local, "root_marker": "/" * rooted}
    return type(f"Adapter[{scheme}]", (Adapter,), members)


def _restore(recipe: Recipe, scheme: str) -> Adapter:
    return as_fsspec(scheme, recipe.env)


def as_fsspec(scheme: str, env: Env = default) -> Adapter:
    """An fsspec filesystem for one scheme, which reads through the Env's cache."""
    made: Adapter = _class_for(scheme.lower() or "file", env)()
    return made


def register_with_fsspec(*schemes: str, env: Env = default) -> None:
    """Have fsspec, and so pandas, Dask and the rest, use tfio_fs for these schemes' URLs."""
    for scheme in map(str.lower, schemes):
        fsspec.register_implementation(scheme, _class_for(scheme, env), clobber=True)
    if importlib.util.find_spec("pandas"):
        _steer_pandas()


@functools.cache
def _steer_pandas() -> None:
    """pandas gives Parquet URLs to pyarrow's own S3 client unless it has storage_options."""
    parquet: Any = importlib.import_module("pandas.io.parquet")
    original = getattr(parquet, "_get_path_or_handle", None)
    if original is None:
        return

    def steered(path: Any, fs: Any, storage_options: Any = None, *args: Any, **kwargs: Any) -> Any:
        if storage_options is None and fs is None and isinstance(path, str):
            registered = fsspec.registry.get(uris.split(path)[0], object)
            storage_options = {} if issubclass(registered, Adapter) else None
        return original(path, fs, storage_options, *args, **kwargs)

    parquet._get_path_or_handle = steered
