"""The promises that the adapter keeps where fsspec's base classes would not."""

import contextlib
import gzip
import io
import os
import pickle
import subprocess
import sys

import fsspec
import pytest
from fsspec.core import OpenFile

import tfio_fs
from tfio_fs import errors

MIB = 1 << 20


class Failure(Exception):
    pass


@pytest.fixture
def where(place):
    """(an adapter, its name for an empty directory)"""
    env, uri = place
    fs = tfio_fs.as_fsspec(uri.partition("://")[0] if "://" in uri else "file", env)
    return fs, fs.info(uri)["name"]


def fill(fs, top, *names):
    fs.pipe({f"{top}/{name}": name.encode() for name in names})


def tree(fs, top):
    return {name[len(top) + 1 :]: fs.cat_file(name).decode() for name in fs.find(top)}


def directly(fs, path, mode, compression=None):
    return fs.open(path, mode, compression=compression)


def wrapped(fs, path, mode, compression=None):
    """What fsspec.open returns."""
    return OpenFile(fs, path, mode, compression)


writers = pytest.mark.parametrize("opener", [directly, wrapped])
modes = pytest.mark.parametrize(("mode", "data"), [("wb", b"new"), ("w", "new")])
codecs = pytest.mark.parametrize("compression", [None, "gzip"])
discards = pytest.mark.filterwarnings("ignore::tfio_fs.errors.DiscardedWriteWarning")


@writers
@modes
@codecs
@pytest.mark.parametrize("in_transaction", [False, True])
def test_round_trip(where, opener, mode, data, compression, in_transaction):
    fs, top = where
    with fs.transaction if in_transaction else contextlib.nullcontext():
        with opener(fs, f"{top}/new/f", mode, compression) as file:
            file.write(data)
        del file
        assert fs.exists(f"{top}/new/f") != in_transaction
    stored = fs.cat_file(f"{top}/new/f")
    assert (gzip.decompress(stored) if compression else stored) == b"new"
    with opener(fs, f"{top}/new/f", mode.replace("w", "r"), compression) as file:
        assert file.read() == data


@discards
@writers
@modes
@codecs
@pytest.mark.parametrize("in_transaction", [False, True])
def test_no_commit_after_an_exception(where, opener, mode, data, compression, in_transaction):
    fs, top = where
    fill(fs, top, "f")
    with (
        fs.transaction if in_transaction else contextlib.nullcontext(),
        pytest.raises(Failure),
        opener(fs, f"{top}/f", mode, compression) as file,
    ):
        file.write(data)
        raise Failure
    del file
    assert tree(fs, top) == {"f": "f"}


@codecs
@modes
def test_a_dropped_writer_is_published(where, mode, data, compression):
    fs, top = where
    fs.open(f"{top}/f", mode, compression=compression).write(data)
    assert fs.open(f"{top}/f", compression=compression).read() == b"new"


@pytest.mark.parametrize("fails", [False, True])
def test_a_transaction_covers_every_kind_of_write(where, tmp_path_factory, fails):
    fs, top = where
    fill(fs, top, "a", "b")
    (local := tmp_path_factory.mktemp("source") / "f").write_text("local")
    with contextlib.suppress(Failure), fs.transaction:
        fs.pipe_file(f"{top}/piped", b"piped")
        fs.copy(f"{top}/a", f"{top}/copied")
        fs.put(str(local), f"{top}/put")
        with fs.open(f"{top}/a", "ab") as file:
            file.write(b"+")
            file.flush()
        with fs.open(f"{top}/b", "r+b") as file:
            file.write(file.read())
        if fails:
            raise Failure
    done = {"a": "a+", "b": "bb", "piped": "piped", "copied": "a", "put": "local"}
    assert tree(fs, top) == ({"a": "a", "b": "b"} if fails else done)


def test_files_are_our_own(where):
    fs, top = where
    fill(fs, top, "f")
    with fs.open(f"{top}/f") as file:
        assert type(file) is io.BufferedReader and file.size == 1


@pytest.mark.parametrize(
    "call", ["exists", "isdir", "isfile", "lexists", "ls", "find", "glob", "du", "rm", "walk"]
)
def test_a_denial_is_never_swallowed(minio_bucket, monkeypatch, call):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    fs = tfio_fs.as_fsspec("s3", minio_bucket.new_env())
    with pytest.raises(PermissionError):
        list(getattr(fs, call)(f"{minio_bucket.name}/x"))


