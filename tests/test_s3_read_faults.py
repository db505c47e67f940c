"""A read gives the right bytes or an error, whatever the server does."""

import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.faultproxy import Fault, Response, error
from support.scenes import MIB, fewer_attempts, methods, noise, on_minio  # noqa: F401

import tfio_fs
from tfio_fs import errors

DATA = noise(2 * MIB)  # what one request brings


@pytest.mark.parametrize(
    "faults",
    [
        [Fault.SLOW_DOWN, Fault.ERROR_500],
        [Fault.SLOW_DOWN] * 5,
        [Fault.RESET],
        [Fault.DROP_RESPONSE],
    ],
    ids=["503-500", "five-503s", "reset", "lost-reply"],
)
def test_passing_faults_are_retried(b, faults):
    uri = b.put("k", DATA)
    rules = [b.proxy.add(fault) for fault in faults]
    assert b.env.read_bytes(uri) == DATA
    assert [rule.fired for rule in rules] == [1] * len(faults)
    assert methods(b) == ["GET"] * (len(faults) + 1)
    assert b.bytes_served < len(DATA) + 1000


def test_cut_body_resumes_on_the_same_version(b):
    uri = b.put("k", DATA)
    b.proxy.add(Fault.CUT_BODY)
    assert b.env.read_bytes(uri) == DATA
    first, second = b.requests
    assert first.fault is Fault.CUT_BODY
    assert second.headers["if-match"] == b.admin.head_object(Bucket=b.name, Key="k")["ETag"]
    assert b.bytes_served <= len(DATA) + MIB // 2


def test_a_read_that_advances_outlasts_the_attempt_limit(b, three_attempts):
    uri = b.put("k", DATA)
    rule = b.proxy.add(Fault.CUT_BODY, times=5)
    assert b.env.read_bytes(uri) == DATA
    assert rule.fired == 5


def test_stalled_body_is_resumed(minio_bucket):
    b = minio_bucket
    uri = b.put("k", DATA)
    b.env.stat(uri)
    rule = b.proxy.add(Fault.STALL_BODY)
    assert b.env.read_bytes(uri) == DATA
    assert (rule.fired, methods(b)) == (1, ["HEAD", "GET", "GET"])


def test_overwrite_between_a_cut_and_its_resumption(b):
    uri = b.put("k", DATA)
    b.proxy.add(Fault.CUT_BODY)
    b.proxy.answer(lambda _: b.put("k", noise(len(DATA), 1)) and None, nth=2)
    with pytest.raises(errors.AbortedError):
        b.env.read_bytes(uri)
    assert [record.status for record in b.requests] == [206, 412]


