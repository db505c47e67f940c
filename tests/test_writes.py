"""What a write promises on every built-in scheme, and on a local disk in particular."""

import contextlib
import gzip
import io
import os
import signal
import stat
import wave
import zipfile

import pytest
from support.scenes import MIB, finish, noise, run, sent, start

import tfio_fs
from tfio_fs import errors

LARGE = noise(9 * MIB)


@pytest.fixture
def old(place):
    """(an Env, the URI of a file), which must be unchanged and alone after the test."""
    env, root = place
    env.write_bytes(f"{root}/k", b"old")
    yield env, f"{root}/k"
    assert (env.read_bytes(f"{root}/k"), env.listdir(root)) == (b"old", ["k"])


@pytest.mark.parametrize("mode", ["wb", "xb", "w+b", "x+b"])
def test_a_file_appears_at_sync_or_close_and_not_before(place, mode):
    env, root = place
    with env.open(f"{root}/k", mode) as f:
        f.write(LARGE)
        f.flush()
        assert env.listdir(root) == []
        f.sync()
        f.write(b"more")
        f.flush()
        assert env.read_bytes(f"{root}/k") == LARGE
    assert env.read_bytes(f"{root}/k") == LARGE + b"more"


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt])
def test_an_exception_leaves_the_old_content(old, kind):
    env, uri = old
    for mode in ("w", "wb", "a", "ab", "r+", "w+b", "a+b"):
        with pytest.raises(kind), env.open(uri, mode) as f:
            f.write(LARGE if "b" in mode else "new")
            raise kind


def test_an_exception_through_gzip_leaves_the_old_content(old):
    env, uri = old
    with pytest.raises(KeyError), env.open(uri, "wb") as f, gzip.open(f, "wt") as text:
        text.write("new")
        raise KeyError


def test_a_report_can_be_written_while_an_exception_is_leaving(place):
    env, root = place

    def report():
        with env.open(f"{root}/report", "w") as f:
            f.write("failed")

    with pytest.raises(KeyError), contextlib.ExitStack() as stack:
        stack.callback(report)
        raise KeyError
    assert env.read_bytes(f"{root}/report") == b"failed"


@pytest.mark.parametrize("content", [b"", b"old"])
def test_exclusive_create_spares_what_is_there(place, content):
    env, root = place
    with pytest.raises(FileExistsError), env.open(f"{root}/k", "xb"):
        env.write_bytes(f"{root}/k", content)
    with pytest.raises(FileExistsError):
        env.open(f"{root}/k", "x")
    with pytest.raises(FileExistsError):
        env.write_bytes(f"{root}/k", b"", overwrite=False)
    assert (env.listdir(root), env.read_bytes(f"{root}/k")) == (["k"], content)


def test_flush_shows_appended_bytes(place):
    env, root = place
    with env.open(f"{root}/k", "a") as f:
        for count in (1, 2, 3):
            f.write("é")
            f.flush()
            assert env.read_bytes(f"{root}/k").decode() == "é" * count


def test_two_appenders_lose_nothing_silently(place):
    env, root = place
    expected = b"1"
    with contextlib.suppress(errors.AbortedError):
        with env.open(f"{root}/k", "ab") as late:
            late.write(b"2")
            with env.open(f"{root}/k", "ab") as early:
                early.write(b"1")
        expected = b"12"
    assert env.read_bytes(f"{root}/k") == expected


def test_copying_or_renaming_onto_itself_loses_nothing(old):
    env, uri = old
    for operation in (env.copy, env.rename, env.move):
        for spelling in (uri, uri.replace("/k", "/./k")):
            operation(uri, spelling)
            assert env.read_bytes(uri) == b"old"


def test_a_second_tree_copy_gives_the_same_tree(place):
    env, root = place
    env.makedirs(f"{root}/src/empty")
    env.write_bytes(f"{root}/src/f", b"data")
    for _ in range(2):
        env.copytree(f"{root}/src", f"{root}/dst", overwrite=True)
        assert env.glob(f"{root}/dst/**") == [f"{root}/dst/empty", f"{root}/dst/f"]
    with pytest.raises(FileExistsError):
        env.copytree(f"{root}/src", f"{root}/dst")


def test_a_tree_copy_never_overwrites_its_own_source(place):
    env, root = place
    env.makedirs(f"{root}/a/a")
    env.write_bytes(f"{root}/a/f", b"outer")
    env.write_bytes(f"{root}/a/a/f", b"inner")
    for target in (root, f"{root}/a", f"{root}/a/a"):
        with pytest.raises(errors.InvalidArgumentError):
            env.copytree(f"{root}/a", target, overwrite=True)
    assert env.read_bytes(f"{root}/a/f") == b"outer"
    env.copytree(f"{root}/a/a", root)
    assert env.read_bytes(f"{root}/f") == b"inner"


@pytest.mark.parametrize("mode", ["r+b", "w+b", "a+b"])
def test_plus_modes_match_the_builtin(place, tmp_path_factory, mode):
    env, root = place
    twin = tmp_path_factory.mktemp("twin") / "k"
    twin.write_bytes(b"0123456789")
    env.write_bytes(f"{root}/k", b"0123456789")

    def use(f):
        with f:
            seen = [f.tell(), f.read(2), f.write(b"ab"), f.seek(20), f.write(b"z"), f.seek(1)]
            return [*seen, f.read(), mode == "a+b" or f.truncate(15)]

    assert use(env.open(f"{root}/k", mode)) == use(open(twin, mode))
    assert env.read_bytes(f"{root}/k") == twin.read_bytes()


