"""One key in one bucket."""

from __future__ import annotations

from typing import Any

from tfio_fs.errors import InvalidArgumentError, OpError, PermissionDeniedError
from tfio_fs.filesystem import FileStat
from tfio_fs.stores.s3.client import Client
from tfio_fs.stores.s3.failures import BadReply, http_status


def describe(reply: dict[str, Any], size: int) -> FileStat:
    modified = reply.get("LastModified")
    # Whole seconds, since a listing may be more precise than a header.
    mtime_ns = int(modified.timestamp()) * 10**9 if modified else 0
    return FileStat(size, mtime_ns, False, reply.get("ETag"))


class Object:
    """Immutable. Its requests carry the bucket, the key and any SSE-C key."""

    def __init__(self, client: Client, bucket: str, key: str) -> None:
        self.client, self.bucket, self.key = client, bucket, key
        self.secret = {k: v for k, v in client.config.upload_args.items() if "SSECustomer" in k}

    def send(self, operation: str, full: bool = False, **params: Any) -> dict[str, Any]:
        """One attempt."""
        params.update(Bucket=self.bucket, Key=self.key)
        if self.secret:
            params.update(self.client.accepted(operation, self.secret))
        return self.client.send(operation, params, full)

    def call(self, operation: str, full: bool = False, **params: Any) -> dict[str, Any]:
        return self.client.retry(lambda: self.send(operation, full, **params))

    def stat(self) -> FileStat:
        def head() -> FileStat:
            reply = self.send("HeadObject")
            if "ContentLength" not in reply:
                raise BadReply("the reply does not give the object's size")
            return describe(reply, reply["ContentLength"])

        try:
            return self.client.retry(head)
        except (PermissionDeniedError, InvalidArgumentError):
            # A refused HEAD gives no reason. A GET does, and that lets rotated keys be noticed.
            try:
                self.call("GetObject", Range="bytes=0-0")["Body"].close()
            except OpError as error:
                if http_status(error) != 416:
                    raise
            return self.client.retry(head)
