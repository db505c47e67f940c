"""A write lands whole or leaves the old content, says which, and leaves no upload behind."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.faultproxy import Fault, Response, error
from support.scenes import (  # noqa: F401
    MIB,
    fewer_attempts,
    methods,
    noise,
    on_minio,
    sent,
    wait_until,
)

from tfio_fs import errors

LARGE = noise(16 * MIB + 3)
CREATE = {"method": "POST", "contains": "?uploads"}
PART = {"method": "PUT", "contains": "partNumber"}
COMPLETE = {"method": "POST", "contains": "uploadId"}
#: Data, and the request that publishes it.
SIZES = [
    pytest.param(b"new", {"method": "PUT"}, id="small"),
    pytest.param(LARGE, COMPLETE, id="large"),
]


def write(b, data, mode="wb", env=None):
    with (env or b.env).open(f"{b.uri}/k", mode) as f:
        f.write(data)


def assert_holds(b, data):
    assert b.get("k") == data
    assert b.uploads("k") == []


@pytest.mark.parametrize("data", [b"", b"1"])
def test_a_small_write_is_one_put(b, data):
    write(b, data)
    b.env.write_bytes(f"{b.uri}/no/such/parent", data)
    assert (methods(b), sent(b)) == (["PUT", "PUT"], 2 * len(data))
    assert b.keys() == ["k", "no/such/parent"]


def test_a_large_write_sends_each_byte_once_and_unframed(b):
    write(b, LARGE)
    assert methods(b) == ["POST", "PUT", "PUT", "PUT", "POST"]
    assert sum(r.request_bytes for r in b.requests if r.method == "PUT") == len(LARGE)
    assert not any("content-encoding" in r.headers for r in b.requests)
    assert_holds(b, LARGE)


def test_503_then_a_reset(b):
    rules = [b.proxy.add(Fault.SLOW_DOWN), b.proxy.add(Fault.RESET)]
    write(b, b"new")
    assert ([rule.fired for rule in rules], methods(b), sent(b)) == ([1, 1], ["PUT"] * 3, 9)
    assert_holds(b, b"new")


@pytest.mark.parametrize("step", [CREATE, PART, COMPLETE], ids=["create", "part", "complete"])
def test_every_step_of_an_upload_recovers(b, step):
    rules = [b.proxy.add(f, **step) for f in (Fault.SLOW_DOWN, Fault.RESET, Fault.ERROR_IN_200)]
    write(b, LARGE)
    assert [rule.fired for rule in rules] == [1, 1, 1]
    assert len([method for method in methods(b) if method != "GET"]) == 5 + 3
    assert_holds(b, LARGE)


@pytest.mark.parametrize("step", [CREATE, COMPLETE], ids=["create", "complete"])
def test_an_empty_200_is_not_success(minio_bucket, step):
    """S3 sends the status before it has done the work, so the connection can end after it."""
    b = minio_bucket
    rule = b.proxy.answer(Response(200, []), **step)
    write(b, LARGE)
    assert rule.fired == 1
    assert_holds(b, LARGE)


@pytest.mark.parametrize("reply", [Response(200, []), error(200, "InternalError")])
def test_rename_keeps_its_source_until_the_copy_is_confirmed(minio_bucket, reply):
    b = minio_bucket
    rule = b.proxy.answer(reply, method="PUT")
    b.env.rename(b.put("old", b"data"), f"{b.uri}/k")
    assert (rule.fired, b.keys()) == (1, ["k"])


@pytest.mark.parametrize("mode", ["wb", "xb", "ab"])
@pytest.mark.parametrize(("data", "step"), SIZES)
def test_a_lost_reply_is_found_to_have_landed(minio_bucket, mode, data, step):
    b, old = minio_bucket, b"old" * (mode == "ab")
    if old:
        b.put("k", old)
    rule = b.proxy.add(Fault.DROP_RESPONSE, **step)
    write(b, data, mode)
    assert rule.fired == 1
    assert_holds(b, old + data)


@pytest.mark.parametrize(("data", "step"), SIZES)
def test_a_lost_request_does_not_claim_a_rivals_object(minio_bucket, data, step):
    b = minio_bucket
    b.proxy.add(Fault.RESET, **step)
    b.proxy.answer(lambda _: b.put("k", data) and None, nth=2, **step)
    with pytest.raises(FileExistsError):
        write(b, data, "xb")
    assert_holds(b, data)


@pytest.mark.parametrize(("data", "step"), SIZES)
def test_a_lost_reply_that_cannot_be_checked_is_reported_as_unknown(b, data, step):
    with pytest.raises(errors.UnknownError, match="may have"), b.env.open(f"{b.uri}/k", "xb") as f:
        b.proxy.add(Fault.DROP_RESPONSE, **step)
        b.proxy.answer(error(403, "AccessDenied"), method="HEAD", times=None)
        f.write(data)
    assert_holds(b, data)


def test_a_lost_append_that_a_rival_built_on_is_not_reported_as_refused(minio_bucket):
    """AbortedError invites appending again, which here would double the bytes."""
    b = minio_bucket
    b.put("k", b"1")
    b.proxy.add(Fault.DROP_RESPONSE, method="PUT")
    b.proxy.answer(lambda _: b.put("k", b.get("k") + b"3") and None, method="PUT", nth=2)
    with pytest.raises(errors.UnknownError, match="may have"):
        write(b, b"2", "ab")
    assert_holds(b, b"123")


def test_a_lost_reply_to_create_leaves_no_twin(b):
    rule = b.proxy.add(Fault.DROP_RESPONSE, **CREATE)
    write(b, LARGE)
    assert rule.fired == 1
    assert_holds(b, LARGE)


def test_a_refused_create_does_not_abort_someone_elses_upload(minio_bucket):
    b = minio_bucket
    b.env.exists(b.uri)
    theirs = b.admin.create_multipart_upload(Bucket=b.name, Key="k")["UploadId"]
    rule = b.proxy.add(Fault.SLOW_DOWN, **CREATE)
    write(b, LARGE)
    assert (rule.fired, [upload["UploadId"] for upload in b.uploads("k")]) == (1, [theirs])


@pytest.mark.parametrize("checksums", ["when_supported", "when_required"])
@pytest.mark.parametrize("data", [b"new", LARGE], ids=["small", "large"])
def test_a_flipped_byte_is_an_error(b, data, checksums, monkeypatch):
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", checksums)
    b.put("k", b"old")
    rule = b.proxy.add(Fault.FLIP_REQUEST, method="PUT")
    with pytest.raises(errors.DataLossError):
        write(b, data)
    assert rule.fired == 1
    assert_holds(b, b"old")


@pytest.mark.parametrize("step", [{**PART, "nth": 2}, COMPLETE], ids=["part", "complete"])
def test_a_step_that_keeps_failing(b, three_attempts, step):
    b.put("k", b"old")
    rule = b.proxy.add(Fault.ERROR_500, times=None, **step)
    abort = b.proxy.add(Fault.SLOW_DOWN, method="DELETE")
    with pytest.raises(errors.UnavailableError, match="/k"):
        write(b, LARGE)
    assert 3 <= rule.fired <= 9 and abort.fired == 1
    assert_holds(b, b"old")


def test_swallowing_a_failed_write_does_not_publish_a_hole(minio_bucket):
    b = minio_bucket
    f = b.new_env(threads=2).open(b.put("k", b"old"), "wb")
    b.proxy.add(Fault.FLIP_REQUEST, **PART)
    with pytest.raises(errors.DataLossError):
        for _ in range(30):
            f.write(LARGE)
    with pytest.raises(errors.AbortedError):
        f.close()
    wait_until(lambda: not b.uploads("k"))
    assert b.get("k") == b"old"


def test_an_exception_aborts_the_upload(b):
    with pytest.raises(KeyError), b.env.open(b.put("k", b"old"), "wb") as f:
        f.write(LARGE)
        wait_until(lambda: b.uploads("k"))
        raise KeyError
    assert_holds(b, b"old")


def test_an_upload_created_after_its_writer_gave_up_is_aborted(minio_bucket):
    b = minio_bucket
    rule = b.proxy.add(Fault.STALL, seconds=2, **CREATE)
    with pytest.raises(KeyError), b.env.open(b.put("k", b"old"), "wb") as f:
        f.write(LARGE)
        wait_until(lambda: rule.fired)
        raise KeyError
    wait_until(lambda: any(r.method == "DELETE" and r.status for r in b.requests))
    assert_holds(b, b"old")


def test_an_exclusive_upload_that_conflicts_reports_the_winner(minio_bucket):
    """After a 409 on Complete, AWS has dropped the upload."""
    b = minio_bucket
    conflict = error(409, "ConditionalRequestConflict")
    b.proxy.answer(lambda _: b.put("k", b"theirs") and conflict, **COMPLETE)
    b.proxy.answer(error(404, "NoSuchUpload"), **COMPLETE)
    with pytest.raises(FileExistsError):
        write(b, LARGE, "xb")
    assert_holds(b, b"theirs")


@pytest.mark.parametrize("algorithm", ["SHA256", "SHA1", "CRC32"])
def test_multipart_with_a_checksum(b, algorithm):
    env = b.new_env({"upload_args": {"ChecksumAlgorithm": algorithm}})
    write(b, LARGE, env=env)
    write(b, b"more", "ab", env)
    assert f"x-amz-checksum-{algorithm.lower()}" in b.requests[1].headers
    assert_holds(b, LARGE + b"more")


@pytest.mark.parametrize("old", [b"", b"old", LARGE], ids=["empty", "small", "large"])
def test_append_keeps_metadata(b, old):
    b.put("k", old, ContentType="text/csv", Metadata={"owner": "me"}, Tagging="a=b%20c")
    write(b, b"new", "ab")
    assert_holds(b, old + b"new")
    head = b.admin.head_object(Bucket=b.name, Key="k")
    assert head["ContentType"] == "text/csv"
    assert {k.lower(): v for k, v in head["Metadata"].items()}["owner"] == "me"
    tags = b.admin.get_object_tagging(Bucket=b.name, Key="k")["TagSet"]
    assert tags == [{"Key": "a", "Value": "b c"}]


@pytest.mark.parametrize("new", [b"new", LARGE], ids=["small", "large"])
@pytest.mark.parametrize("old", [None, b"old", LARGE], ids=["absent", "small", "large"])
def test_the_second_appender_is_told(minio_bucket, old, new):
    b = minio_bucket
    if old:
        b.put("k", old)
    with pytest.raises(errors.AbortedError), b.env.open(f"{b.uri}/k", "ab") as late:
        write(b, b"first", "ab")
        late.write(new)
    assert_holds(b, (old or b"") + b"first")


def test_an_append_overtaken_at_its_last_step_is_told(minio_bucket):
    b = minio_bucket
    b.put("k", LARGE)
    b.proxy.answer(lambda _: b.put("k", b"theirs") and None, **COMPLETE)
    with pytest.raises(errors.AbortedError):
        write(b, b"new", "ab")
    assert_holds(b, b"theirs")


def test_racing_appenders_that_try_again_lose_and_double_nothing(minio_bucket):
    b = minio_bucket

    def append(n):
        while True:
            try:
                return write(b, bytes([n]), "ab")
            except errors.AbortedError:
                pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(16)))
    assert sorted(b.get("k")) == list(range(16))


def test_a_fault_in_the_search_for_a_twin_is_retried(b):
    b.proxy.add(Fault.DROP_RESPONSE, **CREATE)
    rule = b.proxy.add(Fault.ERROR_500, method="GET", contains="uploads")
    write(b, LARGE)
    assert rule.fired == 1
    assert_holds(b, LARGE)


def test_a_discard_after_a_lost_reply_to_create_leaves_no_twin(b):
    b.proxy.add(Fault.DROP_RESPONSE, **CREATE)
    refusals = b.proxy.add(Fault.ERROR_500, **CREATE, times=None)
    file = b.env.open(f"{b.uri}/k", "wb")
    file.write(bytes(9 * MIB))
    wait_until(lambda: refusals.fired >= 2)
    refusals.times = 0
    file.discard()
    wait_until(lambda: not b.uploads("k"))
    assert not b.env.exists(f"{b.uri}/k")