@pytest.mark.parametrize("mode", ["wb", "w+b"])
def test_zipfile_with_a_member_larger_than_a_part(place, mode):
    env, root = place
    with env.open(f"{root}/k", mode) as f, zipfile.ZipFile(f, "w") as archive:
        archive.writestr("large", LARGE)
        archive.writestr("small", b"x")
    with env.open(f"{root}/k", "rb") as f, zipfile.ZipFile(f) as archive:
        assert (archive.read("large"), archive.read("small")) == (LARGE, b"x")


def test_wave_patches_its_header(place):
    env, root = place
    with env.open(f"{root}/k", "wb") as f, wave.open(f, "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        for _ in range(6):
            sound.writeframes(LARGE[:MIB])
    with env.open(f"{root}/k", "rb") as f, wave.open(f) as sound:
        assert sound.readframes(sound.getnframes()) == LARGE[:MIB] * 6


def test_seek_and_truncate_in_mode_w(place):
    env, root = place
    with env.open(f"{root}/k", "wb") as f:
        f.write(b"0123456789")
        f.truncate(4)
        f.seek(6)
        f.write(b"x")
        f.truncate(9)
        assert f.seek(0, os.SEEK_END) == 9
    assert env.read_bytes(f"{root}/k") == b"0123\0\0x\0\0"


@pytest.mark.parametrize("parts", [1, 3])
def test_a_header_can_be_mended_however_much_follows(s3, parts):
    with s3.env.open(f"{s3.uri}/k", "wb") as f:
        f.write(LARGE * parts)
        f.seek(4)
        f.write(b"size")
        f.seek(0, os.SEEK_END)
        f.write(LARGE)
    assert s3.get("k") == LARGE[:4] + b"size" + (LARGE * (parts + 1))[8:]
    assert sent(s3) < len(LARGE) * (parts + 1) + 2000


def test_a_seek_into_parts_already_sent_names_the_remedy(s3):
    with s3.env.open(f"{s3.uri}/k", "wb") as f:
        f.write(LARGE * 2)
        with pytest.raises(io.UnsupportedOperation, match=r"w\+b"):
            f.seek(len(LARGE))
    assert s3.get("k") == LARGE * 2


def test_permissions_are_kept_and_links_written_through(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to("real")
    tfio_fs.write_bytes(link, b"new")
    tfio_fs.copy(link, real)
    tfio_fs.copy(real, f"file://{link}")
    assert link.is_symlink()
    assert (real.read_bytes(), stat.S_IMODE(real.stat().st_mode)) == (b"new", 0o640)
    tfio_fs.rename(real, f"file://{link}")
    assert link.read_bytes() == b"new"


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_a_pipe_is_written_in_place(tmp_path, mode):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        with tfio_fs.open(pipe, mode) as f:
            f.write(b"now")
            f.flush()
            assert reader.read(10) == b"now"
        assert reader.read(10) == b""
    assert pipe.is_fifo()


def test_rmtree_never_follows_a_link(tmp_path):
    for name in ("kept", "tree"):
        (tmp_path / name).mkdir()
    (tmp_path / "kept/f").touch()
    for link in ("tree/link", "top"):
        (tmp_path / link).symlink_to(tmp_path / "kept")
    tfio_fs.rmtree(tmp_path / "tree")
    tfio_fs.rmtree(f"{tmp_path}/top")
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "kept", tmp_path / "kept/f"]


@pytest.mark.parametrize("mode", ["w", "wb", "xb", "ab", "w+b", "a+b"])
def test_sync_calls_fsync_on_the_file_and_its_directory(tmp_path, monkeypatch, mode):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.fstat(fd)) or fsync(fd))
    with tfio_fs.open(tmp_path / "k", mode) as f:
        for size in (3, 6):
            f.write(b"new" if "b" in mode else "new")
            f.flush()
            f.sync()
            file, directory = synced
            assert (file.st_ino, file.st_size) == ((tmp_path / "k").stat().st_ino, size)
            assert directory.st_ino == tmp_path.stat().st_ino
            synced.clear()


def test_a_write_is_staged_beside_its_target(tmp_path):
    script = """
        import tempfile
        tempfile.tempdir = "/no/such/mount"
        for mode in ("wb", "ab"):
            with tfio_fs.open(args[0], mode) as f:
                f.write(bytes(9 << 20))
    """
    run(script, tmp_path / "k")
    assert (tmp_path / "k").stat().st_size == 18 * MIB


def test_a_full_disk_leaves_the_old_file(tmp_path):
    (tmp_path / "k").write_bytes(b"old")
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        for size in (2000, 9 << 20):
            for mode in ("wb", "ab", "r+b", "a+b", None):
                try:
                    if mode is None:
                        tfio_fs.write_bytes(args[0], bytes(size))
                    with tfio_fs.open(args[0], mode) as f:
                        f.write(bytes(size))
                except tfio_fs.errors.ResourceExhaustedError:
                    print(os.path.getsize(args[0]))
    """
    assert run(script, tmp_path / "k")[0].split() == ["3"] * 10
    assert (os.listdir(tmp_path), (tmp_path / "k").read_bytes()) == (["k"], b"old")


@pytest.mark.parametrize("mode", ["wb", "ab", "r+b"])
def test_kill_9_leaves_the_old_file(tmp_path, mode):
    (tmp_path / "k").write_bytes(b"old")
    script = """
        with tfio_fs.open(*args) as f:
            f.write(bytes(9 << 20))
            os.kill(os.getpid(), 9)
    """
    finish(start(script, tmp_path / "k", mode), -signal.SIGKILL)
    assert (tmp_path / "k").read_bytes() == b"old"
    assert [name for name in os.listdir(tmp_path) if not name.startswith(".tfio-")] == ["k"]
