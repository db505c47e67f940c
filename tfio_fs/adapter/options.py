"""s3fs's storage_options and keywords, as S3FileSystem's arguments. No message shows a value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from botocore import UNSIGNED

from tfio_fs.adapter.queries import given, refuse_unknown
from tfio_fs.errors import InvalidArgumentError
from tfio_fs.logic.canonical import parse_switch

#: s3fs's `default_block_size`.
BLOCK_SIZE = 50 << 20
#: Every request for an encrypted object's bytes needs these.
CUSTOMER_KEY = ("SSECustomerAlgorithm", "SSECustomerKey", "SSECustomerKeyMD5")
#: What says how an object is stored, whether it is sent whole or in parts.
UPLOAD = (
    *("ACL", "GrantFullControl", "GrantRead", "GrantReadACP", "GrantWriteACP"),
    *("CacheControl", "ContentDisposition", "ContentEncoding", "ContentLanguage", "ContentType"),
    *("ChecksumAlgorithm", "Expires", "Metadata", "StorageClass", "Tagging"),
    *("ObjectLockLegalHoldStatus", "ObjectLockMode", "ObjectLockRetainUntilDate"),
    *("BucketKeyEnabled", "ServerSideEncryption", "SSEKMSEncryptionContext", "SSEKMSKeyId"),
    *("WebsiteRedirectLocation", *CUSTOMER_KEY),
)
ANY_REQUEST = ("ExpectedBucketOwner", "RequestPayer")

_OPTIONS = (
    *("anon", "key", "username", "secret", "password", "token", "profile", "endpoint_url"),
    *("client_kwargs", "config_kwargs", "s3_additional_kwargs", "requester_pays"),
    *("fixed_upload_size", "version_aware"),
    # Hints. Versions are always compared here, and TLS is only ever slower.
    *("cache_regions", "local_expiry_check", "use_ssl"),
)
_CLIENT = (
    *("aws_access_key_id", "aws_secret_access_key", "aws_session_token"),
    *("endpoint_url", "region_name", "use_ssl", "verify"),
)
_CONFIG_HINTS = (
    *("connect_timeout", "connector_args", "disable_request_compression", "max_pool_connections"),
    *("parameter_validation", "read_timeout", "tcp_keepalive"),
)


def switch(options: Mapping[str, Any], name: str) -> bool | None:
    """From one of fsspec's .ini files, it comes as text."""
    return None if options.get(name) is None else parse_switch(options[name], name)


def _mapping(options: Mapping[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(found := options.get(name) or {}, Mapping):
        raise InvalidArgumentError(f"{name} must be a mapping")
    return given(found)


def _credentials(options: Mapping[str, Any], client: Mapping[str, Any]) -> tuple[str, ...] | None:
    key = options.get("key") or options.get("username") or client.get("aws_access_key_id")
    secret = options.get("secret") or options.get("password") or client.get("aws_secret_access_key")
    token = options.get("token") or client.get("aws_session_token")
    # An empty key, as from a variable that is not set, must not fall back on another account.
    is_empty = "" in (options.get("key"), options.get("username"), client.get("aws_access_key_id"))
    if (key or secret or token or is_empty) and not (key and secret):
        reason = "storage_options need both a key and a secret, or neither; they cannot be empty"
        raise InvalidArgumentError(reason)
    # fsspec makes a number of a variable that has only digits.
    return tuple(str(each) for each in (key, secret, token) if each) or None


def s3_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """For `S3FileSystem.with_arguments`."""
    refuse_unknown(options, *_OPTIONS, kind="storage_options")
    client, config = _mapping(options, "client_kwargs"), _mapping(options, "config_kwargs")
    refuse_unknown(client, *_CLIENT, kind="client_kwargs")
    upload = _mapping(options, "s3_additional_kwargs")
    upload = {"ACL" if name == "acl" else name: value for name, value in upload.items()}
    refuse_unknown(upload, *UPLOAD, *ANY_REQUEST, kind="s3_additional_kwargs")

    signature, region = config.pop("signature_version", "s3v4"), config.pop("region_name", None)
    if config.get("response_checksum_validation") == "when_required":  # as it is here
        del config["response_checksum_validation"]
    if signature not in ("s3v4", "v4", UNSIGNED):
        raise InvalidArgumentError("signature_version must be 's3v4' or botocore.UNSIGNED")
    anonymous = signature is UNSIGNED or switch(options, "anon")
    payer, owner = upload.pop("RequestPayer", None), upload.pop("ExpectedBucketOwner", None)
    verify = client.get("verify")
    has_equal_parts = switch(options, "fixed_upload_size")
    return given(
        {
            "endpoint": options.get("endpoint_url") or client.get("endpoint_url") or None,
            "region": client.get("region_name") or region,
            "profile": options.get("profile") or None,
            "anonymous": anonymous,
            "credentials": None if anonymous else _credentials(options, client),
            "requester_pays": bool(payer) or switch(options, "requester_pays"),
            "bucket_owner": owner,
            "verify": None if verify is None else bool(verify),
            "ca_file": None if isinstance(verify, bool) else verify,
            "part_size": block_size(options) if has_equal_parts else None,
            "botocore_config": {k: v for k, v in config.items() if k not in _CONFIG_HINTS} or None,
            "upload_args": {name: value for name, value in upload.items() if name in UPLOAD}
            or None,
        }
    )


def block_size(options: Mapping[str, Any]) -> int:
    return int(options.get("default_block_size") or BLOCK_SIZE)
