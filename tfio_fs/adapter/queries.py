"""The adapter's names, and the calls that only look."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from glob import has_magic
from typing import Any, ClassVar, Self

import fsspec
from fsspec.implementations.local import make_path_posix
from fsspec.utils import stringify_path

from tfio_fs import errors
from tfio_fs.env import Env
from tfio_fs.errors import ABSENT
from tfio_fs.filesystem import DIRECTORY, FileStat, FileSystem
from tfio_fs.logic import uri as uris

Info = dict[str, Any]
#: By the adapter's names.
Stats = dict[str, FileStat]

#: Keywords and storage_options that only tune speed, or that ask for what is done anyway.
HINTS = frozenset(
    {
        *("asynchronous", "auto_mkdir", "batch_size", "block", "block_size", "cache_options"),
        *("cache_type", "chunksize", "default_block_size", "default_cache_type"),
        *("default_fill_cache", "fill_cache", "listings_expiry_time", "loop", "max_concurrency"),
        *("max_paths", "refresh", "size", "use_listings_cache"),
    }
)


def given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def refuse_unknown(keywords: Mapping[str, Any], *honoured: str, kind: str = "keywords") -> None:
    """Dropping `version_id` or `ServerSideEncryption` would give or store the wrong bytes."""
    if keywords and (unknown := sorted(given(keywords).keys() - HINTS - set(honoured))):
        raise errors.InvalidArgumentError(f"the {kind} {unknown} are not taken here")


def is_tree(stat: FileStat) -> bool:
    return stat.is_directory and not stat.is_link


def _with_slash(name: str) -> str:
    """What precedes a child's name. The root of a bucket store is the empty name."""
    return name if not name or name.endswith("/") else f"{name}/"


def _check_depth(maxdepth: int | None) -> None:
    if maxdepth is not None and maxdepth < 1:
        raise ValueError("maxdepth must be at least 1")


