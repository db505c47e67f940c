"""Status errors for what fsspec's backends raise."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tfio_fs import errors
from tfio_fs.transport import error_for


@contextlib.contextmanager
def as_status() -> Iterator[None]:
    """Backends raise their own libraries' errors, whose text may hold a signed URL."""
    try:
        yield
    except errors.OpError:
        raise
    except Exception as error:
        errors.raise_interruption(error)
        text = f"{type(error).__name__}: {error}"
        hidden = errors.redact(text)
        status = getattr(error, "status", None)
        cls: type[errors.OpError] = errors.UnknownError
        if isinstance(status, int) and status >= 400:
            cls = type(error_for(status, "", {}))
        elif isinstance(error, TimeoutError):
            cls = errors.DeadlineExceededError
        elif type(error).__module__.startswith("aiohttp"):
            invalid = isinstance(error, ValueError) and not isinstance(error, OSError)
            cls = errors.InvalidArgumentError if invalid else errors.UnavailableError
        elif isinstance(error, errors.FAILURES):
            if hidden == text:
                raise
            cls = type(errors.convert(error, "", ""))
        raise cls(hidden) from (error if hidden == text else None)
