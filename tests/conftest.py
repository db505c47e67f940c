"""Real servers on loopback, and a fresh Env and directory for each test."""

import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from support.buckets import Bucket
from support.faultproxy import FaultProxy

import tfio_fs
from tfio_fs.testing import servers

servers.isolate()
# A background job ignores Ctrl-C, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
for name in [name for name in os.environ if name.startswith("TFIO_FS_")]:
    del os.environ[name]
# Hundreds of tests start a new Python, which should not compile the package each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def moto():
    with servers.moto() as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def minio():
    """MinIO's endpoint. Without the program its tests are skipped, except in CI."""
    if not servers.has_minio():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("minio is not on PATH")
    with servers.minio("/dev/shm" if os.path.isdir("/dev/shm") else None) as endpoint:
        yield endpoint


def _bucket(endpoint):
    with FaultProxy(endpoint) as proxy:
        yield Bucket(endpoint, proxy)


@pytest.fixture
def s3(request):
    """A Bucket on MinIO or, outside CI, on moto where there is none."""
    server = "minio" if servers.has_minio() or os.environ.get("CI") else "moto"
    yield from _bucket(request.getfixturevalue(server))


@pytest.fixture
def minio_bucket(minio):
    yield from _bucket(minio)


@pytest.fixture
def moto_bucket(moto):
    """For the keys that MinIO refuses."""
    yield from _bucket(moto)


@pytest.fixture(params=["local", "memory", "s3"])
def place(request, tmp_path):
    """(an Env, the URI of an empty directory), on each built-in store."""
    if request.param == "local":
        return tfio_fs.Env(), str(tmp_path)
    env, root = tfio_fs.Env(), "memory://root"
    if request.param == "s3":
        bucket = request.getfixturevalue("s3")
        env, root = bucket.env, f"{bucket.uri}/root"
    env.mkdir(root)
    return env, root
