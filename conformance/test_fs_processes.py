"""Fork and pickle, which is how data loaders reach their workers; and a second client."""

import itertools
import pickle
import time
from functools import partial

from tfio_fs import FileSystem
from tfio_fs.errors import Code
from tfio_fs.testing.checks import NotOffered, Where, do, expect
from tfio_fs.testing.layouts import FILE, LARGE
from tfio_fs.testing.marks import sizes
from tfio_fs.testing.parallel import in_child, in_new_thread, meanwhile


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


def test_both_sides_of_a_fork_read_at_once(site):
    """A child uses no connection of its parent's, not even one of the thread that forked."""
    data, path = site.given(LARGE)["large"], site.path("large")
    timeout = site.limits.child_timeout

    def read(offsets):
        offset = next(offsets)
        expect(data[offset : offset + 100], site.fs.read, path, offset, 100)

    def read_often():
        offsets = itertools.count(500_000)
        for _ in range(50):
            read(offsets)
            time.sleep(0.002)  # so that the parent gets its turns on a busy machine

    def read_in_parent_and_child():
        in_parent = partial(read, itertools.cycle(range(1000)))
        in_parent()
        in_child(read_often, timeout, in_parent)
        in_parent()

    in_new_thread(read_in_parent_and_child, 2 * timeout)


def test_another_process_is_seen(site):
    """What another process writes or deletes shows at once, whatever was looked at before."""
    site.needs("write")
    site.cache(True)
    site.given("")
    witness = site.uri("witness")  # where the plugin has had no reason to remember anything
    site.given("f=old gone=1")
    expect(False, site.env.exists, site.uri("new"))
    site.holds("f=old gone=1")

    def change():
        for uri in (witness, site.uri("f"), site.uri("new")):
            do(site.env.write_bytes, uri, b"changed")
        do(site.env.remove, site.uri("gone"))

    in_child(change, site.limits.child_timeout)
    if not do(site.env.exists, witness):
        raise NotOffered("a store that processes share")
    expect(7, site.env.getsize, site.uri("f"))
    expect(True, site.env.exists, site.uri("new"))
    expect(False, site.env.exists, site.uri("gone"))
    site.holds("f=changed new=changed")


@sizes
def test_fork_with_an_open_writer(site, size):
    """A child can write files of its own, and neither publishes nor aborts its parent's."""
    site.needs("write")
    site.given(FILE)
    own, data = site.uri("child"), site.payload(size)
    with do(site.env.open, site.uri("F"), "wb") as file:
        do(file.write, data)
        do(file.flush)

        def write():
            expect(Code.FAILED_PRECONDITION, file.sync)
            do(site.write, own, "wb", b"mine")
            expect(b"mine", site.env.read_bytes, own)

        in_child(write, site.limits.child_timeout)
        expect(b"asdf", site.env.read_bytes, site.uri("F"))
        do(file.write, b"after")
        do(file.close)
    expect(data + b"after", site.env.read_bytes, site.uri("F"))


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
