"""Any scheme as an fsspec filesystem.

One class, built up a job at a time: queries.py, then contents.py, then bulk.py.
"""

from __future__ import annotations

from typing import Any

import fsspec
from fsspec.utils import tokenize

from tfio_fs import errors
from tfio_fs.adapter.bulk import Bulk
from tfio_fs.adapter.pandas_route import steer_pandas
from tfio_fs.env import Env, Recipe, default

__all__ = ["Adapter", "as_fsspec", "register_with_fsspec"]


class Adapter(Bulk):
    """One scheme of one Env; `as_fsspec` makes the subclass. Thread-safe."""

    cachable = False

    def __init__(self, **options: Any) -> None:
        ignored = {"asynchronous", "auto_mkdir", "use_listings_cache", "skip_instance_cache"}
        if unknown := sorted(set(options) - ignored):  # ignoring `endpoint_url` would be dangerous
            raise errors.InvalidArgumentError(
                f"storage_options {unknown} are not taken here; register a configured filesystem"
            )
        super().__init__()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.env.recipe(self.protocol), self.protocol)

    @property
    def _fs_token(self) -> str:
        """Behind fsspec's hash, and the names of Dask's tasks."""
        return str(tokenize(self.protocol, id(self.env)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Adapter) and self._fs_token == other._fs_token

    __hash__ = Bulk.__hash__

    def _local(self) -> Adapter:
        return as_fsspec("file", self.env)


def _class_for(scheme: str, env: Env) -> type[Adapter]:
    filesystem = env.get_filesystem(scheme)
    is_local = scheme in ("file", "local")
    rooted = is_local or (not filesystem.buckets and filesystem.translate_name(scheme, "a") == "/a")
    members = {"protocol": scheme, "env": env, "_is_local": is_local, "root_marker": "/" * rooted}
    return type(f"Adapter[{scheme}]", (Adapter,), members)


def _restore(recipe: Recipe, scheme: str) -> Adapter:
    return as_fsspec(scheme, recipe.env)


def as_fsspec(scheme: str, env: Env = default) -> Adapter:
    """An fsspec filesystem for one scheme, which reads through the Env's cache."""
    made: Adapter = _class_for(scheme.lower() or "file", env)()
    return made


def register_with_fsspec(*schemes: str, env: Env = default) -> None:
    """Have fsspec, and so pandas, Dask and the rest, use tfio_fs for these schemes' URLs."""
    for scheme in map(str.lower, schemes):
        fsspec.register_implementation(scheme, _class_for(scheme, env), clobber=True)
    steer_pandas()
