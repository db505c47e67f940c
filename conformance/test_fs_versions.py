"""Freshness after a change that keeps the size."""

import time

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing.checks import Either, Where, do, expect
from tfio_fs.testing.layouts import CHANGING, noise
from tfio_fs.testing.marks import cached, slow

WAYS = ["overwrite", "recreate", "rename", "copy"]


def start(site, way, data):
    """On a read-only store, the `change` hook stands in for an overwrite."""
    if way == "overwrite" and "write" not in site.offers:
        site.given(CHANGING)
        replace(site, way, data)
    else:
        site.needs("write")
        site.given({"f": data})


def replace(site, way, data):
    time.sleep(0.012)  # a kernel's file times move in ticks of up to 10 ms
    if way == "recreate":
        do(site.env.remove, site.uri("f"))
    if way in ("rename", "copy"):
        do(site.env.write_bytes, site.uri("other"), data)
        do(getattr(site.env, way), site.uri("other"), site.uri("f"))
    elif "write" in site.offers:
        do(site.env.write_bytes, site.uri("f"), data)
    else:
        site.hook("change")(site.path("f"), data)


@pytest.mark.parametrize("way", [*WAYS, pytest.param("large", marks=slow)])
def test_version_follows_the_bytes(site, way):
    """FileStat.version is None, or differs whenever the bytes differ."""
    start(site, way, b"000")
    seen = {do(site.fs.stat, site.path("f")).version}
    stem = site.payload("large") if way == "large" else b""
    for data in (b"111", b"222"):
        replace(site, way, stem + data)
        new = Where(f"a version not in {seen}", lambda s: s.version not in seen - {None})
        seen.add(expect(new, site.fs.stat, site.path("f")).version)


@pytest.mark.parametrize("way", WAYS)
def test_open_sees_the_newest(site, way):
    """An open after a change sees it, though the old bytes are cached and the size is the same."""
    site.cache(True)
    start(site, way, b"000")
    expect(b"000", site.read, site.uri("f"), 0, 3)
    for data in (b"111", b"222"):
        replace(site, way, data)
        expect(data, site.read, site.uri("f"), 0, 3)


@cached
@pytest.mark.parametrize("way", ["overwrite", "remove"])
def test_handle_keeps_its_version(site, way, cached):
    """After a change, an open file gives its old bytes or ABORTED. This needs a stat that moves."""
    site.cache(cached, block_size=1024, cache_bytes=4096)
    start(site, way, old := noise(200_000))
    with do(site.env.open_random_access, site.uri("f")) as file:
        expect(old[:10], file.read, 0, 10)
        if way == "remove":
            do(site.env.remove, site.uri("f"))
        else:
            replace(site, way, noise(200_000, seed=1))
        expect(Either(old[150_000:150_010], Code.ABORTED), file.read, 150_000, 10)


def test_append_is_seen(site):
    """An open after an append sees the longer file."""
    site.needs("write", "append")
    site.cache(True)
    site.given("f=old")
    expect(b"old", site.env.read_bytes, site.uri("f"))
    do(site.write, site.uri("f"), "ab", b"new")
    expect(b"oldnew", site.env.read_bytes, site.uri("f"))


def test_queries_are_not_remembered(site):
    """stat and listings show each change at once."""
    site.needs("write")
    site.given("f")
    expect(False, site.env.exists, site.uri("x"))
    site.holds("f")
    do(site.env.write_bytes, site.uri("x"), b"1")
    site.holds("f x=1")
    do(site.env.remove, site.uri("f"))
    expect(False, site.env.exists, site.uri("f"))
    site.holds("x=1")
