"""s3fs, which is served by fsspec's own calls alone."""

import random

import pytest
import s3fs
from backends import processes
from support.faultproxy import Fault, error

import tfio_fs
from tfio_fs import errors

MIB = 1 << 20


@pytest.fixture
def bucket(minio_bucket):
    """Its `env` serves s3:// through s3fs, which is set not to retry."""
    once = {"retries": {"total_max_attempts": 1}}
    minio_bucket.fs = s3fs.S3FileSystem(endpoint_url=minio_bucket.proxy.url, config_kwargs=once)
    store = tfio_fs.FsspecFileSystem(minio_bucket.fs)
    minio_bucket.env = tfio_fs.Env().with_scheme("s3", store)
    return minio_bucket


def test_a_range_is_that_range(bucket):
    with bucket.env.open_random_access(bucket.put("a", b"A" * 65536 + b"B" * 65536)) as file:
        assert file.read(0, 4) == b"AAAA"


def test_the_instances_listing_cache_is_not_believed(bucket):
    bucket.put("d/a", b"old")
    bucket.fs.ls(f"{bucket.name}/d")
    bucket.put("d/b")
    assert bucket.env.getsize(bucket.put("d/a", b"longer")) == 6
    assert bucket.env.listdir(f"{bucket.uri}/d") == ["a", "b"]


def test_markers_go_with_their_folder(bucket):
    for key in ("d/", "d/empty/", "d/f"):
        bucket.put(key)
    bucket.env.rmtree(f"{bucket.uri}/d")
    assert bucket.keys() == []


def test_what_would_be_dropped_or_misread_is_refused(bucket):
    uri = bucket.put("a", b"precious")
    with pytest.raises(errors.InvalidArgumentError):
        bucket.env.write_bytes(f"{uri}?versionId=1", b"")
    with pytest.raises(errors.UnimplementedError):
        bucket.env.write_bytes(uri, b"", if_version='"other"')
    assert bucket.get("a") == b"precious"


def test_a_passing_fault_is_retried_and_a_refusal_is_not_absence(bucket):
    uri, rule = bucket.put("a", b"data"), bucket.proxy.add(Fault.ERROR_500, times=2)
    assert bucket.env.read_bytes(uri) == b"data" and rule.fired == 2
    bucket.proxy.answer(error(403, "AccessDenied"), times=None)
    with pytest.raises(PermissionError):
        bucket.env.exists(uri)


def test_a_large_exclusive_write_loses_to_an_earlier_one(bucket):
    with pytest.raises(FileExistsError), bucket.env.open(f"{bucket.uri}/a", "xb") as file:
        file.write(bytes(101 * MIB))
        bucket.put("a", b"early")
    assert bucket.get("a") == b"early" and not bucket.uploads("a")


def test_both_sides_of_a_fork_read_and_exit(bucket):
    uri = bucket.put("a", random.Random(0).randbytes(8 * MIB)).replace("s3:", "mine:")
    code = "import tfio_fs; tfio_fs.register_scheme('mine', tfio_fs.FsspecFileSystem('s3'))"
    assert processes.run(code + processes.FORKING, uri, AWS_ENDPOINT_URL=bucket.endpoint) == "done"
