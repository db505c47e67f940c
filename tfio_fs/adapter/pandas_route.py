"""Makes pandas honour fsspec's registry for Parquet URLs.

Unless it has storage_options, pandas gives such a URL to pyarrow's own S3 client.
"""

from __future__ import annotations

import functools
import importlib.util
from typing import Any

import fsspec
from fsspec.utils import stringify_path

from tfio_fs.adapter.queries import Queries
from tfio_fs.logic import uri as uris


@functools.cache
def steer_pandas() -> None:
    if not importlib.util.find_spec("pandas"):
        return
    parquet: Any = importlib.import_module("pandas.io.parquet")
    original = getattr(parquet, "_get_path_or_handle", None)
    if original is None:
        return

    def steered(path: Any, fs: Any, storage_options: Any = None, *args: Any, **kwargs: Any) -> Any:
        if storage_options is None and fs is None and isinstance(url := stringify_path(path), str):
            registered = fsspec.registry.get(uris.split(url)[0], object)
            storage_options = {} if issubclass(registered, Queries) else None
        return original(path, fs, storage_options, *args, **kwargs)

    parquet._get_path_or_handle = steered
