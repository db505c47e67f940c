"""The adapter's names, and the calls that only look."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from glob import has_magic
from typing import Any, ClassVar

import fsspec
from fsspec.implementations.local import make_path_posix
from fsspec.utils import stringify_path

from tfio_fs import errors
from tfio_fs.env import Env
from tfio_fs.errors import ABSENT
from tfio_fs.filesystem import DIRECTORY, FileStat, FileSystem
from tfio_fs.logic import uri as uris

Info = dict[str, Any]

#: Keywords that only tune speed, or that ask for what is done anyway.
_HINTS = {
    *("batch_size", "block_size", "cache_options", "cache_type", "chunksize", "fill_cache"),
    *("max_concurrency", "refresh", "size"),
}


def refuse_unknown(keywords: dict[str, Any], *honoured: str) -> None:
    """Dropping `version_id` or `ServerSideEncryption` would give or store the wrong bytes."""
    given = {name for name, value in keywords.items() if value is not None}
    if unknown := sorted(given - _HINTS - set(honoured)):
        raise errors.InvalidArgumentError(f"the keywords {unknown} are not taken here")


def _info(name: str, stat: FileStat) -> Info:
    return {
        "name": name,
        "size": stat.size,
        "type": "directory" if stat.is_directory else "file",
        "mtime": stat.mtime_ns / 1e9,
        "version": stat.version,
        "islink": stat.is_link,
    }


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

    def _exact_uri(self, path: Any) -> str:
        """For a change: with its final slash, which says that it is not a file."""
        uri = self._uri(path)
        return uri + "/" * (stringify_path(path).endswith("/") and not uri.endswith("/"))

    @property
    def _store(self) -> FileSystem:
        return self.env.get_filesystem(self.protocol)

    def _map(self, call: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """In parallel where that pays."""
        return list((self.env.map if self._store.remote else map)(call, list(items)))

    def info(self, path: Any, **kwargs: Any) -> Info:
        refuse_unknown(kwargs)
        return _info(self._strip_protocol(path), self.env.stat(self._uri(path)))

    def exists(self, path: Any, **kwargs: Any) -> bool:
        refuse_unknown(kwargs)
        return self.env.exists(self._uri(path))

    def isdir(self, path: Any) -> bool:
        return self.env.isdir(self._uri(path))

    def isfile(self, path: Any) -> bool:
        return self.env.isfile(self._uri(path))

    def sizes(self, paths: Any) -> list[int]:
        return self._map(self.size, paths)

    def modified(self, path: Any) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], UTC)

    def _scan(self, name: str, recursive: bool = False, prefix: str = "") -> list[Info]:
        top = self._uri(name)
        skip, stem = len(top) + (not top.endswith("/")), name.rstrip("/") + "/" * bool(name)
        found = self.env.scan(top, recursive, prefix=prefix)
        return [_info(stem + uri[skip:], stat) for uri, stat in found]

    def ls(self, path: Any, detail: bool = False, **kwargs: Any) -> list[Any]:
        refuse_unknown(kwargs)
        name = self._strip_protocol(path)
        try:
            if not detail:
                stem = name.rstrip("/") + "/" * bool(name)
                return [stem + child for child in self.env.listdir(self._uri(name))]
            return sorted(self._scan(name), key=lambda info: info["name"])
        except NotADirectoryError:
            return [self.info(name) if detail else self.info(name)["name"]]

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
        top, rows = self._strip_protocol(path), []
        for uri, dirs, files in self.env.walk(self._uri(top), onerror=report):
            name = self._strip_protocol(uri)
            row: Any = name, dirs[:], files
            if kw.get("detail"):
                infos = {info["name"].rpartition("/")[2]: info for info in self._scan(name)}
                row = name, *({n: infos[n] for n in names if n in infos} for names in row[1:])
            if topdown:
                yield row
            else:
                rows.append(row)
            depth = len([part for part in name[len(top) :].split("/") if part]) + 1
            dirs[:] = [] if depth == maxdepth else row[1]
        yield from reversed(rows)

    def _below(self, name: str, maxdepth: Any, prefix: str, follow_links: bool) -> list[Info]:
        found = level = self._scan(name, maxdepth is None, prefix if maxdepth == 1 else "")
        for _ in range(1, maxdepth or sys.maxsize):
            trees = [
                info["name"]
                for info in level
                if info["type"] == "directory" and (follow_links if info["islink"] else maxdepth)
            ]
            if not trees:
                break
            scans = self._map(lambda tree: self._scan(tree, maxdepth is None), trees)
            found = found + (level := [info for scan in scans for info in scan])
        return found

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
        name = self._strip_protocol(path)
        found: dict[str, Info] = {}
        try:
            below = self._below(name, maxdepth, kw.get("stem", ""), kw.get("follow_links", False))
            found = {info["name"]: info for info in below if withdirs or info["type"] == "file"}
            if withdirs and name:
                found[name] = _info(name, DIRECTORY)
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
            stat = self.env.stat(self._uri(name), follow_links=follow_links)
            return {name: _info(name, stat)}, False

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
