"""`open`'s compression, with the codecs in fsspec's table."""

from __future__ import annotations

import contextlib
import io
import sys
import zipfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import fsspec.compression
import fsspec.utils

from tfio_fs import errors
from tfio_fs.filesystem import FileStat
from tfio_fs.writing.drafts import Draft

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

T = TypeVar("T")
#: Takes a binary file and a `mode`, and returns one that compresses into it or decompresses it.
Codec: TypeAlias = Callable[..., Any]

_BUFFER = 128 * 1024
#: These codecs take a damaged second stream for the end of the file.
_STOP_AT_DAMAGE = ("bz2", "xz", "lzma")


def find_codec(compression: str, name: str) -> Codec | None:
    if compression == "infer":
        ending = name.rpartition(".")[2].lower() if "." in name else ""
        found = fsspec.utils.infer_compression(name) or {"zst": "zstd", "lz4": "lz4"}.get(ending)
        return find_codec(found, name) if found else None
    if compression == "zstd":  # fsspec may fall back on one that takes a cut stream for a whole one
        return _zstd
    if compression not in fsspec.compression.compr:
        known = ", ".join(sorted({"zstd", *filter(None, fsspec.compression.compr)}))
        raise errors.UnimplementedError(f"no codec for {compression!r} is installed, only {known}")
    return fsspec.compression.compr[compression]  # type: ignore[no-any-return]


def _zstd(file: Any, mode: str) -> Any:
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    checked = {zstd.CompressionParameter.checksum_flag: 1}  # or damage could go unseen
    return zstd.ZstdFile(file, mode, options=checked if mode == "wb" else None)


def decompressing(file: Any, codec: Codec) -> Any:
    """Its `stat` is of the file as it is stored."""
    try:
        stream: Any = io.BufferedReader(_Decompressing(file, codec), _BUFFER)
        if hasattr(file, "stat"):
            stream.stat = file.stat
        return stream
    except BaseException:
        file.close()
        raise


class _Watched:
    """Notes whether a codec has read its file to the end."""

    def __init__(self, file: Any) -> None:
        self._file, self.met_end = file, False
        self.seek, self.seekable = file.seek, file.seekable

    def read(self, n: int) -> bytes:
        data: bytes = self._file.read(n)
        self.met_end |= not data
        return data


class _Decompressing(io.RawIOBase):
    mode = "rb"
    _stream: Any = None

    def __init__(self, file: Any, codec: Codec) -> None:
        self._file, self.name = file, file.name
        if getattr(file, "size", None) == 0:  # some codecs would take it for an empty stream
            raise errors.convert(errors.DataLossError("the file is empty"), "decompress", self.name)
        codecs, self._watched = fsspec.compression.compr, None
        if codec is codecs["zip"]:
            codec = partial(codec, filename=self._call(self._only_member))
        elif codec in map(codecs.get, _STOP_AT_DAMAGE):
            file = self._watched = _Watched(file)
        self._stream = self._call(lambda: codec(file, mode="rb"))

    def _only_member(self) -> str:
        listed = zipfile.ZipFile(self._file).namelist()
        names = [name for name in listed if not name.endswith("/") and "__MACOSX/" not in name]
        if len(names) != 1:
            reason = f"the zip holds {len(names)} files, not one; open it with zipfile"
            raise errors.convert(errors.FailedPreconditionError(reason), "decompress", self.name)
        return names[0]

    def _check_end(self) -> None:
        if self._watched and not self._watched.met_end:
            damage = errors.DataLossError("what follows a whole stream is damaged")
            raise errors.convert(damage, "decompress", self.name)

    def _call(self, step: Callable[[], T]) -> T:
        try:
            return step()
        except (errors.OpError, io.UnsupportedOperation, MemoryError):
            raise
        except Exception as error:  # each codec has its own, and EOFError would pass for the end
            errors.raise_interruption(error)
            damage = errors.DataLossError(f"the stream is cut short or damaged ({error})")
            raise errors.convert(damage, "decompress", self.name) from error

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._file.seekable() and self._stream.seekable())

    def seek(self, offset: int, whence: int = 0) -> int:
        position = int(self._call(lambda: self._stream.seek(offset, whence)))
        if whence == io.SEEK_END:
            self._check_end()
        return position

    def readinto(self, buffer: WriteableBuffer) -> int:
        if not (count := int(self._call(lambda: self._stream.readinto(buffer)))):
            self._check_end()
        return count

    def readall(self) -> bytes:
        data = bytes(self._call(self._stream.read))
        self._check_end()
        return data

    def close(self) -> None:
        with contextlib.closing(self._file):  # which the collector may have closed first
            super().close()
            if self._stream is not None:
                self._stream.close()


class _Sink(io.RawIOBase):
    """Where a codec writes. Once it has no draft, it drops what a codec's finalizer sends."""

    def __init__(self, draft: Draft | None) -> None:
        self.draft = draft

    def writable(self) -> bool:
        return True

    def write(self, data: ReadableBuffer) -> int:
        view = memoryview(data).cast("B") if memoryview(data).nbytes else memoryview(b"")
        if self.draft:
            self.draft = self.draft.write(view)
        return len(view)

    def close(self) -> None:
        """Some codecs close their file, and some write to it afterwards."""


class Compressed(Draft):
    """Publishing ends the compressed stream, so the file is valid. A later write starts another."""

    def __init__(self, draft: Draft, codec: Codec, appends: bool) -> None:
        self._sink, self._codec, self._written = _Sink(draft), codec, 0
        self._is_archive = codec is fsspec.compression.compr["zip"]
        self._stream = None if appends and draft.tell() else codec(self._sink, mode="wb")

    def tell(self) -> int:
        return self._written

    size = tell

    def stored(self) -> FileStat | None:
        return self._sink.draft.stored() if self._sink.draft else None

    def seek(self, position: int) -> Draft:
        if position != self._written:
            raise io.UnsupportedOperation("a compressed file is written in order")
        return self

    def truncate(self, size: int) -> Draft:
        return self.seek(size)

    def write(self, data: memoryview) -> Draft:
        if self._stream is None:
            if self._is_archive:
                raise errors.UnimplementedError("nothing can be added to a zip's stream")
            self._stream = self._codec(self._sink, mode="wb")
        self._stream.write(data)
        self._written += len(data)
        return self

    def descriptor(self) -> tuple[Draft, int]:
        raise io.UnsupportedOperation("a compressed file has no descriptor")

    def publish(self, durable: bool) -> Draft:
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.write(b"")  # or zstd would make no frame of an empty file
            stream.close()
        if self._sink.draft:
            self._sink.draft = self._sink.draft.publish(durable)
        return self

    def close(self) -> None:
        draft, self._sink.draft = self._sink.draft, None
        if self._stream is not None:
            self._stream.close()
        if draft:
            draft.close()
