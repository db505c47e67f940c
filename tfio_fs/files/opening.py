"""`open`, for every mode."""

from __future__ import annotations

import codecs
from typing import Any

from tfio_fs.errors import InvalidArgumentError
from tfio_fs.files import publishing, streams, writer
from tfio_fs.files.location import Location

#: Each mode's letters, sorted, to (r, w, a or x; whether it is binary; whether it has +).
MODES = {
    "".join(sorted(kind + form + plus)): (kind, form == "b", bool(plus))
    for kind in "rwax"
    for form in ("", "b", "t")
    for plus in ("", "+")
}


def parse_mode(mode: str) -> tuple[str, bool, bool]:
    found = MODES.get("".join(sorted(mode)))
    if found is None:
        raise InvalidArgumentError(f"mode {mode!r} is not one of r, w, a, x, with b or t, and +")
    return found


def open_file(
    location: Location,
    mode: str,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> Any:
    if mode == "rb" and encoding is errors is newline is None:
        return streams.open_binary(location)
    kind, binary, plus = parse_mode(mode)
    if binary and (encoding, errors, newline) != (None, None, None):
        raise InvalidArgumentError("a binary mode takes no encoding, errors or newline")
    encoding = encoding or "utf-8"
    codecs.lookup(encoding)
    if kind == "r" and not plus:
        stream = streams.open_binary(location)
        return stream if binary else streams.as_text(stream, location, encoding, errors, newline)
    raw = writer.Spool(location, kind) if plus else writer.Writer(location, kind)  # type: ignore[arg-type]
    file = publishing.buffered(raw)
    if binary:
        return file
    try:
        return publishing.WritableText(file, encoding, errors, newline)
    except BaseException:
        file.discard()
        raise
