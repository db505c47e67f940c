"""What the command shows."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator

from tfio_fs.filesystem import Progress, ignore


def escape(text: str) -> str:
    """Spell out whatever a terminal would obey or hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def show(line: str) -> None:
    """A line of output: escaped for a terminal, and byte for byte for a pipe."""
    if sys.stdout.isatty():
        print(escape(line))
    else:
        sys.stdout.buffer.write(os.fsencode(line) + b"\n")


def complain(problem: object) -> None:
    if "tqdm" in sys.modules and sys.stderr.isatty():
        sys.stderr.write("\r\x1b[K")  # over the progress bar, which redraws itself below
    print(f"tfio-fs: {escape(str(problem))}", file=sys.stderr)


@contextlib.contextmanager
def progress_bar(quiet: bool) -> Iterator[tuple[Progress, Callable[[int], object]]]:
    """Yield two functions: one takes bytes done, the other bytes added to the total."""
    if quiet or not sys.stderr.isatty():
        yield ignore, ignore
        return
    from tqdm import tqdm

    lock = threading.Lock()
    with tqdm(unit="iB", unit_scale=True, unit_divisor=1024, delay=0.5, dynamic_ncols=True) as bar:

        def advance(n: int) -> None:
            with lock:
                bar.update(n)

        def plan(n: int) -> None:
            bar.total = (bar.total or 0) + n

        yield advance, plan
