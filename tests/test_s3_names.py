"""Every name means one object, and a tree copy stays inside its target."""

import os
import unicodedata

import pytest
from support.scenes import on_minio, on_moto  # noqa: F401

import tfio_fs
from tfio_fs import errors

ODD = [
    *("pic #1.jpg", "a?b", "a?versionId=1", "p q/a=a", "t=00%3A00", "t=00:00", "a b", "a+b"),
    *("100%.csv", "한글/x", "Vendée.txt", unicodedata.normalize("NFD", "Vendée.txt"), "f[1].csv"),
    *("f1.csv", "*", "a::b.root", "a:b.txt", "a&b<c>'\"", "back\\slash", " edge ", "~", "a%2Fb"),
    *("line\nbreak", "return\r", "tab\t", "\x01", "😀"),
]
UNCLEAN = ["d//x", "d/../x", "d/./x", "/t/x", "d///y", "d/../../e"]


def files(env, top):
    return sorted(f"{uri}/{name}" for uri, _, names in env.walk(top) for name in names)


def round_trip(env, root):
    for name in ODD:
        env.makedirs(os.path.dirname(f"{root}/s/{name}"))
        env.write_bytes(f"{root}/s/{name}", name.encode())
    env.move(f"{root}/s", f"{root}/t")
    assert files(env, root) == sorted(f"{root}/t/{name}" for name in ODD)
    assert env.listdir(f"{root}/t") == sorted({name.partition("/")[0] for name in ODD})
    assert list(env.read_many(f"{root}/t/{name}" for name in ODD)) == [n.encode() for n in ODD]
    env.rmtree(f"{root}/t")
    assert files(env, root) == []


def test_odd_names_on_s3(b):
    round_trip(b.env, b.uri)


def test_odd_names_elsewhere(tmp_path):
    round_trip(tfio_fs.Env(), f"file://{tmp_path}")
    round_trip(tfio_fs.Env(), "memory://root")


def test_keys_are_stored_and_listed_as_spelled(b):
    for name in ODD:
        b.env.write_bytes(f"{b.uri}/{name}", b"")
    assert sorted(b.keys()) == sorted(ODD)
    assert b.env.glob(f"{b.uri}/a+*") == [f"{b.uri}/a+b"]
    assert b.env.listdir(f"{b.uri}/p q") == ["a=a"]


def test_brackets_are_a_pattern_only_in_glob(place):
    env, root = place
    env.write_bytes(f"{root}/f[1].csv", b"named")
    env.write_bytes(f"{root}/f1.csv", b"other")
    assert env.glob(f"{root}/f[1].csv") == [f"{root}/f1.csv"]
    env.copy(f"{root}/f[1].csv", f"{root}/copy")
    env.remove(f"{root}/f[1].csv")
    assert (env.listdir(root), env.read_bytes(f"{root}/copy")) == (["copy", "f1.csv"], b"named")


def test_local_names_that_look_like_uris(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a::b.root", "a:b.txt", "s3:k"):
        tfio_fs.write_bytes(name, b"x")
        assert (tmp_path / name).read_bytes() == b"x"
    assert isinstance(tfio_fs.get_filesystem("/gs/bs/x"), tfio_fs.LocalFileSystem)


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("memory://a/b", "/a/b"),
        ("s3://bucket/k", "/bucket/k"),
        ("s3://bucket/../../other/k", "/bucket/other/k"),
        ("s3://bucket/%2F?#*[ ", "/bucket/%2F?#*[ "),
        ("file://localhost/x", "/x"),
        *((uri, "/") for uri in ("xx://", "xx:///", "xx:////")),
    ],
)
def test_translation(uri, path):
    assert tfio_fs.translate_name(uri) == path


