import multiprocessing
import os
import random
import shutil
import signal
import stat
import tarfile
import time
from pathlib import Path

import pytest

import tfio_fs
from tfio_fs.caches.disk import DiskCache

KIB, MIB = 1 << 10, 1 << 20
DATA = random.Random(0).randbytes(5 * MIB + 123)


def entries(folder):
    return list(folder.glob("tfio_fs-v1-*/??/*"))


def in_new_env(s3, folder, read=None, **settings):
    """What a new process would read, and the body bytes that it took."""
    s3.proxy.clear()
    env = s3.new_env(cache_dir=folder, **settings)
    return (read or tfio_fs.Env.read_bytes)(env, f"{s3.uri}/f"), s3.bytes_served


def streamed(env, uri):
    with env.open(uri, "rb") as file:
        return b"".join(iter(lambda: file.read(100_000), b""))


@pytest.mark.parametrize("first", [None, streamed])
@pytest.mark.parametrize("settings", [{}, {"block_size": 1000}, {"cache_bytes": 0}])
def test_a_second_pass_fetches_no_body(s3, tmp_path, first, settings):
    s3.put("f", DATA)
    assert in_new_env(s3, tmp_path, first)[0] == DATA
    for second in (None, streamed):
        assert in_new_env(s3, tmp_path, second, **settings) == (DATA, 0)
        assert len(s3.requests) == 1


def test_a_small_read_stores_little(s3, tmp_path):
    s3.put("f", DATA)

    def read(env, uri):
        return env.open_random_access(uri).read(3 * MIB + 7, 100)

    assert in_new_env(s3, tmp_path, read) == (DATA[3 * MIB + 7 :][:100], 128 * KIB)
    assert in_new_env(s3, tmp_path, read) == (DATA[3 * MIB + 7 :][:100], 0)


def test_an_overwrite_is_seen(s3, tmp_path):
    for data in (b"old", b"new"):
        s3.put("f", data)
        assert in_new_env(s3, tmp_path) == (data, 3)


class Constant(tfio_fs.FileSystem):
    def __init__(self, data, identity, version="1"):
        self.data, self.identity, self.version, self.reads = data, identity, version, 0

    def stat(self, path):
        return tfio_fs.FileStat(len(self.data), version=self.version)

    def read(self, path, offset, n):
        self.reads += 1
        return self.data[offset : offset + n]

    def store_id(self, path):
        return self.identity


def through(fs, folder, **settings):
    env = tfio_fs.Env(cache_dir=folder, **settings)
    env.register_scheme("const", fs)
    return env


def test_stores_are_kept_apart_and_the_anonymous_or_versionless_are_not_stored(tmp_path):
    for fs in (Constant(b"a", None), Constant(b"b", "one", None)):
        assert through(fs, tmp_path).read_bytes("const://f") == fs.data
    assert entries(tmp_path) == []
    for fs in (Constant(b"a", "one"), Constant(b"b", "two")):
        assert through(fs, tmp_path).read_bytes("const://f") == fs.data


def test_endpoints_are_kept_apart(s3, tmp_path):
    ids = {
        tfio_fs.S3FileSystem(url).store_id(f"/{s3.name}/f") for url in (s3.endpoint, s3.proxy.url)
    }
    assert len(ids) == 2


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def swap_with_a_sibling(path):
    shutil.copy(max(set(path.parent.parent.glob("??/*")) - {path}, key=os.path.getsize), path)


@pytest.mark.parametrize(
    "damage",
    [
        flip,
        swap_with_a_sibling,
        lambda path: os.truncate(path, path.stat().st_size - 1),
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
        lambda path: (path.unlink(), path.mkdir()),
        lambda path: shutil.rmtree(path.parents[2], ignore_errors=True),
        lambda path: (path.unlink(), (path.parents[1] / "usage").write_text("junk")),
    ],
    ids=["flipped", "swapped", "cut", "zeroed", "directory", "vanished", "ledger"],
)
def test_damage_is_a_miss(tmp_path, damage):
    fs = Constant(DATA, "store")
    through(fs, tmp_path / "cache").read_bytes("const://f")
    env, fs.reads = through(fs, tmp_path / "cache"), 0
    for path in entries(tmp_path / "cache"):
        damage(path)
    assert env.read_bytes("const://f") == DATA
    assert fs.reads > 0


