"""Each fast path and its fallback, and the parts of it that the core seldom reaches."""

import contextlib

import pytest

from tfio_fs.errors import Code
from tfio_fs.filesystem import FAST_PATHS
from tfio_fs.testing import layouts
from tfio_fs.testing.checks import Either, do, expect
from tfio_fs.testing.layouts import FILE, LARGE, SIZES, TREE


def read_ranges(site):
    for name, offset, n in [("s48", 0, 48), ("s48", 47, 1), ("s17", 3, 14), ("s0", 0, 0)]:
        expect(SIZES[name][offset : offset + n], site.read, site.uri(name), offset, n)


def map_files(site):
    for name in (name for name in SIZES if SIZES[name]):
        expect(SIZES[name], site.env.open_memory_region, site.uri(name), view=bytes)


def list_directories(site):
    for name in ("", "d/", "d/e/deep/"):
        expect(layouts.children(TREE, name), site.env.listdir, site.uri(name))


def walk_tree(site):
    expect(list(layouts.with_parents(TREE)), site.walk, site.root)
    expect(["deep/", "deep/h.txt", "f"], site.walk, site.uri("d/e"))


def write_files(site):
    modes, after = [("new", "wb"), ("top", "wb"), ("only", "xb")], dict(TREE)
    if "append" in site.offers:
        modes += [("d/f", "ab"), ("log", "ab")]
    for name, mode in modes:
        do(site.write, site.uri(name), mode, name.encode())
        after[name] = (TREE.get(name, b"") if mode == "ab" else b"") + name.encode()
    site.holds(after)


def remove_tree(site):
    do(site.env.rmtree, site.uri("d"))
    site.holds("top=1 z/f=666666")


def copy_files(site):
    do(site.env.copy, site.uri("top"), site.uri("d/e/f"))
    do(site.env.copy, site.uri("d/f"), site.uri("new"))
    site.holds(TREE | {"d/e/f": b"1", "new": b"22"})


def rename_files(site):
    do(site.env.rename, site.uri("top"), site.uri("d/e/f"))
    moved = "d/e"
    if "list" in site.offers:
        do(site.env.move, site.uri("d/e"), site.uri(moved := "moved"))
    site.holds(f"d/f=22 d/g.txt=333 z/f=666666 {moved}/f=1 {moved}/deep/h.txt=55555")


# For each fast path: the groups that it serves, the files to start from, and calls that use it.
SCENARIOS = {
    "open_reader": ("", SIZES, read_ranges),
    "map_file": ("", SIZES, map_files),
    "list_names": ("list", TREE, list_directories),
    "list_tree": ("list", TREE, walk_tree),
    "open_upload": ("write", TREE, write_files),
    "remove_batch": ("write list list_tree", TREE, remove_tree),
    "copy": ("write", TREE, copy_files),
    "rename": ("write", TREE, rename_files),
}


def or_declined(expected):
    """A fast path may turn any call down."""
    return Either(expected, Code.UNIMPLEMENTED)


@pytest.mark.parametrize("fast_path", FAST_PATHS)
def test_same_as_the_fallback(site, fast_path):
    """A fast path gives the right result, and so does the core's fallback for it."""
    # Not the one against the other: a plugin's plain method may be built on its fast path.
    groups, layout, scenario = SCENARIOS[fast_path]
    site.needs(fast_path, *groups.split())
    site.given(layout)
    scenario(site)
    site.alter(offers=lambda: site.offers - {fast_path})
    site.given(layout)
    scenario(site)


@pytest.mark.parametrize("known", ["none", "current", "stale"])
def test_reader_whatever_the_hints(site, known):
    """A Reader gives the file's bytes by each of its methods, whatever `first` and `known` were."""
    site.needs("open_reader")
    data, path = site.given(LARGE)["large"], site.path("large")
    stat = do(site.fs.stat, path)
    hint = {"none": None, "current": stat, "stale": stat._replace(size=5, version='"old"')}[known]
    for first in [(0, 0), (100, 1000), (len(data) - 10, 100), (len(data) + 10, 100)]:
        reader = expect(or_declined(Code.OK), site.fs.open_reader, path, first, hint)
        if isinstance(reader, Exception):
            continue
        with contextlib.closing(reader):
            expect(True, stat.same_version, reader.stat)
            expect(data[100:1100], reader.read, 100, 1000)
            expect(data[-10:], reader.read, len(data) - 10, 10)
            view = memoryview(bytearray(70_001))
            expect(data[9:70_010], reader.read_into, 9, view, view=lambda _, v=view: bytes(v))
            expect(data[4096:300_000], reader.pieces, 4096, 300_000 - 4096, 4096, view=join_pieces)


def join_pieces(pieces):
    return b"".join(bytes(piece) for piece in pieces)


def test_list_tree_names_every_file(site):
    """FileSystem.list_tree gives each file below the path once, by its relative path."""
    site.needs("list_tree", "list")
    site.given(layouts.SIBLINGS)

    def files(entries):
        return sorted(entry.name for entry in entries if not entry.is_directory)

    expect(or_declined(sorted(layouts.SIBLINGS)), site.fs.list_tree, site.path(), view=files)
    expect(or_declined(["f"]), site.fs.list_tree, site.path("d"), view=files)


def test_copy_reports_its_progress(site):
    """What FileSystem.copy reports to `progress` adds up to the size of the file."""
    site.needs("copy", "write")
    site.given(FILE)
    source, steps = site.path("F"), []
    call = (site.fs.copy, source, site.path("x"), do(site.fs.stat, source), False, steps.append)
    expect(or_declined(4), *call, view=lambda _: sum(steps))
