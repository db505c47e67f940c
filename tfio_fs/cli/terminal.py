"""What the command shows."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from tfio_fs import errors

#: The library's advice, and what it means for a user of the command.
_ADVICE = {
    "anonymous=True": "--no-sign-request",
    "ca_file": "--ca-bundle",
    "content_type": "--content-type",
    "take metadata": "take --metadata",
    "part_size": "TFIO_FS_S3_PART_SIZE",
    "upload_args": "TFIO_FS_S3_UPLOAD_ARGS",
    "requester_pays=True": "TFIO_FS_S3_REQUESTER_PAYS=true",
    "pass credentials instead": "use --profile, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "give them to the filesystem": "use --profile, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "pathlib.Path. Pass it as a string": "a cleaned path. Put it back",
    "urllib.parse.quote": "percent-encoding",
}


def escape(text: str) -> str:
    """Spell out whatever a terminal would obey or hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def human(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if round(size, 1) < 1024:
            return f"{size:.{0 if unit == 'B' else 1}f} {unit}"
        size /= 1024
    return f"{size:.1f} PiB"


def show(*columns: str) -> None:
    """A line of output: escaped for a terminal, and byte for byte for a pipe."""
    if sys.stdout.isatty():
        print(*map(escape, columns), sep="\t")
    else:
        sys.stdout.buffer.write(os.fsencode("\t".join(columns)) + b"\n")


def _in_our_terms(reason: str) -> str:
    """Whole words only, so that a name in quotes or in a path stays as it is."""
    phrases = "|".join(map(re.escape, _ADVICE))
    return re.sub(rf"(?<!\S)({phrases})(?![^\s,;])", lambda found: _ADVICE[found[0]], reason)


def complain(problem: object) -> None:
    if "tqdm" in sys.modules and sys.stderr.isatty():
        sys.stderr.write("\r\x1b[K")  # over the progress bar, which redraws itself below
    text = str(problem)
    if isinstance(problem, errors.OpError):
        text = text.removesuffix(problem.reason) + _in_our_terms(problem.reason)
    print(f"tfio-fs: {escape(errors.redact(text))}", file=sys.stderr)


class Bar:
    """Its methods are what the library takes as `planned` and `progress`. Thread-safe."""

    def __init__(self, drawn: Any) -> None:
        self._drawn, self._lock = drawn, threading.Lock()

    def plan(self, files: Iterable[tuple[str, str, int]]) -> None:
        self._drawn.total = sum(size for _, _, size in files)

    def advance(self, source: str, count: int) -> None:
        with self._lock:
            self._drawn.update(count)


@contextlib.contextmanager
def progress_bar(quiet: bool) -> Iterator[Bar | None]:
    """None if no one would see it."""
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(unit="iB", unit_scale=True, unit_divisor=1024, delay=0.5, dynamic_ncols=True) as bar:
        yield Bar(bar)


def reporting_to(bar: Bar | None) -> dict[str, Any]:
    return {"planned": bar.plan, "progress": bar.advance} if bar else {}
