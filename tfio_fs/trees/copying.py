"""Copying files whose targets have been checked, within a store or between two."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

from tfio_fs import errors
from tfio_fs.access.location import changing
from tfio_fs.filesystem import (
    FileStat,
    Inferred,
    Options,
    Progress,
    Reader,
    StreamOnlyError,
    WriteMode,
    ignore,
)
from tfio_fs.logic import ranges
from tfio_fs.logic.prefetch.link import UNIT
from tfio_fs.logic.sizes import MIB
from tfio_fs.logic.uri import scratch_name
from tfio_fs.reading.cached import CachedReader
from tfio_fs.reading.sources import open_source
from tfio_fs.reading.whole import WHOLE
from tfio_fs.runtime.pool import check_cancelled
from tfio_fs.trees.planning import File, slower_store
from tfio_fs.writing.uploads import send, start_upload, write_bytes

#: Told of a source's URI, and of how many more of its bytes the target has.
FileProgress: TypeAlias = Callable[[str, int], object]

_LARGE_AT_ONCE = 6  # each is parallel in itself, and holds buffers
#: A file of up to this size is read by one request, and written by one.
SMALL = 2 * MIB


def each_file(call: Callable[[File], object], files: Sequence[File]) -> None:
    """The small ones many at a time, then the large ones a few at a time."""
    if files:
        store = slower_store(files[0].source, files[0].target)
        small = [file for file in files if not file.stat or file.stat.size <= SMALL]
        large = [file for file in files if file.stat and file.stat.size > SMALL]
        list(store.map(call, small))
        list(store.map(call, large, _LARGE_AT_ONCE))


def copy_file(
    file: File, exclusive: bool, options: Options, progress: FileProgress | None, preserve: bool
) -> None:
    """With `preserve`, the copy is to be like the source in all that the two stores share."""
    source, target = file.source, file.target
    old, new = source.os_path, target.os_path

    def report(count: int) -> None:
        check_cancelled()
        if progress:
            progress(source.uri, count)

    if file.is_link and old and new:
        with changing(target, "move"):
            _copy_link(old, new)
        return
    if not _copied_within_store(file, exclusive, options, report, preserve):
        file.stat = _stream(file, "x" if exclusive else "w", options, report)
    if preserve and old and new:
        copy_attributes(old, new)


def copy_attributes(source: str, target: str) -> None:
    import shutil

    with errors.ignoring(PermissionError):  # the target's filesystem may have no modes
        shutil.copystat(source, target)


def _copy_link(source: str, target: str) -> None:
    staged = f"{os.path.dirname(os.path.abspath(target))}/{scratch_name()}"
    try:
        os.symlink(os.readlink(source), staged)
        os.replace(staged, target)
    finally:
        with errors.ignoring(FileNotFoundError):
            os.unlink(staged)


def _copied_within_store(
    file: File, exclusive: bool, options: Options, report: Progress, preserve: bool
) -> bool:
    source, target, store = file.source, file.target, file.target.store
    if source.store.plugin is not store.plugin or "copy" not in store.offers or source.version_id:
        return False
    if file.is_unseen:
        try:
            with changing(target, "copy"):
                store.fs.copy(source.path, target.path, FileStat(), False, ignore)
        except errors.OpError:
            source.stat_file("copy")  # the source's fault comes first
            raise
        return True
    stat = file.stat = file.stat or source.stat_file("copy")
    if source.os_path and not os.access(source.os_path, os.R_OK):
        return False  # so that the error comes from opening it, and names the source
    options = store.with_supported(options, "copy", preserve=preserve)
    with errors.ignoring(errors.UnimplementedError, StreamOnlyError):
        keywords = store.options_keyword(options, "copy")
        with changing(target, "copy"):
            store.fs.copy(source.path, target.path, stat, exclusive, report, **keywords)
        return True
    return False


def _inherited(file: File, stat: FileStat, options: Options) -> Options:
    """The source's type and metadata, as far as the target has such things."""
    store, content_type = file.target.store, stat.content_type
    if not store.takes("content_type", "write"):
        return options
    if not content_type and "content_type" not in file.source.store.plugin.takes:
        import mimetypes

        content_type = mimetypes.guess_type(f"/{file.source.name}")[0]
    inferred = content_type and Inferred(content_type)
    return store.with_supported(options, "write", content_type=inferred, metadata=stat.metadata)


def _stream(file: File, mode: WriteMode, options: Options, report: Progress) -> FileStat:
    source, target = file.source, file.target

    def send_all(chunks: Iterator[bytes | memoryview], size: int | None) -> None:
        with errors.reporting("write", target.uri):
            upload = start_upload(target, mode, None, size, options)
        file.written = send(upload, target, chunks, report)

    typed = all("content_type" in each.store.plugin.takes for each in (source, target))
    try:
        reader = open_source(source, "copy", WHOLE, from_start=True, described=typed)
    except StreamOnlyError as pipe:
        with pipe.stream, errors.reporting("copy", source.uri):
            send_all(iter(partial(pipe.stream.read, MIB), b""), None)
        return FileStat()
    size, options = reader.stat.size, _inherited(file, reader.stat, options)
    with contextlib.closing(reader), errors.reporting("copy", source.uri):
        if size <= SMALL:
            file.written = write_bytes(target, reader.read(0, size) if size else b"", mode, options)
            report(size)
        else:
            send_all(_chunks(reader), size)
    return reader.stat


def _chunks(reader: Reader) -> Iterator[memoryview]:
    step = MIB
    if isinstance(reader, CachedReader):
        reader.expect_scan()
        step = UNIT if reader.caches else 64 * MIB  # with no read-ahead, size gives parallelism
    buffer = memoryview(bytearray(min(reader.stat.size, step)))
    for start, end in ranges.split(0, reader.stat.size, step):
        reader.read_into(start, buffer[: end - start])
        yield buffer[: end - start]
