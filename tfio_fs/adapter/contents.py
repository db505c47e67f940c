"""The adapter's reads and writes of single files."""

from __future__ import annotations

import io
from collections.abc import Callable
from glob import has_magic
from typing import Any

from fsspec.compression import compr
from fsspec.core import get_compression

from tfio_fs import errors
from tfio_fs.adapter.files import Compressed, open_deferred
from tfio_fs.adapter.queries import Queries, refuse_unknown
from tfio_fs.files.opening import parse_mode
from tfio_fs.files.publishing import WritableText
from tfio_fs.files.random_access import RandomAccessFile
from tfio_fs.files.streams import as_text


class Contents(Queries):
    def _with_parents(self, path: Any, action: Callable[[], Any]) -> Any:
        """fsspec's programs expect a write to make its parents."""
        try:
            return action()
        except errors.NotFoundError:
            if self._locate(path).store.fs.implicit_parents:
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
        refuse_unknown(kwargs, "encoding", "errors", "newline", "autocommit")
        kind, binary, plus = parse_mode(mode)
        uri, binary_mode = self._uri(path), kind + "b" + "+" * plus
        codec = get_compression(uri, compression)
        text = (kwargs.get("encoding") or "utf-8", kwargs.get("errors"), kwargs.get("newline"))
        writes = kind != "r" or plus
        deferred = writes and not kwargs.get("autocommit", not self._intrans)

        def start() -> Any:
            if deferred:
                return open_deferred(self._locate(path), kind, plus)
            return self.env.open(uri, binary_mode)

        file = start() if kind == "r" else self._with_parents(path, start)
        if deferred:
            self.transaction.files.append(file)
        if codec:
            wrapped = compr[codec](file, mode=kind)
            file = wrapped if kind == "r" else Compressed(wrapped, file)
        if binary:
            return file
        if codec or deferred:
            return io.TextIOWrapper(file, *text)
        return WritableText(file, *text) if writes else as_text(file, self._locate(path), *text)

    def _open(self, path: Any, mode: str = "rb", **kwargs: Any) -> Any:
        """What fsspec's caching filesystems call."""
        return self.open(path, mode, **kwargs)

    def cat_file(
        self, path: Any, start: int | None = None, end: int | None = None, **kw: Any
    ) -> Any:
        refuse_unknown(kw)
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
        refuse_unknown(kw)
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

        self._map(read, by_path)
        return results

    def cat(self, path: Any, recursive: bool = False, on_error: str = "raise", **kw: Any) -> Any:
        many = isinstance(path, list)
        names = self._strip_protocol(path if many else [path])
        if recursive or any(map(has_magic, names)):
            found, patterned = self._expand(path, recursive, None, True)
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

        pairs = zip(names, self._map(read, names), strict=True)
        return {k: v for k, v in pairs if on_error == "return" or not isinstance(v, OSError)}

    def pipe_file(self, path: Any, value: Any, mode: str = "overwrite", **kwargs: Any) -> None:
        refuse_unknown(kwargs)
        uri, overwrite = self._uri(path), mode != "create"
        if self._intrans:
            with self.open(path, "wb" if overwrite else "xb") as file:
                file.write(value)
        else:
            self._with_parents(path, lambda: self.env.write_bytes(uri, value, overwrite=overwrite))

    def pipe(self, path: Any, value: Any = None, **kwargs: Any) -> None:
        items = path.items() if isinstance(path, dict) else [(path, value)]
        self._map(lambda item: self.pipe_file(*item, **kwargs), items)

    def mkdir(self, path: Any, create_parents: bool = True, **kwargs: Any) -> None:
        refuse_unknown(kwargs)
        if create_parents:
            return self.makedirs(path, exist_ok=self._locate(path).store.fs.implicit_parents)
        self.env.mkdir(self._uri(path))

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        location = self._locate(path)
        if not exist_ok and location.peek("makedirs"):
            raise location.error(errors.AlreadyExistsError, "makedirs", "already exists")
        if "directories" in location.store.offers:
            self.env.makedirs(location.uri)
