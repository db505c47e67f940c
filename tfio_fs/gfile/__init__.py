"""A drop-in for tf.io.gfile, on the default Env. docs/gfile.md lists the differences."""

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from tfio_fs import errors
from tfio_fs.env import default as _env
from tfio_fs.gfile.file import GFile
from tfio_fs.logic.uri import PathLike, names_directory, to_text

__all__ = [
    "GFile",
    "copy",
    "exists",
    "get_registered_schemes",
    "glob",
    "isdir",
    "join",
    "listdir",
    "makedirs",
    "mkdir",
    "remove",
    "rename",
    "rmtree",
    "stat",
    "walk",
]

#: The name is too long, or its links form a loop.
_LEADS_NOWHERE = (errno.ENAMETOOLONG, errno.ELOOP)
_starts_wild = re.compile(r"[^/]*[*?[\\]").match


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


@contextlib.contextmanager
def _file_is_not_found() -> Iterator[None]:
    try:
        yield
    except errors.NotDirectoryError as error:
        raise errors.NotFoundError(error.message) from error


@contextlib.contextmanager
def _target_first(dst: PathLike, overwrite: bool, operation: str) -> Iterator[None]:
    """Where both names are at fault, TensorFlow reports that the target exists."""
    try:
        yield
    except (errors.NotFoundError, errors.FailedPreconditionError) as error:
        if overwrite or names_directory(to_text(dst)) or not _env.exists(dst):
            raise
        taken = errors.AlreadyExistsError("already exists")
        raise errors.convert(taken, operation, to_text(dst)) from error


def exists(path: PathLike) -> bool:
    try:
        return _env.exists(path)
    except errors.OpError as error:
        if error.errno in _LEADS_NOWHERE:
            return False
        raise


def isdir(path: PathLike) -> bool:
    try:
        return _env.isdir(path)
    except errors.OpError as error:
        impossible = isinstance(error, errors.UnknownSchemeError | errors.InvalidArgumentError)
        if impossible or error.errno in _LEADS_NOWHERE:
            return False
        raise


def stat(path: PathLike) -> FileStatistics:
    found = _env.stat(path)
    return FileStatistics(found.size, found.mtime_ns, found.is_directory)


def listdir(path: PathLike) -> list[str]:
    with _file_is_not_found():
        return _env.listdir(path)


def mkdir(path: PathLike) -> None:
    try:
        if to_text(path):
            _env.mkdir(path)
    except errors.AlreadyExistsError:
        if not _env.isdir(path):
            raise


def makedirs(path: PathLike) -> None:
    if to_text(path):
        _env.makedirs(path)


def remove(path: PathLike) -> None:
    _env.remove(path)


def rmtree(path: PathLike) -> None:
    with _file_is_not_found():
        _env.rmtree(path)


def copy(src: PathLike, dst: PathLike, overwrite: bool = False) -> None:
    with _target_first(dst, overwrite, "copy"):
        _env.copy(src, dst, overwrite=overwrite)


def rename(src: PathLike, dst: PathLike, overwrite: bool = False) -> None:
    with _target_first(dst, overwrite, "rename"):
        _env.move(src, dst, overwrite=overwrite)


def glob(pattern: PathLike | Iterable[PathLike]) -> list[str]:
    if not isinstance(pattern, str | bytes | os.PathLike):
        return [match for one in pattern for match in glob(to_text(one))]
    text = to_text(pattern)
    if _starts_wild(text):  # TensorFlow spells such matches ./name
        text = f"./{text}"
    return _env.glob(text, recursive=False)


def walk(
    top: PathLike, topdown: bool = True, onerror: Callable[[errors.OpError], object] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    def report(error: errors.OpError) -> None:
        if isinstance(error, errors.NotDirectoryError):
            error = errors.NotFoundError(error.message)
        if onerror:
            onerror(error)
        elif not isinstance(error, errors.NotFoundError):
            raise error

    yield from _env.walk(top, topdown, report, followlinks=True)


def join(path: Any, *paths: Any) -> Any:
    return posixpath.join(path, *paths)


def get_registered_schemes() -> list[str]:
    return _env.schemes()