def test_server_that_ignores_range(b):
    uri = b.put("k", DATA)
    public = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    statement = public | {"Resource": f"arn:aws:s3:::{b.name}/*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    b.admin.put_bucket_policy(Bucket=b.name, Policy=policy)
    b.proxy.add(Fault.IGNORE_RANGE, times=None)
    with b.env.open_random_access(uri) as f:
        assert f.size == len(DATA)
        assert f.read(MIB // 2 + 1, 100) == DATA[MIB // 2 + 1 :][:100]
        assert [record.status for record in b.requests] == [200, 200]
        b.put("k", noise(len(DATA), 1))
        with pytest.raises(errors.AbortedError):
            f.read(MIB, 100)


@pytest.mark.parametrize("change", ["overwrite", "shrink", "delete"])
def test_a_handle_never_mixes_versions(b, change):
    uri = b.put("k", DATA)
    with b.env.open(uri, "rb") as f:
        f.seek(-10, 2)
        assert f.read() == DATA[-10:]
        if change == "delete":
            b.admin.delete_object(Bucket=b.name, Key="k")
        else:
            b.put("k", noise(len(DATA) if change == "overwrite" else 5, 1))
        f.seek(MIB)
        with pytest.raises(errors.AbortedError):
            f.read(10)


def _shifted(_, reply):
    reply.set("Content-Range", f"bytes 0-{len(reply.body) - 1}/{len(DATA)}")
    reply.body = DATA[: len(reply.body)]


def _short(_, reply):
    reply.body = reply.body[1:]


def _long(_, reply):
    reply.body = b"?" + reply.body


def _unlabelled(_, reply):
    reply.set("Content-Range", None)


def _status_200(_, reply):
    reply.status = 200


def _other_etag(_, reply):
    reply.set("ETag", '"other"')
    reply.body = bytes(len(reply.body))


def _bare_part(_, reply):
    reply.status = 200
    reply.set("Content-Range", None)


@pytest.mark.parametrize("damage", [_shifted, _short, _long, _unlabelled, _status_200])
def test_a_reply_that_does_not_fit_is_asked_for_again(b, damage):
    with b.env.open_random_access(b.put("k", DATA)) as f:
        rule = b.proxy.rewrite(damage)
        assert f.read(MIB, 100) == DATA[MIB:][:100]
    assert (rule.fired, len(b.requests)) == (1, 3)


@pytest.mark.parametrize("damage", [_other_etag, _bare_part])
def test_a_reply_from_another_object_is_an_error(b, damage):
    with b.env.open_random_access(b.put("k", DATA)) as f:
        b.proxy.rewrite(damage)
        with pytest.raises(errors.AbortedError):
            f.read(MIB, 100)


def test_an_error_page_with_status_200_is_not_the_object(b):
    """A gateway's own page has no ETag, and does not answer the Range that was sent."""
    uri = b.put("k", DATA)
    rule = b.proxy.add(Fault.ERROR_IN_200)
    assert b.env.read_bytes(uri) == DATA
    assert rule.fired == 1


def test_retries_are_bounded_and_never_look_like_the_end(b):
    with b.new_env(timeout=1).open_random_access(b.put("k", DATA)) as f:
        rule = b.proxy.add(Fault.ERROR_500, times=None)
        with pytest.raises(errors.UnavailableError, match="/k") as caught:
            f.read(MIB, 100)
        assert not isinstance(caught.value, EOFError)
        assert 4 <= rule.fired <= 8  # waits that double from 0.05 s, each cut by up to half
        b.proxy.clear()
        assert f.read(MIB, 100) == DATA[MIB:][:100]


def test_aws_max_attempts_is_honoured(b, three_attempts):
    uri = b.put("k", DATA)
    b.proxy.add(Fault.SLOW_DOWN, times=None)
    with pytest.raises(errors.UnavailableError):
        b.env.exists(uri)
    assert methods(b) == ["HEAD"] * 3


def test_an_open_sees_the_newest_version(b):
    uri = b.put("k", b"old")
    assert b.env.read_bytes(uri) == b"old"
    assert b.env.read_bytes(uri) == b"old"
    b.put("k", b"new")
    assert b.env.read_bytes(uri) == b"new"
    b.put("k", b"")
    assert b.env.read_bytes(uri) == b""


def test_growth_is_seen_without_fetching_the_head_again(b):
    uri = b.put("k", DATA)
    with b.env.open(uri, "rb") as f:
        assert f.read() == DATA
    b.put("k", DATA + b"tail")
    b.proxy.clear()
    with b.env.open(uri, "rb") as f:
        f.seek(len(DATA))
        assert f.read() == b"tail"
    assert b.bytes_served <= 128 * 1024
    assert not any(record.range.startswith("bytes=0-") for record in b.requests)


@pytest.mark.parametrize("bare", [False, True])
def test_empty_object(b, bare):
    uri = b.put("k")
    if bare:
        b.proxy.answer(error(416, "InvalidRange"), method="GET", times=None)
    assert b.env.read_bytes(uri) == b""
    with b.env.open(uri, "rb") as f:
        assert f.read() == b""


def test_object_smaller_than_the_buffer(b):
    uri = b.put("k", DATA[:10])
    with b.env.open(uri, "rb") as f:
        assert (f.read(256 * 1024), f.read(1)) == (DATA[:10], b"")
    assert methods(b) == ["GET"]
    with b.env.open_random_access(uri) as f, pytest.raises(errors.OutOfRangeError) as caught:
        f.read(0, 256 * 1024)
    assert caught.value.partial == DATA[:10]


def test_tiny_reads_of_a_huge_object_stay_tiny(b):
    def zeros(record):
        start, last = map(int, re.findall(r"\d+", record.range))
        headers = [("ETag", '"e"'), ("Content-Range", f"bytes {start}-{last}/{10**11}")]
        return Response(206, headers, bytes(min(last + 1 - start, 16 * MIB)))

    b.proxy.answer(zeros, times=None)
    with b.env.open(f"{b.uri}/k", "rb") as f:
        for offset in (1024, 85 * 10**9):
            f.seek(offset)
            assert f.read(10) == bytes(10)
    assert len(b.requests) == 2
    assert b.bytes_served <= MIB


def test_gzip_encoded_object_gives_its_stored_bytes(b):
    stored = gzip.compress(b"text " * 100_000)
    uri = b.put("k", stored, ContentEncoding="gzip")
    assert b.env.read_bytes(uri) == stored
    assert b.env.getsize(uri) == len(stored)


def test_readers_of_one_slow_download_share_it(b):
    with b.env.open_random_access(b.put("k", DATA)) as f, ThreadPoolExecutor(8) as pool:
        b.proxy.clear()
        b.proxy.add(Fault.STALL_BODY, seconds=0.3)
        assert set(pool.map(lambda _: f.read(MIB, 1000), range(8))) == {DATA[MIB:][:1000]}
    assert [record.fault for record in b.requests] == [Fault.STALL_BODY]


def test_a_scan_spares_hot_blocks(minio_bucket):
    b = minio_bucket
    env = b.new_env(cache_bytes="4MiB")
    large = b.put("large", DATA * 8)
    with env.open_random_access(b.put("hot", DATA)) as hot, env.open(large, "rb") as scan:
        for _ in range(3):
            hot.read(MIB, 10)
        for _ in range(8):
            assert b"".join(scan.read(MIB // 8) for _ in range(16)) == DATA
        b.proxy.clear()
        assert hot.read(MIB, 10) == DATA[MIB:][:10]
    assert b.requests == []


def test_the_same_key_in_two_stores_is_not_confused(minio_bucket, moto_bucket):
    b, other = minio_bucket, moto_bucket
    other.admin.create_bucket(Bucket=b.name)
    other.admin.put_object(Bucket=b.name, Key="k", Body=b"two")
    b.env.register_scheme("other", tfio_fs.S3FileSystem(other.proxy.url))
    for proxy in (b.proxy, other.proxy):
        proxy.rewrite(lambda _, reply: reply.set("ETag", '"same"'), times=None)
    assert b.env.read_bytes(b.put("k", b"one")) == b"one"
    assert b.env.read_bytes(f"other://{b.name}/k") == b"two"


def test_text_read_does_not_split_a_character(place):
    env, root = place
    env.write_bytes(f"{root}/k", "éa".encode())
    with env.open(f"{root}/k") as f:
        assert f.read(1) == "é"
