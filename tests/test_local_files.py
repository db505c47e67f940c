"""Local files keep their rights and attributes, and work wherever `builtins.open` does."""

import io
import os
import shutil
import stat
import struct
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from support.scenes import finish, noise, run, start

import tfio_fs
from tfio_fs import errors, gfile

ACL, NOBODY = "system.posix_acl_access", 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def write(open):
    def call(path, data):
        with open(path, "wb") as f:
            f.write(data)

    return call


def copy_onto(path, data):
    tfio_fs.write_bytes("memory://source", data)
    tfio_fs.copy("memory://source", path)


WRITERS = pytest.mark.parametrize(
    "replace",
    [tfio_fs.write_bytes, write(tfio_fs.open), write(gfile.GFile), copy_onto],
    ids=["write_bytes", "open", "gfile", "copy"],
)


def acl(*entries):
    """Linux's binary form of (tag, rights, id) entries."""
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


#: user::rw-, user:1234:rw-, group::---, mask::rw-, other::---
ONE_GUEST = acl((1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1))


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except OSError:
        pytest.skip(f"this disk does not take {name}")


def rights(path):
    found = os.stat(path)
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return found.st_mode, found.st_uid, found.st_gid, attributes


@WRITERS
def test_all_that_governs_access_is_kept(tmp_path, replace):
    (path := tmp_path / "f").write_bytes(b"old")
    if os.geteuid() == 0:
        os.chown(path, 1000, 1001)
    set_attribute(path, ACL, ONE_GUEST)
    set_attribute(path, "user.origin", b"lab")
    before = rights(path)
    replace(path, b"new")
    assert (path.read_bytes(), rights(path)) == (b"new", before)


def test_a_replaced_file_does_not_gain_its_directorys_default_acl(tmp_path):
    (path := tmp_path / "f").write_bytes(b"old")
    set_attribute(tmp_path, "system.posix_acl_default", ONE_GUEST)
    before = rights(path)
    tfio_fs.write_bytes(path, b"new")
    tfio_fs.write_bytes(tmp_path / "ours", b"")
    (tmp_path / "theirs").touch()
    assert (rights(path), rights(tmp_path / "ours")) == (before, rights(tmp_path / "theirs"))


def describe(top):
    def facts(path):
        found = path.lstat()
        what = os.readlink(path) if path.is_symlink() else found.st_mtime_ns
        return found.st_mode, what, path.is_file() and path.read_bytes()

    return {str(path.relative_to(top)): facts(path) for path in [top, *top.rglob("*")]}


@pytest.mark.parametrize("call", ["move", "copytree"])
def test_a_tree_arrives_on_another_disk_as_shutil_would_bring_it(tmp_path, call):
    (top := tmp_path / "ours").mkdir(0o700)
    (top / "empty").mkdir(0o750)
    (top / "run.sh").write_bytes(b"#!/bin/sh")
    (top / "run.sh").chmod(0o700)
    (top / "link").symlink_to("run.sh")
    for path in (top / "run.sh", top / "empty", top):
        os.utime(path, ns=(10**18, 10**18))
    shutil.copytree(top, tmp_path / "theirs", symlinks=True)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        getattr(tfio_fs, call)(top, f"{other}/ours")
        getattr(shutil, call)(tmp_path / "theirs", f"{other}/theirs")
        assert describe(Path(other, "ours")) == describe(Path(other, "theirs"))
    assert top.exists() == (call == "copytree")


