"""Values as people give them, in a form that can be compared."""

from __future__ import annotations

from collections.abc import Mapping

from tfio_fs.errors import InvalidArgumentError

_SWITCHES = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}


def parse_switch(value: object, label: str) -> bool:
    if (found := _SWITCHES.get(str(value).strip().lower())) is None:
        raise InvalidArgumentError(f"{label} must be true or false")
    return found


def digest(value: object) -> str:
    """The same for equal settings, in whatever order their mappings are. It shows no secret."""
    import hashlib  # slow to import

    return hashlib.sha256(repr(_ordered(value)).encode()).hexdigest()


def _ordered(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _ordered(value[key]) for key in sorted(value, key=str)}
    return [_ordered(item) for item in value] if isinstance(value, tuple | list) else value
