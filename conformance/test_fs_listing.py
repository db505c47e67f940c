"""Listing, walking and matching."""

from tfio_fs.errors import Code
from tfio_fs.testing import layouts
from tfio_fs.testing.checks import Either, Where, do, expect
from tfio_fs.testing.layouts import SIBLINGS, TREE
from tfio_fs.testing.marks import slow
from tfio_fs.testing.sites import kind


def spelled(entries):
    return sorted(entry.name + "/" * entry.is_directory for entry in entries)


def test_list_dir_gives_each_child_once(site):
    """FileSystem.list_dir gives each child once, by its bare name, and marks the directories."""
    site.needs("list")
    site.given(TREE)
    for name, children in {"": ["d/", "top", "z/"], "d": ["e/", "f", "g.txt"], "z": ["f"]}.items():
        expect(children, site.fs.list_dir, site.path(name), "", view=spelled)


def test_list_dir_of_no_directory(site):
    """FileSystem.list_dir gives nothing for a file or a missing path, or says which it is."""
    site.needs("list")
    site.given(TREE)
    nothing = Either([], Code.NOT_FOUND, Code.FAILED_PRECONDITION)
    for name in ("top", "top/x", "x"):
        expect(nothing, site.fs.list_dir, site.path(name), "", view=spelled)


def test_list_dir_with_a_prefix(site):
    """FileSystem.list_dir may leave out only the names that do not start with the prefix."""
    site.needs("list")
    site.given(SIBLINGS)
    everything = set(do(site.fs.list_dir, site.path(), "", view=spelled))
    for prefix in ("a", "d", "d.", "long", "x"):
        least = {name for name in everything if name.startswith(prefix)}
        enough = Where(
            f"{sorted(least)}, and perhaps other children",
            lambda names, least=least: least <= set(names) <= everything,
        )
        expect(enough, site.fs.list_dir, site.path(), prefix, view=spelled)


def test_listed_stats_agree(site):
    """An Entry's stat, where there is one, has the size and version that FileSystem.stat gives."""
    site.needs("list")
    site.given(TREE)
    stats = {name: do(site.fs.stat, site.path(f"d/{name}")) for name in ("e", "f", "g.txt")}

    def agree(entries):
        listed = [(entry.stat, stats[entry.name]) for entry in entries if entry.stat]
        return all(
            kind(given) == kind(real) and (real.is_directory or given.same_version(real))
            for given, real in listed
        )

    expect(Where(f"agreement with {stats}", agree), site.fs.list_dir, site.path("d"), "", view=list)


def test_walk_and_glob(site):
    """walk finds everything once, and glob finds what matches at any depth."""
    site.needs("list")
    site.given(TREE)
    expect(list(layouts.with_parents(TREE)), site.walk, site.root)
    for pattern, names in {
        "*/f": "d/f z/f",
        "d/[e-f]": "d/e d/f",
        "**/*.txt": "d/e/deep/h.txt d/g.txt",
        "d/**/f": "d/e/f d/f",
        "top/*": "",
    }.items():
        expect([site.uri(name) for name in names.split()], site.env.glob, site.uri(pattern))


def test_scan(site):
    """scan gives the URI and the stat of each child or, if recursive, of all that is below."""
    site.needs("list")
    site.given(TREE)

    def described(names):
        sizes = {name: f"a file of {len(data)} bytes" for name, data in TREE.items()}
        return [(site.uri(name), sizes.get(name, "a directory")) for name in names.split()]

    scan, top = site.scan, site.uri("d")
    expect(described("d/e d/f d/g.txt"), scan, top)
    expect(described("d/g.txt"), scan, top, prefix="g")
    below = described("d/e d/e/deep d/e/deep/h.txt d/e/f d/f d/g.txt")
    expect(below, scan, top, recursive=True)
    for uri, stat in do(site.env.scan, top, recursive=True, view=list):
        if not stat.is_directory:
            expect(Where(f"the version of {stat}", stat.same_version), site.env.stat, uri)
    for recursive in (False, True):
        expect(Code.NOT_FOUND, scan, site.uri("x"), recursive=recursive)
        expect(Code.FAILED_PRECONDITION, scan, site.uri("top"), recursive=recursive)


@slow
def test_more_than_a_page(site):
    """A listing is complete however many pages it takes. --page-size says how long one is."""
    site.needs("list")
    layout = site.given(layouts.pages(site.limits.page_size))
    names = layouts.children(layout, "d/")
    expect(names, site.fs.list_dir, site.path("d"), "", view=lambda es: sorted(e.name for e in es))
    expect(names, site.env.listdir, site.uri("d"))
    expect(len(names), site.scan, site.uri("d"), view=len)
    expect(list(layouts.with_parents(layout)), site.walk, site.root)
    expect([site.uri(f"d/{name}") for name in names[1:-1]], site.env.glob, site.uri("d/n*"))
    expect([site.uri("d/0/f"), site.uri("d/z/f")], site.env.glob, site.uri("**/f"))
    if "write" in site.offers:
        do(site.env.rmtree, site.uri("d"))
        site.holds("")
