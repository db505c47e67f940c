"""What each of S3's error codes means."""

from __future__ import annotations

from collections.abc import Mapping

from tfio_fs import errors
from tfio_fs.transport import error_for

_CODES: dict[type[errors.OpError], str] = {
    errors.UnauthenticatedError: "InvalidAccessKeyId SignatureDoesNotMatch ExpiredToken "
    "ExpiredTokenException InvalidToken InvalidTokenId TokenRefreshRequired RequestTimeTooSkewed",
    errors.ThrottledError: "SlowDown Throttling ThrottlingException ThrottledException "
    "RequestThrottled RequestThrottledException TooManyRequestsException RequestLimitExceeded "
    "ProvisionedThroughputExceededException TransactionInProgressException BandwidthLimitExceeded "
    "LimitExceededException PriorRequestNotComplete EC2ThrottledException",
    errors.UnavailableError: "RequestTimeout RequestTimeoutException InternalError "
    "ServiceUnavailable ConditionalRequestConflict OperationAborted IncompleteBody",
    errors.DataLossError: "BadDigest InvalidDigest XAmzContentSHA256Mismatch "
    "XAmzContentChecksumMismatch",
    errors.FailedPreconditionError: "InvalidObjectState",
    errors.AbortedError: "NoSuchUpload PreconditionFailed",
    errors.ResourceExhaustedError: "EntityTooLarge XMinioStorageFull QuotaExceeded",
    errors.PermissionDeniedError: "AccessDenied",
    errors.UnimplementedError: "NotImplemented",
    errors.InvalidArgumentError: "InvalidPart InvalidPartOrder EntityTooSmall",
}
_BY_CODE = {code: cls for cls, codes in _CODES.items() for code in codes.split()}


def from_reply(
    status: int, code: str, message: str, headers: Mapping[str, str] = {}
) -> errors.OpError:
    """A 200 can hold an error too, which counts as a 500 unless its code says more."""
    cls = _BY_CODE.get(code) or (errors.UnavailableError if status == 200 else None)
    return error_for(status, f"{message or 'the request failed'} ({code or status})", headers, cls)
