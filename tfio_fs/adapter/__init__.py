"""Any scheme as an fsspec filesystem.

One class, built up a job at a time: queries.py, contents.py, bulk.py, and for S3 also s3.py.
fsspec looks classes up by protocol, so each scheme of each Env gets a subclass.
"""

from __future__ import annotations

import functools
import os
import re
import sys
import weakref
from collections.abc import Mapping
from typing import Any

import fsspec

from tfio_fs import errors, startup
from tfio_fs.adapter.bulk import Bulk
from tfio_fs.adapter.queries import HINTS
from tfio_fs.env import Env, Recipe, default
from tfio_fs.logic.canonical import digest

__all__ = ["Adapter", "as_fsspec", "register_with_fsspec"]

_S3_SCHEMES = ("s3", "s3a", "s3n")
#: Mixed into `_fs_token`, so that Envs differ, and no secret option can be guessed from it.
_salts: weakref.WeakKeyDictionary[Env, bytes] = weakref.WeakKeyDictionary()


class Adapter(Bulk):
    """One scheme of one Env; `as_fsspec` makes the subclass. Thread-safe."""

    def __init__(self, **storage_options: Any) -> None:
        super().__init__()
        self._configure(storage_options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._env.recipe(self._scheme), self._spellings[0], self.storage_options)

    @functools.cached_property
    def _fs_token(self) -> str:
        """Behind fsspec's hash, and the names of Dask's tasks."""
        options = {k: v for k, v in self.storage_options.items() if k not in HINTS}
        return digest([_salts.setdefault(self._env, os.urandom(16)), self._scheme, options])[:32]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Adapter) and self._fs_token == other._fs_token

    __hash__ = Bulk.__hash__

    def to_dict(self, *, include_password: bool = True) -> Any:
        if self._env is not default:
            raise errors.UnimplementedError("JSON cannot hold an Env; pickle the filesystem")
        found = super().to_dict(include_password=include_password)
        secrets = ("secret", "token", "client_kwargs", "config_kwargs", "s3_additional_kwargs")
        return {k: v for k, v in found.items() if include_password or k not in secrets}

    @functools.cached_property
    def _local(self) -> Adapter:
        return as_fsspec("file", self._env)


def _class_for(scheme: str, env: Env) -> type[Adapter]:
    filesystem = env.get_filesystem(scheme)
    is_local = scheme in ("file", "local")
    rooted = is_local or (not filesystem.buckets and filesystem.translate_name(scheme, "a") == "/a")
    is_s3 = scheme in _S3_SCHEMES and env.get_filesystem("s3") is filesystem
    others = [each for each in _S3_SCHEMES if is_s3 and env.get_filesystem(each) is filesystem]
    spellings = tuple(dict.fromkeys([scheme, *others]))
    bases: tuple[type, ...] = (Adapter,)
    if "tfio_fs.stores.s3" in sys.modules:  # else it is not S3, and botocore need not be imported
        from tfio_fs.adapter.s3 import S3
        from tfio_fs.stores.s3 import S3FileSystem

        if isinstance(filesystem, S3FileSystem):
            bases = (S3, Adapter)
    members = {
        "__module__": __name__,
        "protocol": spellings if others else scheme,
        "root_marker": "/" if rooted else "",
        "_env": env,
        "_scheme": "s3" if is_s3 else scheme,
        "_spellings": spellings,
        "_is_local": is_local,
    }
    cls: Any = type(startup.class_name(scheme), bases, members)
    # fsspec hands out one instance for equal options, so a transaction covers writes by URL.
    # Its own cache would keep one for every set of options for ever.
    cls._cache = weakref.WeakValueDictionary()
    return cls  # type: ignore[no-any-return]


def __getattr__(name: str) -> type[Adapter]:
    """The default Env's classes, by the names that TFIO_FS_FSSPEC and fsspec's JSON give."""
    if not (found := re.fullmatch(r"Adapter\[(.+)\]", name)):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if (scheme := found[1].replace("/", ".")) not in default.schemes():  # it would ask fsspec
        raise errors.InvalidArgumentError(
            f"tfio_fs has no filesystem of its own for {scheme!r}; take it out of TFIO_FS_FSSPEC"
        )
    return globals().setdefault(name, _class_for(scheme, default))  # type: ignore[no-any-return]


def _restore(recipe: Recipe, scheme: str, storage_options: Mapping[str, Any]) -> Adapter:
    return as_fsspec(scheme, recipe.env, **storage_options)


def as_fsspec(scheme: str, env: Env = default, **storage_options: Any) -> Adapter:
    """An fsspec filesystem for one scheme, which reads through the Env's cache."""
    made: Adapter = _class_for(scheme.lower() or "file", env)(**storage_options)
    return made


def register_with_fsspec(*schemes: str, env: Env = default) -> None:
    """Have fsspec, and so pandas, Dask and the rest, use tfio_fs for these schemes' URLs."""
    for scheme in map(str.lower, schemes):
        fsspec.register_implementation(scheme, _class_for(scheme, env), clobber=True)
        startup.steer_pandas([scheme])
