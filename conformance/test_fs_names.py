"""Odd names, and names that share a prefix."""

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing import layouts
from tfio_fs.testing.checks import do, expect
from tfio_fs.testing.layouts import ODD_DIRECTORIES, ODD_FILES, ODD_NAMES, SIBLINGS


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
