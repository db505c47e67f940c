"""Starting an Upload on any filesystem, and writing a whole file through one."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from tfio_fs import errors
from tfio_fs.access.location import Location, changing
from tfio_fs.filesystem import (
    NO_OPTIONS,
    FileStat,
    MultipartUpload,
    Options,
    Progress,
    Upload,
    WriteMode,
    ignore,
)
from tfio_fs.logic.attributes import checked_metadata, checked_value
from tfio_fs.reading.whole import read_bytes
from tfio_fs.runtime.pool import check_cancelled
from tfio_fs.writing.parts import Parts

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_ONE_CALL = 4 << 20  # the most bytes that go to `write`, where `open_upload` is on offer


def write_options(
    if_version: str | None,
    content_type: str | None,
    metadata: Mapping[str, str] | None,
    exclusive: bool = False,
) -> Options:
    if if_version is None and content_type is None and metadata is None:
        return NO_OPTIONS
    if if_version is not None and (exclusive or not if_version or not isinstance(if_version, str)):
        raise errors.InvalidArgumentError(
            "if_version takes the `version` of a file that may be replaced"
        )
    return Options(
        if_version=if_version,
        content_type=None if content_type is None else checked_value(content_type, "content_type"),
        metadata=None if metadata is None else checked_metadata(metadata),
    )


def check_writable(location: Location, mode: WriteMode) -> FileStat | None:
    """Refuse a write that cannot succeed. For mode a, return the file that is there."""
    location.require("append" if mode == "a" else "write", "write")
    location.require_file_name("write")
    if not location.path:
        raise location.error(errors.NotFoundError, "write", "no such file or directory")
    if mode == "w":
        location.store.namespace.check_write(location)
        return None
    return location.check_target("write", replace=mode == "a", file_likely=mode == "a")


def start_upload(
    location: Location, mode: WriteMode, base: FileStat | None, size: int | None, options: Options
) -> Upload:
    store = location.store
    if "open_upload" in store.offers:
        try:
            keywords = store.options_keyword(options, "open_upload")
            upload = store.fs.open_upload(location.path, mode, base, size, **keywords)
        except errors.UnimplementedError:
            if options != NO_OPTIONS:  # now, and not after the whole file has been written
                raise
        else:
            if not isinstance(upload, MultipartUpload):
                return upload
            return Parts(upload, store, keep_first=size is None and mode != "a")
    return _InMemory(location, mode, options)


def start_conditional(
    location: Location, mode: WriteMode, base: FileStat, size: int | None, options: Options
) -> Upload:
    """An upload that replaces or extends only `base`: by a condition, or else by looking first."""
    extended = base if mode == "a" else None
    if base.version is not None:
        with errors.ignoring(errors.UnimplementedError):
            conditional = options._replace(if_version=base.version)
            return start_upload(location, mode, extended, size, conditional)
    return _CheckedFirst(start_upload(location, mode, extended, size, options), location, base)


def commit(upload: Upload, location: Location, durable: bool) -> FileStat:
    with changing(location, "write"):
        return upload.commit(durable) or _stat_after_write(location)


def _stat_after_write(location: Location) -> FileStat:
    return location.stat_if_allowed("write", file_likely=True) or FileStat()


def send(
    upload: Upload,
    location: Location,
    chunks: Iterable[ReadableBuffer],
    progress: Progress = ignore,
    durable: bool = False,
) -> FileStat:
    """Write and publish, or else abort. `progress` hears of bytes once the store has them."""
    try:
        if isinstance(upload, Parts):
            upload.on_sent, progress = progress, ignore
        for chunk in chunks:
            check_cancelled()
            with errors.reporting("write", location.uri):
                upload.file.write(chunk)
            progress(memoryview(chunk).nbytes)
        return commit(upload, location, durable)
    except BaseException:
        with errors.ignoring(OSError):
            upload.abort()
        raise


def write_bytes(
    location: Location, data: ReadableBuffer, mode: WriteMode, options: Options
) -> FileStat:
    store, view = location.store, memoryview(data)
    location.require("write", "write")
    location.require_file_name("write")
    if view.nbytes > _ONE_CALL and "open_upload" in store.offers:
        check_writable(location, mode)
        view = view.cast("B") if view.c_contiguous else memoryview(view.tobytes())
        with errors.reporting("write", location.uri):
            upload = start_upload(location, mode, None, len(view), options)
        return send(upload, location, [view])
    checks_itself = store.built_in and mode == "w" and location.path
    if store.namespace.needs_directories and not checks_itself:
        check_writable(location, mode)
    whole = data if type(data) is bytes else view.tobytes()
    try:
        keywords = store.options_keyword(options, "write")
        stat = store.fs.write(location.path, whole, mode == "x", **keywords)
    except errors.FAILURES as error:
        failure = errors.convert(error, "write", location.uri)
        raise location.explain(failure, "write") if store.built_in else failure  # noqa: B904
    finally:
        location.changed()
    return stat or _stat_after_write(location)


class _InMemory(Upload):
    """For a filesystem that takes only whole files."""

    def __init__(self, location: Location, mode: WriteMode, options: Options) -> None:
        self._location, self._mode = location, mode
        self._appends = mode == "a" and "append" in location.store.offers
        self._keywords = location.store.options_keyword(
            options, "append" if self._appends else "write"
        )
        self.file = self._buffer = io.BytesIO()

    def commit(self, durable: bool) -> FileStat | None:
        fs, path, data = self._location.store.fs, self._location.path, self._buffer.getvalue()
        self._buffer.close()
        if self._appends:
            return fs.append(path, data, **self._keywords)
        if self._mode == "a":  # a writer that carries on after sync()
            data = read_bytes(self._location) + data
        return fs.write(path, data, self._mode == "x", **self._keywords)


class _CheckedFirst(Upload):
    def __init__(self, upload: Upload, location: Location, base: FileStat) -> None:
        self._upload, self._location, self._base = upload, location, base
        self.file = upload.file

    def commit(self, durable: bool) -> FileStat | None:
        now = self._location.stat_or_none("write")
        if not (now and now.same_version(self._base)):
            raise errors.AbortedError("someone else has changed the file")
        return self._upload.commit(durable)

    def abort(self) -> None:
        self._upload.abort()
