"""Files and trees as local paths."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.faultproxy import error
from support.scenes import MIB, finish, noise, start

import tfio_fs
from tfio_fs import errors

DATA = noise(3 * MIB)


def test_a_file_is_written_and_read_by_path(place):
    env, root = place
    with env.local_path(f"{root}/a.npy", "w") as path:
        np.save(path, np.arange(9))
        assert not env.exists(f"{root}/a.npy")
    with env.local_path(f"{root}/a.npy") as path:
        assert Path(path).name == "a.npy" and np.load(path, mmap_mode="r").sum() == 36
        assert (path == f"{root}/a.npy") == ("://" not in root)
    assert (env.listdir(root), os.path.exists(path)) == (["a.npy"], "://" not in root)


def test_a_tree_is_written_merged_and_read_by_path(place):
    env, root = place
    for name in ("one", "two"):
        with env.local_path(f"{root}/model", "w") as path:
            os.makedirs(f"{path}/sub")
            Path(path, "sub", name).write_text(name)
            Path(path, "config").write_text(name)
    with env.local_path(f"{root}/model/") as path:
        found = {str(p.relative_to(path)): p.read_text() for p in Path(path).rglob("*/*")}
        assert found == {"sub/one": "one", "sub/two": "two"}
        assert Path(path, "config").read_text() == "two" and Path(path).name == "model"


def test_what_is_written_beside_the_path_is_published_beside_it(place):
    env, root = place
    with env.local_path(f"{root}/ckpt", "w") as path:
        for ending in (".index", ".data"):
            Path(path + ending).write_text(ending)
    assert env.listdir(root) == ["ckpt.data", "ckpt.index"]


def test_a_block_that_fails_or_writes_nothing_publishes_nothing(place):
    env, root = place
    env.write_bytes(uri := f"{root}/f", b"old")
    with pytest.raises(KeyError), env.local_path(uri, "w") as path:
        Path(path).write_text("half")
        raise KeyError
    with pytest.raises(errors.FailedPreconditionError, match="nothing"), env.local_path(uri, "w"):
        pass
    with pytest.raises(FileExistsError), env.local_path(uri, "x"):
        pass
    with pytest.raises(FileNotFoundError), env.local_path(f"{root}/missing"):
        pass
    assert (env.listdir(root), env.read_bytes(uri), os.path.exists(path)) == (["f"], b"old", False)


def test_a_checkpoint_that_cannot_be_published_is_kept(s3):
    s3.proxy.answer(error(403, "AccessDenied"), method="PUT", times=None)
    with pytest.raises(PermissionError) as caught, s3.env.local_path(f"{s3.uri}/f", "w") as path:
        Path(path).write_text("a day's work")
    assert os.path.dirname(path) in caught.value.__notes__[0]
    assert Path(path).read_text() == "a day's work"
    tfio_fs.rmtree(os.path.dirname(path))


def test_the_ranks_of_a_machine_share_one_download(s3, tmp_path):
    script = """
        with tfio_fs.local_path(args[0]) as path:
            print(path, os.path.getsize(path))
    """
    options = {"bucket": s3, "TFIO_FS_CACHE_DIR": str(tmp_path)}
    uri = s3.put("weights", DATA)
    ranks = [start(script, uri, **options) for _ in range(4)]
    (said,) = {finish(rank)[0] for rank in ranks}
    assert (said.split()[1], s3.bytes_served) == (str(len(DATA)), len(DATA))
    assert sum(p.stat().st_size for p in tmp_path.rglob("*") if p.is_file()) < len(DATA) + 1000


def test_a_cached_copy_is_checked_against_the_version_and_for_damage(s3, tmp_path):
    env = s3.new_env(cache_dir=tmp_path)
    with env.local_path(s3.put("f", b"old")) as old, env.local_path(s3.put("f", b"new")) as new:
        assert (Path(old).read_bytes(), Path(new).read_bytes()) == (b"old", b"new")
    os.chmod(new, 0o600)
    os.truncate(new, 1)
    with env.local_path(f"{s3.uri}/f") as path:
        assert Path(path).read_bytes() == b"new"


def test_a_copy_counts_towards_the_budget_but_stays_while_in_use(s3, tmp_path):
    env = s3.new_env(cache_dir=tmp_path, disk_cache_bytes=7 * MIB)
    uris = [s3.put(str(n), DATA) for n in range(4)]
    with env.local_path(uris[0]) as held:
        assert env.disk_cache.size() == len(DATA)
        for uri in uris[1:]:
            with env.local_path(uri):
                pass
        assert env.disk_cache.size() <= 7 * MIB
        env.disk_cache.clear()
        assert Path(held).read_bytes() == DATA
    env.disk_cache.clear()
    assert (env.disk_cache.size(), os.path.exists(held)) == (0, False)


def test_a_copy_larger_than_the_budget_goes_once_it_is_let_go(s3, tmp_path):
    env = s3.new_env(cache_dir=tmp_path, disk_cache_bytes=MIB)
    with env.local_path(s3.put("f", DATA)) as path:
        assert Path(path).read_bytes() == DATA
    assert not os.path.exists(path)


@pytest.mark.parametrize("slash", ["", "/"])
def test_what_a_tree_replaces_keeps_its_mode(tmp_path, slash):
    modes = {"private": 0o700, "private/sub": 0o750, "private/sub/key": 0o600}
    (tmp_path / "private/sub").mkdir(parents=True)
    (tmp_path / "private/sub/key").write_text("old")
    for name, mode in modes.items():
        (tmp_path / name).chmod(mode)
    with tfio_fs.local_path(f"{tmp_path}/private{slash}", "w") as path:
        os.makedirs(f"{path}/sub")
        Path(path, "sub/key").write_text("new")
    assert {name: (tmp_path / name).stat().st_mode & 0o777 for name in modes} == modes
    assert (tmp_path / "private/sub/key").read_text() == "new"


def test_a_link_within_the_tree_still_leads_there(tmp_path):
    with tfio_fs.local_path(f"{tmp_path}/run/", "w") as path:
        Path(path, "step-9").write_text("weights")
        Path(path, "latest").symlink_to(Path(path, "step-9"))
    assert (tmp_path / "run/latest").read_text() == "weights"


def test_a_link_that_leads_nowhere_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    with tfio_fs.local_path(tmp_path / "link", "w") as path:
        Path(path).write_text("new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "new"


def test_an_empty_name_is_refused_before_the_block():
    with pytest.raises(FileNotFoundError, match="empty"):
        tfio_fs.local_path("", "w").__enter__()


def test_each_checkpoint_moves_the_link_to_the_latest(tmp_path):
    for step in ("v1", "v2"):
        with tfio_fs.local_path(f"{tmp_path}/run/", "w") as path:
            os.mkdir(f"{path}/{step}")
            Path(path, step, "weights").write_text(step)
            Path(path, "latest").symlink_to(step)
        assert os.readlink(tmp_path / "run/latest") == step
    assert (tmp_path / "run/v1/weights").read_text() == "v1"
    assert os.listdir(tmp_path) == ["run"]