def read_with_no_room(folder):
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    for _ in range(2):
        assert through(Constant(DATA, "store"), folder).read_bytes("const://f") == DATA


def test_a_full_or_unwritable_disk_is_a_miss(tmp_path):
    child = multiprocessing.get_context("fork").Process(target=read_with_no_room, args=(tmp_path,))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert all(path.stat().st_size < 5000 and "." not in path.name for path in entries(tmp_path))
    (tmp_path / "file").touch()
    assert through(Constant(DATA, "s"), tmp_path / "file" / "x").read_bytes("const://f") == DATA


def test_entries_are_private_and_other_files_are_never_deleted(tmp_path):
    env = through(Constant(DATA[: 60 * KIB], "store"), tmp_path, disk_cache_bytes=MIB)
    env.read_bytes("const://first")
    shard = entries(tmp_path)[0].parent
    others = [tmp_path / ("a" * 32), shard.parent / "notes", shard / "mine.txt"]
    for path in others:
        path.write_bytes(bytes(MIB))
        os.utime(path, (1, 1))
    for i in range(50):
        env.read_bytes(f"const://{i}")
    ours = [path for path in entries(tmp_path) if path not in others]
    assert MIB / 2 < sum(path.stat().st_size for path in ours) <= MIB
    assert {stat.S_IMODE(path.stat().st_mode) for path in [*ours, shard.parent]} == {0o600, 0o700}
    DiskCache(str(tmp_path), MIB).clear()
    assert all(path.exists() for path in others)
    assert not any(path.exists() for path in ours)


def test_the_least_recently_used_goes_first_whoever_used_it(tmp_path):
    fs = Constant(DATA[: 60 * KIB], "store")
    for i in range(40):
        for name in ("hot", i):
            through(fs, tmp_path, disk_cache_bytes=MIB).read_bytes(f"const://{name}")
        time.sleep(0.005)
    assert fs.reads == 41
    through(fs, tmp_path, disk_cache_bytes=MIB).read_bytes("const://0")
    assert fs.reads == 42


BUDGET = 48 * MIB


def churn(folder, data, seed):
    rng, env = (
        random.Random(seed),
        through(Constant(data, "store"), folder, disk_cache_bytes=BUDGET),
    )
    env.configure(cache_bytes=4 * MIB)
    file = env.open_random_access("const://f")
    for _ in range(120):
        n = rng.choice([100, 200_000, 4 * MIB])
        offset = rng.randrange(len(data) - n)
        assert file.read(offset, n) == data[offset : offset + n]


def test_eight_processes_share_it_while_some_are_killed(tmp_path):
    data, context = random.Random(1).randbytes(4 * BUDGET), multiprocessing.get_context("fork")
    children = [context.Process(target=churn, args=(tmp_path, data, seed)) for seed in range(8)]
    for child in children:
        child.start()
    while len(entries(tmp_path)) < 20:
        time.sleep(0.01)
    for child in children[:3]:
        child.kill()
        time.sleep(0.05)
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [-9] * 3 + [0] * 5
    used = sum(-(-path.stat().st_size // 4096) * 4096 for path in entries(tmp_path))
    assert 0.9 * BUDGET <= used <= 1.1 * BUDGET
    churn(tmp_path, data, 8)


def test_a_cache_written_in_format_1_is_read(tmp_path):
    with tarfile.open(Path(__file__).parent / "data/disk-cache-format-1.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path = tmp_path / f"tfio_fs-v1-{os.geteuid()}" / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    for name, data, offset, n in [
        ("small", b"a small file\n", 0, 13),
        ("é", b"0123456789" * 7000, 0, 70_000),
        ("large", b"0123456789" * 300_000, 2_500_000, 10),
    ]:
        fs = Constant(data, "http://127.0.0.1:9", '"v1"')
        with through(fs, tmp_path).open_random_access(f"const://{name}") as file:
            assert (file.read(offset, n), fs.reads) == (data[offset:][:n], 0)


def test_a_scan_of_the_disk_holds_little_ahead(s3, tmp_path):
    uri = s3.put("large", bytes(48 * MIB))
    s3.new_env(cache_dir=tmp_path).read_bytes(uri)
    env = s3.new_env(cache_dir=tmp_path)
    with env.open(uri, "rb") as file:
        for _ in range(80):
            file.read(256 * KIB)
        assert 2 * MIB < env.cache_stats().bytes_held - file.tell() < 12 * MIB
