"""`sync`, between the built-in stores and against a real S3 server."""

import base64
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from boto3.s3.transfer import TransferConfig
from support import generated
from support.buckets import Bucket
from support.faultproxy import FaultProxy, error
from support.scenes import run

import tfio_fs
from tfio_fs import Change, errors
from tfio_fs.testing import servers

MIB = 1 << 20
STORES = ["local", "memory", "s3"]


@pytest.fixture(autouse=True)
def ledgers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tfio_fs" / "sync"


class Pair:
    """Two directories, of which the source exists."""

    def __init__(self, request, source, target):
        self.s3 = request.getfixturevalue("s3") if "s3" in (source, target) else None
        self.env = self.s3.env if self.s3 else tfio_fs.Env()
        roots = {"local": ".", "memory": "memory:/", "s3": self.s3 and self.s3.uri}
        self.src, self.dst = f"{roots[source]}/src", f"{roots[target]}/dst"

    def fill(self, top, files):
        fill(self.env, top, files)

    def sync(self, **how):
        return [change[:2] for change in self.env.sync(self.src, self.dst, **how)]

    def read(self, top):
        return read(self.env, top)


@pytest.fixture(params=list(itertools.product(STORES, STORES)), ids="-".join)
def pair(request):
    return Pair(request, *request.param)


@pytest.fixture(params=STORES)
def to_each(request):
    return Pair(request, "local", request.param)


def fill(env, top, files):
    """A name that ends in a slash is a directory's."""
    for name, text in files.items():
        parent, _, leaf = f"{top}/{name}".rpartition("/")
        if not (leaf and top.startswith("s3:")):
            env.makedirs(parent)
        if leaf:
            env.write_bytes(f"{top}/{name}", text.encode())


def read(env, top):
    """The files, and the empty directories."""
    found = {}
    for directory, dirs, files in env.walk(top):
        stem = f"{directory}/"[len(top) + 1 :]
        found |= {stem + name: env.read_bytes(f"{directory}/{name}").decode() for name in files}
        found |= {} if dirs or files or not stem else {stem: ""}
    return found


def local(top, files):
    fill(tfio_fs, top, files)


def costs(bucket, source, target, **how):
    """The names copied, and each request's method, with LIST for a listing."""
    bucket.proxy.clear()
    done = bucket.new_env().sync(source, target, **how)
    methods = ["LIST" if "list-type" in r.target else r.method for r in bucket.requests]
    return [change.name for change in done], methods


def bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


# What is copied


def test_only_what_differs_is_copied(pair):
    files = {"a": "1", "d/b #?%+é": "22", "d/e/nothing": "", "empty/": "", "d/f/empty/": ""}
    pair.fill(pair.src, files)
    names = ["a", "d/b #?%+é", "d/e/nothing"]
    wanted = [Change("copy", name, len(files[name])) for name in names]
    assert pair.env.sync(pair.src, pair.dst, dry_run=True) == wanted
    assert not pair.env.exists(pair.dst)
    assert pair.env.sync(pair.src, pair.dst) == wanted
    assert pair.read(pair.dst) == files and pair.sync(delete=True) == []
    pair.fill(pair.src, {"a": "longer", "new": "n"})
    assert pair.sync() == [("copy", "a"), ("copy", "new")]
    assert pair.read(pair.dst) == pair.read(pair.src)


@pytest.mark.parametrize("remembers", [True, False], ids=["ledger", "none"])
def test_a_change_of_the_same_size_is_seen_at_once_on_either_side(pair, ledgers, remembers):
    for turn, top in enumerate([pair.src, pair.src, pair.dst, pair.src]):
        pair.fill(top, {"f": str(turn)})
        assert pair.sync() == [("copy", "f")]
        assert pair.read(pair.dst) == pair.read(pair.src)
        if not remembers:
            shutil.rmtree(ledgers)


def test_an_older_tree_of_the_same_sizes_replaces_a_newer(pair):
    pair.fill(f"{pair.src}/100", {"weights": "good"})
    pair.fill(f"{pair.src}/200", {"weights": "poor"})
    for step, text in (("200", "poor"), ("100", "good"), ("200", "poor")):
        pair.env.sync(f"{pair.src}/{step}", pair.dst)
        assert pair.read(pair.dst) == {"weights": text}