def test_directories_whose_links_lead_to_each_other_are_refused(tmp_path):
    for name, other in ("ab", "ba"):
        (tmp_path / "top" / name).mkdir(parents=True)
        (tmp_path / "top" / name / "link").symlink_to(f"../{other}")
    with pytest.raises(errors.FailedPreconditionError):
        tfio_fs.copytree(tmp_path / "top", tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


@WRITERS
def test_a_descriptors_name_is_replaced_in_place(tmp_path, replace):
    with open(tmp_path / "f", "w+b") as f:
        for data in (b"older", b"new"):
            replace(f"/dev/fd/{f.fileno()}", data)
        assert f.read() == b"new"


@as_root
@pytest.mark.parametrize("directory_mode", [0o1777, 0o755], ids=["sticky", "closed"])
def test_another_users_file_is_staged_and_then_written_in_place(directory_mode):
    script = f"""
        import contextlib, tempfile
        tfio_fs.open("/dev/null", "w").close()  # imports, while Python's own files can be read
        os.setgid({NOBODY}), os.setuid({NOBODY})
        with contextlib.suppress(KeyError), tfio_fs.open(args[0], "w") as f:
            f.write("half")
            raise KeyError
        print(tfio_fs.read_bytes(args[0]))
        tfio_fs.write_bytes(args[0], b"new")
    """
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.chmod(folder, directory_mode)
        (path := Path(folder, "f")).write_bytes(b"older")
        path.chmod(0o666)
        before = rights(path)
        assert run(script, path) == ("b'older'\n", "")
        assert (path.read_bytes(), rights(path), os.listdir(folder)) == (b"new", before, ["f"])


def test_a_file_that_is_mounted_alone(tmp_path):
    for name in ("outside", "inside"):
        (tmp_path / name).write_bytes(b"older")
    mount = ["unshare", "--mount", "sh", "-ec", 'mount --bind outside inside; "$@"', "-"]
    if subprocess.run([*mount, "true"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("this user may not mount")
    code = "import tfio_fs; tfio_fs.write_bytes('inside', b'new')"
    subprocess.run([*mount, sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert (tmp_path / "outside").read_bytes() == b"new"
    assert sorted(os.listdir(tmp_path)) == ["inside", "outside"]


def test_a_new_file_follows_the_umask_and_a_copy_of_a_private_one_is_private(tmp_path):
    (tmp_path / "builtin").touch()
    tfio_fs.write_bytes(tmp_path / "f", b"")
    assert rights(tmp_path / "f") == rights(tmp_path / "builtin")
    (tmp_path / "f").chmod(0o600)
    tfio_fs.copy(tmp_path / "f", tmp_path / "g")
    assert stat.S_IMODE((tmp_path / "g").stat().st_mode) == 0o600


# Files that other programs change


def test_a_log_can_be_read_while_it_is_appended_to(tmp_path):
    (path := tmp_path / "log").touch()
    script = """
        with open(args[0], "ab", 0) as log:
            for _ in range(60_000):
                log.write(b"line\\n")
    """
    writer, sizes = start(script, path), set()
    while writer.poll() is None:
        sizes.add(len(data := tfio_fs.read_bytes(path)))
        assert data == (b"line\n" * 60_000)[: len(data)]
    finish(writer)
    assert len(sizes) > 2


def test_a_reader_at_the_end_of_a_log_sees_new_lines(tmp_path):
    (path := tmp_path / "log").write_text("one\n")
    with tfio_fs.open(path) as f, open(path, "a") as log:
        assert f.read() == "one\n"
        print("two", file=log, flush=True)
        assert f.readline() == "two\n"


def test_a_tar_that_is_rewritten_larger_in_place_is_noticed(tmp_path):
    def write_tar(size, seed):
        with tarfile.open(tmp_path / "t", "w") as tar:
            (info := tarfile.TarInfo("member")).size = size
            tar.addfile(info, io.BytesIO(noise(size, seed) + bytes(size)))

    write_tar(200_000, 1)
    with tfio_fs.open_random_access(tmp_path / "t") as f:
        f.read(1000, 10)
        write_tar(300_000, 2)
        with pytest.raises(errors.AbortedError):
            f.read(100_000, 10)


def test_a_link_that_leads_nowhere_is_named_so(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/link").symlink_to("gone")
    for call in (tfio_fs.copytree, tfio_fs.sync):
        with pytest.raises(FileNotFoundError, match=r"d/link.*is a link that leads nowhere"):
            call(tmp_path / "d", tmp_path / "copy")


def test_a_final_slash_does_not_remove_a_link(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "link").symlink_to("d")
    with pytest.raises(NotADirectoryError, match="leave out the final slash"):
        tfio_fs.rmtree(f"{tmp_path}/link/")
    assert (tmp_path / "link").is_dir()


@pytest.mark.parametrize("call", [tfio_fs.copy, tfio_fs.move])
def test_an_empty_target_is_named_so(tmp_path, call):
    (tmp_path / "f").write_text("kept")
    with pytest.raises(FileNotFoundError, match="the target's name is empty"):
        call(tmp_path / "f", "")
