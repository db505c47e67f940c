"""Any fsspec filesystem as a store. docs/backends.md says what each kind offers.

fsspec's own calls have no conditions, hide some errors and cache listings. So for the backends
that matter most, fsspec supplies the settings and the connection, and a class here does the rest.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

import fsspec
import fsspec.implementations.local
from fsspec.registry import known_implementations

from tfio_fs import errors
from tfio_fs.filesystem import FileSystem
from tfio_fs.logic import uri
from tfio_fs.stores.fsspec_store.backend import Backend, protocols_of
from tfio_fs.stores.local import LocalFileSystem

#: A protocol, and the module and class here that serve it. Importing one imports its backend.
_STORES = {
    "gs": "gcs.GcsStore",
    "abfs": "azure.AzureStore",
    "sftp": "sftp.SftpStore",
    "ftp": "ftp.FtpStore",
    **dict.fromkeys(("zip", "tar", "libarchive"), "archives.ArchiveStore"),
}


def is_known(scheme: str) -> bool:
    return scheme in fsspec.registry or scheme in fsspec.available_protocols()


class FsspecFileSystem:
    """Gives the FileSystem for an fsspec filesystem, or for a protocol's name with its options."""

    def __new__(cls, fs: Any, **options: Any) -> Any:
        if options and not isinstance(fs, str):
            raise errors.InvalidArgumentError("options go with a protocol's name, not an instance")
        if {"http", "https"} & ({fs} if isinstance(fs, str) else protocols_of(fs)):
            return _web(options if isinstance(fs, str) else fs.storage_options)
        backend = Backend(_class_of(fs), (), options) if isinstance(fs, str) else Backend.of(fs)
        if backend.cls is fsspec.implementations.local.LocalFileSystem:
            return _Local()
        known = (_STORES[name] for name in protocols_of(backend.cls) & _STORES.keys())
        module, name = next(known, "generic.GenericStore").split(".")
        return getattr(import_module(f"{__name__}.{module}"), name)(backend)


def _class_of(protocol: str) -> Any:
    if not is_known(protocol):
        raise errors.UnknownSchemeError(f"fsspec knows no protocol {protocol!r}")
    try:
        cls = fsspec.get_filesystem_class(protocol)
        if cls.__module__.startswith("tfio_fs.") and protocol in known_implementations:
            # Our adapter has taken the backend's place, and would only lead back here.
            module, _, name = known_implementations[protocol]["class"].rpartition(".")
            cls = getattr(import_module(module), name)
    except ImportError as error:
        raise errors.UnimplementedError(f"{protocol}:// needs a package. {error}") from error
    return cls


def _web(options: dict[str, Any]) -> FileSystem:
    """fsspec's HTTP filesystem hides a reply's status and version, so our own stands in."""
    from tfio_fs.stores.web import HttpFileSystem

    if unknown := sorted(options.keys() - {"headers"}):
        raise errors.InvalidArgumentError(f"for HTTP, {unknown} are not taken; see HttpFileSystem")
    return HttpFileSystem(**options)


class _Local(LocalFileSystem):
    """Stands in for fsspec's, which truncates a file in place."""

    def translate_name(self, scheme: str, rest: str) -> str:
        return uri.translate(rest)