def test_a_change_that_keeps_its_time_is_seen(to_each):
    for text in "12":
        local("src", {"f": text})
        os.utime("src/f", (1, 1))
        assert to_each.sync() == [("copy", "f")]
    assert to_each.read(to_each.dst) == {"f": "2"}


def test_a_file_that_was_only_touched_is_not_copied(to_each):
    local("src", {"f": "1"})
    to_each.sync()
    os.utime("src/f", (5, 5))
    assert to_each.sync() == []


@pytest.mark.parametrize("hours", [-2, 2])
def test_the_servers_clock_does_not_matter(s3, hours):
    def shift(record, response):
        def moved(found):
            when = datetime.fromisoformat(found[0].decode()) + timedelta(hours=hours)
            return when.isoformat().encode()

        response.body = re.sub(rb"(?<=<LastModified>)[^<]+", moved, response.body)

    rule = s3.proxy.rewrite(shift, contains="list-type", times=None)
    for text in "12":
        local("up", {"f": text})
        for source, target in (("up", f"{s3.uri}/d"), (f"{s3.uri}/d", "down")):
            assert [len(s3.env.sync(source, target)) for _ in range(2)] == [1, 0]
        assert read(tfio_fs, "down") == {"f": text}
    assert rule.fired


class Coarse(tfio_fs.MemoryFileSystem):
    """Like an FTP server: no versions, no checksums, whole seconds, and a listing of bare names."""

    remote = True

    def stat(self, path):
        found = super().stat(path)
        return tfio_fs.FileStat(found.size, found.mtime_ns // 10**9 * 10**9, found.is_directory)

    def list_dir(self, path, prefix):
        return [tfio_fs.Entry(e.name, e.is_directory) for e in super().list_dir(path, prefix)]

    def offers(self):
        return super().offers() - {"open_reader"}


def test_a_store_with_whole_seconds_and_no_versions():
    env = tfio_fs.Env()
    env.register_scheme("coarse", Coarse())
    fill(env, "coarse://d", {"f": "1"})
    assert [len(env.sync("coarse://d", "copy")) for _ in range(2)] == [1, 0]
    fill(env, "coarse://d", {"f": "2"})
    assert env.sync("coarse://d", "copy", dry_run=True) == [Change("copy", "f", 1)]


def test_a_remembered_listing_hides_no_change():
    env = tfio_fs.Env(metadata_ttl=3600)
    local("src", {"a": "1"})
    env.sync("src", "dst", dry_run=True)
    local("src", {"b": "2"})
    assert len(env.sync("src", "dst")) == 2


def test_a_download_keeps_the_sources_time(s3):
    for key, size in (("d/small", 1), ("d/large", 3 * MIB), ("d/there", 2)):
        s3.put(key, bytes(size))
    local("copy", {"there": "\0\0"})
    assert [change.name for change in s3.env.sync(f"{s3.uri}/d", "copy")] == ["large", "small"]
    for name in os.listdir("copy"):
        assert os.stat(f"copy/{name}").st_mtime_ns == s3.env.stat(f"{s3.uri}/d/{name}").mtime_ns


def test_modes_are_kept_but_an_existing_directory_is_not_opened_up():
    local("src", {"private/key": "k"})
    os.chmod("src/private", 0o700)
    os.chmod("src/private/key", 0o600)
    os.mkdir("dst", 0o700)
    tfio_fs.sync("src", "dst")
    modes = [os.stat(path).st_mode & 0o777 for path in ("dst", "dst/private", "dst/private/key")]
    assert modes == [0o700, 0o700, 0o600]


def test_planned_and_progress_count_only_what_is_copied():
    local("src", {"a": "123", "b": "4"})
    local("dst", {"b": "4"})
    plan, sent = [], []
    tfio_fs.sync("src", "dst", planned=plan.extend, progress=lambda *told: sent.append(told))
    assert (plan, sent) == ([("src/a", "dst/a", 3)], [("src/a", 3)])


# What it costs


def test_an_unchanged_tree_costs_its_listings(s3):
    local("up", {"a": "1", "d/b": "2", "empty/": "", "nothing": ""})
    one, two = f"{s3.uri}/one", f"{s3.uri}/two"
    assert costs(s3, "up", one)[1].count("PUT") == 4
    assert [r.target for r in s3.requests if r.method == "HEAD" and "/one/" in r.target] == []
    Path("up/large").write_bytes(random.Random(0).randbytes(6 * MIB))
    for source, target, listings in (("up", one, 1), (one, two, 2), (two, "down", 1)):
        s3.env.sync(source, target)
        before = bytes_read()
        assert costs(s3, source, target, delete=True) == ([], ["LIST"] * listings)
        assert bytes_read() - before < 3 * MIB  # botocore's own files, and none of the tree's


def test_with_no_ledger_checksums_decide_and_cost_no_request(s3, ledgers):
    data = random.Random(0).randbytes(9 * MIB)
    os.mkdir("d")
    for name in ("ours", "boto3", "whole"):
        Path(f"d/{name}").write_bytes(data)
    s3.env.copy("d/ours", f"{s3.uri}/d/ours")
    s3.admin.upload_file("d/boto3", s3.name, "d/boto3", Config=TransferConfig())
    s3.put("d/whole", data)
    assert ["-" in stat.version for _, stat in s3.env.scan(f"{s3.uri}/d")] == [True, True, False]
    assert costs(s3, "d", f"{s3.uri}/d") == costs(s3, f"{s3.uri}/d", "d") == ([], ["LIST"])
    shutil.rmtree(ledgers)
    for name in os.listdir("d"):
        Path(f"d/{name}").write_bytes(data[:-1] + b"!")
    assert costs(s3, "d", f"{s3.uri}/d", dry_run=True)[0] == ["boto3", "ours", "whole"]
    assert not ledgers.exists()


def test_with_no_ledger_an_old_download_is_known_by_its_time(s3, ledgers):
    def backdate(record, response):  # and leave no checksum to go by
        response.body = re.sub(rb"(?<=<LastModified>)[^<]+", b"2020-01-01T00:00:00Z", response.body)
        response.body = re.sub(rb"(?<=<ETag>)[^<]+", b"opaque", response.body)

    s3.put("d/f", b"1")
    s3.proxy.rewrite(backdate, contains="list-type", times=None)
    local("copy", {"f": "1"})
    assert len(s3.env.sync(f"{s3.uri}/d", "copy", dry_run=True)) == 1
    os.utime("copy/f", (1577836800, 1577836800))
    assert s3.env.sync(f"{s3.uri}/d", "copy") == s3.env.sync(f"{s3.uri}/d", "copy") == []
    local("copy", {"f": "2"})
    os.utime("copy/f", (1577836800, 1577836800))  # now there is a ledger, which knows better
    assert len(s3.env.sync(f"{s3.uri}/d", "copy", dry_run=True)) == 1


def test_encrypted_objects_whose_etags_are_no_checksums(minio, monkeypatch, ledgers):
    monkeypatch.setenv("MINIO_KMS_SECRET_KEY", f"key:{base64.b64encode(bytes(32)).decode()}")
    with servers.minio() as endpoint, FaultProxy(endpoint) as proxy:
        s3 = Bucket(endpoint, proxy)
        default = {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": "key"}
        rules = {"Rules": [{"ApplyServerSideEncryptionByDefault": default}]}
        s3.admin.put_bucket_encryption(Bucket=s3.name, ServerSideEncryptionConfiguration=rules)
        one, two = f"{s3.uri}/one", f"{s3.uri}/two"
        for text in "12":
            local("up", {"f": text})
            for source, target in (("up", one), (one, two), (two, "down")):
                assert costs(s3, source, target)[0] == ["f"]
                names, methods = costs(s3, source, target)
                assert (names, set(methods)) == ([], {"LIST"})
            assert read(tfio_fs, "down") == {"f": text}
        shutil.rmtree(ledgers)
        assert costs(s3, "up", one)[0] == ["f"]  # nothing can tell that it is the same


def test_a_copy_within_s3_is_not_looked_at_once_checksums_are_seen_to_last(s3):
    for name in "abcdef":
        s3.put(f"one/{name}", b"1")
    s3.new_env(threads=1).sync(f"{s3.uri}/one", f"{s3.uri}/two")
    looks = [r for r in s3.requests if r.method == "HEAD" and "/two/" in r.target]
    assert len(looks) <= 2  # the pool's thread, and the caller's


def test_a_ledger_that_is_damaged_or_cannot_be_kept_changes_no_result(ledgers, monkeypatch):
    local("src", {"f": "1"})
    tfio_fs.sync("src", "dst")
    (ledger,) = ledgers.iterdir()
    ledger.write_bytes(b"damaged bytes")
    assert tfio_fs.sync("src", "dst") == [] and ledger.stat().st_size == 8
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("src/f"))
    local("src", {"f": "2"})
    assert [len(tfio_fs.sync("src", "dst")) for _ in range(2)] == [1, 0]


def test_ledgers_do_not_grow_for_ever(ledgers):
    for turn in range(8):
        local("src", {"f": str(turn)})
        tfio_fs.sync("src", "dst")
    (ledger,) = ledgers.iterdir()
    assert ledger.stat().st_size <= 3 * 8
    os.utime(ledger, (0, time.time() - 100 * 24 * 3600))
    tfio_fs.sync("src", "other")
    assert not ledger.exists()


@pytest.mark.parametrize("case", ["first", "unchanged"])
def test_memory_stays_within_500_bytes_a_file(case):
    """Less the ten thousand files that are in hand at once. docs/sync.md has the full size."""
    files = 30_000
    shown = subprocess.check_output([sys.executable, generated.__file__, str(files), case])
    found = json.loads(shown)
    assert found["reported"] == found["made"] == files * (case == "first")
    assert found["peak"] - found["before"] < 470e-6 * files + (20 if case == "first" else 0)


# Deleting and choosing


def test_delete(pair):
    pair.fill(pair.src, {"a": "1", "emptied/": ""})
    extra = {"old": "22", "gone/d/f": "3", "gone/empty/": "", "emptied/f": "4"}
    pair.fill(pair.dst, extra)
    assert pair.sync() == [("copy", "a")]
    wanted = [Change("delete", name, len(extra[name])) for name in ("emptied/f", "gone/d/f", "old")]
    assert pair.env.sync(pair.src, pair.dst, delete=True, dry_run=True) == wanted
    assert pair.read(pair.dst) == extra | {"a": "1"}
    assert pair.env.sync(pair.src, pair.dst, delete=True) == wanted
    assert pair.read(pair.dst) == {"a": "1", "emptied/": ""}


def test_delete_spares_what_is_excluded(to_each):
    local("src", {"a": "1", "a.tmp": "new", "logs/new": "2", "empty/": ""})
    spared = {"a.tmp": "old", "d/b.tmp": "3", "logs/old": "4", "logs/empty/": ""}
    to_each.fill(to_each.dst, spared | {"d/b": "5"})
    done = to_each.sync(delete=True, exclude=["*.tmp", "logs"])
    assert done == [("copy", "a"), ("delete", "d/b")]
    assert to_each.read(to_each.dst) == spared | {"a": "1", "empty/": ""}
    assert to_each.sync(delete=True, include="*.none") == []
    assert to_each.read(to_each.dst) == spared | {"a": "1", "empty/": ""}


@pytest.mark.parametrize(
    ("how", "wanted"),
    [
        ({"exclude": ["*.log"]}, "a.txt d/a.txt d/e/c.txt"),
        ({"exclude": "a.txt"}, "b.log d/a.txt d/b.log d/e/c.txt"),
        ({"exclude": ["**/a.txt"]}, "b.log d/b.log d/e/c.txt"),
        ({"exclude": ["d/*"]}, "a.txt b.log"),
        ({"exclude": ["./d"]}, "a.txt b.log"),
        ({"exclude": ["e", "/d/[ab].*"]}, "a.txt b.log d/e/c.txt"),
        ({"exclude": ["*/e"]}, "a.txt b.log d/a.txt d/b.log"),
        ({"exclude": ["d/**/[^b].txt"]}, "a.txt b.log d/b.log"),
        ({"exclude": [Path("d")]}, "a.txt b.log"),
        ({"exclude": ["*/e/"]}, "a.txt b.log d/a.txt d/b.log"),
        ({"include": ["*.txt"], "exclude": ["d/e"]}, "a.txt d/a.txt"),
        ({"include": ["*.log"], "exclude": ["*"]}, "b.log d/b.log"),
        ({"select": lambda name: "c" in name}, "d/e/c.txt"),
    ],
)
def test_patterns(how, wanted):
    local("src", dict.fromkeys(["a.txt", "b.log", "d/a.txt", "d/b.log", "d/e/c.txt"], ""))
    assert [change.name for change in tfio_fs.sync("src", "dst", **how)] == wanted.split()
    assert sorted(read(tfio_fs, "dst")) == wanted.split()


def test_nothing_is_deleted_until_all_is_copied_and_a_second_run_finishes(s3):
    local("d", {"a": "1", "b": "2", "c": "3"})
    s3.put("d/extra")
    s3.proxy.answer(error(403, "AccessDenied"), method="PUT", contains="/d/c", times=None)
    with pytest.raises(PermissionError, match="d/c"):
        s3.env.sync("d", f"{s3.uri}/d", delete=True)
    assert s3.keys() == ["d/a", "d/b", "d/extra"]
    assert costs(s3, "d", f"{s3.uri}/d", delete=True) == (["c", "extra"], ["LIST", "PUT", "POST"])


def test_an_interrupted_run_is_finished_by_the_next(to_each):
    def interrupt(uri, count):
        if next(turns) == 3:
            raise KeyboardInterrupt

    turns = itertools.count()
    files = {str(n): "x" for n in range(10)}
    local("src", files)
    to_each.fill(to_each.dst, {"extra": ""})
    with pytest.raises(KeyboardInterrupt):
        to_each.sync(delete=True, progress=interrupt)
    left = to_each.read(to_each.dst)
    assert "extra" in left and len(left) > 3
    copied = [name for action, name in to_each.sync(delete=True) if action == "copy"]
    assert left.keys().isdisjoint(copied) and to_each.read(to_each.dst) == files


def test_a_source_that_is_missing_or_a_file_deletes_nothing(pair):
    pair.fill(pair.dst, {"f": "1"})
    with pytest.raises(FileNotFoundError):
        pair.sync(delete=True)
    pair.env.write_bytes(pair.src, b"")
    with pytest.raises(NotADirectoryError):
        pair.sync(delete=True)
    with pytest.raises(NotADirectoryError):
        pair.env.sync(pair.dst, pair.src)
    assert pair.read(pair.dst) == {"f": "1"}


@pytest.mark.parametrize("fault", [(403, "AccessDenied"), (404, "NoSuchBucket"), (500, "Oops")])
def test_a_listing_that_fails_halfway_changes_nothing(s3, fault, monkeypatch):
    def cut_short(record, response):
        more = b"<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>"
        response.body = response.body.replace(b"<IsTruncated>false</IsTruncated>", more)

    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    s3.put("d/a")
    local("copy", {"z": "1"})
    rule = s3.proxy.answer(error(*fault), contains="continuation-token", times=None)
    s3.proxy.rewrite(cut_short, contains="list-type")
    with pytest.raises(OSError):
        s3.env.sync(f"{s3.uri}/d", "copy", delete=True)
    assert rule.fired and os.listdir("copy") == ["z"]


@pytest.mark.parametrize("fault", [PermissionError, FileNotFoundError, None])
def test_a_directory_that_cannot_be_listed_deletes_nothing(fault):
    class Failing(tfio_fs.MemoryFileSystem):
        def list_dir(self, path, prefix):
            if path == "/src/d" and not fault and "d" in self.list_names("/src"):
                self.rename(path, "/elsewhere")
            yield from super().list_dir(path, prefix)
            if path == "/src/d":
                raise fault

    env = tfio_fs.Env()
    env.register_scheme("failing", Failing())
    fill(env, "failing://src", {"d/f": "1"})
    local("dst", {"d/f": "1", "extra": "2"})
    with pytest.raises(OSError, match="src/d"):
        env.sync("failing://src", "dst", delete=True)
    assert read(env, "dst") == {"d/f": "1", "extra": "2"}
    assert env.sync("failing://src", "dst", delete=True, exclude=["d"]) == [("delete", "extra", 1)]


def test_a_delete_that_fails_is_an_error(s3):
    os.mkdir("d")
    s3.put("d/f")
    s3.proxy.answer(error(403, "AccessDenied"), method="POST")
    with pytest.raises(PermissionError, match="d/f"):
        s3.env.sync("d", f"{s3.uri}/d", delete=True)


# Odd trees

SHAPES = [{"d/x": "file"}, {"d/x/a": "1", "d/x/e/b": "2"}, {"d/x": "again"}, {"d/x/": ""}]


def test_a_file_and_a_directory_replace_each_other_only_with_delete(to_each):
    to_each.fill(to_each.dst, before := SHAPES[-1])
    for shape in SHAPES:
        shutil.rmtree("src", ignore_errors=True)
        local("src", shape := shape | {"new": str(shape)})
        with pytest.raises(errors.FailedPreconditionError, match="where the source has"):
            to_each.sync()
        assert to_each.read(to_each.dst) == before
        to_each.sync(delete=True)
        assert to_each.read(to_each.dst) == (before := shape)
        assert to_each.sync(delete=True) == []


def test_what_is_in_the_way_stays_if_it_is_excluded_or_a_copy_fails():
    def fail(uri, count):
        raise OSError("the disk is full")

    local("src", {"x": "file"})
    local("dst", before := {"x/a": "1", "x/b.tmp": "2"})
    with pytest.raises(IsADirectoryError):
        tfio_fs.sync("src", "dst", delete=True, exclude=["*.tmp"])
    with pytest.raises(OSError, match="full"):
        tfio_fs.sync("src", "dst", delete=True, progress=fail)
    assert read(tfio_fs, "dst") == before


def test_a_name_that_is_a_file_and_a_directory(moto_bucket):
    s3 = moto_bucket
    for key in ("d/x", "d/x/y"):
        s3.put(key, b"1")
    with pytest.raises(errors.FailedPreconditionError, match="both a file and a directory"):
        s3.env.sync(f"{s3.uri}/d", "copy")
    assert [len(s3.env.sync(f"{s3.uri}/d", f"{s3.uri}/e", True)) for _ in range(2)] == [2, 0]
    assert s3.keys() == ["d/x", "d/x/y", "e/x", "e/x/y"] and not os.path.exists("copy")


@pytest.mark.parametrize("odd", ["../escaped", "a/../../escaped", "/escaped", "a//x", "./x", "../"])
def test_an_odd_key_never_escapes(moto_bucket, odd):
    s3 = moto_bucket
    for key in ("d/fine", f"d/{odd}", "escaped", "x"):
        s3.put(key)
    os.mkdir("in")
    with pytest.raises(errors.InvalidArgumentError, match="not a clean path"):
        s3.env.sync(f"{s3.uri}/d", "in/copy")
    assert os.listdir("in") == []
    s3.env.sync(f"{s3.uri}/d", "in/copy", include=["fine"])
    assert read(tfio_fs, "in") == {"copy/fine": ""}
    s3.env.sync("in/copy", f"{s3.uri}/d", delete=True)
    assert s3.keys() == ["d/fine", "escaped", "x"]


def test_other_tools_markers_are_directories(s3):
    for key in ("d/", "d/empty_$folder$", "d/full/", "d/full/f", "d-other", "d2/f"):
        s3.put(key)
    s3.env.sync(f"{s3.uri}/d/", "copy/")
    assert read(tfio_fs, "copy") == {"empty/": "", "full/f": ""}
    os.rmdir("copy/empty")
    s3.env.sync("copy", f"{s3.uri}/d", delete=True)
    assert sorted(s3.keys()) == ["d-other", "d/", "d/full/", "d/full/f", "d2/f"]


def test_trees_that_overlap_are_refused(place):
    env, root = place
    fill(env, root, {"a/f": "1", "a/in/g": "2"})
    for source, target in (("a", "a"), ("a", "a/in/../"), ("a", "a/new"), ("a/in", "a")):
        with pytest.raises(errors.InvalidArgumentError, match="overlaps"):
            env.sync(f"{root}/{source}", f"{root}/{target}".replace("s3:", "s3a:"), delete=True)
    assert len(env.sync(f"{root}/a", f"{root}/a2")) == 2


def test_links_in_the_source_are_followed():
    local(".", {"src/a": "1", "out/b": "2", "out/c": "3"})
    os.symlink("../out", "src/tree")
    os.symlink("../out/b", "src/file")
    tfio_fs.sync("src", "dst")
    assert read(tfio_fs, "dst") == {"a": "1", "file": "2", "tree/b": "2", "tree/c": "3"}
    os.remove("src/file")
    os.symlink("../out/c", "src/file")
    assert tfio_fs.sync("src", "dst") == [Change("copy", "file", 1)]


@pytest.mark.parametrize("leads_to", [".", "nowhere", "../dst", "../dst/only", "../pipe"])
def test_a_bad_link_in_the_source_is_refused_unless_excluded(leads_to):
    local(".", {"src/a": "1", "dst/only": "2"})
    os.mkfifo("pipe")
    os.symlink(leads_to, "src/link")
    with pytest.raises(OSError, match="src/link"):
        tfio_fs.sync("src", "dst", delete=True)
    assert os.listdir("dst") == ["only"]
    assert tfio_fs.sync("src", "dst", exclude=["link"]) == [Change("copy", "a", 1)]


def test_links_in_the_target_are_never_followed():
    local(".", {"out/f": "mine", "src/tree/f": "1", "src/file": "2", "src/pipe": "3", "dst/": ""})
    os.symlink("../out", "dst/tree")
    os.symlink("../out/f", "dst/file")
    os.mkfifo("dst/pipe")
    for name in os.listdir("dst"):
        with pytest.raises(errors.FailedPreconditionError, match=r"is a (link|pipe)"):
            tfio_fs.sync("src", "dst", delete=True, include=[name])
    os.mkdir("nothing")
    assert len(tfio_fs.sync("nothing", "dst", delete=True, exclude=["tree/*"])) == 2
    assert os.listdir("dst") == ["tree"]
    tfio_fs.sync("nothing", "dst", delete=True)
    assert os.listdir("dst") == [] and read(tfio_fs, "out") == {"f": "mine"}


def test_a_name_that_is_not_unicode(s3):
    local("src", {"a": "1", "\udcff": "2"})
    assert [len(tfio_fs.sync("src", "dst")) for _ in range(2)] == [2, 0]
    with pytest.raises(errors.InvalidArgumentError, match="Unicode"):
        s3.env.sync("src", s3.uri)
    assert s3.keys() == []


@pytest.mark.parametrize(
    "pattern",
    ["run[1]", r"run\[1\]/*", "run[[]1]", "**/*.ckpt", "{cwd}/dst/run[1]/*", "{cwd}/src/run*"],
)
def test_each_way_to_name_a_directory_spares_it(pattern):
    local("src", {"a": ""})
    local("dst", {"run[1]/m.ckpt/f": "kept"})
    done = tfio_fs.sync("src", "dst", delete=True, exclude=[pattern.format(cwd=os.getcwd())])
    assert done == [Change("copy", "a", 0)]


def test_a_source_that_is_reached_through_the_target_is_refused():
    local("real", {"a": ""})
    os.mkdir("dst")
    os.symlink("../real", "dst/current")
    with pytest.raises(errors.InvalidArgumentError, match="overlaps"):
        tfio_fs.sync("dst/current", "dst", delete=True)


def test_a_copy_of_a_read_only_file_is_updated(monkeypatch):
    script = """
        import tfio_fs.trees.differences, shutil
        if not os.geteuid():  # root may write anything
            os.chmod(".", 0o777), os.setuid(65534)
        os.mkdir("src")
        for text in ("1", "22"):
            with open("new", "w") as file:
                file.write(text)
            os.chmod("new", 0o444)
            os.replace("new", "src/f")
            tfio_fs.sync("src", "dst")
    """
    with tempfile.TemporaryDirectory() as folder:  # pytest's are closed to other users
        monkeypatch.chdir(folder)
        run(script)
        assert (read(tfio_fs, "dst"), os.stat("dst/f").st_mode & 0o777) == ({"f": "22"}, 0o444)
