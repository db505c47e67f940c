"""`if_version`, and one winner for `overwrite=False`."""

import functools

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing.checks import Either, NotOffered, Where, do, expect
from tfio_fs.testing.layouts import FILE
from tfio_fs.testing.marks import sizes
from tfio_fs.testing.parallel import together

RACERS = 3


def version_of(site, name):
    uri = site.uri(name)
    if (version := do(site.env.stat, uri).version) is None:  # then no condition can hold
        site.optional("if_version", Code.ABORTED, site.write, uri, "wb", b"", if_version="1")
        raise NotOffered("FileStat.version")
    return version


def write_if_current(site, name, mode, data):
    """Return the version that it replaced, or end the case if the store declines."""
    version = version_of(site, name)
    site.optional("if_version", Code.OK, site.write, site.uri(name), mode, data, if_version=version)
    return version


@sizes
def test_if_version_replaces_only_that_version(site, size):
    """With if_version, a write replaces that version. Over any other, it is ABORTED."""
    site.needs("write")
    site.given(FILE)
    uri, data = site.uri("F"), site.payload(size)
    stale = write_if_current(site, "F", "wb", data)
    expect(Code.ABORTED, site.write, uri, "wb", data[1:], if_version=stale)
    site.holds({"F": data})


def test_if_version_on_a_whole_write(site):
    """write_bytes honours if_version, and what it returns serves for the next write."""
    site.needs("write")
    site.given(FILE)
    uri, write, stale = site.uri("F"), site.env.write_bytes, version_of(site, "F")
    stat = site.optional("if_version", Code.OK, write, uri, b"qwer", if_version=stale)
    expect(Code.ABORTED, write, uri, b"lost", if_version=stale)
    do(write, uri, b"zxcv", if_version=stat.version)
    expect(Code.ABORTED, write, site.uri("x"), b"lost", if_version=stale)
    site.holds("F=zxcv")


def test_if_version_on_an_append(site):
    """With if_version, an append adds to that version. To any other, it is ABORTED."""
    site.needs("write", "append")
    site.given(FILE)
    stale = write_if_current(site, "F", "ab", b"1")
    expect(Code.ABORTED, site.write, site.uri("F"), "ab", b"2", if_version=stale)
    site.holds("F=asdf1")
    with do(site.env.open, site.uri("F"), "ab", if_version=version_of(site, "F")) as file:
        do(file.write, b"3")
        do(site.env.write_bytes, site.uri("F"), b"odd")
        expect(Code.ABORTED, file.close)
    site.holds("F=odd")


@sizes
@pytest.mark.parametrize("change", ["overwrite", "remove"])
def test_if_version_is_decided_at_close(site, change, size):
    """A write with if_version is ABORTED if the file is replaced or deleted while it is open."""
    site.needs("write")
    site.given(FILE)
    uri, data = site.uri("F"), site.payload(size)
    write_if_current(site, "F", "wb", b"old")
    with do(site.env.open, uri, "wb", if_version=version_of(site, "F")) as file:
        do(file.write, data)
        if change == "remove":
            do(site.env.remove, uri)
        else:
            do(site.env.write_bytes, uri, b"odd")
        expect(Code.ABORTED, file.close)
    site.holds("" if change == "remove" else "F=odd")


def one_winner(attempt, losing):
    """Which of some racing `attempt(i)` succeeded. The others have to give the status `losing`."""

    def winners_of_a_race():
        ends = together(RACERS, lambda i: expect(Either(Code.OK, losing), attempt, i))
        return [i for i, end in enumerate(ends) if not isinstance(end, Exception)]

    [winner] = expect(Where("one winner", lambda found: len(found) == 1), winners_of_a_race)
    return winner


@sizes
def test_if_version_has_one_winner(site, size):
    """Of racing writes with the same if_version, one succeeds and the others are ABORTED."""
    site.needs("write")
    site.given(FILE)
    uri, data = site.uri("F"), site.payload(size)
    write_if_current(site, "F", "wb", b"old")
    for lap in range(3 if size == "small" else 1):
        version, ends = version_of(site, "F"), [b"%d-%d" % (lap, i) for i in range(RACERS)]
        files = [do(site.env.open, uri, "wb", if_version=version) for _ in ends]
        for file, end in zip(files, ends, strict=True):
            do(file.write, data + end)

        def close(i, files=files):
            files[i].close()

        expect(data + ends[one_winner(close, Code.ABORTED)], site.env.read_bytes, uri)


def test_a_counter_loses_no_update(site):
    """Threads that each read a number, and write the next with if_version, lose no update."""
    site.needs("write")
    site.given("n=00")
    uri = site.uri("n")
    write_if_current(site, "n", "wb", b"10")

    def add_one():
        with site.env.open_random_access(uri) as file:
            new = b"%d" % (int(file.read(0, 2)) + 1)
            site.env.write_bytes(uri, new, if_version=file.stat.version)

    def count(_):
        return sum(not expect(Either(Code.OK, Code.ABORTED), add_one) for _ in range(4))

    added = expect(Where("some that succeeded", bool), sum, together(RACERS, count))
    expect(b"%d" % (10 + added), site.env.read_bytes, uri)


@pytest.mark.parametrize("operation", ["copy", "rename"])
def test_no_overwrite_has_one_winner(site, operation):
    """Of racing calls with overwrite=False, one succeeds, and the others keep their sources."""
    site.needs("write")
    files = site.given({f"f{i}": b"%d" % i for i in range(RACERS)})

    def transfer(i):
        getattr(site.env, operation)(site.uri(f"f{i}"), site.uri("won"), overwrite=False)

    winner = f"f{one_winner(transfer, Code.ALREADY_EXISTS)}"
    left = {name: data for name, data in files.items() if operation == "copy" or name != winner}
    site.holds(left | {"won": files[winner]})


@sizes
@pytest.mark.parametrize("operation", ["copy", "rename"])
def test_no_overwrite_is_decided_by_the_store(site, operation, size):
    """overwrite=False loses to a file that appears after the core has found the name free."""
    site.needs("write")
    site.given("")
    do(site.write, site.uri("a"), "wb", data := site.payload(size))
    rival = [site.path("x")]

    def after_the_rival(method):
        @functools.wraps(method)
        def call(*args, **keywords):
            while rival:
                site.fs.write(rival.pop(), b"rival", False)
            return method(*args, **keywords)

        return call

    methods = ("write", "open_upload", "copy", "rename")
    site.alter(**{name: after_the_rival(getattr(site.fs, name)) for name in methods})
    call = getattr(site.env, operation)
    expect(Code.ALREADY_EXISTS, call, site.uri("a"), site.uri("x"), overwrite=False)
    site.holds({"a": data, "x": b"rival"})
