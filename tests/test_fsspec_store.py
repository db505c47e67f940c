"""fsspec's own filesystems as schemes. tests/backends has those that need a server."""

import io
import multiprocessing
import random
import tarfile
import uuid
import zipfile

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


def packed(path, files):
    """An archive of the kind that its name says, and the protocol that reads it."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        return "zip"
    with tarfile.open(path, "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return "tar"


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_backend_with_one_cursor_is_called_by_one_thread_at_a_time(env, tmp_path, wrapped):
    files = {f"f{i}": DATA[i * 5000 :][:20_000] for i in range(200)}
    packed(tmp_path / "a.tar", {f"top/d/{name}": data for name, data in files.items()})
    inner = fsspec.filesystem("tar", fo=str(tmp_path / "a.tar"))
    outer = fsspec.filesystem("dir", path="top", fs=inner) if wrapped else inner
    for scheme in ("one", "two"):
        env.register_scheme(scheme, tfio_fs.FsspecFileSystem(outer))
    uris = [f"{s}://{'' if wrapped else 'top/'}d/{name}" for name in files for s in ("one", "two")]
    assert list(env.map(env.read_bytes, uris)) == [data for data in files.values() for _ in "12"]
    env.copytree(uris[0].rpartition("/")[0], tmp_path / "out")
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == files


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_an_archive_is_read_only(env, tmp_path, name):
    protocol = packed(path := tmp_path / name, {"d/f": b"data"})
    before = path.read_bytes()
    env.register_scheme("packed", tfio_fs.FsspecFileSystem(protocol, fo=str(path)))
    for call in (env.remove, env.makedirs, env.rmtree, lambda uri: env.write_bytes(uri, b"")):
        with pytest.raises(errors.UnimplementedError):
            call("packed://d/f")
    assert env.glob("packed://**/f") == ["packed://d/f"] and path.read_bytes() == before


def test_a_compressed_member_is_decompressed_once(env, tmp_path):
    class Counted(io.BytesIO):
        count = 0

        def read(self, *args):
            self.count += len(data := super().read(*args))
            return data

    packed(tmp_path / "a.zip", {"f": DATA * 4})
    source = Counted((tmp_path / "a.zip").read_bytes())
    env.register_scheme("packed", tfio_fs.FsspecFileSystem("zip", fo=source))
    env.copy("packed://f", tmp_path / "f")
    assert (tmp_path / "f").read_bytes() == DATA * 4
    assert source.count < 1.1 * len(source.getvalue())


def test_a_child_never_shares_an_open_archives_position(env, tmp_path):
    packed(tmp_path / "a.tar", {"f": b"data"})
    with open(tmp_path / "a.tar", "rb") as file:
        env.register_scheme("opened", tfio_fs.FsspecFileSystem("tar", fo=file))
        env.register_scheme("named", tfio_fs.FsspecFileSystem("tar", fo=file.name))

        def read():
            assert env.read_bytes("named://f") == b"data"
            with pytest.raises(errors.FailedPreconditionError, match="give the backend its name"):
                env.read_bytes("opened://f")

        child = multiprocessing.get_context("fork").Process(target=read)
        child.start()
        child.join()
        assert child.exitcode == 0 and env.read_bytes("opened://f") == b"data"


def test_what_cannot_be_served_says_why(env):
    with pytest.raises(errors.InvalidArgumentError, match="which archive"):
        env.read_bytes("zip://f")
    with pytest.raises(errors.InvalidArgumentError, match="not an instance"):
        tfio_fs.FsspecFileSystem(fsspec.filesystem("memory"), anon=True)
    with pytest.raises(errors.UnknownSchemeError):
        tfio_fs.FsspecFileSystem("nosuch")


class CutsNames(MemoryFileSystem):
    """As a backend does that reads a name as a URL."""

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.partition("#")[0])


def test_a_name_that_the_backend_would_cut_short_is_refused(env):
    inner, path = CutsNames(), f"/{uuid.uuid4().hex}"
    inner.pipe_file(path, b"precious")
    env.register_scheme("wrapped", tfio_fs.FsspecFileSystem(inner))
    for call in (env.remove, lambda uri: env.write_bytes(uri, b"")):
        with pytest.raises(errors.InvalidArgumentError):
            call(f"wrapped://{path}#")
    assert inner.cat_file(path) == b"precious"
