"""fsspec's own suite for filesystems, on each built-in store."""

import posixpath
import uuid

import pytest
from fsspec.tests import abstract

import tfio_fs
from tfio_fs.testing import servers


@pytest.fixture(scope="module")
def on_s3(request):
    endpoint = request.getfixturevalue("minio" if servers.has_minio() else "moto")
    name, env = f"b-{uuid.uuid4().hex[:12]}", tfio_fs.Env()
    servers.admin(endpoint).create_bucket(Bucket=name)
    env.register_scheme("s3", tfio_fs.S3FileSystem(endpoint), replace=True)
    return env, name


class Fixtures(abstract.AbstractFixtures):
    @pytest.fixture(params=["file", "memory", "s3"])
    def fs(self, request):
        env = request.getfixturevalue("on_s3")[0] if request.param == "s3" else tfio_fs.Env()
        return tfio_fs.as_fsspec(request.param, env)

    @pytest.fixture
    def fs_path(self, fs, request, tmp_path):
        top = request.getfixturevalue("on_s3")[1] if "s3" in fs.protocol else tmp_path
        fs.makedirs(path := f"{top}/{uuid.uuid4().hex}")
        return path

    @pytest.fixture
    def supports_empty_directories(self, fs):
        return "s3" not in fs.protocol  # as in s3fs, a directory goes with its last file

    @pytest.fixture
    def fs_join(self):
        return posixpath.join


class TestCopy(abstract.AbstractCopyTests, Fixtures):
    pass


class TestGet(abstract.AbstractGetTests, Fixtures):
    pass


class TestPut(abstract.AbstractPutTests, Fixtures):
    pass


class TestPipe(abstract.AbstractPipeTests, Fixtures):
    pass


class TestOpen(abstract.AbstractOpenTests, Fixtures):
    pass
