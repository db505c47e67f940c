"""Checking a content type and metadata, by the rules of the strictest store: an HTTP header's."""

from __future__ import annotations

import re
from collections.abc import Mapping

from tfio_fs.errors import InvalidArgumentError

#: The name, in an object's metadata, of the token by which a writer knows its own write.
TOKEN = "tfio-write-id"


def checked_value(value: str, label: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{label} must be str, not {type(value).__name__}")
    if not (value.isascii() and value.isprintable() and value == value.strip()):
        raise InvalidArgumentError(
            f"{label} must be one line of ASCII with no space at either end, not {value!r}; "
            "urllib.parse.quote makes any text so"
        )
    return value


def checked_metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    """With its names in lower case, as stores return them."""
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a mapping, not {type(metadata).__name__}")
    checked: dict[str, str] = {}
    for name, value in metadata.items():
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_.-]+", name)):
            raise InvalidArgumentError(f"a metadata name has letters, digits or _.-, not {name!r}")
        if name.lower() in checked or name.lower() == TOKEN:
            raise InvalidArgumentError(f"the metadata name {name.lower()!r} is taken")
        checked[name.lower()] = checked_value(value, f"the metadata value of {name!r}")
    return checked
