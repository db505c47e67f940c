"""What a case works with: a directory of its own, an Env, and the plugin itself."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from tfio_fs.errors import Code
from tfio_fs.filesystem import FileStat, FileSystem, MultipartUpload
from tfio_fs.testing import layouts
from tfio_fs.testing.checks import Either, NotOffered, Violation, do, expect
from tfio_fs.testing.layouts import KEEP, Layout
from tfio_fs.testing.targets import Target

#: Above this, `write_bytes` uses `open_upload`.
_STREAMED = 4 << 20


class _Altered:
    """A filesystem as the core sees it, with some attributes replaced."""

    def __init__(self, fs: FileSystem, **replaced: object) -> None:
        self._fs = fs
        vars(self).update(replaced)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # the registry takes only a FileSystem
        return FileSystem

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fs, name)


class Site:
    """Call `given` first. Names are relative to the directory that it prepares."""

    root: str

    def __init__(self, target: Target) -> None:
        self.target, self.scheme, self.limits = target, target.scheme, target.limits
        self.fs, self.offers, self.env = target.fs, target.offers, target.new_env()
        self._used: set[str] = set()
        self._has_large_files = False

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

    def alter(self, **replaced: object) -> None:
        """Go on with a new Env, which finds these in place of the plugin's own attributes."""
        self.env = self.target.new_env(cast(FileSystem, _Altered(self.fs, **replaced)))

    # What is on offer

    def needs(self, *names: str) -> None:
        """End the case as not offered if one is missing, once its calls are seen to say so."""
        missing = [name for name in names if name not in self.offers]
        if not missing:
            return
        self.given(layouts.FILE)
        env, old, new = self.env, self.uri("F"), self.uri("x")
        calls: dict[str, list[tuple[Any, ...]]] = {
            "list": [(env.listdir, self.root), (env.glob, self.uri("*")), (self.scan, self.root)],
            "write": [(self.write, new, "wb", b"x"), (env.remove, old), (env.rename, old, new)],
            "append": [(self.write, old, "ab", b"x")],
            "directories": [(env.mkdir, new), (env.rmdir, self.root)],
        }
        with _under_rule("What is not offered is UNIMPLEMENTED, and files still read as before."):
            for call in (call for name in missing for call in calls.get(name, ())):
                expect(Code.UNIMPLEMENTED, *call)
            expect(b"asdf", env.read_bytes, old)
        raise NotOffered(", ".join(missing))

    def optional(
        self, feature: str, expected: object, call: Callable[..., Any], *args: object, **named: Any
    ) -> Any:
        """`expect`, for a call that the store may decline, which ends the case as not offered."""
        before = do(self.contents, self.root)
        outcome = expect(Either(expected, Code.UNIMPLEMENTED), call, *args, **named)
        if isinstance(outcome, NotImplementedError):
            with _under_rule("A call that is UNIMPLEMENTED changes nothing."):
                expect(before, self.contents, self.root)
            raise NotOffered(feature)
        return outcome

    def hook(self, name: str) -> Any:
        if name not in self.target.hooks:
            raise NotOffered(f"the {name} hook")
        return self.target.hooks[name]

    # Large files

    def multipart_upload(self, name: str) -> MultipartUpload | None:
        """What the plugin itself starts for mode w, if that takes parts. The caller ends it."""
        if "open_upload" not in self.offers:
            return None
        call = (self.fs.open_upload, self.path(name), "w", None, None)
        upload = expect(Either(Code.OK, Code.UNIMPLEMENTED), *call)
        if isinstance(upload, MultipartUpload) and do(upload.part_size, 0) < sys.maxsize:
            return upload
        if not isinstance(upload, Exception):
            do(upload.abort)
        return None

    def size_of_parts(self, count: int, extra: int = 1001) -> int:
        """The bytes that fill so many of the plugin's parts, and `extra` more."""
        if upload := self.multipart_upload("x"):
            size = sum(do(upload.part_size, index) for index in range(count))
            do(upload.abort)
        else:
            size = count * (self.limits.part_size or 1 << 20)
        return self.fitting(size + extra)

    def fitting(self, size: int) -> int:
        """The size, if the store can hold such a file."""
        if size > self.limits.largest_file:
            raise NotOffered(f"a file of {size} bytes")
        self._has_large_files = True
        return size

    def payload(self, size: str, seed: int = 0) -> bytes:
        """Bytes that are written in one call if `size` is "small", and in parts if "large"."""
        if size == "small":
            return layouts.noise(1000, seed)
        if "open_upload" not in self.offers and not self.limits.part_size:
            raise NotOffered("open_upload")
        return layouts.large_noise(self.fitting(max(self.size_of_parts(1), _STREAMED + 1)), seed)

    # Preparing

    def given(self, layout: Layout | str, versioned: bool = False) -> Layout:
        """Move to a new directory that holds `layout`: on a read-only store, to the loaded one."""
        layout = layouts.parse(layout) if isinstance(layout, str) else layout
        if "write" not in self.offers:
            fixed = layouts.fixed(self.limits.page_size)
            self.root = f"{self.target.root}/{list(fixed)[list(fixed.values()).index(layout)]}"
            return layout
        self.root = self.target.new_name(versioned)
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
        """A store that lists is cleaned when the run ends, but for large files."""
        if "write" in self.offers and "list" not in self.offers:
            for uri in sorted(self._used, reverse=True) * 2:  # a file may hide names below it
                for delete in (self.env.remove, self.env.rmdir):
                    with contextlib.suppress(OSError):
                        delete(uri)
        elif self._has_large_files:
            with contextlib.suppress(OSError):
                self.env.rmtree(self.root)

    # Calls that take several steps

    def write(self, uri: str, mode: str, data: bytes | str, **options: Any) -> None:
        with self.env.open(uri, mode, **options) as file:
            file.write(data)

    def read(self, uri: str, offset: int, n: int) -> bytes:
        with self.env.open_random_access(uri) as file:
            return file.read(offset, n)

    def scan(self, uri: str, **options: Any) -> list[tuple[str, str]]:
        return sorted((found, kind(stat)) for found, stat in self.env.scan(uri, **options))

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
                name = known.removeprefix(f"{uri}/")
                yield f"{name}/" if self.env.isdir(known) else name


@contextlib.contextmanager
def _under_rule(rule: str) -> Iterator[None]:
    try:
        yield
    except Violation as violation:
        violation.rule = rule
        raise


def kind(stat: FileStat) -> str:
    """What a case compares of a stat."""
    return "a directory" if stat.is_directory else f"a file of {stat.size} bytes"
