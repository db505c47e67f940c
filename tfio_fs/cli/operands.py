"""Going through a command's URIs. As in coreutils, one that fails does not stop the rest."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterable

from tfio_fs import errors
from tfio_fs.cli.terminal import complain
from tfio_fs.env import default as env
from tfio_fs.filesystem import FileSystem
from tfio_fs.logic import uri as uris
from tfio_fs.logic.pattern import Pattern


def each(paths: Iterable[str], action: Callable[[str], object]) -> int:
    status = 0
    for path in paths:
        try:
            action(path)
        except errors.OpError as error:
            if error.errno == errno.EPIPE:
                raise BrokenPipeError from error
            complain(error)
            status = 1
    return status


def store_of(path: str) -> FileSystem:
    return env.get_filesystem(f"{uris.split(path)[0] or 'file'}://")


def is_root(path: str) -> bool:
    translated = env.translate_name(path)
    return translated == "/" or (store_of(path).buckets and not uris.split_bucket(translated)[1])


def expand(path: str) -> list[str]:
    """A name that exists is never taken as a pattern."""
    if not Pattern(path).segments or "list" not in store_of(path).offers() or env.exists(path):
        return [path]
    found = env.glob(path)
    if not found:
        raise errors.convert(errors.NotFoundError("nothing matches"), "glob", path)
    return found
