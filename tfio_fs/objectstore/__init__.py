"""A FileSystem made from a flat store's Driver.

A directory is a prefix that has keys, or an empty marker object. Here are the directories, the
listings and the deletes; reading.py and writing.py have the rest.
"""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

from tfio_fs import errors
from tfio_fs.filesystem import (
    DIRECTORY,
    NO_OPTIONS,
    Entry,
    FileStat,
    MultipartUpload,
    Options,
    Progress,
    Reader,
    WriteMode,
)
from tfio_fs.logic import uri as uris
from tfio_fs.objectstore.calls import Calls
from tfio_fs.objectstore.driver import Download, Driver, Page
from tfio_fs.objectstore.writing import ObjectUpload
from tfio_fs.runtime.pool import context
from tfio_fs.runtime.retry import PASSING

__all__ = ["Download", "ObjectStore", "Page", "first_found", "result_or_denial"]

T = TypeVar("T")

#: Hadoop and EMR mark the directory `d` with an empty object `d_$folder$`.
_HADOOP_MARKER = "_$folder$"
_PAGE = 1000


def result_or_denial(look: Callable[[], T]) -> T | errors.PermissionDeniedError:
    """The result, or the denial. To a user who may not list, S3 says "denied" for "missing"."""
    try:
        return look()
    except PermissionError as error:
        if isinstance(denial := errors.classify(error), errors.PermissionDeniedError):
            return denial
        raise


def first_found(outcomes: Sequence[Any]) -> FileStat | None:
    """The first stat among them. A denial is raised only if there is none."""
    for found in outcomes:
        if isinstance(found, FileStat):
            return found
    for found in outcomes:
        if isinstance(found, OSError):
            raise found
    return None


class _Marker(Entry):
    """A directory, with what follows its name in the key that stands for it."""

    __slots__ = ("suffix",)

    def __init__(self, name: str, suffix: str) -> None:
        super().__init__(name, True)
        self.suffix = suffix


def _entry(name: str, stat: FileStat) -> Entry:
    if not stat.size:
        for suffix in ("/", _HADOOP_MARKER):
            stem = name.removesuffix(suffix)
            if stem != name and (suffix == "/" or stem.rpartition("/")[2]):
                return _Marker(stem, suffix)
    return Entry(name, True) if stat.is_directory else Entry(name, False, stat)


def _key_of(entry: Entry) -> str:
    """The reverse of `_entry`."""
    if isinstance(entry, _Marker):
        return entry.name + entry.suffix
    return f"{entry.name}/" if entry.is_directory else entry.name


