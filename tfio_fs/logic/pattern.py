"""Glob patterns: POSIX fnmatch for each name, and `**` for any number of directories.

Matching a name never backtracks over a `*`, and a path is matched by carrying the set of pattern
positions that are still alive, so no pattern takes more than its length times the path's.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tfio_fs.errors import InvalidArgumentError

MAX_SEGMENT = 1024

_NAMED = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_TOKEN = r"(?s)\\(.)|(\*+)|(\?)|\[([!^]?+)((?:\[:\w+:\]|\\.|.)(?:\[:\w+:\]|\\.|[^\]])*+)\]|(.)"
_MEMBER = r"(?s)\[:(\w+):\]|\\?(.)(?:-\\?(.))?"


class Segment(NamedTuple):
    """The pattern for one name."""

    #: What every match starts with; the whole name if `match` is None.
    prefix: str
    match: Callable[[str], object] | None = None


RECURSIVE = Segment("**", lambda name: False)


def _members(text: str) -> str:
    parts = []
    for name, low, high in re.findall(_MEMBER, text):
        if name:
            parts.append(_NAMED.get(name, ""))
        elif low <= (high or low):
            parts.append(f"{re.escape(low)}-{re.escape(high or low)}")
    return "".join(parts) or r"\x00"  # no name holds a NUL


def segment(text: str) -> Segment:
    if len(text) > MAX_SEGMENT:
        raise InvalidArgumentError(f"a name in a pattern is longer than {MAX_SEGMENT} characters")
    prefix, wild, runs = "", False, [""]  # runs: the regular expressions between the stars
    for escaped, star, mark, negated, members, plain in re.findall(_TOKEN, text):
        wild = wild or not (escaped or plain)
        if star:
            runs.append("")
        elif mark:
            runs[-1] += "."
        elif members:
            runs[-1] += f"[{'^' if negated else ''}{_members(members)}]"
        else:
            runs[-1] += re.escape(escaped or plain)
            prefix += "" if wild else escaped or plain
    if not wild:
        return Segment(prefix)
    middle = "".join(f"(?>.*?{run})" for run in runs[1:-1])
    last = f".*{runs[-1]}" if len(runs) > 1 else ""
    return Segment(prefix, re.compile(f"(?s)(?=.){runs[0]}{middle}{last}").fullmatch)


class Pattern:
    """A literal `base`, spelled as given, and the `segments` to match below it. Immutable."""

    def __init__(self, text: str, recursive: bool = True) -> None:
        self.directories_only = text.endswith("/")
        self.segments: list[Segment] = []
        literal = []
        for name in text.split("/"):
            part = RECURSIVE if recursive and name == "**" else segment(name)
            if not self.segments and part.match is None:
                literal.append(part.prefix)
            elif name and not (part is RECURSIVE and self.segments[-1:] == [RECURSIVE]):
                self.segments.append(part)
        if self.segments[-1:] == [RECURSIVE]:
            self.segments.append(segment("*"))
        self.base = "/".join([*literal, ""] if self.segments else literal)
        #: The position that means "matched".
        self.end = len(self.segments)
        self.start = self._close([0])

    def _close(self, positions: Iterable[int]) -> frozenset[int]:
        """Add the positions reached by letting `**` match nothing."""
        alive = set(positions)
        alive.update([i + 1 for i in alive if i < self.end and self.segments[i] is RECURSIVE])
        return frozenset(alive)

    def step(self, positions: Iterable[int], name: str, descend: bool = True) -> frozenset[int]:
        """The positions after one more name. `descend` says whether `**` may take that name."""
        alive = []
        for i in positions:
            part = self.segments[i]
            if part is RECURSIVE:
                if descend:
                    alive.append(i)
            elif part.match(name) if part.match else name == part.prefix:
                alive.append(i + 1)
        return self._close(alive)


def path_filter(patterns: Iterable[str]) -> Callable[[str], bool]:
    """For `sync`. As in `aws s3`, `*` also matches `/`. As in git, a pattern may match at any
    depth unless it starts with `/`, and matching a directory matches all that is in it.
    """
    import fnmatch

    forms = []
    for pattern in patterns:
        stem = pattern.removeprefix("./").removeprefix("**/").rstrip("/")
        start = stem if stem.startswith("/") else f"*/{stem}"
        forms += [start, f"{start}/*"]
    match = re.compile("|".join(map(fnmatch.translate, forms)) or "(?!)").match
    return lambda path: match(f"/{path}") is not None


def selector(include: Iterable[str], exclude: Iterable[str]) -> Callable[[str], bool] | None:
    """What is included, if anything is named, and not excluded. None is everything."""
    include, exclude = (
        [each] if isinstance(each, str) else list(each) for each in (include, exclude)
    )
    if include:  # `aws s3` spells "only these" as: exclude everything, and include these
        exclude = [pattern for pattern in exclude if pattern.strip("*")]
    if not (include or exclude):
        return None
    included, excluded = path_filter(include or ["*"]), path_filter(exclude)
    return lambda path: included(path) and not excluded(path)