class Queries(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """Names are as in fsspec's own filesystems: `bucket/key` in a bucket store, else `/a/b`."""

    #: The Env that the class was made for, and what it calls this filesystem.
    _env: ClassVar[Env]
    _scheme: ClassVar[str]
    #: The schemes that a name may start with.
    _spellings: ClassVar[tuple[str, ...]]
    _is_local: ClassVar[bool]

    def _configure(self, storage_options: Mapping[str, Any]) -> None:
        refuse_unknown(storage_options, kind="storage_options")

    @property
    def env(self) -> Env:
        return self._env

    @property
    def _store(self) -> FileSystem:
        return self.env.get_filesystem(self._scheme)

    def _take(self, keywords: Mapping[str, Any], *honoured: str) -> tuple[Self, dict[str, Any]]:
        """The adapter to make a call with, and its `honoured` keywords. Others are refused."""
        self._check(keywords, *honoured)
        return self, {name: keywords[name] for name in honoured if keywords.get(name) is not None}

    def _check(self, keywords: Mapping[str, Any], *honoured: str) -> None:
        refuse_unknown(keywords, *honoured)
        if keywords.get("refresh"):
            self.invalidate_cache()

    def invalidate_cache(self, path: Any = None) -> None:
        """Blocks are kept by version, so only `metadata_ttl` can make an answer stale."""
        if self._env.settings.metadata_ttl:
            self._env.flush_caches()

    def _map(self, call: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """In parallel where that pays."""
        return list((self.env.map if self._store.remote else map)(call, list(items)))

    # Names

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if is_many(path):
            return [cls._strip_protocol(one) for one in path]
        text = uris.to_text(stringify_path(path))
        scheme, rest = uris.split(text)
        if cls._is_local:
            name = cls._env.translate_name(text) if scheme else make_path_posix(text)
        else:
            name = cls.root_marker + (rest if scheme in cls._spellings else text).lstrip("/")
        return name.rstrip("/") or cls.root_marker

    def _uri(self, path: Any) -> str:
        """Terse, since fsspec's programs look for many a key that is not there."""
        return uris.Terse(f"{self._scheme}://{self._strip_protocol(path)}")

    def _exact_uri(self, path: Any) -> str:
        """For a change: with its final slash, which says that it is not a file."""
        uri = self._uri(path)
        return uris.Terse(_with_slash(uri)) if stringify_path(path).endswith("/") else uri

    def _address(self, path: Any, version_id: str | None = None) -> tuple[str, str | None]:
        """For a read: the URI and the version."""
        return self._uri(path), version_id

    def _real(self, path: Any) -> str:
        return self._store.real_path(self.env.translate_name(self._uri(path)))

    # One name

    def _stat(
        self, path: Any, version_id: str | None = None, follow_links: bool = True
    ) -> FileStat:
        uri, version_id = self._address(path, version_id)
        return self.env.stat(uri, version_id=version_id, follow_links=follow_links)

    def _stat_or_none(self, path: Any, **how: Any) -> FileStat | None:
        with errors.ignoring(*ABSENT):
            return self._stat(path, **how)
        return None

    def _describe(self, name: str, stat: FileStat) -> Info:
        info = {
            "name": name,
            "size": stat.size,
            "type": "directory" if stat.is_directory else "file",
            "mtime": stat.mtime_ns / 1e9,
            "version": stat.version,
            "islink": stat.is_link,
        }
        # Hugging Face datasets tells contents apart by this, or else by a time in whole seconds.
        return info | {"ETag": stat.version} if stat.version and not self._is_local else info

    def info(self, path: Any, **kwargs: Any) -> Info:
        fs, keywords = self._take(kwargs, "version_id")
        return self._describe(self._strip_protocol(path), fs._stat(path, **keywords))

    def exists(self, path: Any, **kwargs: Any) -> bool:
        fs, keywords = self._take(kwargs, "version_id")
        return fs._stat_or_none(path, **keywords) is not None

    def isdir(self, path: Any) -> bool:
        return self.env.isdir(self._uri(path))

    def isfile(self, path: Any) -> bool:
        uri, version_id = self._address(path)
        return self.exists(path) if version_id else self.env.isfile(uri)

    def sizes(self, paths: Any) -> list[int]:
        return self._map(self.size, paths)

    def modified(self, path: Any, version_id: str | None = None, refresh: bool = False) -> datetime:
        self._check({"refresh": refresh})
        stat = self._stat(path, version_id)
        if stat.is_directory and self._store.implicit_parents:
            raise errors.convert(
                errors.IsDirectoryError("has no time"), "modified", self._uri(path)
            )
        return datetime.fromtimestamp(stat.mtime_ns / 1e9, UTC)

    def sign(self, path: Any, expiration: float = 100, **kwargs: Any) -> str:
        return self.env.sign(self._uri(path), expiration, **self._take(kwargs, "method")[1])

    # Listings

    def _scan(self, name: str, recursive: bool = False, prefix: str = "") -> list[tuple[str, Any]]:
        top, stem = self._uri(name), name and name.rstrip("/") + "/"
        skip = len(_with_slash(top))
        found = self.env.scan(top, recursive, prefix=prefix)
        return [(stem + uri[skip:], stat) for uri, stat in found]

    def ls(
        self, path: Any, detail: bool = False, refresh: bool = False, **kwargs: Any
    ) -> list[Any]:
        self._check(kwargs | {"refresh": refresh})
        name = self._strip_protocol(path)
        try:
            if not detail:
                stem = _with_slash(name)
                return [stem + child for child in self.env.listdir(self._uri(name))]
            return [self._describe(*each) for each in sorted(self._scan(name), key=lambda e: e[0])]
        except NotADirectoryError:
            info = self.info(name)
            return [info if detail else name]

    def walk(
        self, path: Any, maxdepth: Any = None, topdown: bool = True, on_error: Any = None, **kw: Any
    ) -> Iterator[tuple[str, Any, Any]]:
        def report(error: OSError) -> None:
            if callable(on_error):
                on_error(error)
            elif on_error == "raise" or not (on_error or isinstance(error, ABSENT)):
                raise error

        self._check(kw, "detail")
        _check_depth(maxdepth)
        top, rows = self._strip_protocol(path), []
        for uri, dirs, files in self.env.walk(self._uri(top), onerror=report):
            name = self._strip_protocol(uri)
            row: Any = name, dirs[:], files
            if kw.get("detail"):
                listed = self._scan(name) if dirs or files else []
                infos = {n.rpartition("/")[2]: self._describe(n, stat) for n, stat in listed}
                row = name, *({n: infos[n] for n in names if n in infos} for names in row[1:])
            if topdown:
                yield row
            else:
                rows.append(row)
            depth = len([part for part in name[len(top) :].split("/") if part]) + 1
            dirs[:] = [] if depth == maxdepth else row[1]
        yield from reversed(rows)

    def _below(
        self, top: str, maxdepth: Any, prefix: str = "", follow_links: bool = False
    ) -> Stats:
        """All that is below `top`. Of a file and a directory of one name, only the file.

        One recursive scan does, unless a depth, a prefix or a link calls for more rounds.
        """

        def inside(tree: str) -> list[tuple[str, Any]]:
            with errors.ignoring(*ABSENT):
                return self._scan(tree, maxdepth is None)
            return []

        is_whole = maxdepth is None and not prefix
        found = level = self._scan(top, is_whole, prefix)
        for _ in range(1, maxdepth or sys.maxsize):
            trees = [] if is_whole else [name for name, stat in level if is_tree(stat)]
            if follow_links:
                links = [name for name, stat in level if stat.is_directory and stat.is_link]
                trees += map(self._unless_loop, links)
            if not trees:
                break
            level = [each for scan in self._map(inside, trees) for each in scan]
            found = found + level
            is_whole = maxdepth is None
        return dict(sorted(found, key=lambda each: not each[1].is_directory))

    def _unless_loop(self, link: str) -> str:
        leads_to, above = self._real(link).rstrip("/") + "/", link
        while above != (above := self._parent(above)):
            if f"{self._real(above)}/".startswith(leads_to):
                loop = errors.FailedPreconditionError("is a link to a directory that holds it")
                raise errors.convert(loop, "list", self._uri(link))
        return link

    def _found(self, path: Any, maxdepth: Any, withdirs: bool, prefix: str = "") -> Stats:
        _check_depth(maxdepth)
        name = self._strip_protocol(path)
        folder, _, prefix = prefix.rpartition("/")
        if folder:
            name, maxdepth = f"{name}/{folder}", maxdepth and maxdepth - folder.count("/") - 1
            if maxdepth is not None and maxdepth < 1:
                return {}
        try:
            found = self._below(name, maxdepth, prefix)
        except ABSENT as error:
            errors.raise_interruption(error)
            stat = self._stat_or_none(name) if isinstance(error, NotADirectoryError) else None
            return {name: stat} if stat else {}
        if name and (found or not prefix):
            found[name] = DIRECTORY
        return {
            name: found[name] for name in sorted(found) if withdirs or not found[name].is_directory
        }

    def find(
        self,
        path: Any,
        maxdepth: Any = None,
        withdirs: bool = False,
        detail: bool = False,
        prefix: str = "",
        **kwargs: Any,
    ) -> Any:
        self._check(kwargs)
        found = self._found(path, maxdepth, withdirs, prefix)
        return (
            {name: self._describe(name, found[name]) for name in found} if detail else list(found)
        )

    def du(
        self, path: Any, total: bool = True, maxdepth: Any = None, withdirs: bool = False, **kw: Any
    ) -> Any:
        found = self.find(path, maxdepth, withdirs, detail=True, **kw)
        sizes = {name: info["size"] for name, info in found.items()}
        return sum(sizes.values()) if total else sizes

    def glob(self, path: Any, maxdepth: Any = None, **kw: Any) -> Any:
        path = stringify_path(path)
        if not has_magic(path):
            return super().glob(path, maxdepth, **kw)
        # Without `**`, `\` or `[`, a pattern means the same to fsspec and to the Env.
        if maxdepth is None and not kw and not re.search(r"\*\*|[\\[]", path):
            uri = self._uri(path)
            matches = self.env.glob(f"{uri}/" if path.endswith("/") else str(uri))
            return [match.partition("://")[2].rstrip("/") or self.root_marker for match in matches]
        prefix = re.split(r"[*?[]", path)[0].rpartition("/")[2]
        return super().glob(path, maxdepth, prefix=prefix, **kw)  # which hands it to `find`

    # Patterns

    def _expand(
        self,
        path: Any,
        recursive: bool,
        maxdepth: Any,
        *,
        follow_links: bool,
        lenient: bool = False,
    ) -> tuple[Stats, bool]:
        """What a name, pattern or list stands for, and whether a pattern was used.

        If `lenient`, a missing name is left out.
        """

        def match(spelled: Any) -> tuple[Stats, bool]:
            name = self._strip_protocol(spelled)
            is_optional = lenient or has_magic(name)
            look = self._stat_or_none if is_optional else self._stat
            if (stat := look(name, follow_links=follow_links)) is None:
                infos = self.glob(name, maxdepth, detail=True) if has_magic(name) else {}
                return {each: _stat_in(info) for each, info in infos.items()}, has_magic(name)
            if not stat.is_directory and stringify_path(spelled).endswith("/"):
                if self.isdir(name):  # a flat store may hold both
                    stat = DIRECTORY
                elif not follow_links:  # it is about to be deleted
                    raise errors.convert(errors.NotDirectoryError("is a file"), "list", name)
            return {name: stat}, False

        _check_depth(maxdepth)
        found: Stats = {}
        patterned, paths = False, as_list(path)
        for roots, is_pattern in self._map(match, paths):
            patterned |= is_pattern
            depth = maxdepth - 1 if maxdepth and is_pattern else maxdepth  # matching took a level
            for name, stat in roots.items():
                covered = depth is None and name in found
                found[name] = stat
                opens = stat.is_directory if follow_links else is_tree(stat)
                if recursive and depth != 0 and opens and not covered:
                    with errors.ignoring(*ABSENT):
                        found |= self._below(name, depth, follow_links=follow_links)
        if paths and not found:
            raise errors.NotFoundError(errors.redact(f"nothing matches {path!r}"))
        return dict(sorted(found.items())), patterned

    def expand_path(
        self, path: Any, recursive: bool = False, maxdepth: Any = None, **kw: Any
    ) -> Any:
        refuse_unknown(kw)
        names = self._strip_protocol(as_list(path))
        if not recursive and not any(map(has_magic, names)):
            return sorted(set(names))
        return list(self._expand(path, recursive, maxdepth, follow_links=True, lenient=True)[0])


def is_many(path: Any) -> bool:
    return isinstance(path, list | tuple | set)


def as_list(path: Any) -> list[Any]:
    return list(path) if is_many(path) else [path]


def _stat_in(info: Info) -> FileStat:
    """Enough of the stat behind an info to copy that version."""
    is_directory, mtime_ns = info["type"] == "directory", round(info["mtime"] * 1e6) * 1000
    return FileStat(info["size"], mtime_ns, is_directory, info["version"], is_link=info["islink"])
