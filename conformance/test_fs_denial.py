"""A store that refuses. These need a `deny` hook."""

from tfio_fs.errors import Code
from tfio_fs.testing.checks import expect
from tfio_fs.testing.layouts import TREE


def test_denied_is_not_missing(site):
    """A file that the store refuses to show is PERMISSION_DENIED, and never said to be missing."""
    site.given(TREE)
    env = site.env
    with site.hook("deny")(site.path("d")):
        for call in (env.stat, env.exists, env.isdir, env.read_bytes):
            expect(Code.PERMISSION_DENIED, call, site.uri("d/f"))
    expect(b"22", env.read_bytes, site.uri("d/f"))


def test_denied_is_not_empty(site):
    """A directory that the store refuses to list is PERMISSION_DENIED, and never empty."""
    site.needs("list")
    site.given(TREE)
    with site.hook("deny")(site.path("d")):
        expect(Code.PERMISSION_DENIED, site.fs.list_dir, site.path("d"), "", view=list)
        expect(Code.PERMISSION_DENIED, site.env.listdir, site.uri("d"))
        expect(Code.PERMISSION_DENIED, site.env.glob, site.uri("d/*"))
