"""Splitting URIs and cleaning paths."""

from __future__ import annotations

import os
import posixpath
import re
from typing import TypeAlias

from tfio_fs.errors import InvalidArgumentError, redact

PathLike: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes]"

#: The most characters in a URI or a glob pattern.
MAX_LENGTH = 32768

_ACCESS_POINT = r"arn:[^/]*:(?:outpost/[^/]+/)?accesspoint/[^/]+"

is_scheme = re.compile(r"[A-Za-z][A-Za-z0-9+._-]+").fullmatch


class Terse(str):
    """A URI for which a flat store makes fewer requests. The fsspec adapter's URIs are such.

    A miss is then always NotFoundError, never "is a directory" or "a parent is a file". Hadoop's
    directory markers are not looked for.
    """

    __slots__ = ()


def to_text(path: PathLike) -> str:
    if type(path) is str or type(path) is Terse:
        text: str = path
    elif not isinstance(path, bytes) and split(str(path))[0]:
        text = str(path)  # cloudpathlib's __fspath__ would give a downloaded copy
    else:
        text = os.fsdecode(path)
    if len(text) > MAX_LENGTH:
        shown = redact(text[:1000])[:60]
        raise InvalidArgumentError(f"{shown!r}... is longer than {MAX_LENGTH} characters")
    if "\0" in text:
        raise InvalidArgumentError(f"{redact(text)!r} holds a NUL character")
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


def split_bucket(rest: str) -> tuple[str, str]:
    """The bucket and the key in `bucket/key`. An access point's ARN stands for a bucket."""
    rest = rest.lstrip("/")
    if rest.startswith("arn:") and (found := re.match(_ACCESS_POINT, rest)):
        return found[0], rest[found.end() + 1 :]
    bucket, _, key = rest.partition("/")
    return bucket, key


def translate(rest: str, buckets: bool = False) -> str:
    """The clean absolute path for what follows `scheme://`. `..` cannot leave a bucket."""
    if not buckets:
        return clean("/" + rest)
    bucket, key = split_bucket(rest)
    if bucket in (".", ".."):
        raise InvalidArgumentError(f"{bucket!r} is not a bucket name")
    if ":" in bucket and "@" in rest and not bucket.startswith("arn:"):
        error = InvalidArgumentError("a URI cannot hold keys; give them to the filesystem")
        error.operation, error.uri = "translate", f"***@{rest.rpartition('@')[2]}"
        raise error
    return "/" + bucket + clean("/" + key).rstrip("/")


def names_directory(uri: str) -> bool:
    """Whether it is spelled so that it cannot be a file's name."""
    return uri.endswith(("/", "/.", "/.."))


def collapsed_schemes(path: str) -> list[re.Match[str]]:
    """The names such as `s3:` in a local path, which is what pathlib makes of `s3://`."""
    return list(re.finditer(r"(?:^|(?<=/))([A-Za-z][\w+.-]+):(?=/)", path))


def scratch_name(mark: str = "") -> str:
    """The name for a hidden, temporary file or directory: a random one, without a `mark`."""
    return f".tfio-{mark or os.urandom(8).hex()}.tmp"


def is_plain(relative: str) -> bool:
    """Whether a relative path is clean and stays below the directory that it is joined to."""
    return "\0" not in relative and {"", ".", ".."}.isdisjoint(relative.split("/"))
