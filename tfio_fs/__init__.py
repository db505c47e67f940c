"""TensorFlow's pluggable filesystem layer, without TensorFlow."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from tfio_fs import errors
from tfio_fs.caches.block_cache import BlockCache
from tfio_fs.caches.blocks import CacheStats
from tfio_fs.env import Env
from tfio_fs.env import default as _default
from tfio_fs.errors import (
    AbortedError,
    AlreadyExistsError,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OpError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
    UnknownError,
)
from tfio_fs.filesystem import Entry, FileStat, FileSystem, MultipartUpload, Options, Reader, Upload
from tfio_fs.objectstore import Download, ObjectStore, Page
from tfio_fs.reading.random_access import RandomAccessFile
from tfio_fs.runtime.fork import lock as fork_safe_lock
from tfio_fs.stores.local import LocalFileSystem
from tfio_fs.stores.memory import MemoryFileSystem
from tfio_fs.trees.syncing import Change

if TYPE_CHECKING:
    import tfio_fs.aio as aio
    import tfio_fs.gfile as gfile
    from tfio_fs.adapter import as_fsspec, register_with_fsspec
    from tfio_fs.stores.fsspec_store import FsspecFileSystem
    from tfio_fs.stores.s3 import S3FileSystem
    from tfio_fs.stores.web import HttpFileSystem

__version__ = "0.1.0"

open = _default.open
open_random_access = _default.open_random_access
open_memory_region = _default.open_memory_region
read_bytes = _default.read_bytes
write_bytes = _default.write_bytes
read_many = _default.read_many
read_slices = _default.read_slices
local_path = _default.local_path
sign = _default.sign
list_versions = _default.list_versions
stat = _default.stat
exists = _default.exists
isdir = _default.isdir
isfile = _default.isfile
getsize = _default.getsize
listdir = _default.listdir
scan = _default.scan
walk = _default.walk
glob = _default.glob
mkdir = _default.mkdir
makedirs = _default.makedirs
remove = _default.remove
remove_many = _default.remove_many
rmdir = _default.rmdir
rmtree = _default.rmtree
rename = _default.rename
copy = _default.copy
copytree = _default.copytree
move = _default.move
transfer = _default.transfer
sync = _default.sync
register_scheme = _default.register_scheme
schemes = _default.schemes
get_filesystem = _default.get_filesystem
translate_name = _default.translate_name
configure = _default.configure
cache_stats = _default.cache_stats
flush_caches = _default.flush_caches

# These import boto3 or fsspec, so they wait until they are asked for.
_LAZY = {
    "S3FileSystem": "stores.s3",
    "HttpFileSystem": "stores.web",
    "FsspecFileSystem": "stores.fsspec_store",
    "as_fsspec": "adapter",
    "register_with_fsspec": "adapter",
    "gfile": "gfile",
    "aio": "aio",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_LAZY[name]}")
    return module if name in ("gfile", "aio") else getattr(module, name)


__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "BlockCache",
    "CacheStats",
    "CancelledError",
    "Change",
    "DataLossError",
    "DeadlineExceededError",
    "Download",
    "Entry",
    "Env",
    "FailedPreconditionError",
    "FileStat",
    "FileSystem",
    "FsspecFileSystem",
    "HttpFileSystem",
    "InternalError",
    "InvalidArgumentError",
    "LocalFileSystem",
    "MemoryFileSystem",
    "MultipartUpload",
    "NotFoundError",
    "ObjectStore",
    "OpError",
    "Options",
    "OutOfRangeError",
    "Page",
    "PermissionDeniedError",
    "RandomAccessFile",
    "Reader",
    "ResourceExhaustedError",
    "S3FileSystem",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "Upload",
    "aio",
    "as_fsspec",
    "cache_stats",
    "configure",
    "copy",
    "copytree",
    "errors",
    "exists",
    "flush_caches",
    "fork_safe_lock",
    "get_filesystem",
    "getsize",
    "gfile",
    "glob",
    "isdir",
    "isfile",
    "list_versions",
    "listdir",
    "local_path",
    "makedirs",
    "mkdir",
    "move",
    "open",
    "open_memory_region",
    "open_random_access",
    "read_bytes",
    "read_many",
    "read_slices",
    "register_scheme",
    "register_with_fsspec",
    "remove",
    "remove_many",
    "rename",
    "rmdir",
    "rmtree",
    "scan",
    "schemes",
    "sign",
    "stat",
    "sync",
    "transfer",
    "translate_name",
    "walk",
    "write_bytes",
]
