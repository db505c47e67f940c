"""An Env's settings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfio_fs.errors import InvalidArgumentError, redact
from tfio_fs.logic.canonical import parse_switch
from tfio_fs.logic.sizes import parse_size
from tfio_fs.logic.uri import split, to_text


class Settings(NamedTuple):
    block_size: int = 64 << 10
    cache_bytes: int = 256 << 20
    cache_dir: str | None = None
    disk_cache_bytes: int = 10 << 30
    metadata_ttl: float = 0.0
    threads: int = 96
    timeout: float = 60.0
    #: Schemes whose blocks are, or are not, cached, whatever their filesystem prefers.
    cached: Mapping[str, bool] = {}
    #: URIs at and below which a file never changes once it is written.
    immutable: tuple[str, ...] = ()


def _parse(name: str, value: Any, label: str) -> Any:
    if name in ("block_size", "cache_bytes", "disk_cache_bytes"):
        return parse_size(value, label)
    if name == "cache_dir":
        return _folder(os.fsdecode(value), label) if value else None
    try:
        if name == "immutable":
            return _prefixes(value)
        if name == "cached":
            if isinstance(value, str):
                value = dict(pair.split("=") for pair in value.split(","))
            return {k.strip().lower(): parse_switch(v, label) for k, v in value.items()}
        number = int(value) if name == "threads" else float(value or 0)
        if number > 0 or (name == "metadata_ttl" and number == 0):
            return number
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    wanted = {
        "cached": "a mapping such as {'file': True}, or text such as 'file=on,s3=off'",
        "immutable": "a list of URIs with no wildcards, or text with commas between them",
        "threads": "a whole number above 0",
        "metadata_ttl": "a number of seconds",
        "timeout": "a number of seconds above 0",
    }
    raise InvalidArgumentError(f"{label} must be {wanted[name]}, not {value!r}")


def _folder(path: str, label: str) -> str:
    scheme, rest = split(path)
    folder = os.path.abspath(os.path.expanduser(rest))
    if scheme not in ("", "file") or os.path.isfile(folder):
        raise InvalidArgumentError(
            f"{label} must be a folder on this machine, not {redact(path)!r}"
        )
    return folder


def _prefixes(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [each.strip() for each in value.split(",") if each.strip()]
    uris = [to_text(each) for each in ([value] if isinstance(value, os.PathLike) else value or ())]
    for each in uris:
        if not each or "*" in each or re.search(r"^\w+:/[^/]|\{.*\.\..*\}", each):
            raise ValueError  # a wildcard, a range in braces, or a URI that has lost a slash
    return tuple(each if split(each)[0] else os.path.abspath(each) for each in uris)


def parse(given: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := sorted(set(given) - set(Settings._fields)):
        known = ", ".join(Settings._fields)
        raise InvalidArgumentError(f"unknown setting {unknown[0]!r}; the settings are {known}")
    return {name: _parse(name, value, name) for name, value in given.items()}


def from_environment() -> dict[str, Any]:
    variables = {name: f"TFIO_FS_{name.upper()}" for name in Settings._fields}
    return {
        name: _parse(name, os.environ[variable], variable)
        for name, variable in variables.items()
        if os.environ.get(variable)
    }
