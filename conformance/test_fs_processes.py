"""Fork and pickle, which is how data loaders reach their workers."""

import pickle

from tfio_fs import FileSystem
from tfio_fs.errors import Code
from tfio_fs.testing.checks import Where, do, expect
from tfio_fs.testing.layouts import FILE, LARGE
from tfio_fs.testing.parallel import in_child, meanwhile


def test_fork_during_reads(site):
    """A child can read, by an old handle or a new one, though a thread was reading at the fork."""
    site.cache(False)
    data = site.given(LARGE)["large"]
    with do(site.env.open_random_access, site.uri("large")) as file:

        def read():
            for offset in (900_000, 5, 400_000):
                expect(data[offset : offset + 100], file.read, offset, 100)
            expect(data[-9:], site.read, site.uri("large"), len(data) - 9, 9)

        read()
        with meanwhile(read):
            for _ in range(2):
                in_child(read, site.limits.child_timeout)
        read()


def test_fork_with_an_open_writer(site):
    """A child can write files of its own, and neither publishes nor aborts its parent's."""
    site.needs("write")
    site.given(FILE)
    own = site.uri("child")
    with do(site.env.open, site.uri("F"), "wb") as file:
        do(file.write, b"before ")
        do(file.flush)

        def write():
            expect(Code.FAILED_PRECONDITION, file.sync)
            do(site.write, own, "wb", b"mine")
            expect(b"mine", site.env.read_bytes, own)

        in_child(write, site.limits.child_timeout)
        expect(b"asdf", site.env.read_bytes, site.uri("F"))
        do(file.write, b"after")
        do(file.close)
    expect(b"before after", site.env.read_bytes, site.uri("F"))


def test_env_pickles(site):
    """What was registered, a filesystem or its factory, pickles after use and still works."""
    site.given(FILE)
    expect(b"asdf", site.env.read_bytes, site.uri("F"))
    copy = do(pickle.loads, do(pickle.dumps, site.env))
    # A factory's second filesystem is on the same store only if it has a name for that store.
    same = isinstance(site.target.provider, FileSystem) or site.fs.store_id(site.path())
    if same:
        expect(b"asdf", copy.read_bytes, site.uri("F"))
    else:
        expect(False, copy.exists, site.uri("x"))


def test_handle_pickles_without_its_bytes(site):
    """An open file pickles, and the pickle does not grow with what has been read."""
    site.cache(True)
    data = site.given(LARGE)["large"]
    limit = len(do(pickle.dumps, site.env)) + 10_000
    with do(site.env.open_random_access, site.uri("large")) as file:
        expect(data, file.read, 0, len(data))
        pickled = expect(
            Where(f"under {limit} bytes", lambda p: len(p) < limit), pickle.dumps, file
        )
    with do(pickle.loads, pickled) as copy:
        expect(data[70_000:70_100], copy.read, 70_000, 100)
