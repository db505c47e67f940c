"""Errors, names, patterns and settings."""

import errno
import fnmatch
import itertools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfio_fs
from tfio_fs import errors
from tfio_fs.logic import ranges
from tfio_fs.logic.prefetch.habits import Habits
from tfio_fs.logic.prefetch.link import Link
from tfio_fs.logic.prefetch.patterns import Patterns


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("", ""),
        ("a/..", "."),
        ("//", "/"),
        ("//a//b/", "/a/b"),
        ("../a/../..", "../.."),
        ("/../a", "/a"),
        ("c://f", "c:/f"),
        ("file:/f", "file:/f"),
        ("xx://", "/"),
        ("xx:////", "/"),
        ("a-b+c_d://h/./x", "/h/x"),
        ("MEMORY://a/b", "/a/b"),
        ("memory://a/b/../c/./d/.//.///e", "/a/c/d/e"),
        ("s3://bucket/k", "/bucket/k"),
        ("s3://bucket/../../other/k", "/bucket/other/k"),
        ("s3://bucket/a%20b?c#d", "/bucket/a%20b?c#d"),
        ("file:///tmp/x", "/tmp/x"),
        ("file://localhost/tmp/x", "/tmp/x"),
        (b"memory://a", "/a"),
        (Path("a/b"), "a/b"),
    ],
)
def test_translate_name(uri, path):
    assert tfio_fs.translate_name(uri) == path


@pytest.mark.parametrize("uri", ["file://host/x", "a\0b", "s3://../x", "x" * 40_000])
def test_refused_names(uri):
    with pytest.raises(errors.InvalidArgumentError):
        tfio_fs.translate_name(uri)


@given(st.lists(st.sampled_from(["a", "b c", ".", "..", ""]), max_size=12).map("/".join))
def test_a_translated_key_is_clean_and_stays_in_its_bucket(key):
    path = tfio_fs.translate_name(f"s3://bucket/{key}")
    assert path.split("/")[:2] == ["", "bucket"]
    assert {"", ".", ".."}.isdisjoint(path.split("/")[1:])
    assert tfio_fs.translate_name(f"s3://{path}") == path


NAMES = ["a", "b", "ab", "ba", "abb", "bab", "a-b", "a]", "[a", "!", "c"]
PIECES = ["a", "b", "*", "?", "[ab]", "[!a]", "[a-c]", "[]a]", "-", "!"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join))
def test_glob_agrees_with_fnmatch(pattern):
    env = tfio_fs.Env()
    for name in NAMES:
        env.write_bytes(f"memory://{name}", b"")
    expected = sorted(f"memory://{name}" for name in NAMES if fnmatch.fnmatchcase(name, pattern))
    assert env.glob(f"memory://{pattern}") == expected


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("**", "a a/b a/b/c.txt a/d.txt e.txt"),
        ("**/*.txt", "a/b/c.txt a/d.txt e.txt"),
        ("a/**/c.txt", "a/b/c.txt"),
        ("**/b/**/**/*", "a/b/c.txt"),
        ("**/", "a a/b"),
        ("*/", "a"),
        ("*/d.txt", "a/d.txt"),
        ("*/b/../d.txt", "a/b/../d.txt"),
        ("e.txt/*", ""),
        ("e.txt/", ""),
    ],
)
def test_glob_over_directories(place, pattern, expected):
    env, root = place
    env.makedirs(f"{root}/a/b")
    for name in ("a/b/c.txt", "a/d.txt", "e.txt"):
        env.write_bytes(f"{root}/{name}", b"")
    assert env.glob(f"{root}/{pattern}") == [f"{root}/{name}" for name in expected.split()]


def test_a_relative_pattern_gives_relative_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d").mkdir()
    (tmp_path / "d" / "f").touch()
    (tmp_path / "d" / "loop").symlink_to(tmp_path)
    assert tfio_fs.glob("**") == ["d", "d/f", "d/loop"]
    assert tfio_fs.glob("./*/f") == ["./d/f"]


spans = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), max_size=8)


