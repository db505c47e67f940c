"""`content_type` and `metadata`. A store may take either without the other."""

import pytest

from tfio_fs import MemoryFileSystem
from tfio_fs.errors import Code
from tfio_fs.testing.checks import Where, do, expect
from tfio_fs.testing.layouts import FILE
from tfio_fs.testing.marks import sizes

FIRST = {"content_type": "text/x-first", "metadata": {"owner": "me", "note": "a=b; 100% +c"}}
SECOND = {"content_type": "text/x-second", "metadata": {"step": "2"}}

each = pytest.mark.parametrize("option", FIRST)


def described(stat):
    return {"content_type": stat.content_type, "metadata": dict(stat.metadata)}


def has(site, uri, options):
    def asked_for(stat):
        return {option: described(stat)[option] for option in options}

    expect(options, site.env.stat, uri, view=asked_for)


def start(site, size, options):
    """Write `a` with those of the options that the plugin takes, and return them."""
    site.needs("write")
    site.given(FILE)
    taken = {name: value for name, value in options.items() if name in site.fs.takes} or options
    call = (site.write, site.uri("a"), "wb", site.payload(size))
    site.optional(" and ".join(taken), Code.OK, *call, **taken)
    return taken


@each
def test_stored_and_replaced(site, option):
    """stat, an open file and a write's result give what was stored. An overwrite replaces it."""
    site.needs("write")
    site.given(FILE)
    uri, write = site.uri("F"), site.env.write_bytes

    def stored(stat):
        return described(stat)[option]

    for value in (FIRST[option], SECOND[option]):
        said = site.optional(option, Code.OK, write, uri, repr(value).encode(), **{option: value})
        has(site, site.uri("F"), {option: value})
        expect(value, stored, said)
        with do(site.env.open_random_access, uri) as file:
            expect(value, stored, file.stat)
    do(write, uri, b"plain")
    gone = Where(f"no {SECOND[option]}", lambda stat: getattr(stat, option) != SECOND[option])
    expect(gone, site.env.stat, uri)


@sizes
def test_kept_by_copy_and_rename(site, size):
    """The type and metadata are stored by a stream, and kept by copy and rename. None is added."""
    options = start(site, size, FIRST)
    has(site, site.uri("a"), options)
    for overwrite in (True, False):
        do(site.env.copy, site.uri("a"), site.uri("b"), overwrite=overwrite)
        has(site, site.uri("b"), options)
        do(site.env.rename, site.uri("b"), site.uri(f"c{overwrite}"), overwrite=overwrite)
        has(site, site.uri(f"c{overwrite}"), options)


@pytest.mark.parametrize("cache", ["memory", "disk"])
def test_kept_by_a_copy_to_another_store(site, cache, tmp_path):
    """A copy has the type and metadata that the source has now, though its bytes were cached."""
    site.cache(True, cache_dir=tmp_path if cache == "disk" else None)
    options = {option: SECOND[option] for option in start(site, "small", FIRST)}
    data = do(site.env.read_bytes, site.uri("a"))
    do(site.env.write_bytes, site.uri("a"), data, **options)  # an ETag is the same as before
    if cache == "disk":
        site.cache(True, cache_dir=tmp_path)
    site.env.register_scheme("elsewhere", MemoryFileSystem())
    do(site.env.copy, site.uri("a"), "elsewhere://a")
    expect(data, site.env.read_bytes, "elsewhere://a")
    has(site, "elsewhere://a", options)


@sizes
def test_kept_by_append(site, size):
    """The type and metadata are kept by an append."""
    site.needs("write", "append")
    options = start(site, size, FIRST)
    do(site.write, site.uri("a"), "ab", b"more")
    has(site, site.uri("a"), options)


def test_kept_by_an_update(site):
    """The type and metadata are kept by mode r+, for which the core passes Options.preserve."""
    options = start(site, "small", FIRST)
    do(site.write, site.uri("a"), "r+b", b"mended")
    has(site, site.uri("a"), options)


@each
def test_a_copy_replaces_what_it_is_given(site, option):
    """A copy or a move that is given a type or metadata has that, and keeps the other."""
    options = start(site, "small", FIRST)
    new, (a, b, c) = {option: SECOND[option]}, map(site.uri, "abc")
    site.optional(option, Code.OK, site.env.copy, a, b, **new)
    has(site, b, options | new)
    has(site, a, options)
    do(site.env.transfer, [(a, c)], move=True, **new)
    has(site, c, options | new)


def test_what_no_header_can_hold_is_refused(site):
    """A line break or a character beyond ASCII is INVALID_ARGUMENT, and nothing is written."""
    options = start(site, "small", FIRST)
    for value in ("a\r\nx-injected: 1", "\u00e9"):
        for bad in ({"content_type": value}, {"metadata": {"note": value}}):
            expect(Code.INVALID_ARGUMENT, site.env.write_bytes, site.uri("a"), b"new", **bad)
    has(site, site.uri("a"), options)
