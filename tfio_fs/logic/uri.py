"""Splitting URIs and cleaning paths."""

from __future__ import annotations

import os
import posixpath
import re
from typing import TypeAlias

from tfio_fs.errors import InvalidArgumentError

PathLike: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes]"

#: The most characters in a URI or a glob pattern.
MAX_LENGTH = 32768

is_scheme = re.compile(r"[A-Za-z][A-Za-z0-9+._-]+").fullmatch


def to_text(path: PathLike) -> str:
    text = path if type(path) is str else os.fsdecode(path)
    if len(text) > MAX_LENGTH:
        raise InvalidArgumentError(f"{text[:60]!r}... is longer than {MAX_LENGTH} characters")
    if "\0" in text:
        raise InvalidArgumentError(f"{text!r} holds a NUL character")
    return text


def split(uri: str) -> tuple[str, str]:
    """The lower-case scheme and what follows its `://`. A bare path has the empty scheme."""
    scheme, found, rest = uri.partition("://")
    if found and is_scheme(scheme):
        return scheme.lower(), rest
    return "", uri


def clean(path: str) -> str:
    """TensorFlow's CleanPath: text only, so `link/..` is `.` wherever the link leads."""
    path = posixpath.normpath(path)
    return path[1:] if path.startswith("//") else path


def translate(rest: str, buckets: bool = False) -> str:
    """The clean absolute path for what follows `scheme://`. `..` cannot leave a bucket."""
    if not buckets:
        return clean("/" + rest)
    bucket, _, key = rest.lstrip("/").partition("/")
    if bucket in (".", ".."):
        raise InvalidArgumentError(f"{bucket!r} is not a bucket name")
    return "/" + bucket + clean("/" + key).rstrip("/")


def is_plain(relative: str) -> bool:
    """Whether a relative path is clean and stays below the directory that it is joined to."""
    return "\0" not in relative and {"", ".", ".."}.isdisjoint(relative.split("/"))
