"""Odd names, long names, names that share a prefix, and names with a final slash."""

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing import layouts
from tfio_fs.testing.checks import FAILS, Either, do, expect
from tfio_fs.testing.layouts import (
    FILE,
    LONG_NAMES,
    ODD_DIRECTORIES,
    ODD_FILES,
    ODD_NAMES,
    SIBLINGS,
)


def test_odd_names_are_distinct(site):
    """Every character of a name is plain: none is decoded, trimmed, folded or normalized."""
    for name, data in site.given(ODD_FILES).items():
        expect(data, site.env.read_bytes, site.uri(name))
    for name in ("a?", "a b ", "Case", "a"):
        expect(False, site.env.exists, site.uri(name))


def test_odd_names_are_listed(site):
    """A listing spells each name as it was written."""
    site.needs("list")
    site.given(ODD_FILES)
    expect(sorted(ODD_NAMES), site.env.listdir, site.root)
    expect([site.uri("a%"), site.uri("a%20b")], site.env.glob, site.uri("a%*"))
    expect([site.uri("a*")], site.env.glob, site.uri("a[*]"))


def test_odd_directories_are_distinct(site):
    """A directory's name is no pattern: its listing holds its own children only."""
    site.needs("list")
    site.given(ODD_DIRECTORIES)
    for name in ODD_NAMES:
        expect(layouts.children(ODD_DIRECTORIES, f"{name}/"), site.env.listdir, site.uri(name))
    expect(list(layouts.with_parents(ODD_DIRECTORIES)), site.walk, site.root)


def test_odd_names_are_changed_one_by_one(site):
    """A change to a file with an odd name reaches that file only."""
    site.needs("write")
    site.given(ODD_FILES)
    for name in ODD_NAMES:
        do(site.env.rename, site.uri(name), site.uri(f"{name}~"))
    left = {f"{name}~": data for name, data in ODD_FILES.items()}
    for name in ("a*~", "a%~", "a_b~", "a?b~", "case~"):
        do(site.env.remove, site.uri(name))
        del left[name]
    site.holds(left)


def test_long_names_are_distinct(site):
    """All of a long name counts, and all of a long path."""
    for name, data in site.given(LONG_NAMES).items():
        expect(data, site.env.read_bytes, site.uri(name))
    for name in LONG_NAMES:
        expect(False, site.env.exists, site.uri(name[:-1] + "c"))
    site.holds(LONG_NAMES)


def test_a_name_is_kept_whole_or_refused(site):
    """A name that is too long for the store is refused, and never cut short."""
    site.needs("write")
    site.given("")
    kept = {}
    for name in ("n" * length + end for length in (254, 300, 1100, 5000) for end in "ab"):
        uri, data = f"{site.root}/{name}", name[-1].encode()
        if not isinstance(expect(Either(Code.OK, FAILS), site.env.write_bytes, uri, data), OSError):
            kept[name] = data
    site.holds(kept)


def test_a_prefix_is_not_a_name(site):
    """Nothing exists only because a longer name starts with it."""
    site.given(SIBLINGS)
    for name in ("a.", "lon", "long/na", "d.b"):
        expect(Code.NOT_FOUND, site.env.stat, site.uri(name))
    expect(b"1", site.env.read_bytes, site.uri("a"))


def test_siblings_are_not_children(site):
    """`d.bak` and `dd` are not in `d`."""
    site.needs("list")
    site.given(SIBLINGS)
    expect(["f"], site.env.listdir, site.uri("d"))
    expect(["f"], site.walk, site.uri("d"))
    expect(layouts.children(SIBLINGS), site.env.listdir, site.root)


@pytest.mark.parametrize(
    ("call", "needs", "gone", "made"),
    [
        pytest.param("remove a", "", "a", "", id="remove"),
        pytest.param("rename a x", "", "a", "x=1", id="rename"),
        pytest.param("copy a x", "", "", "x=1", id="copy"),
        pytest.param("rmtree d", "list", "d/f", "", id="rmtree"),
        pytest.param("copytree d x", "list", "", "x/f=4", id="copytree"),
        pytest.param("move d x", "list", "d/f", "x/f=4", id="move"),
    ],
)
def test_siblings_are_left_alone(site, call, needs, gone, made):
    """A change to `a` or `d` leaves `a.bak`, `d.bak` and `dd` as they were."""
    site.needs("write", *needs.split())
    site.given(SIBLINGS)
    operation, *names = call.split()
    do(getattr(site.env, operation), *map(site.uri, names))
    site.holds({n: data for n, data in SIBLINGS.items() if n != gone} | layouts.parse(made))


def test_a_final_slash_names_no_file(site):
    """No file is created, replaced or deleted by a name that ends in a slash."""
    site.needs("write")
    site.given(FILE)
    env, old, new = site.env, site.uri("F") + "/", site.uri("x") + "/"
    for uri in (old, new):
        expect(Code.FAILED_PRECONDITION, env.write_bytes, uri, b"new")
        for mode in ("wb", "xb", "ab")[: 2 + ("append" in site.offers)]:
            expect(Code.FAILED_PRECONDITION, site.write, uri, mode, b"new")
    for call in (env.remove, env.rmtree):
        expect(Code.FAILED_PRECONDITION, call, old)
    for call in (env.rename, env.move):
        expect(Code.FAILED_PRECONDITION, call, old, site.uri("x"))
    site.holds(FILE)


def test_a_final_slash_names_a_directory(site):
    """A directory may be named with a final slash, and a file may be read by such a name."""
    site.given(SIBLINGS)
    directory = site.uri("d") + "/"
    expect(True, site.env.isdir, directory)
    expect(b"1", site.env.read_bytes, site.uri("a") + "/")
    if "list" in site.offers:
        expect([(site.uri("d/f"), "a file of 1 bytes")], site.scan, directory)
    if {"list", "write"} <= site.offers:
        do(site.env.rmtree, directory)
        site.holds({name: data for name, data in SIBLINGS.items() if name != "d/f"})


@pytest.mark.parametrize("operation", ["copy", "rename", "move"])
def test_a_final_slash_means_into(site, operation):
    """A file's target that ends in a slash is the directory to put it in."""
    site.needs("write")
    site.given("a=1 b=2 d/f=3")
    call, makes_parents = getattr(site.env, operation), site.fs.implicit_parents
    do(call, site.uri("a"), site.uri("d") + "/")
    expect(Code.OK if makes_parents else Code.NOT_FOUND, call, site.uri("b"), site.uri("x") + "/")
    sources = "a=1 b=2" if operation == "copy" else "" if makes_parents else "b=2"
    site.holds(f"d/a=1 d/f=3 {sources} {'x/b=2' if makes_parents else ''}")
