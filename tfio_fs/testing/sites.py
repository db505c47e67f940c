"""What a case works with: a directory of its own, an Env, and the plugin itself."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from tfio_fs.errors import Code
from tfio_fs.filesystem import FileStat, FileSystem
from tfio_fs.testing import layouts
from tfio_fs.testing.checks import NotOffered, Violation, do, expect
from tfio_fs.testing.layouts import KEEP, Layout
from tfio_fs.testing.targets import Target


class _Without:
    """A filesystem with one fast path hidden from the core."""

    def __init__(self, fs: FileSystem, hidden: str) -> None:
        self._fs, self._hidden = fs, hidden

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # the registry takes only a FileSystem
        return FileSystem

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fs, name)

    def offers(self) -> frozenset[str]:
        return self._fs.offers() - {self._hidden}


class Site:
    """Call `given` first. Names are relative to the directory that it prepares."""

    root: str

    def __init__(self, target: Target) -> None:
        self.target, self.scheme, self.limits = target, target.scheme, target.limits
        self.fs, self.offers, self.env = target.fs, target.offers, target.new_env()
        self._used: set[str] = set()

    def uri(self, name: str = "") -> str:
        uri = f"{self.root}/{name}".removesuffix("/")
        self._used.add(uri)
        return uri

    def path(self, name: str = "") -> str:
        """What the plugin calls it."""
        return self.env.translate_name(self.uri(name))

    def cache(self, on: bool, **settings: Any) -> None:
        """Go on with a new Env, whose block cache is on or off for this scheme."""
        self.env = self.target.new_env(cached={self.scheme: on}, **settings)

    def without(self, fast_path: str) -> Site:
        """Another Site, where the core has to use its fallback."""
        other = Site(self.target)
        other.env = self.target.new_env(cast(FileSystem, _Without(self.fs, fast_path)))
        other._used = self._used
        return other

    # Preparing

    def needs(self, *names: str) -> None:
        """End the case as not offered if one is missing, once its calls are seen to say so."""
        missing = [name for name in names if name not in self.offers]
        if not missing:
            return
        self.given(layouts.FILE)
        env, old, new = self.env, self.uri("F"), self.uri("x")
        calls: dict[str, list[tuple[Any, ...]]] = {
            "list": [(env.listdir, self.root), (env.glob, self.uri("*"))],
            "write": [(self.write, new, "wb", b"x"), (env.remove, old), (env.rename, old, new)],
            "append": [(self.write, old, "ab", b"x")],
            "directories": [(env.mkdir, new), (env.rmdir, self.root)],
        }
        try:
            for call in (call for name in missing for call in calls.get(name, ())):
                expect(Code.UNIMPLEMENTED, *call)
            expect(b"asdf", env.read_bytes, old)
        except Violation as violation:
            violation.rule = "What is not offered is UNIMPLEMENTED, and files still read as before."
            raise
        raise NotOffered(", ".join(missing))

    def given(self, layout: Layout | str) -> Layout:
        """Move to a new directory that holds `layout`: on a read-only store, to the loaded one."""
        layout = layouts.parse(layout) if isinstance(layout, str) else layout
        if "write" not in self.offers:
            fixed = layouts.fixed(self.limits.page_size)
            self.root = f"{self.target.root}/{list(fixed)[list(fixed.values()).index(layout)]}"
            return layout
        self.root = self.target.new_name()
        if "directories" in self.offers:
            files = layouts.files_only(layout)
            for name in ("", *layouts.with_parents(layout)):
                if name not in files:
                    do(self.fs.make_dir, self.path(name))
        else:
            files = layouts.padded(layout)
        # In turn if there are few, so that a fault with threads does not fail every case.
        with ThreadPoolExecutor(4) as pool:
            each = pool.map if len(files) > 100 and self.fs.remote else map
            list(each(lambda name: do(self.fs.write, self.path(name), files[name], False), files))
        return layout

    def clean_up(self) -> None:
        """A store that lists is cleaned when the run ends. Any other, by the names used."""
        if "write" in self.offers and "list" not in self.offers:
            for uri in sorted(self._used, reverse=True) * 2:  # a file may hide names below it
                for delete in (self.env.remove, self.env.rmdir):
                    with contextlib.suppress(OSError):
                        delete(uri)

    # Calls that take several steps

    def write(self, uri: str, mode: str, data: bytes) -> None:
        with self.env.open(uri, mode) as file:
            file.write(data)

    def read(self, uri: str, offset: int, n: int) -> bytes:
        with self.env.open_random_access(uri) as file:
            return file.read(offset, n)

    def walk(self, uri: str) -> list[str]:
        """All that is below, by sorted relative path. Directories have a final slash."""
        found = []
        for top, directories, files in self.env.walk(uri):
            names = [*(f"{name}/" for name in directories), *files]
            found += [f"{top}/{name}".removeprefix(f"{uri}/") for name in names]
        return sorted(found)

    # Looking

    def contents(self, uri: str) -> Layout:
        if "list" not in self.offers:
            names = self._probe(uri)
        elif "directories" in self.offers or self.env.exists(uri):
            names = self.walk(uri)
        else:
            names = []
        found = {n: b"" if n.endswith("/") else self.env.read_bytes(f"{uri}/{n}") for n in names}
        return self._comparable(found)

    def holds(self, layout: Layout | str) -> None:
        """The directory holds exactly this."""
        layout = layouts.parse(layout) if isinstance(layout, str) else layout
        layout = layouts.with_parents(layout)
        self._used.update(map(self.uri, layout))
        expect(self._comparable(layout), self.contents, self.root)

    def _comparable(self, layout: Layout) -> Layout:
        if "directories" in self.offers and "write" in self.offers:
            return layout
        return {n: data for n, data in layouts.files_only(layout).items() if not n.endswith(KEEP)}

    def _probe(self, uri: str) -> Iterable[str]:
        for known in sorted(self._used):
            if known.startswith(f"{uri}/") and self.env.exists(known):
                yield known.removeprefix(f"{uri}/") + "/" * self.env.isdir(known)


def kind(stat: FileStat) -> str:
    """What a case compares of a stat."""
    return "a directory" if stat.is_directory else f"a file of {stat.size} bytes"
