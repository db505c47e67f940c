"""Sends fsspec and pandas to tfio_fs, without importing either before the program does.

The wheel installs startup.pth, which calls `install` as Python starts if TFIO_FS_FSSPEC is set.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from typing import Any

_steered: set[str] = set()


class _AfterImport:
    """Finds one module as usual, and has an action follow its import."""

    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            loader: Any = _Loader(spec.loader, self._action)
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, loader: Any, action: Callable[[Any], None]) -> None:
        self._loader, self._action = loader, action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action(module)


def _when_imported(name: str, action: Callable[[Any], None]) -> None:
    if name in sys.modules:
        action(__import__(name))  # which waits, if another thread is still importing it
    else:
        sys.meta_path.insert(0, _AfterImport(name, action))


def install() -> None:
    """Act on TFIO_FS_FSSPEC."""
    schemes = (
        os.environ.get("TFIO_FS_FSSPEC", "").lower().replace("://", "").replace(",", " ").split()
    )

    def register(fsspec: Any) -> None:
        if strangers := set(schemes) - set(fsspec.available_protocols()):
            _refuse_unless_ours(strangers)
        for scheme in schemes:  # by name, so that tfio_fs is imported at the first such URL
            name = f"tfio_fs.adapter:{class_name(scheme)}"
            fsspec.register_implementation(scheme, name, clobber=True)

    _when_imported("fsspec", register)
    steer_pandas(schemes)


def _refuse_unless_ours(names: set[str]) -> None:
    """No URL would ever have such a scheme, so the program would go on with s3fs unawares."""
    from tfio_fs.errors import InvalidArgumentError
    from tfio_fs.registry import Registry

    if unknown := sorted(names - set(Registry().schemes())):
        raise InvalidArgumentError(f"TFIO_FS_FSSPEC takes schemes, as in 's3,s3a', not {unknown}")


def class_name(scheme: str) -> str:
    """The name of a scheme's adapter class. It has no dot, where fsspec would split it."""
    return f"Adapter[{scheme.replace('.', '/')}]"


def steer_pandas(schemes: Iterable[str]) -> None:
    """Without storage_options, pandas gives a Parquet URL to pyarrow's own client, not to fsspec.

    That client knows neither the endpoint nor the encryption that tfio_fs was given.
    """
    is_first = not _steered
    _steered.update(schemes)
    if is_first and _steered:
        _when_imported("pandas", _wrap_parquet)


def _wrap_parquet(pandas: Any) -> None:
    frame = pandas.DataFrame
    pandas.read_parquet = _with_storage_options(pandas.read_parquet, path_at=0, options_at=3)
    frame.to_parquet = _with_storage_options(frame.to_parquet, path_at=1, options_at=6)


def _with_storage_options(function: Any, path_at: int, options_at: int) -> Callable[..., Any]:
    """The numbers are the positions of `path` and `storage_options` among its parameters."""

    @functools.wraps(function)
    def steered(*args: Any, **kwargs: Any) -> Any:
        path = args[path_at] if len(args) > path_at else kwargs.get("path")
        scheme, is_url, _ = (path if isinstance(path, str) else "").partition("://")
        has_options = len(args) > options_at or kwargs.get("storage_options") is not None
        if is_url and scheme in _steered and not has_options:
            kwargs["storage_options"] = {}
        return function(*args, **kwargs)

    steered.__module__ = "pandas"  # where pickle is to find it
    return steered