def test_a_name_that_exists_is_never_a_pattern(where):
    fs, top = where
    fill(fs, top, "f[1]", "f1", "d*/x", "dd/y")
    assert fs.cat(f"{top}/f[1]") == b"f[1]"
    fs.cp(f"{top}/f[1]", f"{top}/c[1]")
    fs.mv(f"{top}/f[1]", f"{top}/m")
    fs.cp(f"{top}/d*", f"{top}/e", recursive=True)
    fs.rm(f"{top}/d*", recursive=True)
    kept = {"c[1]": "f[1]", "m": "f[1]", "e/x": "d*/x", "dd/y": "dd/y"}
    assert tree(fs, top) == kept | {"f1": "f1"}
    fs.rm(f"{top}/f[1]")
    assert tree(fs, top) == kept


@pytest.mark.parametrize("key", ["d/../../escaped", "d//escaped"])
@pytest.mark.parametrize("source", ["d", "d/"])
def test_a_tree_copy_refuses_keys_that_leave_it(moto_bucket, tmp_path, key, source):
    moto_bucket.put("d/fine")
    moto_bucket.put(key)
    fs = tfio_fs.as_fsspec("s3", moto_bucket.env)
    with pytest.raises(errors.InvalidArgumentError):
        fs.get(f"{moto_bucket.name}/{source}", str(tmp_path / "a/b"), recursive=True)
    assert list(tmp_path.iterdir()) == []


def test_a_tree_copy_refuses_links_that_leave_it(tmp_path):
    fs = tfio_fs.as_fsspec("memory", tfio_fs.Env())
    fill(fs, "/d", "link/f")
    (tmp_path / "outside").mkdir()
    (tmp_path / "target").mkdir()
    (tmp_path / "target/link").symlink_to(tmp_path / "outside")
    with pytest.raises(errors.FailedPreconditionError):
        fs.get("/d/", str(tmp_path / "target"), recursive=True)
    assert list((tmp_path / "outside").iterdir()) == []


def test_links_are_followed_by_a_copy_but_not_by_rm(tmp_path):
    fs, top = tfio_fs.as_fsspec("file"), str(tmp_path)
    fill(fs, top, "kept/f", "d/g")
    (tmp_path / "d/link").symlink_to(tmp_path / "kept")
    (tmp_path / "dangling").symlink_to("nowhere")
    fs.cp(f"{top}/d", f"{top}/e", recursive=True)
    fs.rm([f"{top}/d", f"{top}/dangling"], recursive=True)
    assert tree(fs, top) == {"kept/f": "kept/f", "e/g": "d/g", "e/link/f": "kept/f"}


@pytest.mark.parametrize(
    ("source", "target"),
    [("d/f", "d/f"), ("d/f", "d/./f"), ("d/f", "d"), ("d/", "d"), ("d/*", "d/"), ("d", "")],
)
def test_a_move_onto_itself_loses_nothing(where, source, target):
    fs, top = where
    fill(fs, top, "d/f")
    fs.env.mkdir(fs.unstrip_protocol(f"{top}/d/empty"))
    fs.mv(f"{top}/{source}", f"{top}/{target}", recursive=True)
    assert tree(fs, top) == {"d/f": "d/f"} and fs.isdir(f"{top}/d/empty")


def test_a_directory_moved_to_its_own_name_stays(where):
    fs, top = where
    fill(fs, top, "d/f")
    fs.mv(f"{top}/d", f"{top}/d", recursive=True)
    assert tree(fs, top) == {"d/f": "d/f"}


def test_a_move_never_replaces_one_of_its_own_files(where):
    fs, top = where
    fill(fs, top, "d/f", "d/e/f")
    one, other = f"{top}/d/f", f"{top}/d/e/f"
    for source, target in [
        ([one, other], [other, one]),
        ([one, other], f"{top}/"),
        (f"{top}/d/", f"{top}/d/e"),
    ]:
        with pytest.raises(errors.InvalidArgumentError):
            fs.mv(source, target, recursive=True)
    assert tree(fs, top) == {"d/f": "d/f", "d/e/f": "d/e/f"}


def test_moving_trees_and_patterns(where):
    fs, top = where
    fill(fs, top, "d/a", "d/e/b", "d2", "into/old")
    fs.mv(f"{top}/d", f"{top}/n", recursive=True)
    fs.mv(f"{top}/n/*", f"{top}/into/", recursive=True)
    assert tree(fs, top) == {
        "d2": "d2",
        "into/a": "d/a",
        "into/e/b": "d/e/b",
        "into/old": "into/old",
    }


def test_slices_are_pythons(where):
    fs, top = where
    fs.pipe_file(path := f"{top}/f", data := b"0123456789")
    bounds = [(a, b) for a in (None, 0, 4, 10, 20, -3, -20) for b in (None, 0, 4, 20, -3)]
    expected = [data[a:b] for a, b in bounds]
    assert [fs.cat_file(path, a, b) for a, b in bounds] == expected
    assert fs.cat_ranges([path] * len(bounds), *map(list, zip(*bounds, strict=True))) == expected
    found, missing = fs.cat_ranges([path, f"{top}/x"], 1, 3)
    assert found == b"12" and isinstance(missing, FileNotFoundError)
    with pytest.raises(FileNotFoundError):
        fs.cat_ranges([f"{top}/x"], 1, 3, on_error="raise")


