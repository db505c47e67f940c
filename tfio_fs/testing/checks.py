"""Making a call, and saying how its outcome differs from the expected one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tfio_fs import errors
from tfio_fs.errors import Code


class Violation(AssertionError):
    """A call broke a rule. `history` holds the calls that led to it, where they matter."""

    history: Sequence[str] = ()
    #: Set where the rule is not that of the case.
    rule: str | None = None

    def __init__(self, call: str, expected: str, happened: str) -> None:
        super().__init__(f"call:     {call}\nexpected: {expected}\nhappened: {happened}")


class NotOffered(Exception):
    """Ends a case that needs what the filesystem does not have."""


class Where(NamedTuple):
    """Any result for which `holds` is true."""

    description: str
    holds: Callable[[Any], object]


class Either:
    """Any of several outcomes."""

    def __init__(self, *options: object) -> None:
        self.options = options


#: Any status but OK.
FAILS = Either(*(code for code in Code if code is not Code.OK))


def show(value: object) -> str:
    if isinstance(value, Code):
        return value.name
    if isinstance(value, Where):
        return value.description
    if isinstance(value, Either):
        if value is FAILS:
            return "an OSError"
        return " or ".join(map(show, value.options))
    if isinstance(value, Exception):
        status = _status(value)
        return f"{status.name + ', ' if status else ''}{type(value).__name__}: {value}"
    if isinstance(value, bytes | bytearray) and len(value) > 24:
        return f"{len(value)} bytes, {value[:12]!r}..."
    if isinstance(value, dict):  # of files, which may be large
        text = f"{{{', '.join(f'{key!r}: {show(item)}' for key, item in value.items())}}}"
    else:
        text = repr(value)
    return text if len(text) <= 300 else text[:300] + "..."


def describe(function: Callable[..., object], *args: object) -> str:
    """The call as text. A plugin's own method is named with its class."""
    shown = list(map(show, args))
    if isinstance(function, partial):
        named = [f"{name}={show(value)}" for name, value in function.keywords.items()]
        function, shown = function.func, [*shown, *named]
    owner = getattr(function, "__self__", None)
    ours = owner is None or type(owner).__name__ in ("Env", "Site")
    prefix = "" if ours else f"{type(owner).__name__}."
    return f"{prefix}{function.__name__}({', '.join(shown)})"


def _status(outcome: object) -> Code | None:
    if isinstance(outcome, errors.OpError):
        return outcome.code
    if isinstance(outcome, errors.FAILURES):
        return errors.convert(outcome, "", "").code
    return None if isinstance(outcome, Exception) else Code.OK


def _matches(expected: object, outcome: object) -> bool:
    if isinstance(expected, Either):
        return any(_matches(option, outcome) for option in expected.options)
    if isinstance(expected, Code):
        return _status(outcome) is expected
    if isinstance(outcome, Exception):
        return False
    if isinstance(expected, Where):
        return bool(expected.holds(outcome))
    return type(outcome) is type(expected) and outcome == expected


def _first_difference(expected: bytes, outcome: bytes) -> str:
    for start in range(0, len(expected), 4096):
        wanted, got = expected[start : start + 4096], outcome[start : start + 4096]
        if wanted != got:
            pairs = enumerate(zip(wanted, got, strict=False), start)
            return next((f"; byte {i} is the first to differ" for i, (a, b) in pairs if a != b), "")
    return ""


def _difference(expected: object, outcome: object) -> str:
    if isinstance(expected, bytes) and isinstance(outcome, bytes):
        return _first_difference(expected, outcome)
    if isinstance(expected, dict) and isinstance(outcome, dict):
        wrong = [key for key in expected if key in outcome and expected[key] != outcome[key]]
    elif isinstance(expected, list) and isinstance(outcome, list):
        wrong = []
    else:
        return ""
    wanted, got = Counter(map(show, expected)), Counter(map(show, outcome))
    parts = {"missing": [*wanted - got], "extra": [*got - wanted], "wrong": [*map(show, wrong)]}
    return "".join(
        f"\n          {len(items)} {label}: {', '.join(items[:5])}"
        for label, items in parts.items()
        if items
    )


def expect(
    expected: object,
    function: Callable[..., Any],
    *args: object,
    view: Callable[[Any], object] | None = None,
    **keywords: object,
) -> Any:
    """Return what the call gives or raises, if that is `expected`; else raise Violation.

    `expected` is a value, a status Code (OK is any result), a Where or an Either. `view` picks the
    part of the result that is compared and returned.
    """
    function = partial(function, **keywords)
    try:
        outcome = function(*args)
        outcome = view(outcome) if view else outcome
    except (Violation, NotOffered):
        raise
    except Exception as error:
        outcome = error
    if _matches(expected, outcome):
        return outcome
    cause = outcome if isinstance(outcome, Exception) else None
    happened = ("" if cause else "returned ") + show(outcome) + _difference(expected, outcome)
    raise Violation(describe(function, *args), show(expected), happened) from cause


def do(function: Callable[..., Any], *args: object, **keywords: Any) -> Any:
    """A call that has to succeed."""
    return expect(Code.OK, function, *args, **keywords)
