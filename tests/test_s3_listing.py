"""Listings are whole and fresh, and directories behave on a store that has none."""

from urllib.parse import parse_qs, urlsplit

import pytest
from support.faultproxy import Fault, Response, error, xml
from support.scenes import (  # noqa: F401
    fewer_attempts,
    methods,
    on_minio,
    on_moto,
    page,
)

from tfio_fs import errors
from tfio_fs.testing import servers

NAMES = [f"old{i:04}" for i in range(1010)]
PAGE_TWO = {"contains": "continuation-token"}


@pytest.fixture(scope="module")
def crowd(minio):
    """A bucket of two pages, which no test changes."""
    admin = servers.admin(minio)
    admin.create_bucket(Bucket="crowd")
    for name in [*NAMES, "new1"]:
        admin.put_object(Bucket="crowd", Key=f"d/{name}")
    return "s3://crowd/d"


@pytest.mark.parametrize(
    "faults",
    [[Fault.SLOW_DOWN, Fault.RESET], [Fault.CUT_BODY], [Fault.ERROR_IN_200]],
    ids=["503-reset", "cut", "error-in-200"],
)
def test_page_two_recovers(b, crowd, faults):
    rules = [b.proxy.add(fault, **PAGE_TWO) for fault in faults]
    assert b.env.listdir(crowd) == ["new1", *NAMES]
    assert [rule.fired for rule in rules] == [1] * len(faults)
    assert len(b.requests) == 2 + len(faults)