@given(spans, st.integers(0, 5))
def test_merged_ranges_cover_the_originals_and_only_small_gaps(given_ranges, gap):
    merged = ranges.merge(given_ranges, gap)
    wanted = {i for start, end in given_ranges for i in range(start, end)}
    covered = {i for start, end in merged for i in range(start, end)}
    assert wanted <= covered
    assert all(wanted & set(range(i, i + gap + 1)) for i in covered)
    assert all(b[0] - a[1] > gap for a, b in itertools.pairwise(merged))


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 4)), max_size=60), st.integers(1, 64))
def test_read_ahead_stays_near_its_window(moves, megabytes):
    block, window, offset = 1 << 16, megabytes << 20, 1 << 30
    policy = Patterns(1 << 31, block, Link(), Habits(256 << 20))
    for jump, blocks in moves:
        offset += jump * block
        end = offset + blocks * block
        wanted = policy.on_read(offset, end, not jump, True, window)
        assert sum(high - low for low, high in ranges.merge(wanted)) <= window + (4 << 20)
        offset = end


BUILTINS = {
    errors.NotFoundError: FileNotFoundError,
    errors.AlreadyExistsError: FileExistsError,
    errors.PermissionDeniedError: PermissionError,
    errors.DeadlineExceededError: TimeoutError,
    errors.OutOfRangeError: EOFError,
}


def test_each_code_has_a_class_that_pickles():
    for code in list(errors.Code)[1:]:
        cls = getattr(errors, code.name.title().replace("_", "") + "Error")
        error = pickle.loads(pickle.dumps(cls("why")))
        assert (type(error), error.code, error.message) == (cls, code, "why")
        assert isinstance(error, OSError)
        assert isinstance(error, BUILTINS.get(cls, OSError))


class Raising(tfio_fs.FileSystem):
    def stat(self, path):
        number = int(path[1:] or errno.EIO)
        raise OSError(number, os.strerror(number))

    read = None


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("ECANCELED", 1),
        ("EIO", 2),
        ("ENAMETOOLONG", 3),
        ("ETIMEDOUT", 4),
        ("ENXIO", 5),
        ("EEXIST", 6),
        ("EROFS", 7),
        ("ENOSPC", 8),
        ("EFBIG", 8),
        ("ENOTEMPTY", 9),
        ("ESTALE", 10),
        ("EXDEV", 12),
        ("ECONNRESET", 14),
    ],
)
def test_a_plugins_errno_becomes_a_status(name, code):
    env, number = tfio_fs.Env(), getattr(errno, name)
    env.register_scheme("raising", Raising)
    with pytest.raises(errors.OpError, match=f"^stat raising://{number}: ") as caught:
        env.stat(f"raising://{number}")
    assert caught.value.code == code
    assert caught.value.__cause__.errno == caught.value.errno == number
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("text", "size"),
    [("1GiB", 2**30), ("1.5 G", 3 << 29), ("500MB", 5 * 10**8), (4096, 4096), (2e9, 2 * 10**9)],
)
def test_sizes(text, size):
    assert tfio_fs.Env(cache_bytes=text).settings.cache_bytes == size


@pytest.mark.parametrize(
    "setting",
    [{"cache_bytes": -1}, {"block_size": "big"}, {"threads": 0}, {"metadata_ttl": -1}, {"size": 1}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(errors.InvalidArgumentError, match=next(iter(setting))):
        tfio_fs.Env(**setting)


def python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_the_default_env_reads_variables_and_configure_wins():
    code = """
import tfio_fs
tfio_fs.configure(block_size=10)
tfio_fs.write_bytes("memory://f", bytes(1000))
f = tfio_fs.open_random_access("memory://f")
for i in range(0, 1000, 10): f.read(i, 10)
print(tfio_fs.cache_stats().bytes_held)"""
    variables = {"CACHE_BYTES": "0.1KB", "BLOCK_SIZE": "33", "CACHED": "memory=on"}
    assert python(code, **{f"TFIO_FS_{k}": v for k, v in variables.items()}).stdout == "100\n"
    assert "TFIO_FS_CACHE_BYTES must be" in python(code, TFIO_FS_CACHE_BYTES="lots").stderr


def test_local_use_imports_no_heavy_library():
    code = """
import sys, tfio_fs
tfio_fs.gfile.exists("."), tfio_fs.read_bytes(sys.executable)
print([name for name in ("boto3", "botocore", "fsspec", "pytest") if name in sys.modules])"""
    assert python(code).stdout == "[]\n"
