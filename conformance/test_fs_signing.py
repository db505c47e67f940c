"""Signed URLs, used by a client that knows nothing else of the store."""

import urllib.error
import urllib.request

from tfio_fs.errors import Code
from tfio_fs.testing.checks import NotOffered, Where, do, expect
from tfio_fs.testing.layouts import FILE, ODD_FILES

NAMES = ["a b", "a+b", "a%20b", "a?b", "a#b", "a&b=c", "\u00e9"]


def http(method, url, data=None):
    """The body of the reply, or the status of a refusal."""
    headers = {"Content-Type": "application/octet-stream"} if data else {}
    request = urllib.request.Request(url, data, headers, method=method)
    try:
        with urllib.request.urlopen(request, timeout=60) as reply:
            return reply.read()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code


def signed(site, name, method):
    return site.optional(f"sign, for {method}", Code.OK, site.env.sign, site.uri(name), 600, method)


def test_signed_get(site):
    """A URL that is signed for GET gives the bytes of that file, whatever its name."""
    site.given(FILE)
    expect(b"asdf", http, "GET", signed(site, "F", "GET"))
    site.given(ODD_FILES)
    for name in NAMES:
        expect(ODD_FILES[name], http, "GET", do(site.env.sign, site.uri(name)))


def test_signed_put(site):
    """A URL that is signed for PUT writes that file, whatever its name. Signing writes nothing."""
    site.needs("write")
    site.given(FILE)
    urls = {"F": signed(site, "F", "PUT")}
    urls |= {name: do(site.env.sign, site.uri(name), method="PUT") for name in NAMES}
    site.holds(FILE)
    for name, url in urls.items():
        expect(Where("a reply", lambda body: type(body) is bytes), http, "PUT", url, name.encode())
    site.holds({name: name.encode() for name in urls})


def test_a_url_for_get_cannot_write(site):
    """A URL that is signed for GET is refused for PUT."""
    site.given(FILE)
    url = signed(site, "F", "GET")
    if site.target.moto:
        raise NotOffered("a server that checks signatures")
    expect(Where("a refusal", lambda status: type(status) is int), http, "PUT", url, b"new")
    site.holds(FILE)
