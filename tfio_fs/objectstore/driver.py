"""What a flat store's driver provides. Each method's docstring is its rule.

Every call is one attempt. Raise FileNotFoundError, PermissionError and the like; for a fault that
may pass, ConnectionError, TimeoutError or `errors.ThrottledError`. ObjectStore retries those.

A key is a path without its first slash, so with `buckets` it starts with the bucket's name. Keys
are passed as they are: `d//x`, and `d/` for a directory's marker.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

from tfio_fs.errors import UnimplementedError
from tfio_fs.filesystem import FileStat, FileSystem, Options
from tfio_fs.logic.parts import Limits


class Download(NamedTuple):
    """The answer to `get_object`."""

    #: Of the whole object.
    stat: FileStat
    #: Where in the object `body` starts and ends.
    start: int
    end: int
    #: Has `read`, `readinto` and `close`. If it breaks or ends early, the rest is asked for again.
    body: Any


class Page(NamedTuple):
    """The answer to `list_objects`."""

    objects: Sequence[tuple[str, FileStat]]
    #: What the keys that were rolled up start with, each ending in a slash.
    prefixes: Sequence[str] = ()
    #: What to pass for the next page, if there is one.
    token: str | None = None


class Driver(FileSystem):
    @abstractmethod
    def head_object(self, key: str, options: Options) -> FileStat:
        """Describe exactly this key, with its type and metadata."""

    @abstractmethod
    def get_object(self, key: str, offset: int, n: int, options: Options) -> Download | None:
        """Start on `n` bytes, or as many as there are. Raise EOFError if there are none.

        With `reads_from_end`, an `offset` of `-n` asks for the last `n` bytes.

        Two conditions save bytes, and may be ignored: if the version is `options.unless_version`,
        return None; if it is not `options.if_version`, raise AbortedError.
        """

    @abstractmethod
    def list_objects(self, prefix: str, shallow: bool, token: str | None, limit: int) -> Page:
        """One page of the keys that start with `prefix`; about `limit` of them is enough.

        If `shallow`, roll up those that have a further slash.
        """

    @abstractmethod
    def put_object(self, key: str, data: IO[bytes], options: Options) -> FileStat:
        """Store `data`, a seekable file at its start, with the options' type and metadata.

        If `options.exclusive` and the key exists, or `options.if_version` is not its version,
        raise AbortedError. A store that cannot do so says that in `honours_conditions`.
        """

    @abstractmethod
    def delete_object(self, key: str) -> None:
        """It need not be an error if there is no such key."""

    # The rest is optional.

    def copy_object(self, source: str, target: str, stat: FileStat, options: Options) -> None:
        """Copy the version `stat` inside the store, with its type and metadata."""
        raise UnimplementedError

    def delete_objects(self, keys: Sequence[str]) -> Mapping[str, OSError]:
        """Delete up to 1,000 keys of one bucket, and return those that stay."""
        raise UnimplementedError

    def list_buckets(self) -> list[str]:
        raise UnimplementedError("this store cannot list its buckets")

    def list_object_versions(self, key: str, token: Any) -> tuple[Sequence[FileStat], Any]:
        """One page for `list_versions`, and the token for the next or None.

        With this method, `head_object` and `get_object` also get `options.version_id`.
        """
        raise UnimplementedError

    def sign_url(self, key: str, seconds: int, method: str) -> str:
        raise UnimplementedError

    def create_upload(self, key: str, options: Options, copies: bool) -> Any:
        """Begin a multipart upload, and return what names it. `copies` says `copy_part` follows."""
        raise UnimplementedError

    def upload_part(self, key: str, upload: Any, number: int, data: IO[bytes]) -> Any:
        """Store a part, numbered from 1, and return its receipt."""
        raise UnimplementedError

    def copy_part(
        self, key: str, upload: Any, number: int, source: str, stat: FileStat, span: tuple[int, int]
    ) -> Any:
        """`upload_part`, from a (start, end) of the version `stat` of another object."""
        raise UnimplementedError

    def complete_upload(
        self, key: str, upload: Any, receipts: Sequence[Any], options: Options
    ) -> FileStat:
        """Publish the parts. Conditions are as for a put. The size returned is ignored."""
        raise UnimplementedError

    def abort_upload(self, key: str, upload: Any) -> None:
        raise UnimplementedError

    def abort_twins(self, key: str, upload: Any, seconds: float) -> None:
        """Abort empty uploads begun up to `seconds` before this one, whose replies were lost."""

    def part_limits(self, key: str) -> Limits:
        return Limits()

    def kept_details(self, key: str, stat: FileStat, preserve: bool) -> Mapping[str, str]:
        """The `options.details` for an object that is made from this one, part by part."""
        return {}

    def honours_conditions(self, key: str) -> bool | None:
        """Whether a put's conditions work. None has ObjectStore find out."""
        return True

    def most_attempts(self, key: str) -> float:
        return math.inf
