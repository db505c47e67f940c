"""Sizes as people write them."""

from __future__ import annotations

import re

from tfio_fs.errors import InvalidArgumentError

KIB, MIB = 1 << 10, 1 << 20


def parse_size(value: int | float | str, name: str) -> int:
    """Bytes, from a number or text such as `1GiB`, `1.5 G` (both binary) or `500MB` (decimal)."""
    pattern = r"(\d[\d_]*(?:\.\d+)?(?:e\+?\d{1,2})?) *(?:([kmgt])(i?))?(b?)"
    found = re.fullmatch(pattern, str(value).strip().lower())
    if not found:
        raise InvalidArgumentError(f"{name} must be a size such as 4096 or '1GiB', not {value!r}")
    number, unit, binary, suffix = found.groups()
    base = 1000 if suffix and not binary else 1024
    return int(float(number.replace("_", "")) * base ** " kmgt".index(unit or " "))
