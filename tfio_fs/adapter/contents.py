"""The adapter's reads and writes of single files."""

from __future__ import annotations

from collections.abc import Callable
from glob import has_magic
from typing import Any

from tfio_fs import errors
from tfio_fs.adapter.queries import Queries, refuse_unknown

_TEXT = ("encoding", "errors", "newline")


class Contents(Queries):
    def _with_parents(self, path: Any, action: Callable[[], Any]) -> Any:
        """fsspec's programs expect a write to make its parents."""
        try:
            return action()
        except errors.NotFoundError:
            if self._store.implicit_parents:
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
        refuse_unknown(kwargs, *_TEXT, "autocommit")
        text: Any = {} if "b" in mode else {name: kwargs.get(name) for name in _TEXT}
        deferred = mode.strip("bt") != "r" and not kwargs.get("autocommit", not self._intrans)

        def start() -> Any:
            publish = "commit" if deferred else "close"
            return self.env.open(
                self._exact_uri(path), mode, compression=compression, publish=publish, **text
            )

        file = start() if "r" in mode else self._with_parents(path, start)
        if deferred:
            self.transaction.files.append(file)
        return file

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
        return self.env.read_slices(self._uri(path), [slice(*pair) for pair in bounds])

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
                errors.raise_interruption(error)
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
                errors.raise_interruption(error)
                if on_error == "raise":
                    raise
                return error

        pairs = zip(names, self._map(read, names), strict=True)
        return {k: v for k, v in pairs if on_error == "return" or not isinstance(v, OSError)}

    def pipe_file(self, path: Any, value: Any, mode: str = "overwrite", **kwargs: Any) -> None:
        refuse_unknown(kwargs)
        uri, overwrite = self._exact_uri(path), mode != "create"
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
        if create_parents or self._store.implicit_parents:
            return self.makedirs(path, exist_ok=self._store.implicit_parents)
        self.env.mkdir(self._uri(path))

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        if self._store.implicit_parents:  # as in s3fs, which leaves no markers
            return
        if not exist_ok and self.exists(path):
            taken = errors.AlreadyExistsError("already exists")
            raise errors.convert(taken, "makedirs", self._uri(path))
        self.env.makedirs(self._uri(path))
