"""The settings for reaching a bucket. No message shows a value, since many are secret."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from tfio_fs.errors import InvalidArgumentError
from tfio_fs.logic.canonical import parse_switch
from tfio_fs.logic.sizes import parse_size

MIN_PART, MAX_PART = 5 << 20, 5 << 30

_PREFIX = "TFIO_FS_S3_"
_SWITCHES = ("anonymous", "requester_pays", "verify")
_MAPPINGS = ("upload_args", "botocore_config", "buckets")
#: Three ways of saying who is asking. Giving one withdraws the others.
_NO_IDENTITY = {"profile": None, "credentials": None, "anonymous": False}
#: What is honoured of botocore's Config. botocore sends nothing, so the rest would be dropped.
_BOTOCORE = {
    *("ignore_configured_endpoint_urls", "proxies", "request_checksum_calculation", "retries"),
    *("s3", "use_dualstack_endpoint", "use_fips_endpoint"),
    *("user_agent", "user_agent_appid", "user_agent_extra"),
}
_BOTOCORE_WITHIN = {
    "proxies": {"http", "https"},
    "retries": {"max_attempts", "mode", "total_max_attempts"},
    "s3": {
        *(
            "addressing_style",
            "s3_disable_multiregion_access_points",
            "us_east_1_regional_endpoint",
        ),
        *("use_accelerate_endpoint", "use_arn_region", "use_dualstack_endpoint"),
    },
}


def check_endpoint(endpoint: str) -> None:
    if "@" in urlsplit(endpoint).netloc:
        raise InvalidArgumentError("an endpoint cannot hold keys; pass credentials instead")


def _checked_botocore(given: Mapping[str, Any]) -> dict[str, Any]:
    unknown = given.keys() - _BOTOCORE
    for name, known in _BOTOCORE_WITHIN.items():
        if not isinstance(within := given.get(name) or {}, Mapping):
            raise InvalidArgumentError(f"botocore's setting {name!r} must be a mapping")
        unknown |= {f"{name}.{key}" for key in within if key not in known and within[key]}
    if unknown:
        raise InvalidArgumentError(f"botocore's settings {sorted(unknown)} cannot be honoured")
    return dict(given)


def arguments_from_environment() -> dict[str, Any]:
    """S3FileSystem's arguments, from `TFIO_FS_S3_<ARGUMENT>`."""
    found: dict[str, Any] = {}
    for variable in [name for name in os.environ if name.startswith(_PREFIX)]:
        name, text = variable.removeprefix(_PREFIX).lower(), os.environ[variable]
        if name not in (known := (*Config._fields, "buckets")):  # it may be meant to encrypt
            raise InvalidArgumentError(
                f"{variable} is unknown; after {_PREFIX} comes one of {', '.join(known).upper()}"
            )
        if text and name in _SWITCHES:
            found[name] = parse_switch(text, variable)
        elif text and name in (*_MAPPINGS, "credentials"):
            found[name] = _parse_json(text, variable, list if name == "credentials" else dict)
        elif text:
            found[name] = text
    return found


def _parse_json(text: str, variable: str, kind: type) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, kind):
        raise InvalidArgumentError(
            f"{variable} must be a JSON {'list' if kind is list else 'object'}"
        )
    return value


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
    verify: bool = True
    bucket_owner: str | None = None
    botocore_config: Mapping[str, Any] = {}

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
            credentials=new.credentials and tuple(new.credentials),
            upload_args=dict(new.upload_args or {}),
            botocore_config=_checked_botocore(new.botocore_config or {}),
            ca_file=new.ca_file and os.fspath(new.ca_file),
        )

    def overlaid(self, arguments: Mapping[str, Any]) -> Config:
        """`changed`, but None changes nothing, and a mapping adds to the one that is there."""
        given = {name: value for name, value in arguments.items() if value is not None}
        if any(given.get(name) for name in _NO_IDENTITY):
            given = _NO_IDENTITY | given
        for name in given.keys() & {"upload_args", "botocore_config"}:
            given[name] = {**getattr(self, name), **given[name]}
        return self.changed(given)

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
