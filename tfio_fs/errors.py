"""One exception class for each of TensorFlow's status codes, under tf.errors' names.

Each is an OSError, and also the builtin that Python programs already catch.
"""

from __future__ import annotations

import enum
import errno
import re
from collections.abc import Sequence
from types import FrameType, TracebackType
from typing import Any


class Code(enum.IntEnum):
    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


globals().update(Code.__members__)  # errors.NOT_FOUND and the rest, as in tf.errors


class OpError(OSError):
    """Takes a message, or tf.errors' arguments: (node_def, op, message[, error_code])."""

    code = Code.UNKNOWN
    operation: str | None = None
    uri: str | None = None
    node_def: Any = None
    op: Any = None
    #: What a failed `rmtree` or `move` left behind, as URIs.
    undeleted_files: Sequence[str] = ()
    undeleted_dirs: Sequence[str] = ()
    #: The status of the HTTP reply behind it, or 0.
    http_status = 0
    #: It has outlasted its retries, so nobody else should try again.
    exhausted = False
    _errno: int | None = None

    def __init__(self, *args: Any, **named: Any) -> None:
        if len(args) == 1 and "message" not in named:
            args = (None, None, *args)
        given = dict(zip(("node_def", "op", "message", "error_code"), args, strict=False)) | named
        self.node_def, self.op = given.get("node_def"), given.get("op")
        self.reason = str(given.get("message", ""))
        if type(self) is OpError:
            self.code = Code(given.get("error_code", Code.UNKNOWN))
        super().__init__(self.reason)
        self.errno, self.strerror = self._errno, self.reason

    @property
    def message(self) -> str:
        if self.uri is None:
            return self.reason
        return f"{self.operation} {redact(self.uri) or repr('')}: {self.reason}"

    @property
    def error_code(self) -> int:
        return int(self.code)

    @property
    def experimental_payloads(self) -> dict[str, str]:
        return {}

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.message!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason,), {**self.__dict__, "errno": self.errno}


class CancelledError(OpError):
    code = Code.CANCELLED


class UnknownError(OpError):
    code = Code.UNKNOWN


class InvalidArgumentError(OpError, ValueError):
    code, _errno = Code.INVALID_ARGUMENT, errno.EINVAL


class DeadlineExceededError(OpError, TimeoutError):
    code, _errno = Code.DEADLINE_EXCEEDED, errno.ETIMEDOUT


class NotFoundError(OpError, FileNotFoundError):
    code, _errno = Code.NOT_FOUND, errno.ENOENT


class AlreadyExistsError(OpError, FileExistsError):
    code, _errno = Code.ALREADY_EXISTS, errno.EEXIST


class PermissionDeniedError(OpError, PermissionError):
    code, _errno = Code.PERMISSION_DENIED, errno.EACCES


class ResourceExhaustedError(OpError):
    code = Code.RESOURCE_EXHAUSTED


class FailedPreconditionError(OpError):
    code = Code.FAILED_PRECONDITION


class IsDirectoryError(FailedPreconditionError, IsADirectoryError):
    _errno = errno.EISDIR


class NotDirectoryError(FailedPreconditionError, NotADirectoryError):
    _errno = errno.ENOTDIR


class AbortedError(OpError):
    """Someone else changed the file. Open it again."""

    code = Code.ABORTED


class OutOfRangeError(OpError, EOFError):
    """A read met the end of the file. `partial` holds the bytes before the end."""

    code = Code.OUT_OF_RANGE
    partial = b""


class UnimplementedError(OpError, NotImplementedError):
    code = Code.UNIMPLEMENTED


class UnknownSchemeError(UnimplementedError):
    pass


class InternalError(OpError):
    code = Code.INTERNAL


class UnavailableError(OpError):
    code = Code.UNAVAILABLE


class UnreachableError(UnavailableError):
    """No connection could be made, so the request had no effect."""


class StragglerError(UnavailableError):
    """A transfer was given up for being slow, and is to be tried again at once."""


class ThrottledError(UnavailableError):
    """The store asks for fewer requests, and for a pause of `retry_after` seconds."""

    retry_after = 0.0


class DataLossError(OpError):
    code = Code.DATA_LOSS


class UnauthenticatedError(OpError, PermissionError):
    code, _errno = Code.UNAUTHENTICATED, errno.EACCES


class OperatorNotAllowedInGraphError(TypeError):
    """Never raised here; tf.errors has the name."""


class DiscardedWriteWarning(UserWarning):
    """A writer was given up, so what it held was not published."""


