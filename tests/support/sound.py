"""Correct filesystems of every shape, for `--plugin=support.sound`; the bases of the mutants."""

import contextlib
import math
import mmap
import posixpath

import tfio_fs
from tfio_fs import Entry, FileStat, FileSystem, MemoryFileSystem, MultipartUpload
from tfio_fs.testing import register_hooks


class Link:
    """Each call of one of the server's methods is a request, and only so many more are served."""

    def __init__(self, server):
        self.server, self.left = server, math.inf

    def __getattr__(self, method):
        if method.startswith("_"):  # as pickle asks
            raise AttributeError(method)
        self.left -= 1
        if self.left < 0:
            raise ConnectionResetError
        return getattr(self.server, method)


class ReadOnly(FileSystem):
    def __init__(self):
        self.store, self.denied = Link(MemoryFileSystem()), []

    def allowed(self, path):
        if any(f"{path}/".startswith(f"{directory}/") for directory in self.denied):
            raise PermissionError(path)
        return path

    def stat(self, path):
        return self.store.stat(self.allowed(path))

    def read(self, path, offset, n):
        return self.store.read(self.allowed(path), offset, n)

    def make_parents(self, path):
        for end in (i for i, c in enumerate(path) if c == "/" and i):
            with contextlib.suppress(FileExistsError):
                self.store.make_dir(path[:end])

    def load(self, files):
        for name, data in files.items():
            self.make_parents(f"/fixed/{name}")
            self.store.write(f"/fixed/{name}", data, False)

    def change(self, path, data):
        self.store.write(path, data, False)

    @contextlib.contextmanager
    def outage(self, after):
        self.store.left = after
        try:
            yield
        finally:
            self.store.left = math.inf

    @contextlib.contextmanager
    def deny(self, path):
        self.denied.append(path)
        try:
            yield
        finally:
            self.denied.remove(path)


class Listing(ReadOnly):
    def list_dir(self, path, prefix):
        return [e for e in self.store.list_dir(self.allowed(path), "") if e.name.startswith(prefix)]


class Unlisted(ReadOnly):
    def write(self, path, data, exclusive):
        self.store.write(path, data, exclusive)

    def remove(self, path):
        self.store.remove(path)

    def make_dir(self, path):
        self.store.make_dir(path)

    def remove_dir(self, path):
        self.store.remove_dir(path)


class Plain(Listing, Unlisted):
    """Every group, and no fast path."""

    def append(self, path, data):
        self.store.append(path, data)

    def whole(self, path):
        return self.store.read(path, 0, self.store.stat(path).size)


class Reader(tfio_fs.Reader):
    def __init__(self, fs, path):
        pinned = fs.store.open_reader(fs.allowed(path), (0, 0), None)
        self.stat, self.content = pinned.stat, pinned.read(0, pinned.stat.size)

    def read(self, offset, n):
        return self.content[offset : offset + n]


class Upload(MultipartUpload):
    def __init__(self, fs, path, mode):
        self.fs, self.path, self.mode, self.parts = fs, path, mode, {}

    def part_size(self, index):
        return 1 << 20

    def put_part(self, index, data):
        data.seek(0)
        self.parts[index] = data.read()

    def joined(self):
        return b"".join(self.parts[index] for index in sorted(self.parts))

    def commit(self, whole):
        if whole is not None:
            self.put_part(0, whole)
        if self.mode == "a":
            self.fs.append(self.path, self.joined())
        else:
            self.fs.write(self.path, self.joined(), self.mode == "x")
        return self.fs.stat(self.path)

    def abort(self):
        self.parts.clear()


class Fast(Plain):
    """Every group, and every fast path."""

    def open_reader(self, path, first, known):
        return Reader(self, path)

    def open_upload(self, path, mode, base, size):
        return Upload(self, path, mode)

    def map_file(self, path):
        data = self.whole(path)
        region = mmap.mmap(-1, len(data))
        region.write(data)
        return region

    def list_names(self, path):
        return [entry.name for entry in self.list_dir(path, "")]

    def list_tree(self, path):
        for entry in self.list_dir(path, ""):
            yield entry
            if entry.is_directory:
                for deeper in Fast.list_tree(self, posixpath.join(path, entry.name)):
                    yield Entry(f"{entry.name}/{deeper.name}", deeper.is_directory, deeper.stat)

    def remove_batch(self, path, entries):
        for entry in entries:
            (self.remove_dir if entry.is_directory else self.remove)(f"{path}/{entry.name}")
        return []

    def copy(self, source, target, stat, exclusive, progress):
        self.store.copy(source, target, stat, exclusive, progress)

    def rename(self, source, target):
        self.store.rename(source, target)


class Flat(FileSystem):
    """An object store: keys only, no directories, no append."""

    implicit_parents = True

    def __init__(self):
        self.objects = {}

    def stat(self, path):
        if (data := self.objects.get(path)) is not None:
            return FileStat(len(data), version=str(hash(data)))
        if not self.list_dir(path, ""):
            raise FileNotFoundError(path)
        return FileStat(is_directory=True)

    def read(self, path, offset, n):
        if path not in self.objects:
            raise FileNotFoundError(path)
        return self.objects[path][offset : offset + n]

    def list_dir(self, path, prefix):
        stem = path.rstrip("/") + "/"
        below = [key[len(stem) :] for key in list(self.objects) if key.startswith(stem)]
        return [Entry(*child) for child in {(key.split("/")[0], "/" in key) for key in below}]

    def write(self, path, data, exclusive):
        if not exclusive:
            self.objects[path] = data
        elif self.objects.setdefault(path, data) is not data:
            raise FileExistsError(path)

    def remove(self, path):
        del self.objects[path]


def register(cls):
    """Serve the class's name as a scheme, with its hooks."""
    scheme, fs = cls.__name__, cls()

    def load(files):
        fs.load(files)
        return f"{scheme}://fixed"

    tfio_fs.register_scheme(scheme, fs)
    names = ("change", "deny", "outage", "leftovers", "sparse")
    hooks = {name: getattr(fs, name, None) for name in names}
    register_hooks(scheme, load=None if "write" in fs.offers() else load, **hooks)
    return cls


for shape in (ReadOnly, Listing, Unlisted, Plain, Fast, Flat):
    register(shape)
