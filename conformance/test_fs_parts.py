"""Uploads in parts, sized by the plugin's own. Other areas have a `large` twin of their cases."""

import io
from functools import partial

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing.checks import FAILS, Either, NotOffered, do, expect
from tfio_fs.testing.layouts import FILE, PERIOD, large_noise, noise
from tfio_fs.testing.marks import slow

pytestmark = slow


def started(site, name, count):
    """A MultipartUpload straight from the plugin, and `count` parts for it. The last is short."""
    site.needs("write")
    site.given(FILE)
    site.size_of_parts(count - 1)  # which ends the case if the store cannot hold them
    if not (upload := site.multipart_upload(name)):
        raise NotOffered("MultipartUpload")
    full = [large_noise(do(upload.part_size, i), seed=i) for i in range(count - 1)]
    do(upload.start)
    return upload, [*full, b"the end"]


def test_large_write(site):
    """A file of twelve parts holds them all, in the order of their numbers."""
    site.needs("write")
    site.given("")
    size, step = site.size_of_parts(11), noise(PERIOD) * 4  # never all of it in memory
    with do(site.env.open, site.uri("x"), "wb") as file:
        for start in range(0, size, len(step)):
            do(file.write, step[: size - start])
        do(file.close)
    expect(size, site.env.getsize, site.uri("x"))
    with do(site.env.open_random_access, site.uri("x")) as file:
        for start in range(0, size, 16 * len(step)):
            some = (step * 16)[: size - start]
            expect(some, file.read, start, len(some))


@pytest.mark.parametrize("extra", [0, 1], ids=["full", "one_byte"])
def test_last_part(site, extra):
    """The last part is kept, whether it is full or holds one byte."""
    site.needs("write")
    site.given("")
    data = large_noise(site.size_of_parts(2 - extra, extra))
    do(site.write, site.uri("x"), "wb", data)
    expect(data, site.env.read_bytes, site.uri("x"))


def test_parts_in_any_order_and_twice(site):
    """Parts come in any order, one may be put again, and none shows before the commit."""
    upload, parts = started(site, "F", 3)
    try:
        for index in (2, 1, 2, 0):
            do(upload.put_part, index, io.BytesIO(parts[index]))
        expect(b"asdf", site.env.read_bytes, site.uri("F"))
        do(upload.commit, None)
    except BaseException:
        upload.abort()
        raise
    site.holds({"F": b"".join(parts)})


def test_abort_after_a_part(site):
    """abort leaves the file as it was, may be called twice, and spoils no later upload."""
    upload, parts = started(site, "F", 3)
    for index in (1, 2):
        do(upload.put_part, index, io.BytesIO(parts[index]))
    do(upload.abort)
    do(upload.abort)
    site.holds(FILE)
    do(site.write, site.uri("F"), "wb", data := parts[0] + b"new")
    site.holds({"F": data})


@pytest.mark.parametrize("end", ["commit", "abort", "late_part", "lost_race"])
def test_no_part_is_left_over(site, end):
    """However an upload ends, the store keeps none of its parts."""
    leftovers = site.hook("leftovers")
    upload, parts = started(site, "x", 2)
    do(upload.put_part, 1, io.BytesIO(parts[1]))
    expect(True, leftovers, site.path("x"), view=bool)  # or the hook shows nothing
    if end == "commit":
        do(upload.put_part, 0, io.BytesIO(parts[0]))
        do(upload.commit, None)
    else:
        do(upload.abort)
    if end == "late_part":
        expect(Either(Code.OK, FAILS), upload.put_part, 1, io.BytesIO(parts[1]))
        do(upload.abort)
    if end == "lost_race":
        with do(site.env.open, site.uri("x"), "xb") as file:
            do(file.write, b"".join(parts))
            do(site.env.write_bytes, site.uri("x"), b"early")
            expect(Either(Code.ALREADY_EXISTS, Code.ABORTED), file.close)
    expect([], leftovers, site.path("x"), view=list)


def test_a_copy_of_a_source_that_has_changed(site):
    """Given the stat of a replaced source, copy raises or copies one whole version."""
    site.needs("copy", "write")
    site.given("")
    old = large_noise(site.size_of_parts(2, 0))
    new, source = large_noise(len(old) + 1, seed=1), site.path("F")
    # Given a stat with no type, ObjectStore would look at the source itself.
    typed = {"content_type": "text/csv"} if "content_type" in site.fs.takes else {}
    do(partial(site.env.write_bytes, **typed), site.uri("F"), old)
    stale = do(site.fs.stat, source)
    do(site.write, site.uri("F"), "wb", new)

    def copied(name, exclusive):
        site.fs.copy(source, site.path(name), stale, exclusive, lambda count: None)
        return site.env.read_bytes(site.uri(name))

    for name, exclusive in [("plain", False), ("exclusive", True)]:
        expect(Either(old, new, Code.ABORTED, Code.UNIMPLEMENTED), copied, name, exclusive)
