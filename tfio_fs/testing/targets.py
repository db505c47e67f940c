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
from tfio_fs.testing import hooks, layouts, servers


class Limits(NamedTuple):
    """How hard the suite tries. Each is a flag."""

    page_size: int = 1000
    examples: int = 30
    child_timeout: int = 60


class CannotRun(Exception):
    pass


class Request(NamedTuple):
    """One scheme to test."""

    scheme: str
    origin: str
    root: str | None
    limits: Limits

    @property
    def hooks(self) -> hooks.Hooks:
        local = self.origin == "built in" and self.scheme in ("", "file", "local")
        own = hooks.Hooks(deny=_locked if local and os.geteuid() else None)
        return hooks.registered.get(self.scheme, own)


@contextlib.contextmanager
def _locked(path: str) -> Iterator[None]:
    os.chmod(path, 0)
    try:
        yield
    finally:
        os.chmod(path, 0o700)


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
        self.scheme, self.limits, self.hooks = request.scheme, request.limits, request.hooks
        self._endpoint: str | None = None
        self._numbers = itertools.count()
        loaded = self.hooks.load and self.hooks.load(layouts.fixed_tree(self.limits.page_size))
        parent = request.root
        if request.origin != "built in":
            self.fs = default.get_filesystem(f"{self.scheme}://" if self.scheme else "/")
            source = default.recipe(self.scheme).provider
            source = source or functools.partial(_discovered, self.scheme)
        elif self.scheme in ("s3", "s3a", "s3n") and parent is None:
            source = self.fs = self._on_moto(stack)
            parent = f"{self.scheme}://conformance"
        else:
            source = self.fs = _discovered(self.scheme)
        self.provider: Provider = (
            source if isinstance(source, FileSystem) else _Built(self.fs, source)
        )
        self.offers = self.fs.offers()
        if "write" in self.offers:
            self.root = self._new_root(parent or self._default_parent(request), stack)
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

    def new_name(self) -> str:
        return f"{self.root}/{next(self._numbers)}"

    @contextlib.contextmanager
    def environment(self) -> Iterator[None]:
        """On the suite's own server, hide the user's AWS settings for the length of the block."""
        if self._endpoint is None:
            yield
            return
        with mock.patch.dict(os.environ):
            servers.isolate(self._endpoint)
            yield

    def _on_moto(self, stack: contextlib.ExitStack) -> FileSystem:
        from tfio_fs.stores.s3 import S3FileSystem

        if not (find_spec("moto") and find_spec("flask")):
            raise CannotRun("without --root it needs moto[server], from the extra `conformance`")
        port = servers.free_port()
        self._endpoint = f"http://127.0.0.1:{port}"
        with self.environment():
            command = [sys.executable, "-m", "tfio_fs.testing.atomic_moto", str(port)]
            stack.enter_context(servers.running(command, port))
            servers.admin(self._endpoint).create_bucket(Bucket="conformance")
        return S3FileSystem(self._endpoint, credentials=servers.KEYS, region="us-east-1")

    def _default_parent(self, request: Request) -> str:
        if self.fs.buckets or request.origin == "fsspec":
            raise CannotRun(f"say where it may create files, with --root={self.scheme}://...")
        prefix = f"{self.scheme}://" if self.scheme else ""
        on_this_disk = self.fs.store_id("/") == LocalFileSystem().store_id("/")
        return prefix + tempfile.gettempdir() if on_this_disk else prefix

    def _new_root(self, parent: str, stack: contextlib.ExitStack) -> str:
        root = f"{parent.removesuffix('/')}/tfio-conformance-{os.urandom(6).hex()}"
        env = self.new_env()
        with self.environment():
            if "directories" in self.offers:
                env.mkdir(root)
            elif self.fs.implicit_parents:
                env.exists(root)  # an unreachable store fails here, and not in every case
            else:
                raise CannotRun("it writes, but has neither directories nor implicit_parents")
        stack.callback(self._remove, env, root)
        return root

    def _remove(self, env: Env, root: str) -> None:
        with self.environment():
            if "list" not in self.offers:  # each case has removed the names that it used
                if "directories" in self.offers:
                    env.rmdir(root)
                return
            for _ in range(3):  # MinIO lists `a/b` only once the file `a` has gone
                if not env.exists(root):
                    return
                env.rmtree(root)
            raise RuntimeError(f"{root} is still there after rmtree")
