"""Real servers on loopback, and a fresh Env and directory for each test."""

import os
import signal
import uuid

import pytest
from hypothesis import HealthCheck, settings
from support.faultproxy import FaultProxy

import tfio_fs
from tfio_fs.testing import servers

servers.isolate()
# A background job ignores Ctrl-C, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
for name in [name for name in os.environ if name.startswith("TFIO_FS_")]:
    del os.environ[name]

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


class Bucket:
    """A new bucket. `env` reaches it through `proxy`; `admin`, `put` and the rest go direct."""

    def __init__(self, endpoint, proxy):
        self.endpoint, self.proxy = endpoint, proxy
        self.name = f"b-{uuid.uuid4().hex[:12]}"
        self.uri = f"s3://{self.name}"
        self.admin = servers.admin(endpoint)
        self.admin.create_bucket(Bucket=self.name)
        self.env = self.new_env()

    def new_env(self, s3=None, **settings):
        env = tfio_fs.Env(**settings)
        env.register_scheme("s3", tfio_fs.S3FileSystem(self.proxy.url, **s3 or {}), replace=True)
        return env

    def put(self, key, data=b"", **extra):
        self.admin.put_object(Bucket=self.name, Key=key, Body=data, **extra)
        return f"{self.uri}/{key}"

    def get(self, key):
        return self.admin.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self):
        pages = self.admin.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return [item["Key"] for page in pages for item in page.get("Contents", ())]

    def uploads(self, key):
        found = self.admin.list_multipart_uploads(Bucket=self.name, Prefix=key)
        return found.get("Uploads", [])

    @property
    def requests(self):
        return self.proxy.records

    @property
    def bytes_served(self):
        return sum(record.response_bytes for record in self.requests)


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
