"""Going through a command's URIs. As in coreutils, one that fails does not stop the rest."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterable

from tfio_fs import errors
from tfio_fs.cli.terminal import complain
from tfio_fs.env import default as env
from tfio_fs.filesystem import FileStat, FileSystem
from tfio_fs.logic import uri as uris
from tfio_fs.logic.pattern import Pattern


def attempt(action: Callable[..., int | None], *args: object) -> int:
    """The exit status of a call: the one that it returns, or 1 once its error has been shown."""
    try:
        return action(*args) or 0
    except errors.OpError as error:
        if error.errno == errno.EPIPE:
            raise BrokenPipeError from error
        complain(error)
        return 1


def each(paths: Iterable[str], action: Callable[[str], int | None]) -> int:
    """`attempt` for every path, and the worst status."""
    return max((attempt(action, path) for path in paths), default=0)


def store_of(path: str) -> FileSystem:
    return env.get_filesystem(f"{uris.split(path)[0] or 'file'}://")


def is_root(path: str) -> bool:
    translated = env.translate_name(path)
    return translated == "/" or (store_of(path).buckets and not uris.split_bucket(translated)[1])


def expand(path: str) -> list[str]:
    return matches(path) if is_pattern(path) else [path]


def has_wildcards(path: str) -> bool:
    """In a web URL, `?` starts the query."""
    may_have = not set(path).isdisjoint("*?[") and "list" in store_of(path).offers()
    return may_have and bool(Pattern(path).segments)


def is_pattern(path: str) -> bool:
    """A name that exists is never one, even if it is a link that leads nowhere."""
    if not has_wildcards(path) or env.exists(path):
        return False
    return not store_of(path).is_link(env.translate_name(path))


def matches(pattern: str) -> list[str]:
    """With the pattern's final slash, since a flat store may hold a file of the same name."""
    found = env.glob(pattern)
    if not found:
        raise errors.convert(errors.NotFoundError("nothing matches"), "glob", pattern)
    return [f"{uri}/" for uri in found] if pattern.endswith("/") else found


def describe(path: str, follow_links: bool = True) -> FileStat:
    """Where a name is a file's and a directory's, a final slash chooses the directory."""
    found = env.stat(path, follow_links=follow_links)
    if not found.is_directory and uris.names_directory(path):
        with errors.ignoring(NotADirectoryError):
            next(env.scan(path), None)
            return FileStat(is_directory=True)
    return found
