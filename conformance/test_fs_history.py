"""Old versions: `list_versions` and `version_id`."""

from tfio_fs.errors import Code
from tfio_fs.testing.checks import FAILS, NotOffered, Where, do, expect
from tfio_fs.testing.layouts import FILE
from tfio_fs.testing.marks import sizes, slow

NO_SUCH_ID = "00000000-0000-4000-8000-000000000000"


def history(site, contents):
    """Write each to `F` in turn, and return their version_ids, oldest first."""
    site.needs("write")
    site.given("F.bak=1", versioned=True)
    uri = site.uri("F")
    ids = [do(site.env.write_bytes, uri, data).version_id for data in contents[:2]]
    found = site.optional("versions", Code.OK, site.env.list_versions, uri)
    if len(found) == 1 and ids[0] == ids[1]:  # as in a bucket whose versioning is off
        expect(len(contents[1]), getattr, found[0], "size")
        raise NotOffered("versions, in this place")
    return ids + [do(site.env.write_bytes, uri, data).version_id for data in contents[2:]]


def ids_and_sizes(stats):
    return [(stat.version_id, stat.size) for stat in stats]


def test_an_unknown_version_is_not_the_newest(site):
    """A version_id that the file never had is an error. It is never ignored."""
    site.given(FILE, versioned=True)
    env, uri = site.env, site.uri("F")
    expected = FAILS if "version_id" in site.fs.takes else Code.UNIMPLEMENTED
    for call in (env.stat, env.read_bytes, env.open_random_access):
        expect(expected, call, uri, version_id=NO_SUCH_ID)
    if "versions" not in site.offers:
        expect(Code.UNIMPLEMENTED, env.list_versions, uri)
    site.holds(FILE)


def test_versions_are_listed_newest_first(site):
    """list_versions gives each version of that file only, newest first, as its write named it."""
    ids = history(site, [b"1", b"", b"333"])
    newest_first = list(zip(ids, (1, 0, 3), strict=True))[::-1]
    expect(newest_first, site.env.list_versions, site.uri("F"), view=ids_and_sizes)
    expect(ids[-1], site.env.stat, site.uri("F"), view=lambda stat: stat.version_id)
    expect(Code.NOT_FOUND, site.env.list_versions, site.uri("F."))


@sizes
def test_old_versions_are_read(site, size):
    """version_id reads and describes that version, while others are open and cached."""
    history(site, [b"1", b"22"])  # before a large file is sent to a store that keeps no versions
    site.cache(True)
    contents = [site.payload(size), site.payload("small", seed=1), b""]
    ids, uri = history(site, contents), site.uri("F")
    files = [do(site.env.open_random_access, uri, version_id=each) for each in ids]
    for file, each, data in zip(files, ids, contents, strict=True):
        with file:
            expect(data[-9:], file.read, len(data) - len(data[-9:]), len(data[-9:]))
        expect(data, site.env.read_bytes, uri, version_id=each)
        expect(len(data), site.env.stat, uri, version_id=each, view=lambda stat: stat.size)
    do(site.env.copy, uri, uri, version_id=ids[1])
    expect(contents[1], site.env.read_bytes, uri)


def test_a_deleted_file_keeps_its_versions(site):
    """After a delete the old versions read, and a delete marker, which has no version, does not."""
    ids, uri = history(site, [b"1", b"22"]), site.uri("F")
    do(site.env.remove, uri)
    site.holds("F.bak=1")
    expect([(ids[1], 2), (ids[0], 1)], site.env.list_versions, uri, view=ids_and_sizes)
    expect(b"22", site.env.read_bytes, uri, version_id=ids[1])
    first = Where("any marker first", lambda found: all(stat.version for stat in found[1:]))
    newest, *_ = expect(first, site.env.list_versions, uri, delete_markers=True)
    if newest.version is None:
        expect(Code.NOT_FOUND, site.env.read_bytes, uri, version_id=newest.version_id)


@slow
def test_more_than_a_page_of_versions(site):
    """list_versions is complete however many pages it takes. --page-size says how long one is."""
    ids = history(site, [b"%d" % i for i in range(site.limits.page_size + 3)])

    def listed(found):
        return [stat.version_id for stat in found]

    expect(ids[::-1], site.env.list_versions, site.uri("F"), view=listed)
