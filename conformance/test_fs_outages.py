"""A store that is lost halfway through a call. These need an `outage` hook."""

import time

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing import layouts
from tfio_fs.testing.checks import Either, do, expect
from tfio_fs.testing.layouts import FILE, LARGE, TREE
from tfio_fs.testing.marks import sizes, slow

PASSING = Either(Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)
MOST_REQUESTS = 12


def sweep(site, expected, call, before=bool, after=bool):
    """Make the call with the store lost at its first request, then at its second, and so on.

    Each gives `expected`, which ends the series, or a passing fault. `after` is told which.
    """
    outage = site.hook("outage")
    before()
    began = time.monotonic()
    expect(expected, call)
    # The core retries for this long: enough for a slow store to answer, and little more.
    timeout = 0.01 + 2 * (time.monotonic() - began)
    for served in range(MOST_REQUESTS):
        before()
        site.cache(True, timeout=timeout)
        with outage(served):
            outcome = expect(Either(expected, PASSING) if served else PASSING, call)
        site.cache(True)
        after(succeeded := not isinstance(outcome, Exception))
        if succeeded:
            break
    before()
    expect(expected, call)  # the plugin has recovered


@pytest.mark.parametrize(("name", "expected"), [("d/f", True), ("d/e", True), ("x", False)])
def test_lost_is_not_missing(site, name, expected):
    """An outage is ConnectionError or TimeoutError, and never FileNotFoundError."""
    site.given(TREE)

    def exists():
        return site.env.exists(site.uri(name))

    sweep(site, expected, exists)


def test_read_is_whole_or_fails(site):
    """A read that an outage breaks off is ConnectionError or TimeoutError, and never short."""
    data = site.given(LARGE)["large"]

    def read_bytes():
        return site.env.read_bytes(site.uri("large"))

    sweep(site, data, read_bytes)


@slow
def test_listing_is_whole_or_fails(site):
    """A listing that an outage breaks off, on any page, raises. It never just ends."""
    site.needs("list")
    site.hook("outage")
    layout = site.given(layouts.pages(site.limits.page_size))

    def listdir():
        return site.env.listdir(site.uri("d"))

    def glob():
        return site.env.glob(site.uri("d/n*"))

    def walk():
        return site.walk(site.root)

    names = layouts.children(layout, "d/")
    sweep(site, names, listdir)
    sweep(site, [site.uri(f"d/{name}") for name in names[1:-1]], glob)
    sweep(site, list(layouts.with_parents(layout)), walk)


@sizes
def test_write_is_whole_or_absent(site, size):
    """A write that an outage breaks off raises, and leaves the old file or all of the new one."""
    site.needs("write")
    site.hook("outage")
    site.given(FILE)
    data = site.payload(size)

    def write():
        site.write(site.uri("F"), "wb", data)

    def restore():
        do(site.env.write_bytes, site.uri("F"), b"asdf")

    def check(succeeded):
        expect(data if succeeded else Either(b"asdf", data), site.env.read_bytes, site.uri("F"))

    sweep(site, Code.OK, write, restore, check)


def test_remove_is_done_or_fails(site):
    """A remove that an outage breaks off is not reported as done."""
    site.needs("write")
    site.given("")

    def remove():
        site.env.remove(site.uri("F"))

    def restore():
        do(site.env.write_bytes, site.uri("F"), b"asdf")

    def check(succeeded):
        if succeeded:
            expect(False, site.env.exists, site.uri("F"))

    sweep(site, Code.OK, remove, restore, check)
