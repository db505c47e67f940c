"""Status errors for what fsspec's backends, and the clients under them, raise."""

from __future__ import annotations

import contextlib
import re
import socket
from collections.abc import Iterator
from typing import Any

from tfio_fs import errors
from tfio_fs.transport import error_for

#: By the name of a class or of any of its bases, since importing them would need every package.
_BY_NAME: dict[str, type[errors.OpError]] = {
    "aiohttp.InvalidURL": errors.InvalidArgumentError,
    "aiohttp.ClientConnectorError": errors.UnreachableError,
    "aiohttp.ClientError": errors.UnavailableError,
    "azure.ClientAuthenticationError": errors.UnauthenticatedError,
    "azure.ServiceRequestError": errors.UnavailableError,
    "azure.ServiceResponseError": errors.UnavailableError,
    "azure.HttpResponseError": errors.UnavailableError,  # with no status, the body broke off
    "botocore.NoCredentialsError": errors.UnauthenticatedError,
    "botocore.ConnectionError": errors.UnreachableError,
    "botocore.HTTPClientError": errors.UnavailableError,
    "gcsfs.NonRetryableError": errors.UnauthenticatedError,
    "google.TransportError": errors.UnreachableError,
    "google.GoogleAuthError": errors.UnauthenticatedError,
    "paramiko.AuthenticationException": errors.UnauthenticatedError,
    "paramiko.BadHostKeyException": errors.PermissionDeniedError,
    "paramiko.NoValidConnectionsError": errors.UnreachableError,
    "paramiko.SSHException": errors.UnavailableError,
    "paramiko.SFTPError": errors.UnavailableError,
    "requests.ConnectionError": errors.UnavailableError,
    "requests.Timeout": errors.DeadlineExceededError,
    "tarfile.ReadError": errors.DataLossError,
    "zipfile.BadZipFile": errors.DataLossError,
    "zlib.error": errors.DataLossError,
    "ftplib.error_temp": errors.UnavailableError,
    "ftplib.error_reply": errors.UnavailableError,
    "ftplib.error_proto": errors.UnavailableError,
}
_BY_FTP_CODE: dict[str, type[errors.OpError]] = {
    **dict.fromkeys(("500", "502", "504"), errors.UnimplementedError),
    "530": errors.UnauthenticatedError,
    "552": errors.ResourceExhaustedError,
    "553": errors.PermissionDeniedError,
}


def _http_status(error: Any) -> int:
    reply = getattr(error.__cause__, "response", None)  # s3fs makes OSErrors of botocore's
    if isinstance(reply, dict):
        return int(reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
    found = (getattr(error, name, None) for name in ("status_code", "status", "code"))
    return next((status for status in found if isinstance(status, int) and status >= 300), 0)


def _class_for(error: Exception) -> type[errors.OpError] | None:
    for base in type(error).__mro__:
        if found := _BY_NAME.get(f"{base.__module__.partition('.')[0]}.{base.__name__}"):
            return found
    if type(error).__name__ == "error_perm":
        text = str(error).lower()  # FTP has one code for both of these, and says which in words
        denied = any(word in text for word in ("denied", "privilege", "not permitted"))
        either = errors.PermissionDeniedError if denied else errors.NotFoundError
        return _BY_FTP_CODE.get(text[:3], either)
    if isinstance(error, socket.gaierror):
        return errors.UnreachableError
    return type(errors.classify(error)) if isinstance(error, errors.FAILURES) else None


def _redact(text: str) -> str:
    """requests quotes a URL without its scheme and host."""
    return re.sub(r"(url: /[^?\s]*\?)\S+", r"\1***", errors.redact(text))


def _holds_a_secret(error: BaseException | None) -> bool:
    return error is not None and (
        _redact(str(error)) != str(error) or _holds_a_secret(error.__cause__ or error.__context__)
    )


@contextlib.contextmanager
def as_status(connecting: bool = False) -> Iterator[None]:
    """Backends raise their own libraries' errors, whose text may hold a signed URL."""
    try:
        yield
    except errors.OpError:
        raise
    except Exception as error:
        errors.raise_interruption(error)
        hidden, cls = _redact(f"{type(error).__name__}: {error}"), _class_for(error)
        if status := _http_status(error):
            failure = error_for(status, hidden, {})
        elif connecting and cls is errors.UnavailableError:
            failure = errors.UnreachableError(hidden)
        elif connecting and isinstance(error, TypeError | ValueError):
            failure = errors.InvalidArgumentError(hidden)
        else:
            failure = (cls or errors.UnknownError)(hidden)
        raise failure from (None if _holds_a_secret(error) else error)
