"""An object's attributes, to and from S3's headers."""

from __future__ import annotations

import base64
import hashlib
import re
import zlib
from collections.abc import Mapping
from typing import IO, Any

import botocore.exceptions
import botocore.handlers
import botocore.serialize

from tfio_fs import errors
from tfio_fs.filesystem import FileStat, Inferred, Options
from tfio_fs.logic.attributes import checked_value
from tfio_fs.transport import chunks, http_time

META = "x-amz-meta-"
ALGORITHM = "x-amz-sdk-checksum-algorithm"
CUSTOMER_KEY = "x-amz-server-side-encryption-customer-"
ENCRYPTION = "x-amz-server-side-encryption"
#: What any copy keeps, beside the type and the metadata.
CONTENT = (
    *("cache-control", "content-disposition", "content-encoding", "content-language", "expires"),
    "x-amz-website-redirect-location",
)
#: What an append or a move keeps too.
STORAGE = (
    "x-amz-storage-class",
    *(ENCRYPTION + end for end in ("", "-aws-kms-key-id", "-bucket-key-enabled")),
)
#: What a copy takes from its source, whatever its request says.
DESCRIPTIVE = (*CONTENT, "content-type", META, "x-amz-tagging")
_DETAILS = frozenset({*CONTENT, *STORAGE, "x-amz-tagging-count"})


def describe(headers: Mapping[str, str], size: int) -> FileStat:
    named = headers.items() if META in "".join(headers) else ()  # most objects have no metadata
    return FileStat(
        size,
        http_time(headers.get("last-modified") or headers.get("date")),
        False,
        headers.get("etag"),
        headers.get("content-type"),
        {name[len(META) :]: value for name, value in named if name.startswith(META)},
        headers.get("x-amz-version-id"),
        {name: headers[name] for name in _DETAILS.intersection(headers)},
    )


def from_upload_args(client: Any, arguments: Mapping[str, Any]) -> dict[str, str]:
    """The headers that boto3's `put_object` would send for these."""
    params = {**arguments, "Bucket": "bucket", "Key": "key"}
    try:
        botocore.handlers.sse_md5(params)
        serializer = botocore.serialize.create_serializer("rest-xml")
        model = client.meta.service_model.operation_model("PutObject")
        found = serializer.serialize_to_request(params, model)["headers"]
    except botocore.exceptions.ParamValidationError as error:
        shown = "a value is of the wrong type" if "value:" in str(error) else error
        raise errors.InvalidArgumentError(f"in upload_args, {shown}") from None
    if found.get(ALGORITHM, "CRC32") not in ("CRC32", "SHA1", "SHA256"):
        raise errors.InvalidArgumentError("ChecksumAlgorithm must be CRC32, SHA1 or SHA256")
    key = found.get(CUSTOMER_KEY + "key", "")
    if not re.fullmatch(r"[A-Za-z0-9+/=]*", key):  # `checked_value` would show it
        raise errors.InvalidArgumentError("beside SSECustomerKeyMD5, the key is given in base64")
    return {name.lower(): checked_value(str(value), name) for name, value in found.items()}


def for_new_object(configured: Mapping[str, str], options: Options) -> dict[str, str]:
    """What the old object had, then the filesystem's arguments, then the call's."""
    kept = dict(options.details or {})
    if ENCRYPTION in configured or CUSTOMER_KEY + "key" in configured:
        kept = {name: value for name, value in kept.items() if not name.startswith(ENCRYPTION)}
    headers = kept | {name: value for name, value in configured.items() if name != ALGORITHM}
    if options.content_type and not (
        isinstance(options.content_type, Inferred) and "content-type" in headers
    ):
        headers["content-type"] = options.content_type
    headers |= {META + name: value for name, value in (options.metadata or {}).items()}
    return {name: value if value.isascii() else _as_mime(value) for name, value in headers.items()}


def _as_mime(value: str) -> str:
    """What another client stored as raw bytes, in the form in which S3 itself returns it."""
    return f"=?UTF-8?B?{base64.b64encode(value.encode('latin-1', 'replace')).decode()}?="


def conditions(options: Options) -> dict[str, str]:
    if options.if_version:
        return {"if-match": options.if_version}
    return {"if-none-match": "*"} if options.exclusive else {}


def checksum(data: IO[bytes], algorithm: str | None) -> dict[str, str]:
    """In a header, since some stores save a trailer as data. With no algorithm, it is MD5."""
    if algorithm == "CRC32":
        crc = 0
        for chunk in chunks(data):
            crc = zlib.crc32(chunk, crc)
        digest = crc.to_bytes(4)
    else:
        hasher = hashlib.new(algorithm or "md5", usedforsecurity=False)
        for chunk in chunks(data):
            hasher.update(chunk)
        digest = hasher.digest()
    name = f"x-amz-checksum-{algorithm.lower()}" if algorithm else "content-md5"
    return {name: base64.b64encode(digest).decode()}
