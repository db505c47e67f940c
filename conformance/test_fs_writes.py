"""Replacing, aborting, creating exclusively and appending."""

import contextlib

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing.checks import Either, Where, do, expect
from tfio_fs.testing.layouts import FILE, SIZES, TREE
from tfio_fs.testing.marks import sizes


class Interrupted(Exception):
    pass


def test_any_bytes_survive(site):
    """What is written is what is read, whatever the bytes and however few."""
    site.needs("write")
    site.given("")
    for name, data in SIZES.items():
        do(site.write, site.uri(name), "wb", data)
    site.holds(SIZES)


def test_overwrite_replaces_everything(site):
    """A write replaces the whole file, also with fewer bytes or none."""
    site.needs("write")
    site.given(FILE)
    for data in (b"much longer", b"ab", b""):
        do(site.env.write_bytes, site.uri("F"), data)
        site.holds({"F": data})
    for data in (b"much longer", b"ab", b""):
        do(site.write, site.uri("F"), "wb", data)
        site.holds({"F": data})


@sizes
def test_a_write_returns_the_new_stat(site, size):
    """A write returns the size and version that stat then gives, or None to have the core ask."""
    site.needs("write")
    site.given(FILE)
    data = site.payload(size)

    def check(call, *args):
        if said := do(call, *args):
            now = Where(f"what the write returned, {said}", said.same_version)
            expect(now, site.fs.stat, site.path("F"))

    check(site.env.write_bytes, site.uri("F"), data)
    expect(len(data), site.env.getsize, site.uri("F"))
    if "append" in site.offers:
        check(site.fs.append, site.path("F"), b"more")


@sizes
@pytest.mark.parametrize("name", ["F", "x"], ids=["old", "new"])
def test_nothing_shows_before_close(site, name, size):
    """In mode w the file appears whole at close, and not before."""
    site.needs("write")
    site.given(FILE)
    data = site.payload(size)
    with do(site.env.open, site.uri(name), "wb") as file:
        do(file.write, data)
        do(file.flush)
        expect(FILE.get(name, Code.NOT_FOUND), site.env.read_bytes, site.uri(name))
        do(file.close)
    site.holds(FILE | {name: data})


@sizes
def test_sync_publishes(site, size):
    """sync() shows what was written so far, and writing goes on after it."""
    site.needs("write")
    site.given("")
    data = site.payload(size)
    with do(site.env.open, site.uri("x"), "wb") as file:
        do(file.write, data)
        do(file.sync)
        expect(data, site.env.read_bytes, site.uri("x"))
        do(file.write, b"two")
        do(file.close)
    site.holds({"x": data + b"two"})


@sizes
@pytest.mark.parametrize(("name", "mode"), [("F", "wb"), ("x", "wb"), ("x", "xb")])
def test_abort_leaves_no_trace(site, name, mode, size):
    """An exception in a writer's `with` block leaves the store as it was."""
    site.needs("write")
    site.given(FILE)
    data = site.payload(size)
    with contextlib.suppress(Interrupted), do(site.env.open, site.uri(name), mode) as file:
        do(file.write, data)
        do(file.write, data)  # the first part is kept back, so only now does one leave
        do(file.flush)
        raise Interrupted
    site.holds(FILE)


def test_exclusive_write_does_not_replace(site):
    """FileSystem.write with `exclusive` creates a file, or raises FileExistsError."""
    site.needs("write")
    site.given(FILE)
    expect(Code.ALREADY_EXISTS, site.fs.write, site.path("F"), b"new", True)
    expect(Code.ALREADY_EXISTS, site.write, site.uri("F"), "xb", b"new")
    do(site.fs.write, site.path("x"), b"new", True)
    site.holds("F=asdf x=new")


@sizes
def test_exclusive_is_decided_at_close(site, size):
    """Mode x loses to a file that appears while it is open, and otherwise makes the file."""
    site.needs("write")
    site.given("")
    data = site.payload(size)
    with do(site.env.open, site.uri("x"), "xb") as file:
        do(file.write, data)
        do(site.env.write_bytes, site.uri("x"), b"early")
        # Garage, for one, cancels an upload in parts when its name is written.
        lost = Either(Code.ALREADY_EXISTS, Code.ABORTED) if size == "large" else Code.ALREADY_EXISTS
        expect(lost, file.close)
    do(site.write, site.uri("y"), "xb", data)
    site.holds({"x": b"early", "y": data})


def test_append_creates_then_adds(site):
    """FileSystem.append creates a missing file, and adds any bytes to the end of an old one."""
    site.needs("write", "append")
    site.given("")
    whole = b""
    for data in (b"one", b"\0\xff\0", b"", b"two"):
        do(site.fs.append, site.path("x"), data)
        whole += data
        site.holds({"x": whole})


@sizes
def test_flush_shows_what_was_appended(site, size):
    """In mode a, each flush() makes the new bytes visible, once."""
    site.needs("write", "append")
    whole = site.given(FILE)["F"]
    with do(site.env.open, site.uri("F"), "ab") as file:
        expect(4, file.tell)
        for data in (site.payload(size), b"23"):
            do(file.write, data)
            do(file.flush)
            expect(whole := whole + data, site.env.read_bytes, site.uri("F"))
        do(file.close)
    site.holds({"F": whole})


@sizes
def test_copy_and_rename_keep_the_bytes(site, size):
    """A copy has all of the file's bytes, and so has a file under its new name."""
    site.needs("write")
    site.given(FILE)
    do(site.write, site.uri("a"), "wb", data := site.payload(size))
    do(site.env.copy, site.uri("a"), site.uri("b"), overwrite=False)
    do(site.env.rename, site.uri("a"), site.uri("F"))
    site.holds({"F": data, "b": data})


@pytest.mark.parametrize("operation", ["copy", "rename"])
def test_onto_itself(site, operation):
    """Copying or renaming a file onto itself loses nothing."""
    site.needs("write")
    site.given(FILE)
    do(getattr(site.env, operation), site.uri("F"), site.uri("F"))
    site.holds(FILE)


def test_a_copy_is_independent(site):
    """Changing a file does not change its copy."""
    site.needs("write")
    site.given(FILE)
    do(site.env.copy, site.uri("F"), site.uri("x"))
    if "append" in site.offers:
        do(site.write, site.uri("F"), "ab", b"more")
    do(site.env.write_bytes, site.uri("F"), b"new")
    site.holds("F=new x=asdf")


def test_move_takes_a_whole_tree(site):
    """move takes a directory with all that is below it."""
    site.needs("write", "list")
    site.given(TREE)
    do(site.env.move, site.uri("d"), site.uri("z/moved"))
    site.holds({name.replace("d/", "z/moved/", 1): data for name, data in TREE.items()})
    expect(False, site.env.exists, site.uri("d/e/f"))
