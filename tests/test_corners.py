"""Rare combinations of arguments."""

import subprocess
import sys
from pathlib import Path

import pytest

import tfio_fs


def fill(env, root, files):
    for name, data in files.items():
        env.makedirs(f"{root}/{name}".rpartition("/")[0])
        env.write_bytes(f"{root}/{name}", data)


@pytest.mark.parametrize("move", [True, False])
@pytest.mark.parametrize("second", [("b", "out"), ("b/x", "out/x")], ids=["tree", "file"])
def test_a_transfer_never_writes_a_file_of_a_tree_twice(s3, tmp_path, move, second):
    files = {"a/x": b"first", "b/x": b"second"}
    fill(s3.env, tmp_path, files)
    pairs = [(f"{tmp_path}/{old}", f"{s3.uri}/{new}") for old, new in [("a", "out"), second]]
    with pytest.raises(tfio_fs.InvalidArgumentError, match="another"):
        s3.env.transfer(pairs, move=move)
    assert {name: (tmp_path / name).read_bytes() for name in files} == files
    assert s3.keys() == []


def test_trees_with_different_files_can_share_a_target(place):
    env, root = place
    fill(env, root, {"a/x": b"1", "b/y": b"2"})
    env.transfer([(f"{root}/a", f"{root}/out"), (f"{root}/b", f"{root}/out")])
    assert env.listdir(f"{root}/out") == ["x", "y"]


def test_a_move_never_replaces_what_it_has_just_renamed(tmp_path):
    env, out = tfio_fs.Env(), tmp_path / "out"
    fill(env, tmp_path, {"a/x": b"first"})
    fill(env, "memory://", {"b/x": b"second"})
    with pytest.raises(tfio_fs.InvalidArgumentError, match="another tree"):
        env.transfer([(tmp_path / "a", out), ("memory://b", out)], move=True)
    assert list(env.read_many([tmp_path / "a/x", "memory://b/x"])) == [b"first", b"second"]


@pytest.mark.parametrize("source, target", [("d/f", "d/f"), ("d/f", "d/"), ("d", "d")])
def test_a_move_onto_itself_refuses_a_new_type(source, target):
    env = tfio_fs.Env()
    fill(env, "memory://", {"d/f": b"data"})
    with pytest.raises(tfio_fs.InvalidArgumentError, match="onto itself"):
        env.transfer([(f"memory://{source}", f"memory://{target}")], move=True, content_type="a/b")
    assert env.read_bytes("memory://d/f") == b"data"


def test_the_cached_setting_holds_for_an_alias_of_s3(s3):
    env = s3.new_env(cached={"s3a": False})
    s3.put("f", b"data")
    assert env.read_bytes(f"s3a://{s3.name}/f") == b"data"
    assert env.cache_stats().bytes_held == 0


def test_one_match_of_a_pattern_does_not_stop_the_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fill(tfio_fs, tmp_path, {"d/a": b"1", "d/b/x": b"2", "d/c": b"3"})
    Path("out").mkdir()
    command = [sys.executable, "-m", "tfio_fs"]

    copied = subprocess.run([*command, "cp", "d/*", "out"], capture_output=True)
    assert (copied.returncode, tfio_fs.listdir("out")) == (1, ["a", "c"])
    assert b"d/b: is a directory" in copied.stderr
    shown = subprocess.run([*command, "cat", "d/*"], capture_output=True)
    assert (shown.returncode, shown.stdout) == (1, b"13")
