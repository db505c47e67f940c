"""`open`: checking its arguments as Python does, and building the file for each mode."""

from __future__ import annotations

import io
import operator
import warnings
from typing import Any

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.errors import InvalidArgumentError
from tfio_fs.filesystem import NO_OPTIONS, Options
from tfio_fs.reading import streams
from tfio_fs.writing import files
from tfio_fs.writing.drafts import open_draft
from tfio_fs.writing.endings import State
from tfio_fs.writing.writer import Writer

#: Each mode's letters, sorted, to (r, w, a or x; whether it is binary; whether it has +).
_MODES = {
    "".join(sorted(kind + form + plus)): (kind, form == "b", bool(plus))
    for kind in "rwax"
    for form in ("", "b", "t")
    for plus in ("", "+")
}
_NOT_TEXT = (None, None, None)
_PLAIN_READ = ("rb", -1, _NOT_TEXT, None, "close", NO_OPTIONS)


def open_file(
    location: Location,
    mode: str,
    buffering: int,
    text: tuple[Any, ...],
    compression: str | None,
    publish: str,
    options: Options,
) -> tuple[Any, State | None]:
    """`text` is (encoding, errors, newline). A writer comes with the state to begin it in."""
    if (mode, buffering, text, compression, publish, options) == _PLAIN_READ:
        return streams.open_binary(location), None
    kind, binary, updates = _check(mode, operator.index(buffering), text, publish)
    encoding, on_error, newline = text
    text = (encoding or "utf-8", on_error, newline, buffering == 1)  # TextIOWrapper's arguments
    codec = state = None
    if compression is not None:
        from tfio_fs import compression as codecs  # it imports fsspec

        if (codec := codecs.find_codec(compression, location.name)) and updates:
            raise InvalidArgumentError("a compressed file cannot be opened with +")
    if kind == "r" and not updates:
        if writing_only := options.given():
            raise InvalidArgumentError(f"{writing_only[0]} is for writing")
        file = streams.open_binary(location, -1 if codec else buffering)
        if codec:
            file = codecs.decompressing(file, codec)
        if not binary:
            file = streams.as_text(file, location, *text)
    else:
        if location.version_id is not None:
            raise InvalidArgumentError("version_id is for reading")
        location = location.anchored()
        with errors.reporting("open", location.uri):
            draft = open_draft(location, kind, updates, options)
        if codec:
            draft = codecs.Compressed(draft, codec, appends=kind == "a")
        raw_mode = f"{kind}b+" if updates else f"{kind}b"
        writer = Writer(
            location, draft, raw_mode, flush_publishes=kind == "a" or publish == "flush"
        )
        file = files.over(writer, buffering, None if binary else text)
        state = State.DEFERRED if publish == "commit" else State.OPEN
    if not binary:
        file.mode = mode
    return file, state


def _check(
    mode: str, buffering: int, text: tuple[Any, ...], publish: str
) -> tuple[str, bool, bool]:
    if not isinstance(mode, str):
        raise TypeError(f"mode must be str, not {type(mode).__name__}")
    if (parsed := _MODES.get("".join(sorted(mode)))) is None:
        raise InvalidArgumentError(f"mode {mode!r} is not one of r, w, a, x, with b or t, and +")
    if publish not in ("close", "flush", "commit"):
        raise InvalidArgumentError(f"publish is 'close', 'flush' or 'commit', not {publish!r}")
    _, binary, _ = parsed
    if binary:
        if text != _NOT_TEXT:
            raise InvalidArgumentError("a binary mode takes no encoding, errors or newline")
        if buffering == 1:
            warnings.warn("a binary mode has no line buffering", RuntimeWarning, stacklevel=4)
    elif not buffering:
        raise InvalidArgumentError("text cannot be unbuffered")
    elif text != _NOT_TEXT:
        io.TextIOWrapper(io.BytesIO(), *text)  # so that it refuses them before anything is opened
    return parsed
