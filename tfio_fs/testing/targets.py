"""Getting a scheme ready for a run: its filesystem, its server, and a new directory to work in."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple
from unittest import mock

from tfio_fs.env import Env, default
from tfio_fs.filesystem import FileSystem, Provider
from tfio_fs.stores.local import LocalFileSystem
from tfio_fs.testing import atomic_moto, hooks, layouts, servers

_MOTO_SCHEMES = ("s3", "s3a", "s3n")


class Limits(NamedTuple):
    """What the store is like, and how hard the suite tries. Each is a flag."""

    page_size: int = 1000
    examples: int = 30
    child_timeout: int = 60
    #: Where the suite cannot ask a MultipartUpload.
    part_size: int | None = None
    largest_file: int = sys.maxsize


#: The suite's own S3 server is slow, and its pages are as short as it is told to make them.
_ON_MOTO = Limits(page_size=10, examples=6)


class CannotRun(Exception):
    pass


class Request(NamedTuple):
    """One scheme to test."""

    scheme: str
    origin: str
    root: str | None
    #: The fields of Limits that a flag has set.
    limits: dict[str, int]

    def is_alias_of(self, other: Request) -> bool:
        """Whether both reach one built-in filesystem, in the same place."""
        same = default.recipe(self.scheme).provider is default.recipe(other.scheme).provider
        built_in = self.origin == other.origin == "built in"
        return same and built_in and self.root is other.root is None


@contextlib.contextmanager
def _locked(path: str) -> Iterator[None]:
    os.chmod(path, 0)
    try:
        yield
    finally:
        os.chmod(path, 0o700)


def _sparse(path: str, offset: int, data: bytes) -> None:
    with open(path, "wb") as file:
        file.seek(offset)
        file.write(data)


class _Built:
    """Gives the one instance that a factory made, and pickles as the factory."""

    def __init__(self, fs: FileSystem, factory: Callable[[], FileSystem]) -> None:
        self._fs, self._factory = fs, factory

    def __call__(self) -> FileSystem:
        return self._fs

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (self._factory,)


def _discovered(scheme: str) -> FileSystem:
    return Env().get_filesystem(f"{scheme}://" if scheme else "/")


class Target:
    """A scheme that is ready. Whatever it starts or creates ends with `stack`."""

    def __init__(self, request: Request, stack: contextlib.ExitStack) -> None:
        self.scheme, built_in = request.scheme, request.origin == "built in"
        on_moto = built_in and self.scheme in _MOTO_SCHEMES and request.root is None
        self.moto = atomic_moto.Server() if on_moto else None
        self.limits = (_ON_MOTO if on_moto else Limits())._replace(**request.limits)
        given: dict[str, Any] = dict(hooks.registered.get(self.scheme, {}))
        self.hooks = {name: hook for name, hook in given.items() if hook}
        self._numbers = itertools.count()
        load = self.hooks.get("load")
        loaded = load and load(layouts.fixed_tree(self.limits.page_size))
        if not built_in:
            self.fs = default.get_filesystem(f"{self.scheme}://" if self.scheme else "/")
            source = default.recipe(self.scheme).provider
            source = source or functools.partial(_discovered, self.scheme)
        elif self.moto:
            source = self.fs = self._start(self.moto, stack)
        else:
            source = self.fs = _discovered(self.scheme)
        if built_in:
            self.hooks = {**self._own_hooks(), **self.hooks}
        self.provider: Provider = (
            source if isinstance(source, FileSystem) else _Built(self.fs, source)
        )
        self.offers = self.fs.offers()
        if self.moto:
            self.root = f"{self.scheme}://"
        elif "write" in self.offers:
            self.root = self._new_root(request.root or self._default_parent(request), stack)
        elif loaded:
            self.root = loaded.removesuffix("/")
        else:
            raise CannotRun(
                "it is read-only, so the suite's files have to be loaded for it: in a --plugin "
                f"module, call tfio_fs.testing.register_hooks({self.scheme!r}, load=...)"
            )

    def new_env(self, provider: Provider | None = None, **settings: Any) -> Env:
        env = Env(**settings)
        env.register_scheme(self.scheme, provider or self.provider, replace=True)
        return env

    def new_name(self, versioned: bool = False) -> str:
        """`versioned` asks for a place that keeps old versions, where that is up to the suite."""
        if self.moto:
            return f"{self.root}{self.moto.new_bucket(versioned)}/case"
        return f"{self.root}/{next(self._numbers)}"

    @contextlib.contextmanager
    def environment(self) -> Iterator[None]:
        """On the suite's own server, hide the user's AWS settings for the length of the block."""
        if self.moto is None:
            yield
            return
        with mock.patch.dict(os.environ):
            servers.isolate(self.moto.endpoint)
            yield

    def _start(self, server: atomic_moto.Server, stack: contextlib.ExitStack) -> FileSystem:
        from tfio_fs.stores.s3 import S3FileSystem

        if not (find_spec("moto") and find_spec("flask")):
            raise CannotRun("without --root it needs moto[server], from the extra `conformance`")
        with self.environment():
            stack.enter_context(server.running(self.limits.page_size))
        return S3FileSystem(  # with the smallest parts that S3 allows
            server.endpoint, credentials=servers.KEYS, region="us-east-1", part_size=5 << 20
        )

    def _own_hooks(self) -> dict[str, Any]:
        if self.moto:
            return {"outage": self.moto.outage, "leftovers": self.moto.leftovers}
        if isinstance(self.fs, LocalFileSystem):  # nothing is denied to root
            return {"sparse": _sparse, "deny": _locked} if os.geteuid() else {"sparse": _sparse}
        return {}

    def _default_parent(self, request: Request) -> str:
        if self.fs.buckets or request.origin == "fsspec":
            raise CannotRun(f"say where it may create files, with --root={self.scheme}://...")
        prefix = f"{self.scheme}://" if self.scheme else ""
        on_this_disk = self.fs.store_id("/") == LocalFileSystem().store_id("/")
        return prefix + tempfile.gettempdir() if on_this_disk else prefix

    def _new_root(self, parent: str, stack: contextlib.ExitStack) -> str:
        root = f"{parent.removesuffix('/')}/tfio-conformance-{os.urandom(6).hex()}"
        env = self.new_env()
        if "directories" in self.offers:
            env.mkdir(root)
        elif self.fs.implicit_parents:
            env.exists(root)  # an unreachable store fails here, and not in every case
        else:
            raise CannotRun("it writes, but has neither directories nor implicit_parents")
        stack.callback(self._remove, env, root)
        return root

    def _remove(self, env: Env, root: str) -> None:
        if "list" not in self.offers:  # each case has removed the names that it used
            if "directories" in self.offers:
                env.rmdir(root)
            return
        for _ in range(3):  # MinIO lists `a/b` only once the file `a` has gone
            if not env.exists(root):
                return
            env.rmtree(root)
        raise RuntimeError(f"{root} is still there after rmtree")