class ObjectStore(Driver):
    """Subclass it, and write the methods of Driver. Thread-safe."""

    implicit_parents = True
    literal_names = True
    takes = frozenset({"if_version", "version_id", "content_type", "metadata", "preserve"})

    @cached_property
    def _calls(self) -> Calls:
        return Calls(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_calls"}

    def _has(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Driver, method)

    def offers(self) -> frozenset[str]:
        needs = {"versions": "list_object_versions", "sign": "sign_url"}
        return super().offers() - {name for name, method in needs.items() if not self._has(method)}

    def _is_root(self, path: str) -> bool:
        return path == "/" or (self.buckets and not uris.split_bucket(path)[1] and path[-1] != "/")

    def _key(self, path: str) -> str:
        self.check_name(path)
        if self._is_root(path) or path.endswith("/"):
            raise errors.IsDirectoryError("is a bucket or a directory")
        return path[1:]

    def _prefix(self, path: str) -> str:
        self.check_name(path)
        return "" if path == "/" else f"{path[1:]}/"

    def _can_exist(self, path: str) -> bool:
        with errors.ignoring(errors.InvalidArgumentError):
            self.check_name(path)
            return True
        return False

    # Looking. Each look is one request, so that the core can make several at once.

    def stat(self, path: str, options: Options = NO_OPTIONS) -> FileStat:
        if options.version_id:
            return self._calls.head(self._key(path), self._versioned(options))
        file = result_or_denial(lambda: self.find_file(path))
        if isinstance(file, FileStat):
            return file
        if found := first_found([file, result_or_denial(lambda: self.find_directory(path))]):
            return found
        raise errors.NotFoundError("no such file or directory")

    def _versioned(self, options: Options) -> Options:
        if options.version_id and not self._has("list_object_versions"):
            raise errors.UnimplementedError("this store keeps no versions")
        return options

    def list_versions(self, path: str) -> Iterator[FileStat]:
        key, token = self._key(path), None
        while True:
            found, token = self._calls.retry(key, partial(self.list_object_versions, key, token))
            yield from found
            if token is None:
                return

    def sign(self, path: str, seconds: int, method: str) -> str:
        return self.sign_url(self._key(path), seconds, method)

    def find_file(self, path: str) -> FileStat | None:
        with errors.ignoring(FileNotFoundError, IsADirectoryError):
            found = self._calls.head(self._key(path))
            return None if found.is_directory else found
        return None

    def has_keys(self, path: str) -> bool:
        if path == "/":
            return True
        prefix = self._prefix(path)
        pages = self._pages(prefix, False, 1) if self._can_exist(f"/{prefix}") else ()
        return any(page.objects for page in pages) or self._is_root(path)

    def find_directory(self, path: str) -> FileStat | None:
        has_keys, marker = context.pool.together(
            lambda: result_or_denial(lambda: self.has_keys(path)), lambda: self._hadoop_marker(path)
        )
        if marker or has_keys is True:
            return DIRECTORY
        if isinstance(has_keys, errors.PermissionDeniedError):
            raise has_keys
        return None

    def _hadoop_marker(self, path: str) -> str | None:
        """Its key, if it exists. A listing of the directory does not show it."""
        if self._is_root(path) or not self._can_exist(path + _HADOOP_MARKER):
            return None
        key = path[1:] + _HADOOP_MARKER
        with errors.ignoring(FileNotFoundError, PermissionError, errors.InvalidArgumentError):
            return None if self._calls.head(key).size else key
        return None

    # Listing

    def _pages(self, prefix: str, shallow: bool, limit: int = _PAGE) -> Iterator[Page]:
        def fetch(token: str | None) -> Page:
            try:
                page = self.list_objects(prefix, shallow, token, limit)
            except FileNotFoundError as error:
                if token is None:
                    raise
                # Passed on as it is, it would read as the end of the directory.
                raise errors.UnavailableError(f"the listing broke off ({error})") from error
            if page.token is not None and page.token == token:
                raise errors.UnavailableError("the listing does not advance")
            return page

        token = None
        while True:
            yield (page := self._calls.retry(prefix, partial(fetch, token)))
            if (token := page.token) is None:
                return

    def list_dir(self, path: str, prefix: str) -> Iterator[Entry]:
        if path == "/" and self.buckets:
            yield from (Entry(name, True) for name in self._calls.retry("", self.list_buckets))
            return
        stem, directories = self._prefix(path), set()
        for page in self._pages(stem + prefix, True):
            entries = [_entry(key[len(stem) :], stat) for key, stat in page.objects if key != stem]
            for entry in entries + [Entry(key[len(stem) : -1], True) for key in page.prefixes]:
                if not entry.is_directory:
                    yield entry
                elif entry.name not in directories:
                    directories.add(entry.name)
                    yield entry

    def list_tree(self, path: str) -> Iterable[Entry]:
        if path == "/" and self.buckets:
            raise errors.UnimplementedError("buckets are listed one by one")
        stem = self._prefix(path)
        found = (item for page in self._pages(stem, False) for item in page.objects)
        return (_entry(key[len(stem) :], stat) for key, stat in found if key != stem or stat.size)

    # Reading and writing

    def read(self, path: str, offset: int, n: int) -> bytes:
        with contextlib.closing(self.open_reader(path, (offset, n), None)) as reader:
            return reader.read(offset, n)

    def open_reader(
        self,
        path: str,
        first: tuple[int, int],
        known: FileStat | None,
        options: Options = NO_OPTIONS,
    ) -> Reader:
        return self._calls.reader(self._key(path), first, known, self._versioned(options))

    def open_upload(
        self,
        path: str,
        mode: WriteMode,
        base: FileStat | None,
        size: int | None,
        options: Options = NO_OPTIONS,
    ) -> MultipartUpload:
        in_parts = self._has("create_upload") and (not base or self._has("copy_part"))
        key = self._key(path)
        return ObjectUpload(self._calls, key, mode, options, base, size=size, in_parts=in_parts)

    def write(
        self, path: str, data: bytes, exclusive: bool, options: Options = NO_OPTIONS
    ) -> FileStat:
        mode: WriteMode = "x" if exclusive else "w"
        return ObjectUpload(self._calls, self._key(path), mode, options).send(data)

    def append(self, path: str, data: bytes) -> FileStat:
        base, in_parts = self.find_file(path), self._has("copy_part")
        upload = ObjectUpload(
            self._calls, self._key(path), "a", NO_OPTIONS, base, in_parts=in_parts
        )
        return upload.send(data)

    def copy(
        self,
        source: str,
        target: str,
        stat: FileStat,
        exclusive: bool,
        progress: Progress,
        options: Options = NO_OPTIONS,
    ) -> None:
        old, new, calls = self._key(source), self._key(target), self._calls
        # Servers ignore conditions on a plain copy, and it cannot change the metadata in part.
        plain = not exclusive and options._replace(preserve=None) == NO_OPTIONS
        if plain and stat.size <= self.part_limits(new).largest:
            with errors.ignoring(errors.UnimplementedError):
                calls.retry(new, lambda: self.copy_object(old, new, stat, options))
                progress(stat.size)
                return
        in_parts = self._has("copy_part")
        if stat.size >= self.part_limits(new).smallest and not in_parts:
            raise errors.UnimplementedError
        mode: WriteMode = "x" if exclusive else "w"
        ObjectUpload(
            calls, new, mode, options, stat, in_parts=in_parts, source=old, progress=progress
        ).send(b"")

    # Directories and deleting

    def make_dir(self, path: str) -> None:
        key = self._prefix(path)
        self._calls.retry(key, lambda: self.put_object(key, io.BytesIO(), NO_OPTIONS))

    def remove(self, path: str) -> None:
        self._calls.delete(self._key(path))

    def remove_dir(self, path: str) -> None:
        _, marker = context.pool.together(
            lambda: self._calls.delete(self._prefix(path)), lambda: self._hadoop_marker(path)
        )
        if marker:
            self._calls.delete(marker)

    def remove_batch(self, path: str, entries: Sequence[Entry]) -> Iterable[tuple[Entry, OSError]]:
        stem = self._prefix(path)
        by_key = {stem + _key_of(entry): entry for entry in entries}
        left = sorted(by_key, reverse=True)  # a marker after its keys, where directories are real
        failed: dict[str, OSError] = {}

        def together() -> None:
            stay = {key: errors.classify(why) for key, why in self.delete_objects(left).items()}
            failed.update({key: why for key, why in stay.items() if not isinstance(why, PASSING)})
            left[:] = [key for key in left if isinstance(stay.get(key), PASSING)]
            if left:
                raise stay[left[0]]

        def alone(key: str) -> None:
            try:
                self._calls.delete(key)
            except OSError as error:
                failed[key] = errors.classify(error)

        try:
            self._calls.retry(stem, together, progress=lambda: len(left))
        except errors.UnimplementedError:
            list(context.pool.map(alone, left))
        except OSError as error:
            failed.update(dict.fromkeys(left, errors.classify(error)))
        return [(by_key[key], error) for key, error in failed.items()]