@pytest.mark.parametrize(
    "reply",
    [
        error(200, "InternalError"),
        Response(200, []),
        Response(200, [], b"<html>Sign in</html>"),
        Response(200, [], page(["d/b"]).body[:-30]),
        xml("ListBucketResult", "<IsTruncated>true</IsTruncated>"),
        page([], token="again"),
        error(404, "NoSuchBucket"),
    ],
    ids=["error", "empty", "html", "half", "no-token", "same-token", "404"],
)
def test_page_two_that_never_comes_is_an_error(b, reply, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    d = b.put("d/a").removesuffix("/a")
    b.proxy.answer(reply, times=None, **PAGE_TWO)
    b.proxy.answer(
        lambda r: None if "max-keys" in r.target else page(["d/a"], "again"),
        contains="list-type",
        times=None,
    )
    for call in (
        b.env.listdir,
        lambda d: list(b.env.walk(d)),
        lambda d: b.env.glob(f"{d}/**"),
        b.env.rmtree,
    ):
        with pytest.raises(errors.UnavailableError):
            call(d)


def test_an_empty_but_truncated_page_is_followed(b):
    pages = {None: page([], "1"), "1": page(["d/a"], "2"), "2": page([], "3"), "3": page(["d/b"])}

    def serve(record):
        return pages[parse_qs(urlsplit(record.target).query).get("continuation-token", [None])[0]]

    b.proxy.answer(serve, contains="list-type", times=None)
    assert b.env.listdir(f"{b.uri}/d") == ["a", "b"]
    assert len(b.requests) == 4
    assert b.env.isdir(f"{b.uri}/d")


def test_glob_is_one_prefixed_listing(b, crowd):
    assert b.env.glob(f"{crowd}/new*") == [f"{crowd}/new1"]
    assert len(b.requests) == 1 and b.bytes_served < 2000


def test_another_clients_changes_are_seen_at_once(b):
    b.put("a/b/c.txt")
    assert b.env.listdir(b.uri) == b.env.listdir(f"{b.uri}/") == ["a"]
    assert not b.env.exists(f"{b.uri}/new")
    assert b.env.glob(f"{b.uri}/**/*.txt") == [f"{b.uri}/a/b/c.txt"]
    assert b.env.exists(f"{b.uri}/a")
    assert b.env.exists(b.put("new"))
    assert b.env.glob(f"{b.uri}/*") == [f"{b.uri}/a", f"{b.uri}/new"]
    assert b.env.glob(f"{b.uri}/a/**") == [f"{b.uri}/a/b", f"{b.uri}/a/b/c.txt"]


def test_markers(b):
    d = f"{b.uri}/d"
    b.env.mkdir(d)
    assert (b.keys(), b.env.listdir(d)) == (["d/"], [])
    b.put("d/f")
    assert b.env.listdir(d) == ["f"]
    with pytest.raises(errors.FailedPreconditionError):
        b.env.rmdir(d)
    b.env.remove(f"{d}/f")
    b.env.rmdir(d)
    assert b.keys() == []


def test_hadoop_markers(b):
    b.put("t/d_$folder$")
    b.put("t_$folder$")
    assert b.env.isdir(f"{b.uri}/t/d")
    assert list(b.env.walk(f"{b.uri}/t")) == [(f"{b.uri}/t", ["d"], []), (f"{b.uri}/t/d", [], [])]
    b.env.rmtree(f"{b.uri}/t")
    assert b.keys() == []


def test_a_name_that_is_both_file_and_prefix(m):
    p, f = m.put("p", b"1"), m.put("p/f", b"2")
    for _ in range(2):
        assert not m.env.isdir(p)
        assert m.env.listdir(p) == ["f"]
        assert (m.env.read_bytes(p), m.env.read_bytes(f)) == (b"1", b"2")


def test_deleting_a_file_makes_no_marker(b):
    one, two = b.put("d/1"), b.put("d/2")
    b.env.remove(one)
    assert (b.keys(), methods(b)) == (["d/2"], ["HEAD", "DELETE"])
    b.env.remove(two)
    assert b.keys() == []


def test_directory_move_copies_all_before_deleting_any(b):
    for key in ("s/_SUCCESS", "s/part", "s2x"):
        b.put(key, b"" if "_" in key else b"data")
    with pytest.raises(IsADirectoryError):
        b.env.rename(f"{b.uri}/s", f"{b.uri}/t")
    b.proxy.answer(error(403, "AccessDenied"), method="PUT", contains="/t/part", times=None)
    with pytest.raises(PermissionError):
        b.env.move(f"{b.uri}/s", f"{b.uri}/t")
    assert {"s/_SUCCESS", "s/part"} <= set(b.keys())
    b.proxy.clear()
    b.env.move(f"{b.uri}/s", f"{b.uri}/u")
    assert set(b.keys()) - {"t/_SUCCESS"} == {"s2x", "u/_SUCCESS", "u/part"}


@pytest.mark.parametrize("late", ["s/a", "s/new"])
def test_move_does_not_delete_a_write_that_came_after_its_copy(minio_bucket, late):
    b = minio_bucket
    b.put("s/a", b"old")
    b.proxy.rewrite(lambda *_: b.put(late, b"late"), method="PUT")
    with pytest.raises(errors.AbortedError):
        b.env.move(f"{b.uri}/s", f"{b.uri}/t")
    assert b.get(late) == b"late"


def test_no_call_makes_or_deletes_a_bucket(b):
    b.put("d/f")
    b.env.rmtree(b.uri)
    b.env.makedirs(b.uri)
    with pytest.raises(errors.FailedPreconditionError):
        b.env.rmdir(b.uri)
    for make in (b.env.mkdir, b.env.makedirs):
        for uri in (f"{b.uri}-absent", f"{b.uri}-absent/d"):
            with pytest.raises(FileNotFoundError):
                make(uri)
    assert b.keys() == []
    changes = [r.target for r in b.requests if r.method in ("PUT", "DELETE")]
    assert all(target.strip("/").count("/") for target in changes)


def test_a_batch_delete_has_an_md5_and_retries_a_key_that_was_busy(b):
    b.put("d/a")
    busy = "<Error><Key>d/a</Key><Code>InternalError</Code></Error>"
    rule = b.proxy.answer(xml("DeleteResult", busy), contains="?delete")
    b.env.rmtree(f"{b.uri}/d")
    assert (rule.fired, b.keys()) == (1, [])
    assert "content-md5" in next(r for r in b.requests if r.method == "POST").headers


@pytest.mark.parametrize("reply", [error(200, "InternalError"), Response(200, [])])
def test_a_batch_delete_without_a_result_is_sent_again(minio_bucket, reply):
    b = minio_bucket
    b.put("d/a")
    rule = b.proxy.answer(reply, contains="?delete")
    b.env.rmtree(f"{b.uri}/d")
    assert (rule.fired, b.keys()) == (1, [])
