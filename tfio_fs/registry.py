"""Which filesystem serves which scheme."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from tfio_fs import errors
from tfio_fs.filesystem import FileSystem, Provider
from tfio_fs.logic import uri
from tfio_fs.runtime import fork
from tfio_fs.stores.local import LocalFileSystem
from tfio_fs.stores.memory import MemoryFileSystem

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "tfio_fs.schemes"

# Factories import modules, and a child forked halfway through an import could never finish it.
_building = fork.lock()


def _s3() -> FileSystem:
    from tfio_fs.stores.s3 import S3FileSystem

    return S3FileSystem()


def _web() -> FileSystem:
    from tfio_fs.stores.web import HttpFileSystem

    return HttpFileSystem()


#: These serve until something else is registered, which needs no `replace`.
_DEFAULTS: dict[str, Provider] = {"http": _web, "https": _web}
_ALIASES = {"s3a": "s3", "s3n": "s3"}


@functools.cache
def _entry_points() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {point.name.lower(): point for point in entry_points(group=ENTRY_POINT_GROUP)}


class Registry:
    """Thread-safe. A factory is called once, when its scheme is first used."""

    def __init__(self) -> None:
        local, memory = LocalFileSystem(), MemoryFileSystem()
        self.providers: dict[str, Provider] = {
            **dict.fromkeys(("", "file", "local"), local),
            **dict.fromkeys(("memory", "ram"), memory),
            "s3": _s3,
        }
        self._origins = dict.fromkeys(self.providers, "built in")
        self._built: dict[str, FileSystem] = {}

    def copy(self) -> Registry:
        other = Registry()
        with _building:
            other.providers, other._origins = dict(self.providers), dict(self._origins)
            other._built = dict(self._built)
        return other

    def register(self, scheme: str, provider: Provider, replace: bool) -> None:
        if scheme != "" and not (isinstance(scheme, str) and uri.is_scheme(scheme)):
            raise errors.InvalidArgumentError(
                f"{scheme!r} is no scheme: use a letter, then one or more letters, digits or +-._"
            )
        if not isinstance(provider, FileSystem) and not callable(provider):
            raise TypeError(f"expected a FileSystem or a function that makes one, not {provider!r}")
        scheme = scheme.lower()
        with _building:
            if not replace and (scheme in self.providers or scheme in _entry_points()):
                raise errors.AlreadyExistsError(f"scheme {scheme!r} is taken; pass replace=True")
            self.providers[scheme], self._origins[scheme] = provider, "registered"
            self._built.pop(scheme, None)

    def schemes(self) -> list[str]:
        return sorted({*self.providers, *_entry_points(), *_DEFAULTS, *_ALIASES})

    def main_name(self, scheme: str) -> str:
        """`s3a://` is whatever `s3://` is, unless it has a filesystem of its own."""
        if scheme not in _ALIASES or scheme in self.providers or scheme in _entry_points():
            return scheme
        return _ALIASES[scheme]

    def is_alias(self, name: str, scheme: str) -> bool:
        """Whether `name` is served by the same filesystem as `scheme`."""
        name = self.main_name(name)
        return name == scheme or self.providers.get(name) is self.get(scheme)

    def knows(self, scheme: str) -> bool:
        from tfio_fs.stores.fsspec_store import is_known

        return scheme in self.schemes() or is_known(scheme)

    def origin(self, scheme: str) -> str:
        if scheme in self._origins:
            return self._origins[scheme]
        if point := _entry_points().get(scheme):
            return f"package {point.dist.name if point.dist else point.module}"
        return "built in" if scheme in _DEFAULTS or scheme in _ALIASES else "fsspec"

    def get(self, scheme: str) -> FileSystem:
        scheme = self.main_name(scheme)
        with _building:
            if scheme not in self._built:
                provider = self.providers.get(scheme) or self._discover(scheme)
                made = provider if isinstance(provider, FileSystem) else provider()
                if not isinstance(made, FileSystem):
                    raise TypeError(f"the factory for {scheme!r} gave {made!r}, not a FileSystem")
                self._built[scheme] = made
            return self._built[scheme]

    def _discover(self, scheme: str) -> Provider:
        if point := _entry_points().get(scheme):
            try:
                provider: Provider = point.load()
            except Exception as error:
                errors.raise_interruption(error)
                raise errors.FailedPreconditionError(
                    f"the plugin for {scheme!r} ({point.value}) cannot be loaded: {error!r}"
                ) from error
            return provider
        if scheme in _DEFAULTS:
            return _DEFAULTS[scheme]
        from tfio_fs.stores.fsspec_store import FsspecFileSystem, is_known

        if is_known(scheme):
            return functools.partial(FsspecFileSystem, scheme)
        known = ", ".join(filter(None, self.schemes()))
        raise errors.UnknownSchemeError(
            f"unknown scheme {scheme!r}; known are {known}, and those of fsspec"
        )
