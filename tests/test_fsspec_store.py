"""fsspec's own filesystems as schemes. tests/backends has those that need a server."""

import io
import random
import tarfile
import uuid

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import tfio_fs
from tfio_fs import errors, gfile

DATA = random.Random(0).randbytes(2 << 20)


@pytest.fixture
def env():
    return tfio_fs.Env(timeout=1)


def test_a_missing_package_is_named():
    fsspec.register_implementation("absent", "absent_fs.Fs", True, "Please install absent-fs")
    for call in (tfio_fs.read_bytes, gfile.isdir):
        with pytest.raises(errors.UnimplementedError, match="install absent-fs"):
            call("absent://bucket/key")


@pytest.mark.parametrize("protocol", ["file", "memory"])
def test_a_store_without_versions_is_never_stale(protocol, tmp_path):
    env, inner = tfio_fs.Env(cache_dir=tmp_path / "cache"), fsspec.filesystem(protocol)
    env.register_scheme("wrapped", tfio_fs.FsspecFileSystem(inner))
    path = f"{tmp_path}/{uuid.uuid4().hex}"
    for data in (b"old", b"new"):
        inner.pipe_file(path, data)
        assert env.read_bytes(f"wrapped://{path}") == data
    inner.rm_file(path)


class VersionFirst(MemoryFileSystem):
    """s3fs puts its parameters in this order."""

    def cat_file(self, path, version_id=None, start=None, end=None):
        return super().cat_file(path, start, end)


def test_a_range_is_passed_by_keyword(env):
    inner, path = VersionFirst(), f"/{uuid.uuid4().hex}"
    inner.pipe_file(path, b"A" * 65536 + b"B" * 65536)
    env.register_scheme("wrapped", tfio_fs.FsspecFileSystem(inner))
    with env.open_random_access(f"wrapped://{path}") as file:
        assert file.read(0, 4) == b"AAAA"


def test_a_backend_with_one_cursor_is_called_by_one_thread_at_a_time(env, tmp_path):
    files = {f"f{i}": DATA[i * 5000 :][:20_000] for i in range(200)}
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"d/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    env.register_scheme("packed", tfio_fs.FsspecFileSystem("tar", fo=str(tmp_path / "a.tar")))
    env.copytree("packed://d", tmp_path / "out")
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == files
