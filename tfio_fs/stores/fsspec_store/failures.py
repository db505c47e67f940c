"""Status errors for what fsspec's backends raise."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tfio_fs import errors

_BY_STATUS: dict[int, type[errors.OpError]] = {
    400: errors.InvalidArgumentError,
    401: errors.UnauthenticatedError,
    403: errors.PermissionDeniedError,
    404: errors.NotFoundError,
    408: errors.DeadlineExceededError,
    410: errors.NotFoundError,
    429: errors.UnavailableError,
}


def for_status(status: int) -> type[errors.OpError]:
    return _BY_STATUS.get(status, errors.UnavailableError if status >= 500 else errors.UnknownError)


@contextlib.contextmanager
def as_status() -> Iterator[None]:
    """Backends raise their own libraries' errors, whose text may hold a signed URL."""
    try:
        yield
    except errors.OpError:
        raise
    except Exception as error:
        text = f"{type(error).__name__}: {error}"
        hidden = errors.redact(text)
        status = getattr(error, "status", None)
        cls: type[errors.OpError] = errors.UnknownError
        if isinstance(status, int) and status >= 400:
            cls = for_status(status)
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
