import os
import pickle
import subprocess
import sys

import pytest

import tfio_fs
from tfio_fs import errors


class Letters(tfio_fs.FileSystem):
    def stat(self, path):
        if path != "/abc":
            raise FileNotFoundError(path)
        return tfio_fs.FileStat(size=3)

    def read(self, path, offset, n):
        return b"abc"[offset : offset + n]


def test_two_methods_make_a_scheme_and_the_rest_is_unimplemented():
    env = tfio_fs.Env()
    env.register_scheme("My+FS", Letters())
    assert env.read_bytes("my+fs://abc") == env.open("MY+FS:///./abc", "rb").read() == b"abc"
    assert "my+fs" in env.schemes()
    assert "my+fs" not in tfio_fs.schemes()
    env.copy("my+fs://abc", "memory://abc")
    assert env.read_bytes("ram://abc") == b"abc"
    for call in (env.listdir, env.remove, env.mkdir, env.rmtree, lambda p: env.open(p, "w")):
        with pytest.raises(errors.UnimplementedError):
            call("my+fs://abc")


def test_a_factory_runs_once_when_first_needed():
    env, made = tfio_fs.Env(), []
    env.register_scheme("lazy", lambda: made.append(Letters()) or made[-1])
    assert made == []
    assert env.exists("lazy://abc")
    assert [env.get_filesystem("lazy"), env.get_filesystem("lazy://x")] == made * 2


def test_a_taken_scheme_needs_replace():
    env = tfio_fs.Env()
    env.write_bytes("memory://abc", b"old")
    with pytest.raises(errors.AlreadyExistsError):
        env.register_scheme("MEMORY", Letters())
    assert env.read_bytes("memory://abc") == b"old"
    env.register_scheme("memory", Letters(), replace=True)
    assert env.read_bytes("memory://abc") == b"abc"


@pytest.mark.parametrize("scheme", ["c", "1x", "a b", "my://", None])
def test_a_scheme_that_no_uri_can_have_is_refused(scheme):
    with pytest.raises(errors.InvalidArgumentError):
        tfio_fs.Env().register_scheme(scheme, Letters())


def test_an_unknown_scheme_lists_the_known_ones():
    with pytest.raises(errors.UnimplementedError, match=r"nosuch://a: .*memory, .*ram, .*s3"):
        tfio_fs.exists("nosuch://a")


def test_entry_points_load_only_when_used(tmp_path):
    info = tmp_path / "plug-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plug\nVersion: 1\n")
    points = "[tfio_fs.schemes]\nplug = plug:MemoryFileSystem\nbroken = missing:Thing\n"
    (info / "entry_points.txt").write_text(points)
    (tmp_path / "plug.py").write_text("from tfio_fs import MemoryFileSystem\nprint('loaded')")
    code = """
import tfio_fs
print("plug" in tfio_fs.schemes())
print(tfio_fs.listdir("plug://"))
tfio_fs.stat("broken://x")"""
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.stdout == "True\nloaded\n[]\n"
    assert "the plugin for 'broken' (missing:Thing) cannot be loaded" in done.stderr


def test_an_env_pickles_with_its_settings_and_schemes_but_no_blocks():
    env = tfio_fs.Env(block_size=2)
    env.register_scheme("letters", Letters())
    file = env.open_random_access("letters://abc")
    assert (file.read(0, 2), env.cache_stats().bytes_held) == (b"ab", 2)
    clone = pickle.loads(pickle.dumps(env))
    assert (clone.settings.block_size, clone.cache_stats().bytes_held) == (2, 0)
    assert clone.read_bytes("letters://abc") == b"abc"
