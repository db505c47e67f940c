"""The reference model: what each change does to a tree, and the status that it gives. No I/O."""

from __future__ import annotations

from tfio_fs.errors import Code
from tfio_fs.testing.layouts import Layout, files_only, with_parents


class Model:
    def __init__(self, layout: Layout, implicit_parents: bool) -> None:
        self.files = files_only(layout)
        self.directories = {name[:-1] for name in with_parents(layout) if name.endswith("/")}
        self._implicit = implicit_parents

    def layout(self) -> Layout:
        return self.files | {f"{name}/": b"" for name in self.directories}

    def below(self, name: str) -> list[str]:
        return [n for n in (*self.files, *self.directories) if n.startswith(f"{name}/")]

    def is_below_file(self, name: str) -> bool:
        return any(name.startswith(f"{file}/") for file in self.files)

    def find(self, name: str) -> Code:
        if name in self.files or name in self.directories:
            return Code.OK
        # In a flat store, only the direct parent is looked at.
        parent = name.rpartition("/")[0]
        below_file = parent in self.files if self._implicit else self.is_below_file(name)
        return Code.FAILED_PRECONDITION if below_file else Code.NOT_FOUND

    def find_file(self, name: str) -> Code:
        return Code.FAILED_PRECONDITION if name in self.directories else self.find(name)

    def find_directory(self, name: str) -> Code:
        return Code.FAILED_PRECONDITION if name in self.files else self.find(name)

    def _find_parent(self, name: str) -> Code:
        parent = name.rpartition("/")[0]
        status = self.find_directory(parent) if parent else Code.OK
        return Code.OK if self._implicit and status is Code.NOT_FOUND else status

    def _add_parents(self, name: str) -> None:
        self.directories.update(name[:i] for i, c in enumerate(name) if c == "/")

    # In what follows, OK is false and every failure is true.

    def write(self, name: str, mode: str, data: bytes) -> Code:
        if mode == "xb" and not self.find(name):
            return Code.ALREADY_EXISTS
        status = Code.FAILED_PRECONDITION if name in self.directories else self._find_parent(name)
        if not status:
            self.files[name] = self.files.get(name, b"") + data if mode == "ab" else data
            self._add_parents(name)
        return status

    def mkdir(self, name: str) -> Code:
        if not self.find(name):
            return Code.ALREADY_EXISTS
        return self._find_parent(name) or self.makedirs(name)

    def makedirs(self, name: str) -> Code:
        if name in self.files or self.is_below_file(name):
            return Code.FAILED_PRECONDITION
        self._add_parents(f"{name}/")
        return Code.OK

    def remove(self, name: str) -> Code:
        return self.find_file(name) or self.rmtree(name)

    def rmdir(self, name: str) -> Code:
        if self.below(name):
            return Code.FAILED_PRECONDITION
        return self.find_directory(name) or self.rmtree(name)

    def rmtree(self, name: str) -> Code:
        status = self.find(name)
        for gone in (name, *self.below(name)):
            self.files.pop(gone, None)
            self.directories.discard(gone)
        return status

    def copy(self, source: str, target: str) -> Code:
        return self.find_file(source) or self.write(target, "wb", self.files[source])

    def rename(self, source: str, target: str) -> Code:
        return self.copy(source, target) or (Code.OK if source == target else self.remove(source))
