"""The adapter's names, and the calls that only look."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from glob import has_magic
from typing import Any, ClassVar

import fsspec
from fsspec.implementations.local import make_path_posix
from fsspec.utils import stringify_path

from tfio_fs import errors
from tfio_fs.env import Env
from tfio_fs.files.location import ABSENT, Location
from tfio_fs.filesystem import Entry, FileStat
from tfio_fs.logic import uri as uris
from tfio_fs.trees import listing

Info = dict[str, Any]

#: Keywords that only tune speed, or that ask for what is done anyway.
_HINTS = frozenset(
    ["batch_size", "block_size", "cache_options", "cache_type", "chunksize", "fill_cache", "max_concurrency", "refresh", "size"]
)


def refuse_unknown(keywords: dict[str, Any], *honoured: str) -> None:
    """Dropping `version_id` or `ServerSideEncryption` would give or store the wrong bytes."""
    given = {name for name, value in keywords.items() if value is not None}
    if unknown := sorted(given - _HINTS - set(honoured)):
        raise errors.InvalidArgumentError(f"the keywords {unknown} are not taken here")


def _info(name: str, stat: FileStat) -> Info:
    kind = "directory" if stat.is_directory else "file"
    mtime = stat.mtime_ns / 1e9
    return {"name": name, "size": stat.size, "type": kind, "mtime": mtime, "version": stat.version}


def _levels(
    top: Location, maxdepth: int | None, stem: str = "", follow_links: bool = False, **kw: Any
) -> Iterator[tuple[str, Location, list[Entry]]]:
    """Each directory's relative path, location and entries. `stem` may narrow a lone listing."""
    if maxdepth == 1:
        entries = listing.entries(top, stem)
        if not entries:
            listing.check_directory(top)
        yield "", top, entries
        return
    for level in listing.descend(top, follow_links=follow_links, whole=maxdepth is None):
        yield level.relative, level.location, level.entries
        if level.relative.count("/") + 1 == maxdepth:
            level.dirs.clear()


def is_tree(info: Info) -> bool:
    return info["type"] == "directory" and not info.get("islink")


class Queries(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """Names are as in fsspec's own filesystems: `bucket/key` in a bucket store, else `/a/b`."""

    protocol: ClassVar[str]
    env: ClassVar[Env]
    _is_local: ClassVar[bool]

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
        return f"{self.protocol}://{self._strip_protocol(path)}"

    def _locate(self, path: Any) -> Location:
        return self.env.locate(self._uri(path))

    def _map(self, call: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """In parallel where that pays."""
        return list(self._locate(self.root_marker).store.map(call, items))

    def info(self, path: Any, **kwargs: Any) -> Info:
        refuse_unknown(kwargs)
        return _info(self._strip_protocol(path), self.env.stat(self._uri(path)))

    def exists(self, path: Any, **kwargs: Any) -> bool:
        refuse_unknown(kwargs)
        return self.env.exists(self._uri(path))

    def isdir(self, path: Any) -> bool:
        return self.env.isdir(self._uri(path))

    def isfile(self, path: Any) -> bool:
        found = self._locate(path).probe(fresh=False)
        return found is not None and not found.is_directory

    def sizes(self, paths: Any) -> list[int]:
        return self._map(self.size, paths)

    def modified(self, path: Any) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], UTC)

    def _infos(self, parent: str, location: Location, entries: list[Entry]) -> Iterator[Info]:
        prefix = parent if parent == self.root_marker else parent + "/"
        for entry in entries:
            stat = FileStat(is_directory=True) if entry.is_directory else entry.stat
            stat = stat or location.child(entry.name).probe() or FileStat()
            yield _info(prefix + entry.name, stat) | {"islink": entry.is_link}

    def ls(self, path: Any, detail: bool = False, **kwargs: Any) -> list[Any]:
        refuse_unknown(kwargs)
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
    ) -> Iterator[tuple[str, Any, Any]]:
        def report(error: OSError) -> None:
            if callable(on_error):
                on_error(error)
            elif on_error == "raise" or not (on_error or isinstance(error, ABSENT)):
                raise error

        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        name, rows = self._strip_protocol(path), []
        for level in listing.descend(self._locate(path), onerror=report):
            parent = self._below(name, level.relative)
            groups = [
                [e for e in level.entries if e.name and e.is_directory == kind]
                for kind in (True, False)
            ]
            dirs, files = (
                dict(
                    zip(
                        (e.name for e in group),
                        self._infos(parent, level.location, group),
                        strict=True,
                    )
                )
                if kw.get("detail")
                else [e.name for e in group]
                for group in groups
            )
            if topdown:
                yield parent, dirs, files
            else:
                rows.append((parent, dirs, files))
            deepest = level.relative.count("/") + 1 == maxdepth
            level.dirs[:] = [] if deepest else [*dirs, *[""] * ("" in level.dirs)]
        yield from reversed(rows)

    @staticmethod
    def _below(name: str, relative: str) -> str:
        joined = f"{name.rstrip('/')}/{relative}"[:-1] if relative else name
        return joined if name else joined.removeprefix("/")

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
            for relative, location, entries in _levels(top, maxdepth, **kw):
                parent = self._below(name, relative)
                wanted = [e for e in entries if e.name and (withdirs or not e.is_directory)]
                found |= {info["name"]: info for info in self._infos(parent, location, wanted)}
            if withdirs and name:
                found[name] = _info(name, FileStat(is_directory=True))
        except ABSENT:
            if self.isfile(name):
                found[name] = self.info(name)
        return dict(sorted(found.items())) if detail else sorted(found)

    def glob(self, path: Any, maxdepth: Any = None, **kw: Any) -> Any:
        path = stringify_path(path)
        if maxdepth is None and not kw and not re.search(r"\*\*|[\\[]", path):  # both mean the same
            matches = self.env.glob(self._uri(path) + "/" * path.endswith("/"))
            return [match.partition("://")[2].rstrip("/") or self.root_marker for match in matches]
        stem = re.split(r"[*?[]", path)[0].rpartition("/")[2]
        return super().glob(path, maxdepth, stem=stem, **kw)  # which hands it to `find`

    def _expand(
        self, path: Any, recursive: bool, maxdepth: Any, follow_links: bool = False
    ) -> tuple[dict[str, Info], bool]:
        """What a name, pattern or list stands for, and whether a pattern was used."""
        found: dict[str, Info] = {}
        patterned = False

        def match(name: str) -> tuple[dict[str, Info], bool]:
            if has_magic(name) and not self.exists(name):
                return self.glob(name, maxdepth, detail=True), True
            location = self._locate(name)
            if not follow_links and location.store.fs.is_link(location.path):  # it may dangle
                return {name: _info(name, location.probe() or FileStat()) | {"islink": True}}, False
            return {name: self.info(name)}, False

        names = self._strip_protocol(list(path) if isinstance(path, list | tuple) else [path])
        for roots, is_pattern in self._map(match, names):
            patterned |= is_pattern
            depth = maxdepth and maxdepth - is_pattern
            for name, info in roots.items():
                covered = depth is None and name in found
                found[name] = info
                opens = info["type"] == "directory" if follow_links else is_tree(info)
                if recursive and depth != 0 and opens and not covered:
                    found |= self.find(name, depth, True, True, follow_links=follow_links)
        if names and not found:
            raise errors.NotFoundError(f"nothing matches {path!r}")
        return dict(sorted(found.items())), patterned

    def expand_path(
        self, path: Any, recursive: bool = False, maxdepth: Any = None, **kw: Any
    ) -> Any:
        return list(self._expand(path, recursive, maxdepth, True)[0])
