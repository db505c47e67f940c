"""An fsspec filesystem's life: made when needed, shared by threads, and made again after a fork."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import io
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from fsspec import AbstractFileSystem

from tfio_fs import errors
from tfio_fs.runtime import fork
from tfio_fs.stores.fsspec_store.failures import as_status

#: One for each instance, so that all who wrap it take turns.
_by_instance: weakref.WeakValueDictionary[int, Backend] = weakref.WeakValueDictionary()


def protocols_of(fs: Any) -> set[str]:
    return {fs.protocol} if isinstance(fs.protocol, str) else set(fs.protocol)


def layers(fs: Any) -> list[Any]:
    """The filesystem and those that it wraps, as `dir` and the caches do. The innermost is last."""
    inner = vars(fs).get("fs", vars(fs).get("sync_fs"))
    return [fs, *layers(inner)] if isinstance(inner, AbstractFileSystem) else [fs]


class Backend:
    """Thread-safe."""

    def __init__(self, cls: Any, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        self.cls, self._args, self.options = cls, args, options
        self._given = self._fs = None
        self._lock, self._busy, self._forked = threading.RLock(), False, False
        fork.repair(self)

    @classmethod
    def of(cls, fs: Any) -> Backend:
        """For an instance that the user has made."""
        made = cls(type(fs), fs.storage_args, fs.storage_options)
        made._given = made._fs = fs
        return _by_instance.setdefault(id(fs), made)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._given is None:
            return Backend, (self.cls, self._args, self.options)
        return Backend.of, (self._given,)

    @property
    def is_configured(self) -> bool:
        """Whether it is known which server it is for."""
        return self._given is not None or not {"host", "org"}.isdisjoint(self.options)

    def another(self, url: str | None = None) -> Backend:
        """With an instance of its own, and the options that `fsspec.open` would read from `url`."""
        in_url = self.cls._get_kwargs_from_urls(url) if url else {}
        return Backend(self.cls, self._args, self.options | in_url)

    def identity(self) -> str:
        return hashlib.sha256(repr((self.cls, self._args, self.options)).encode()).hexdigest()

    @property
    def fs(self) -> Any:
        if (fs := self._fs) is None:
            with self._lock:
                if (fs := self._fs) is None:
                    fs = self._fs = self._make()
        return fs

    def _make(self) -> Any:
        with as_status(connecting=True):
            return _anew(self.cls, self._args, self.options, self._forked)

    @contextlib.contextmanager
    def turn(self) -> Iterator[Any]:
        """The filesystem, for one thread at a time: an archive or a connection has one cursor."""
        with self._lock:
            if self._busy:  # a finalizer or a signal handler has come between
                yield self._make()
                return
            try:
                self._busy = True
                yield self.fs
            finally:
                self._busy = False

    def drop(self, fs: Any) -> None:
        """Its connection is broken or out of step, so the next call makes a new one."""
        if self._fs is fs:
            self._fs = None

    def holds(self, fs: Any) -> bool:
        return self._fs is fs

    def after_fork(self) -> None:
        self._lock, self._busy, self._forked = threading.RLock(), False, True
        if self._fs is not None and not _is_in_memory(self._fs):
            for layer in layers(self._fs):
                disown(layer)
            self._fs = None


def _is_in_memory(fs: Any) -> bool:
    given = (*fs.storage_args, *fs.storage_options.values())
    return "memory" in protocols_of(layers(fs)[-1]) or any(type(v) is io.BytesIO for v in given)


def _anew(cls: Any, args: tuple[Any, ...], options: dict[str, Any], forked: bool) -> Any:
    def own(value: Any) -> Any:
        if forked and isinstance(value, AbstractFileSystem):
            return _anew(type(value), value.storage_args, value.storage_options, forked)
        if forked and isinstance(value, io.IOBase):
            raise errors.FailedPreconditionError(
                "an open file shares its position with a forked child; give the backend its name"
            )
        return value

    named = {k: own(v) for k, v in options.items() if k not in ("asynchronous", "loop")}
    fs = cls(*map(own, args), **named | {"skip_instance_cache": True})
    if fs.async_impl:  # one thread could refill the cache just after another has cleared it
        fs.dircache.use_listings_cache = False
    return fs


def disown(inherited: Any) -> None:
    """In a child, keep a parent's object from ever being finalized, even at exit.

    It would say goodbye on the parent's connection, or wait for a thread that stayed there.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
    for reference in weakref.getweakrefs(inherited):
        if isinstance(reference.__callback__, weakref.finalize):
            reference.__callback__.detach()
