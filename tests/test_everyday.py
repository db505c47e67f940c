"""Ordinary habits that are easy to get wrong."""

import os
import pickle
from pathlib import Path

import pytest

import tfio_fs
from tfio_fs import errors
from tfio_fs.runtime.pool import Task


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("mode", ["w", "w+", "r+", "a", "a+"])
def test_a_writer_keeps_its_file_when_the_working_directory_changes(tmp_path, mode):
    os.mkdir("other")
    Path("f").touch()
    with tfio_fs.open("f", mode) as file:
        file.write("1")
        file.sync()
        os.chdir("other")
        file.write("2")
    assert ((tmp_path / "f").read_text(), os.listdir()) == ("12", [])


def test_a_pickled_handle_survives_a_new_working_directory_and_mode():
    Path("f").write_text("a\nb\n")
    text, random_access = tfio_fs.open("f"), tfio_fs.open_random_access("f")
    text.readline()
    os.chmod("f", 0o600)
    os.chdir("/")
    text, random_access = pickle.loads(pickle.dumps((text, random_access)))
    assert (next(text), random_access.read(0, 1)) == ("b\n", b"a")
    with pytest.raises(errors.FailedPreconditionError, match="readline"):
        pickle.dumps(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
@pytest.mark.parametrize("first", ["w", "a"])
def test_a_byte_order_mark_is_written_once(place, encoding, first):
    env, root = place
    for mode, text in ((first, "a"), ("a", "b")):
        with env.open(f"{root}/f", mode, encoding=encoding) as file:
            file.write(text)
            position = file.tell()
    assert env.read_bytes(f"{root}/f") == "ab".encode(encoding)
    assert position == env.getsize(f"{root}/f")


def test_a_synced_writer_does_not_add_to_someone_elses_file(place):
    env, root = place
    file = env.open(f"{root}/f", "wb")
    file.write(b"A1")
    file.sync()
    env.write_bytes(f"{root}/f", b"BBBB")
    file.write(b"A2")
    with pytest.raises(errors.AbortedError):
        file.close()
    assert env.read_bytes(f"{root}/f") == b"BBBB"


def test_a_copy_that_may_not_overwrite_is_exclusive():
    Path("f").touch()
    os.symlink("elsewhere", "link")
    with pytest.raises(FileExistsError):
        tfio_fs.copy("f", "link", overwrite=False)
    assert sorted(os.listdir()) == ["f", "link"]


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: os.symlink("..", path)])
def test_a_tree_copy_refuses_a_pipe_or_a_loop_before_it_starts(make):
    os.makedirs("tree/d")
    make("tree/d/odd")
    with pytest.raises(errors.FailedPreconditionError, match="odd"):
        tfio_fs.copytree("tree", "copy")
    assert os.listdir() == ["tree"]


def test_rmtree_of_a_dot_is_refused_before_it_deletes():
    Path("f").touch()
    with pytest.raises(errors.InvalidArgumentError):
        tfio_fs.rmtree(".")
    assert os.listdir() == ["f"]


def test_a_cache_setting_holds_for_every_name_of_the_filesystem():
    Path("f").write_bytes(b"123")
    env = tfio_fs.Env(cached={"file": True})
    assert (env.read_bytes("f"), env.cache_stats().bytes_held) == (b"123", 3)


def test_ctrl_c_is_not_lost_in_work_whose_result_is_not_needed():
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Task(interrupted).wait()


class OneProbe(tfio_fs.MemoryFileSystem):
    remote = implicit_parents = True

    def probes(self, path):
        return [lambda: self.stat(path)]


def test_a_plugin_may_have_a_single_probe():
    env = tfio_fs.Env()
    env.register_scheme("one", OneProbe())
    env.write_bytes("one://a", b"data")
    env.copy("one://a", "one://b")
    assert env.read_bytes("one://b") == b"data"


def test_a_rename_onto_the_same_object_under_another_scheme_loses_nothing(s3):
    s3.env.register_scheme("alias", tfio_fs.S3FileSystem(s3.endpoint))
    with pytest.raises(errors.FailedPreconditionError, match="same file"):
        s3.env.rename(s3.put("k", b"data"), f"alias://{s3.name}/k")
    assert s3.get("k") == b"data"
