"""What the fault, process and scale tests share."""

import os
import random
import subprocess
import sys
import textwrap
import time

import pytest

from support.faultproxy import xml

MIB = 1 << 20


def noise(n, seed=0):
    return random.Random(seed).randbytes(n)


@pytest.fixture(name="b")
def on_minio(minio_bucket):
    return minio_bucket


@pytest.fixture(name="m")
def on_moto(moto_bucket):
    return moto_bucket


@pytest.fixture(name="three_attempts")
def fewer_attempts(monkeypatch):
    """For faults that never end, which would otherwise wait out the whole back-off."""
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "3")


def methods(bucket):
    return [record.method for record in bucket.requests]


def sent(bucket):
    return sum(record.request_bytes for record in bucket.requests)


def page(keys, token=None):
    """One page of a listing of empty objects."""
    rest = '<Size>0</Size><ETag>"e"</ETag><LastModified>2024-01-01T00:00:00.000Z</LastModified>'
    content = "".join(f"<Contents><Key>{key}</Key>{rest}</Contents>" for key in keys)
    content += f"<IsTruncated>{'true' if token else 'false'}</IsTruncated>"
    if token:
        content += f"<NextContinuationToken>{token}</NextContinuationToken>"
    return xml("ListBucketResult", content)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start(script, *args, bucket=None, **variables):
    """A new interpreter, in which `args` are the arguments and plain s3:// reaches `bucket`."""
    if bucket:
        variables["AWS_ENDPOINT_URL"] = bucket.proxy.url
    code = "import os, sys, tfio_fs\nargs = sys.argv[1:]\n" + textwrap.dedent(script)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.Popen(command, env=os.environ | variables, text=True, **pipes)


def finish(process, status=0, seconds=90):
    """Its (stdout, stderr), once it has ended with `status`."""
    with process:
        try:
            out, err = process.communicate(timeout=seconds)
        finally:
            process.kill()
    assert process.returncode == status, err
    return out, err


def run(script, *args, **options):
    return finish(start(script, *args, **options))


def round_trips(bucket, call):
    """The longest chain of requests in which each was sent after the last was answered."""
    answered = 0

    def hold(record):
        nonlocal answered
        place = answered + 1
        time.sleep(0.3)  # for those that are sent together to arrive
        answered = max(answered, place)

    bucket.proxy.clear()
    bucket.proxy.answer(hold, times=None)
    call()
    return answered


def write(env, uri, data, mode="wb", **options):
    with env.open(uri, mode, **options) as f:
        f.write(data)