# TensorFlow's table, except that no errno means OUT_OF_RANGE, which is kept for end of file.
_ERRNO_NAMES: dict[type[OpError], str] = {
    CancelledError: "CANCELED",
    InvalidArgumentError: "INVAL NAMETOOLONG 2BIG DESTADDRREQ DOM FAULT ILSEQ NOPROTOOPT NOSTR "
    "NOTSOCK NOTTY PROTOTYPE SPIPE OVERFLOW RANGE",
    DeadlineExceededError: "TIMEDOUT TIME",
    NotFoundError: "NOENT NODEV NXIO SRCH",
    AlreadyExistsError: "EXIST ADDRNOTAVAIL ALREADY",
    PermissionDeniedError: "PERM ACCES ROFS",
    ResourceExhaustedError: "NOSPC DQUOT MFILE MLINK NFILE NOBUFS NODATA NOMEM NOSR USERS FBIG",
    IsDirectoryError: "ISDIR",
    NotDirectoryError: "NOTDIR",
    FailedPreconditionError: "NOTEMPTY ADDRINUSE BADF BUSY CHILD ISCONN NOTBLK NOTCONN PIPE "
    "SHUTDOWN TXTBSY",
    AbortedError: "DEADLK STALE",
    UnimplementedError: "NOSYS NOTSUP AFNOSUPPORT PFNOSUPPORT PROTONOSUPPORT SOCKTNOSUPPORT XDEV",
    UnreachableError: "CONNREFUSED",
    UnavailableError: "AGAIN CONNABORTED CONNRESET INTR HOSTDOWN HOSTUNREACH NETDOWN "
    "NETRESET NETUNREACH NOLCK NOLINK NONET",
}
_BY_ERRNO = {
    getattr(errno, f"E{name}", -1): cls
    for cls, names in _ERRNO_NAMES.items()
    for name in names.split()
}
# For builtins raised without an errno, as in `raise FileNotFoundError(path)`.
_BY_BUILTIN: dict[type[Exception], tuple[type[OpError], str]] = {
    FileNotFoundError: (NotFoundError, "no such file or directory"),
    FileExistsError: (AlreadyExistsError, "already exists"),
    PermissionError: (PermissionDeniedError, "permission denied"),
    IsADirectoryError: (IsDirectoryError, "is a directory"),
    NotADirectoryError: (NotDirectoryError, "not a directory"),
    TimeoutError: (DeadlineExceededError, "timed out"),
    ConnectionRefusedError: (UnreachableError, "connection refused"),
    ConnectionError: (UnavailableError, "connection failed"),
    NotImplementedError: (UnimplementedError, "not offered by this filesystem"),
}

#: What a filesystem may raise. Anything else is a bug, and passes through as it is.
FAILURES = (OSError, NotImplementedError)
#: A path is not there.
ABSENT = (FileNotFoundError, NotADirectoryError)


def redact(text: str) -> str:
    """Hide the passwords in any URLs, and the queries (often signed) of web URLs."""
    text = re.sub(r"(?i)(\bhttps?://[^?\s]*\?)[^\s'\"]+", r"\1***", text)
    # A password may hold a slash. A web URL's port and an ARN have a colon too, but hide nothing.
    return re.sub(r"(?i)(://(?!arn:)[^/:@\s]*:)(?!\d{1,5}/)\S*@", r"\1***@", text)


def _interruption_in(error: BaseException | None) -> BaseException | None:
    while error is not None:
        if not isinstance(error, Exception) or _passes_through_handler(error.__traceback__):
            return error
        error = None if isinstance(error, OpError) else error.__cause__
    return None


def is_interruption(error: BaseException | None) -> bool:
    """Whether `error`, or what it wraps, is like Ctrl-C or came from a signal handler."""
    return _interruption_in(error) is not None


def raise_interruption(error: BaseException) -> None:
    """Call this before retrying, converting or ignoring an error.

    The TimeoutError of a user's alarm looks just like a socket's.
    """
    if (interruption := _interruption_in(error)) is not None:
        raise interruption


def _passes_through_handler(traceback: TracebackType | None) -> bool:
    """Whether the error was raised in a user's signal handler."""
    while traceback is not None and (deeper := traceback.tb_next) is not None:
        ours = deeper.tb_frame.f_globals.get("__name__", "").startswith("tfio_fs.")
        if not ours and _is_handler(deeper.tb_frame, traceback.tb_frame):
            return True
        traceback = deeper
    return False


def _is_handler(frame: FrameType, caller: FrameType) -> bool:
    """A signal handler is known by its argument: the frame that it has interrupted."""
    code, variables = frame.f_code, frame.f_locals
    for value in variables.values():
        if value is caller or (type(value) is tuple and any(item is caller for item in value)):
            return True
    if all(name in variables for name in code.co_varnames[: code.co_argcount]):
        return False
    # It has deleted an argument, as in `del signum, frame`. So compare it with those installed.
    import signal

    handlers = map(signal.getsignal, signal.valid_signals())
    return any(getattr(handler, "__code__", None) is code for handler in handlers)


def classify(error: BaseException) -> OpError:
    """The status error for one of FAILURES."""
    raise_interruption(error)
    if isinstance(error, OpError):
        return error
    number, text = getattr(error, "errno", None), getattr(error, "strerror", None)
    kinds = (kind for builtin, kind in _BY_BUILTIN.items() if isinstance(error, builtin))
    cls, meaning = next(kinds, (UnknownError, type(error).__name__))
    reason = text or (f"{meaning} ({error})" if error.args else meaning)
    status = _BY_ERRNO.get(number, cls)(redact(str(reason)))
    status.errno = number or status.errno
    status.__cause__ = error
    return status


def convert(error: BaseException, operation: str, uri: str) -> OpError:
    """`classify`, naming the operation and the URI unless the error has them."""
    status = classify(error)
    if status.uri is None:
        status.operation, status.uri = operation, uri
    return status


class reporting:
    """Converts the FAILURES that leave its `with` block."""

    __slots__ = ("operation", "uri")

    def __init__(self, operation: str, uri: str) -> None:
        self.operation, self.uri = operation, uri

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, FAILURES):
            status = convert(error, self.operation, self.uri)
            if status is not error:
                raise status


def forget_frames(error: BaseException | None) -> None:
    """For an error that has been dealt with, whose traceback is often part of a cycle.

    That would keep the callers' variables until the next collection, and so delay the publishing of
    a writer that one of them drops.
    """
    while error is not None and error.__traceback__ is not None:
        error.__traceback__, error = None, error.__cause__


class ignoring:
    """Like contextlib.suppress, but it lets an interruption through."""

    __slots__ = ("kinds",)

    def __init__(self, *kinds: type[Exception]) -> None:
        self.kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, self.kinds):
            raise_interruption(error)
            forget_frames(error)
            return True
        return False
