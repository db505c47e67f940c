"""Asking for a range, and checking that a reply holds it."""

from __future__ import annotations

import re

from tfio_fs import errors
from tfio_fs.filesystem import Options
from tfio_fs.transport.connection import Reply

_content_range = re.compile(r"bytes (\d+)-(\d+)/(\d+)").fullmatch


def range_headers(offset: int, n: int, options: Options) -> dict[str, str]:
    headers = {"range": f"bytes={offset}" if offset < 0 else f"bytes={offset}-{offset + n - 1}"}
    if options.if_version:
        headers["if-match"] = options.if_version
    if options.unless_version:
        headers["if-none-match"] = options.unless_version
    return headers


def content_range(reply: Reply, offset: int) -> tuple[int, int, int]:
    """The start and the end of a 206's body, and the size of the whole."""
    text = reply.headers.get("content-range", "")
    start, last, size = map(int, found.groups()) if (found := _content_range(text)) else (-1, -1, 0)
    length = str(last + 1 - start)
    if not (
        (offset < 0 <= start or offset == start)
        and start <= last < size
        and reply.headers.get("content-length", length) == length
    ):
        reply.close()
        if text.endswith("/0"):  # MinIO's answer for the end of an empty object
            raise errors.OutOfRangeError("the file is empty")
        raise errors.UnavailableError(f"asked for offset {offset}, got {text!r}")
    return start, last + 1, size