def test_refused_names_send_nothing(s3):
    for uri in (
        "file://host/x",
        "s3://../k",
        *(f"{s3.uri}/{k}" for k in ("\0", "é" * 513, "\udcff")),
    ):
        with pytest.raises(errors.InvalidArgumentError):
            s3.env.write_bytes(uri, b"")
    with pytest.raises(IsADirectoryError):
        s3.env.write_bytes(f"{s3.uri}/", b"")
    assert s3.requests == []


def test_the_longest_key(m):
    uri = f"{m.uri}/{'k' * 1024}"
    assert not m.env.exists(uri)
    m.env.write_bytes(uri, b"x")
    assert m.env.read_bytes(uri) == b"x"


def test_unclean_keys_are_reached_by_their_own_spelling(m):
    keys = [*UNCLEAN, "d/x", "d/y", "x", "t/x"]
    uris = sorted(m.put(key, key.encode()) for key in keys)
    assert [m.env.read_bytes(f"{m.uri}/{key}").decode() for key in keys] == keys
    assert files(m.env, m.uri) == uris
    assert set(uris) <= set(m.env.glob(f"{m.uri}/**"))
    assert m.env.listdir(f"{m.uri}/d") == [".", "..", "x", "y"]
    assert m.env.listdir(f"{m.uri}//t") == ["x"]
    m.env.remove(f"{m.uri}/d/../x")
    m.env.write_bytes(f"{m.uri}/d//x", b"new")
    assert [m.get(key) for key in ("x", "d/x", "d//x")] == [b"x", b"d/x", b"new"]
    m.env.rmtree(f"{m.uri}/d")
    assert m.keys() == ["/t/x", "t/x", "x"]


def test_an_unclean_spelling_of_nothing_means_the_clean_key(b):
    b.env.write_bytes(f"{b.uri}/d//e/../x", b"data")
    assert b.keys() == ["d/x"]
    assert b.env.read_bytes(f"{b.uri}/./d/x") == b"data"


@pytest.mark.parametrize("key", ["d/../../e", "d//etc/e", "d/./e", "d/..", "d/e/", "d/", "d/../"])
@pytest.mark.parametrize("operation", ["copytree", "move"])
def test_a_tree_with_an_unclean_key_is_refused_untouched(moto_bucket, tmp_path, key, operation):
    m = moto_bucket
    m.put("d/a", b"data")
    m.put(key, b"" if key == "d/../" else b"data")
    (tmp_path / "in").mkdir()
    for target in (tmp_path / "in/out", f"{m.uri}/out"):
        with pytest.raises(errors.InvalidArgumentError, match="not a clean path"):
            getattr(m.env, operation)(f"{m.uri}/d", target)
    assert list(tmp_path.rglob("*")) == [tmp_path / "in"]
    assert {record.method for record in m.requests} <= {"GET", "HEAD"}


@pytest.mark.parametrize("keys", [["p", "p/f"], ["n" * 256]], ids=["file-and-directory", "long"])
def test_a_tree_that_a_disk_cannot_hold_is_refused_untouched(moto_bucket, tmp_path, keys):
    for key in ["a", *keys]:
        moto_bucket.put(f"d/{key}", b"data")
    with pytest.raises((errors.FailedPreconditionError, errors.InvalidArgumentError)):
        moto_bucket.env.copytree(f"{moto_bucket.uri}/d", tmp_path / "out")
    assert os.listdir(tmp_path) == []


def test_a_tree_that_s3_cannot_hold_is_refused_untouched(s3, tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "\udcff").touch()
    with pytest.raises(errors.InvalidArgumentError):
        s3.env.copytree(tmp_path, f"{s3.uri}/d")
    assert s3.keys() == []


@pytest.mark.parametrize("key", ["link", "link/f"])
def test_a_tree_copy_does_not_write_through_a_link(s3, tmp_path, key):
    s3.put(f"d/{key}", b"data")
    (tmp_path / "out").mkdir()
    if key != "link":
        (tmp_path / "elsewhere").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(errors.FailedPreconditionError, match="link"):
        s3.env.copytree(f"{s3.uri}/d", tmp_path / "out", overwrite=True)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
