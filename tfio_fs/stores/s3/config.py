"""The settings for reaching a bucket."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from tfio_fs.errors import InvalidArgumentError
from tfio_fs.logic.sizes import parse_size

MIN_PART, MAX_PART, MAX_PARTS = 5 << 20, 5 << 30, 10_000


def check_endpoint(endpoint: str) -> None:
    if "@" in urlsplit(endpoint).netloc:
        raise InvalidArgumentError("an endpoint cannot hold keys; pass credentials instead")


class Config(NamedTuple):
    endpoint: str | None = None
    region: str | None = None
    profile: str | None = None
    anonymous: bool = False
    requester_pays: bool = False
    ca_file: str | None = None
    credentials: tuple[str, ...] | None = None
    upload_args: Mapping[str, Any] = {}
    part_size: int | None = None

    def __repr__(self) -> str:  # keys, and SSE-C's key among the upload arguments, stay out
        shown = ("endpoint", "region", "profile", "anonymous", "requester_pays")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown if getattr(self, name))

    def changed(self, changes: Mapping[str, Any]) -> Config:
        """A checked copy with `changes` made."""
        if unknown := set(changes) - set(self._fields):
            raise InvalidArgumentError(f"unknown S3 settings {sorted(unknown)}; see {self._fields}")
        new = self._replace(**changes)
        part_size = new.part_size
        if part_size is not None:
            part_size = parse_size(part_size, "part_size")
            if not MIN_PART <= part_size <= MAX_PART:
                raise InvalidArgumentError("part_size must be between 5 MiB and 5 GiB")
        if new.credentials is not None and len(new.credentials) not in (2, 3):
            raise InvalidArgumentError("credentials must be (access key, secret key[, token])")
        endpoint = new.endpoint
        if endpoint:
            endpoint = endpoint if "://" in endpoint else f"https://{endpoint}"
            check_endpoint(endpoint)
        return new._replace(
            endpoint=endpoint,
            part_size=part_size,
            upload_args=dict(new.upload_args or {}),
            ca_file=new.ca_file and os.fspath(new.ca_file),
        )

    def with_environment(self) -> Config:
        """Fill in from the variables that boto3 does not read."""
        get = os.environ.get
        own_endpoint = get("AWS_ENDPOINT_URL_S3") or get("AWS_ENDPOINT_URL")
        found = {
            "endpoint": None if own_endpoint else get("S3_ENDPOINT"),
            "region": get("AWS_REGION"),
            "ca_file": get("S3_CA_FILE"),
        }
        return self.changed({k: v for k, v in found.items() if v and not getattr(self, k)})
