"""What each failure of an S3 request means, and whether to try again."""

from __future__ import annotations

import http.client
import ssl

import botocore.exceptions as boto
import urllib3.exceptions
from botocore.parsers import ResponseParserError

from tfio_fs import errors


class BadReply(Exception):
    """A reply that is cut short or does not answer the request."""


FAILURES = (
    boto.ClientError,
    boto.BotoCoreError,
    ResponseParserError,
    BadReply,
    OSError,
    http.client.HTTPException,
    urllib3.exceptions.HTTPError,
)
_UNSENT = (boto.EndpointConnectionError, boto.ConnectTimeoutError)
UNREACHABLE = (*_UNSENT, boto.ProxyConnectionError)  # which a proxy also gives for a lost reply
_TIMEOUTS = (TimeoutError, boto.ReadTimeoutError, urllib3.exceptions.ReadTimeoutError)
_PASSING = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError)
_NO_KEYS = (boto.NoCredentialsError, boto.PartialCredentialsError, boto.CredentialRetrievalError)

_CODES: dict[type[errors.OpError], str] = {
    errors.UnauthenticatedError: "InvalidAccessKeyId SignatureDoesNotMatch ExpiredToken "
    "InvalidToken InvalidTokenId TokenRefreshRequired RequestTimeTooSkewed",
    errors.UnavailableError: "SlowDown RequestTimeout InternalError ServiceUnavailable "
    "ConditionalRequestConflict OperationAborted IncompleteBody",
    errors.DataLossError: "BadDigest InvalidDigest XAmzContentSHA256Mismatch "
    "XAmzContentChecksumMismatch",
    errors.FailedPreconditionError: "InvalidObjectState",
    errors.AbortedError: "NoSuchUpload",
    errors.ResourceExhaustedError: "EntityTooLarge XMinioStorageFull QuotaExceeded",
    errors.PermissionDeniedError: "AccessDenied",
}
_BY_CODE = {code: cls for cls, codes in _CODES.items() for code in codes.split()}
_BY_STATUS: dict[int, type[errors.OpError]] = {
    400: errors.InvalidArgumentError,
    401: errors.UnauthenticatedError,
    403: errors.PermissionDeniedError,
    404: errors.NotFoundError,
    405: errors.PermissionDeniedError,
    412: errors.AbortedError,
    501: errors.UnimplementedError,
    507: errors.ResourceExhaustedError,
} | dict.fromkeys((408, 429, 500, 502, 503, 504), errors.UnavailableError)


def from_reply(status: int, code: str, message: str) -> errors.OpError:
    cls = _BY_CODE.get(code) or _BY_STATUS.get(status, errors.UnknownError)
    return cls(f"{message or 'the request failed'} ({code or status})")


def explain(error: Exception) -> errors.OpError:
    """UnavailableError and DeadlineExceededError are the ones worth another attempt."""
    status: errors.OpError
    text = str(error) or type(error).__name__
    if isinstance(error, boto.ClientError):
        detail = error.response.get("Error", {})
        status = from_reply(reply_status(error), detail.get("Code", ""), detail.get("Message", ""))
    elif isinstance(error, _NO_KEYS):
        status = errors.UnauthenticatedError(f"{text}; for a public bucket, pass anonymous=True")
    elif isinstance(error, ssl.SSLCertVerificationError) or "CERTIFICATE_VERIFY_FAILED" in text:
        status = errors.FailedPreconditionError(f"{text}; name its authority with ca_file")
    elif isinstance(error, _TIMEOUTS):
        status = errors.DeadlineExceededError(f"the server stopped answering ({text})")
    elif isinstance(error, boto.BotoCoreError) and not isinstance(error, _PASSING):
        status = errors.InvalidArgumentError(text)
    else:
        status = errors.UnavailableError(text)
    status.__cause__ = error
    return status


def reply_status(error: boto.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def may_have_landed(cause: Exception) -> bool:
    """Whether a request that failed like this could still have taken effect."""
    if isinstance(cause, boto.ClientError):
        return reply_status(cause) in (200, 500, 502, 504)
    return not isinstance(cause, (*_UNSENT, *_NO_KEYS))


def http_status(error: errors.OpError) -> int:
    """The status of the reply behind an error, or 0."""
    return reply_status(error.__cause__) if isinstance(error.__cause__, boto.ClientError) else 0
