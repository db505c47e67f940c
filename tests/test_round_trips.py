"""What everyday calls cost on S3."""

import pytest
from support.scenes import methods, on_moto, round_trips  # noqa: F401

from tfio_fs import errors


@pytest.mark.parametrize("depth", [1, 6, 400])
@pytest.mark.parametrize(
    ("call", "most"), [("read_bytes", 3), ("open", 3), ("exists", 3), ("stat", 4)]
)
def test_a_missing_key_at_any_depth(m, call, most, depth):
    def look():
        try:
            assert not getattr(m.env, call)(f"{m.uri}/{'d/' * depth}k")
        except errors.NotFoundError:
            assert call != "exists"

    assert round_trips(m, look) == 2
    assert len(m.requests) <= most


def test_makedirs(m):
    assert round_trips(m, lambda: m.env.makedirs(f"{m.uri}/a/b/c/d/e")) == 2
    assert m.env.isdir(f"{m.uri}/a/b/c/d/e")


def test_rmtree_of_a_small_tree(m):
    for key in ("d/", "d/a", "d/e/", "d/e/f/g"):
        m.put(key)
    assert round_trips(m, lambda: m.env.rmtree(f"{m.uri}/d")) <= 3
    assert m.keys() == []


def test_scan_is_lazy_and_makes_no_request_for_a_file(m):
    for key in ("d/a", "d/e/b", "d/e/c"):
        m.put(key, key.encode())
    found = m.env.scan(f"{m.uri}/d", recursive=True)
    assert m.requests == []
    sizes = {uri[len(m.uri) :]: stat.is_directory or stat.size for uri, stat in found}
    assert sizes == {"/d/a": 3, "/d/e": True, "/d/e/b": 5, "/d/e/c": 5}
    assert methods(m) == ["GET"]
