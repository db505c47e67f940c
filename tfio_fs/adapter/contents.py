"""The adapter's reads and writes of single files."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from glob import has_magic
from typing import Any

from fsspec.spec import AbstractBufferedFile

from tfio_fs import errors
from tfio_fs.adapter.queries import Queries, as_list, is_many, refuse_unknown
from tfio_fs.filesystem import FileStat
from tfio_fs.logic import uri as uris

#: The keywords that say what to store with a file.
ATTRIBUTES = ("content_type", "metadata")
_TEXT = ("encoding", "errors", "newline")


def is_exclusive(mode: str) -> bool:
    if mode not in ("create", "overwrite"):
        raise errors.InvalidArgumentError(f"mode is 'create' or 'overwrite', not {mode!r}")
    return mode == "create"


class Contents(Queries):
    default_block_size = AbstractBufferedFile.DEFAULT_BLOCK_SIZE

    def _with_parents(self, path: Any, action: Callable[[], Any]) -> Any:
        """fsspec's programs expect a write to make its parents."""
        try:
            return action()
        except errors.NotFoundError:
            if self._store.implicit_parents:
                raise
        self.makedirs(self._parent(path), exist_ok=True)
        return action()

    # Files

    def open(
        self,
        path: Any,
        mode: str = "rb",
        block_size: Any = None,
        cache_options: Any = None,
        compression: str | None = None,
        autocommit: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        text = {name: kwargs.pop(name, None) for name in _TEXT}
        how: Any = {"compression": compression, **({} if "b" in mode else text)}
        name, block_size = self._strip_protocol(path), block_size or self.default_block_size
        if mode.strip("bt") == "r":
            fs, keywords = self._take(kwargs, "version_id")
            return fs._labelled(fs._open_to_read(path, mode, **how, **keywords), name, block_size)
        replaces = ("exclusive",) if "w" in mode or "x" in mode else ()
        fs, keywords = self._take(kwargs, *ATTRIBUTES, "if_version", *replaces)
        if keywords.pop("exclusive", False):
            mode = mode.replace("w", "x")
        deferred = self._intrans if autocommit is None else not autocommit
        how |= keywords | {"publish": "commit" if deferred else "close"}
        start = partial(fs.env.open, self._exact_uri(path), mode, **how)
        file = start() if "r" in mode else self._with_parents(path, start)
        try:
            if deferred:
                self.transaction.files.append(file)
            return fs._labelled(file, name, block_size)
        except BaseException:  # dropped after an interrupt, it would publish an empty file
            file.discard()
            raise

    def _open_to_read(self, path: Any, mode: str, version_id: Any = None, **how: Any) -> Any:
        uri, version_id = self._address(path, version_id)
        return self.env.open(uri, mode, version_id=version_id, **how)

    def _labelled(self, file: Any, name: str, block_size: int) -> Any:
        """Give it what programs look for on fsspec's own files."""
        file.fs, file.path, file.full_name = self, name, self.unstrip_protocol(name)
        file.blocksize = block_size
        if stat := getattr(file, "stat", None):
            file.details = self._describe(name, stat)
            file.info = file.details.copy
        return file

    def _open(self, path: Any, mode: str = "rb", **kwargs: Any) -> Any:
        """What fsspec's caching filesystems call."""
        if mode != "rb" or kwargs.get("cache_type") != "none":
            return self.open(path, mode, **kwargs)
        # `blockcache::` puts its own cache into one of fsspec's files, which calls `cat_file`.
        fs, _ = self._take(kwargs, "autocommit")
        block_size, size = kwargs.get("block_size") or self.default_block_size, kwargs.get("size")
        return AbstractBufferedFile(fs, path, mode, block_size, cache_type="none", size=size)

    # Reading

    def cat_file(
        self, path: Any, start: int | None = None, end: int | None = None, **kw: Any
    ) -> Any:
        fs, keywords = self._take(kw, "version_id")
        if start or end is not None:
            return fs._slices(path, [slice(start, end)], **keywords)[0]
        uri, version_id = self._address(path, **keywords)
        return fs.env.read_bytes(uri, version_id=version_id)

    def _slices(self, path: Any, slices: list[slice], version_id: Any = None) -> list[bytes]:
        if any(isinstance(each.start, str) for each in slices):
            raise TypeError("start is a number; pass version_id by its name")
        uri, version_id = self._address(path, version_id)
        return self.env.read_slices(uri, slices, version_id=version_id)

    def cat_ranges(
        self,
        paths: Any,
        starts: Any,
        ends: Any,
        max_gap: Any = None,
        on_error: str = "return",
        **kw: Any,
    ) -> list[Any]:
        fs, keywords = self._take(kw, "version_id")
        starts, ends = (
            x if isinstance(x, list | tuple) else [x] * len(paths) for x in (starts, ends)
        )
        by_path: dict[str, dict[int, slice]] = {}
        for i, (path, start, end) in enumerate(zip(paths, starts, ends, strict=True)):
            by_path.setdefault(path, {})[i] = slice(start, end)
        results: list[Any] = [None] * len(paths)

        def read(path: str) -> None:
            try:
                found: list[Any] = fs._slices(path, list(by_path[path].values()), **keywords)
            except OSError as error:
                errors.raise_interruption(error)
                if on_error != "return":
                    raise
                found = [error] * len(by_path[path])
            for i, data in zip(by_path[path], found, strict=True):
                results[i] = data

        self._map(read, by_path)
        return results

    def cat(self, path: Any, recursive: bool = False, on_error: str = "raise", **kw: Any) -> Any:
        fs, keywords = self._take(kw, "version_id", "start", "end")
        many, names = is_many(path), self._strip_protocol(as_list(path))
        if recursive or any(map(has_magic, names)):
            lenient = on_error != "raise"
            found, patterned = fs._expand(path, recursive, None, follow_links=True, lenient=lenient)
            many = many or patterned or list(found) != names
            missing = [name for name in names if name not in found and not has_magic(name)]
            names = [name for name, stat in found.items() if not stat.is_directory] + missing
        if not many:
            return fs.cat_file(path, **keywords)

        def read(name: str) -> Any:
            try:
                return fs.cat_file(name, **keywords)
            except OSError as error:
                errors.raise_interruption(error)
                if on_error == "raise":
                    raise
                return error

        pairs = zip(names, self._map(read, names), strict=True)
        return {k: v for k, v in pairs if on_error == "return" or not isinstance(v, OSError)}

    # Writing

    def _pipe(self, path: Any, data: Any, mode: str, **kwargs: Any) -> FileStat | None:
        """None if a transaction holds it back."""
        fs, keywords = self._take(kwargs, *ATTRIBUTES, "if_version", "exclusive")
        exclusive = keywords.pop("exclusive", False) or is_exclusive(mode)
        uri, data = self._exact_uri(path), data.encode() if isinstance(data, str) else data
        if self._intrans:
            with fs.open(path, "xb" if exclusive else "wb", **keywords) as file:
                file.write(data)
            return None
        stat: FileStat = self._with_parents(
            path, lambda: fs.env.write_bytes(uri, data, overwrite=not exclusive, **keywords)
        )
        return stat

    def pipe_file(self, path: Any, value: Any, mode: str = "overwrite", **kwargs: Any) -> Any:
        self._pipe(path, value, mode, **kwargs)

    def pipe(self, path: Any, value: Any = None, **kwargs: Any) -> Any:
        items = path.items() if isinstance(path, dict) else [(path, value)]
        return self._map(lambda item: self.pipe_file(*item, **kwargs), items)

    def touch(self, path: Any, truncate: bool = True, **kwargs: Any) -> Any:
        if not truncate and self.exists(path):
            reason = errors.InvalidArgumentError("exists, and its time cannot be changed")
            raise errors.convert(reason, "touch", self._uri(path))
        return self.pipe_file(path, b"", **kwargs)

    def mkdir(self, path: Any, create_parents: bool = True, **kwargs: Any) -> None:
        if kwargs.get("mode") == 0o777 or self._store.implicit_parents:  # UPath always gives one
            kwargs.pop("mode", None)
        refuse_unknown({name: value for name, value in kwargs.items() if value}, "exist_ok")
        if create_parents or self._store.implicit_parents:
            return self.makedirs(path, kwargs.get("exist_ok", False))
        self.env.mkdir(self._uri(path))

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        is_bucket = self._store.buckets and not uris.split_bucket(self._strip_protocol(path))[1]
        # As in s3fs, which leaves no markers. fsspec calls this before every write.
        if self._store.implicit_parents and (exist_ok or not is_bucket):
            return
        with errors.reporting("makedirs", self._uri(path)):
            if not exist_ok and self.exists(path):
                raise errors.AlreadyExistsError("already exists")
            if is_bucket and not exist_ok:
                raise errors.NotFoundError("the bucket does not exist, and is never created here")
        self.env.makedirs(self._uri(path))