def test_cat_ranges_merges_and_caches(s3):
    fs, path = tfio_fs.as_fsspec("s3", s3.env), s3.put("f", data := bytes(range(256)) * 65536)
    starts = [base + i * 200 for base in (0, 12 * MIB) for i in range(50)]
    arguments = [path] * 100, starts, [start + 100 for start in starts]
    assert fs.cat_ranges(*arguments) == [data[start : start + 100] for start in starts]
    assert len(s3.requests) <= 3 and (served := s3.bytes_served) <= 3 * MIB
    fs.cat_ranges(*arguments)
    assert s3.bytes_served == served


def test_glob_lists_only_its_prefix(s3):
    for key in ("d/old1", "d/old2", "d/new1"):
        s3.put(key)
    assert tfio_fs.as_fsspec("s3", s3.env).glob(f"{s3.uri}/d/new*") == [f"{s3.name}/d/new1"]
    (request,) = s3.requests
    assert "prefix=d%2Fnew" in request.target


def test_a_pickle_is_small_and_works_in_another_process(s3):
    fs, path = tfio_fs.as_fsspec("s3", s3.env), s3.put("f", b"x" * MIB)
    fs.cat_file(path)
    pickled = pickle.dumps((fs, path))
    assert len(pickled) < 2000
    assert len({pickle.loads(pickled)[0], fs}) == 1 and fs != tfio_fs.as_fsspec("s3")
    program = "import pickle, sys; fs, p = pickle.load(sys.stdin.buffer); print(fs.size(p))"
    assert int(subprocess.check_output([sys.executable, "-c", program], input=pickled)) == MIB


def test_registration_is_opt_in(tmp_path):
    env = tfio_fs.Env()
    env.register_scheme("optin", tfio_fs.MemoryFileSystem())
    tfio_fs.as_fsspec("optin", env)
    assert "optin" not in fsspec.registry
    tfio_fs.register_with_fsspec("optin", env=env)
    with fsspec.open("optin://d/f.gz", "wt", compression="infer") as file:
        file.write("text")
    assert gzip.decompress(stored := env.read_bytes("optin://d/f.gz")) == b"text"
    cached = {"cache_storage": str(tmp_path)}
    with fsspec.open("simplecache::optin://d/f.gz", simplecache=cached) as file:
        assert file.read() == stored
    with pytest.raises(errors.InvalidArgumentError, match="endpoint_url"):
        fsspec.open("optin://d/f.gz", endpoint_url="http://127.0.0.1:9")


def test_a_keyword_that_is_not_honoured_is_refused(tmp_path):
    fs, local = tfio_fs.as_fsspec("memory", tfio_fs.Env()), str(tmp_path / "f")
    fs.pipe_file("/f", b"new")
    fs.get("/f", local)
    for keyword in ("version_id", "ServerSideEncryption"):
        for call, *args in [
            (fs.open, "/f", "wb"),
            (fs.cat_file, "/f"),
            (fs.cat, ["/f"]),
            (fs.cat_ranges, ["/f"], 0, 1, None, "raise"),
            (fs.info, "/f"),
            (fs.pipe, "/f", b""),
            (fs.get, "/f", local),
            (fs.put_file, local, "/f"),
            (fs.cp_file, "/f", "/g"),
            (fs.mv, "/f", "/g"),
        ]:
            with pytest.raises(OSError, match=keyword):
                call(*args, **{keyword: "x"})
    assert tree(fs, "") == {"f": "new"}


def test_copy_passes_over_a_missing_source_only_if_asked(where):
    fs, top = where
    fill(fs, top, "a")
    sources, targets = [f"{top}/missing", f"{top}/a"], [f"{top}/b", f"{top}/c"]
    with pytest.raises(FileNotFoundError):
        fs.copy(sources, targets)
    fs.copy(sources, targets, on_error="ignore")
    assert tree(fs, top) == {"a": "a", "c": "a"}


def test_a_final_slash_deletes_no_file(where):
    fs, top = where
    fill(fs, top, "f")
    for recursive in (False, True):
        with pytest.raises(OSError):
            fs.rm(f"{top}/f/", recursive=recursive)
    assert tree(fs, top) == {"f": "f"}


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: os.symlink("..", path)])
def test_put_refuses_a_pipe_or_a_loop(s3, tmp_path, make):
    (tmp_path / "d").mkdir()
    (tmp_path / "a").touch()
    make(tmp_path / "d/odd")
    with pytest.raises(errors.FailedPreconditionError):
        tfio_fs.as_fsspec("s3", s3.env).put(str(tmp_path), f"{s3.name}/t", recursive=True)
    assert s3.keys() == []
