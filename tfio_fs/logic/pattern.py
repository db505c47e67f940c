"""Glob patterns: POSIX fnmatch for each name, and `**` for any number of directories.

Matching a name never backtracks over a `*`, and a path is matched by carrying the set of pattern
positions that are still alive, so no pattern takes more than its length times the path's.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from tfio_fs.errors import InvalidArgumentError

MAX_SEGMENT = 1024
_MOST_RECURSIVE = 6  # each doubles a filter's forms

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
_TOKEN = (
    r"(?s)\\(.)|(\*+)|(\?)"  # an escaped character, stars, a question mark,
    r"|\[([!^]?+)((?:\[:\w+:\]|\\.|.)(?:\[:\w+:\]|\\.|[^\]])*+)\]"  # a set's negation and members,
    r"|(.)"  # or a plain character
)
#: In a set: a named class, a character, or a range of them.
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
            if not wild:
                prefix += escaped or plain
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
        self.start = self._with_skips([0])

    def _with_skips(self, positions: Iterable[int]) -> frozenset[int]:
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
        return self._with_skips(alive)


def _forms(pattern: str) -> list[str]:
    """A filter's pattern, as fnmatch patterns for a whole path."""
    stem = pattern.removeprefix("./").lstrip("/")
    first, *others = re.split(r"(?<![^/])\*\*/", stem)
    if len(others) > _MOST_RECURSIVE:
        raise InvalidArgumentError(f"a pattern may have `**/` at most {_MOST_RECURSIVE} times")
    stems = [first]
    for other in others:
        stems = [each + between + other for each in stems for between in ("", "*/")]
    # `run[1]` may be a name as it stands, too. fnmatch has no escapes, and negates only by `!`.
    literal = [each.replace("[", "[[]") for each in stems if "[" in each]
    stems = [re.sub(r"\\([*?[\]])", r"[\1]", each.replace("[^", "[!")) for each in stems] + literal
    ends = ["*"] if stem.endswith("/") else ["", "/*"]
    return [each + end for each in stems for end in ends]


def _any_of(forms: Iterable[str]) -> Callable[[str], object]:
    import fnmatch

    return re.compile("|".join(map(fnmatch.translate, forms)) or "(?!)").match


class Filter:
    """Chooses paths for `sync`, by rules of (whether it includes, pattern). Immutable.

    As in `aws s3`, a pattern is matched against the whole relative path, `*` also matches `/`, and
    the last rule that matches wins. Rules that start by including start from nothing.
    """

    def __init__(self, rules: Sequence[tuple[bool, str]]) -> None:
        self._rules = rules
        starts_by_including = bool(rules) and rules[0][0]
        self._default = not starts_by_including
        self._last_first = [(includes, _any_of(_forms(text))) for includes, text in reversed(rules)]
        # No rule can take back what the exclusions after the last inclusion match.
        final = takewhile(lambda rule: not rule[0], reversed(rules))
        forms = (form for _, text in final for form in _forms(text))
        self._excludes_all_after = _any_of(form for form in forms if form.endswith("*"))

    def __call__(self, path: str) -> bool:
        return next((wanted for wanted, match in self._last_first if match(path)), self._default)

    def below(self, tops: Iterable[str]) -> Filter:
        """With the patterns that start with one of these directories made relative to it."""
        prefixes = sorted((f"{top.rstrip('/')}/" for top in tops), key=len, reverse=True)

        def relative(text: str) -> str:
            prefix = next((each for each in prefixes if text.startswith(each)), "")
            return text.removeprefix(prefix) or "*"

        return Filter([(includes, relative(text)) for includes, text in self._rules])

    def excludes_all_in(self, directory: str) -> bool:
        return bool(self._excludes_all_after(f"{directory}/"))


def selector(include: Iterable[str], exclude: Iterable[str]) -> Filter | None:
    """What is included, if anything is named, and not excluded. None is everything."""
    include, exclude = (
        [os.fspath(one) for one in ([each] if isinstance(each, str | os.PathLike) else each)]
        for each in (include, exclude)
    )
    if include:  # `aws s3` spells "only these" as: exclude everything, and include these
        exclude = [pattern for pattern in exclude if pattern.strip("*")]
    rules = [(True, pattern) for pattern in include] + [(False, pattern) for pattern in exclude]
    return Filter(rules) if rules else None
