"""What the read engine asks of a store: requests and bytes, never times."""

import gc
import random
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.synthetic import GIB, KIB, MIB, PATTERN, content, setting, waits

import tfio_fs
from tfio_fs import errors


def test_adjacent_misses_are_one_request_and_large_reads_are_split():
    env, fs = setting()
    file = env.open_random_access(f"syn://{GIB}")
    assert file.read(10 * MIB + 5, 300 * KIB) == content(10 * MIB + 5, 300 * KIB)
    assert fs.reads == [(10 * MIB, 320 * KIB)]
    together = threading.Barrier(4, timeout=20)
    fs.before = lambda offset, n: together.wait()
    assert file.read(100 * MIB, 8 * MIB) == content(100 * MIB, 8 * MIB)


def test_a_stream_is_read_ahead_once_and_within_the_budget():
    env, fs = setting(cache_bytes=32 * MIB)
    with env.open(f"syn://{100 * MIB}", "rb") as file:
        for offset in range(0, 100 * MIB, 256 * KIB):
            assert file.read(256 * KIB) == content(offset, 256 * KIB)
            assert env.cache_stats().bytes_held <= 32 * MIB
    assert fs.fetched == env.cache_stats().bytes_fetched == 100 * MIB
    assert len(fs.reads) < 70
    assert env.cache_stats().misses <= 5


def test_read_ahead_stops_on_a_seek_and_abandoned_windows_shrink():
    env, fs = setting()
    file = env.open_random_access(f"syn://{100 * GIB}")
    for start in range(0, 20 * GIB, GIB):
        waits(env, file, [(start + i * 256 * KIB, 256 * KIB) for i in range(4)])
    assert fs.fetched < 200 * MIB
    fs.reads.clear()
    waits(env, file, [(50 * GIB + i * i * GIB // 10, 4 * KIB) for i in range(10)])
    assert fs.fetched <= 10 * 128 * KIB


def test_cold_reads_fetch_a_block_each():
    env, fs = setting()
    rng = random.Random(1)
    wanted = [(rng.randrange(2 * GIB - 4 * KIB), 4 * KIB) for _ in range(40)]
    assert waits(env, env.open_random_access(f"syn://{2 * GIB}"), wanted) == 40
    assert fs.fetched < 4 * MIB


def test_hot_regions_are_fetched_around():
    env, fs = setting()
    rng = random.Random(2)
    wanted = [
        (rng.randrange(1, 7) * 300 * MIB + rng.randrange(4 * MIB), 16 * KIB) for _ in range(900)
    ]
    assert waits(env, env.open_random_access(f"syn://{2 * GIB}"), wanted) < 40
    assert fs.fetched < 60 * MIB


def test_a_small_file_that_keeps_missing_is_fetched_whole():
    env, fs = setting()
    wanted = [(offset, KIB) for offset in random.Random(3).sample(range(63 * MIB), 300)]
    assert waits(env, env.open_random_access(f"syn://{64 * MIB}"), wanted) <= 4
    assert fs.fetched == 64 * MIB


@pytest.mark.parametrize(
    ("offsets", "n", "most"),
    [
        (range(GIB, GIB - 40 * MIB, -50_000), 50_000, 150 * MIB),
        (range(0, GIB, 5_000_001), 1000, 20 * MIB),
        ([i * 2 * MIB + i % 3 * 300 * KIB for i in range(100)], 300 * KIB, 310 * MIB),
    ],
    ids=["backwards", "strided", "columns"],
)
def test_other_patterns_are_followed(offsets, n, most):
    env, fs = setting()
    file = env.open_random_access(f"syn://{2 * GIB}")
    assert waits(env, file, [(offset, n) for offset in offsets]) <= 8
    assert fs.fetched < most


def test_scans_do_not_push_out_hot_blocks():
    env, _ = setting(cache_bytes=16 * MIB)
    hot, wanted = (
        env.open_random_access(f"syn://{GIB}"),
        [(i * i * MIB * 5, KIB) for i in range(12)],
    )
    waits(env, hot, wanted)
    with env.open(f"syn://{64 * MIB}", "rb") as file:
        while file.read(100_000):
            pass
    for i in range(40):
        env.read_bytes(f"syn://{MIB}/{i}")
    assert waits(env, hot, wanted) == 0


def test_many_threads_and_handles_cause_one_fetch():
    env, fs = setting()
    fs.before = lambda offset, n: time.sleep(0.1)
    with ThreadPoolExecutor(16) as pool:
        found = pool.map(lambda _: env.open_random_access(f"syn://{GIB}").read(MIB, 9), range(16))
        assert set(found) == {content(MIB, 9)}
    assert len(fs.reads) == 1


def test_without_a_version_no_block_outlives_its_handle():
    env, fs = setting()
    fs.version = None
    assert env.read_bytes("syn://10") == env.read_bytes("syn://10")
    assert (len(fs.reads), env.cache_stats().bytes_held) == (2, 0)


def test_a_plugin_that_knows_nothing_of_versions_never_mixes_two():
    env, fs = setting()
    file = env.open_random_access(f"syn://{GIB}")
    fs.version = "2"
    with pytest.raises(errors.AbortedError):
        file.read(0, 1)


@pytest.mark.parametrize("cache_bytes", [0, MIB])
def test_a_short_answer_is_not_the_end_of_the_file(cache_bytes):
    env, fs = setting(cache_bytes=cache_bytes)
    fs.read = lambda path, offset, n: bytes(n - 1)
    with pytest.raises(errors.DataLossError):
        env.open("syn://100", "rb").read(50)


def test_prefetch_returns_at_once_and_a_waiting_read_overtakes_it():
    env, fs = setting(threads=4)
    release = threading.Event()
    fs.before = lambda offset, n: offset < 30 * MIB and release.wait(20)
    file = env.open_random_access(f"syn://{GIB}")
    file.prefetch([(0, 40 * MIB)])
    assert file.read(39 * MIB, 10) == content(39 * MIB, 10)
    assert file.read(500 * MIB, 6 * MIB) == content(500 * MIB, 6 * MIB)
    assert all(offset >= 30 * MIB for offset, _ in fs.reads)
    release.set()
    assert fs.fetched == 46 * MIB


def test_a_failed_speculation_costs_the_reader_nothing():
    env, fs = setting()
    fs.before = lambda offset, n: 1 / 0
    file = env.open_random_access(f"syn://{GIB}")
    file.prefetch([(0, MIB)])
    while env.cache_stats().bytes_held:
        time.sleep(0.01)
    fs.before = lambda offset, n: None
    assert file.read(0, 10) == content(0, 10)


def test_nested_work_on_one_thread_does_not_deadlock():
    env, _ = setting(threads=1)
    sizes = [5 * MIB, 20 * MIB, 3, 20 * MIB]
    assert list(env.read_many(f"syn://{size}" for size in sizes)) == [content(0, n) for n in sizes]


def peak_of(call):
    gc.collect()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_read_many_holds_a_bounded_amount():
    env, _ = setting(cache_bytes=0, threads=8)

    def consume():
        for data in env.read_many(f"syn://{40 * MIB}/{i}" for i in range(16)):
            assert len(data) == 40 * MIB
            time.sleep(0.05)

    assert peak_of(consume) < 350 * MIB


def test_a_whole_file_read_makes_no_second_copy(minio_bucket):
    env = tfio_fs.Env()  # direct: the proxy's own buffers would count
    env.register_scheme("s3", tfio_fs.S3FileSystem(minio_bucket.endpoint), replace=True)
    env.write_bytes(uri := f"{minio_bucket.uri}/f", content(0, 48 * MIB))
    assert peak_of(lambda: env.read_bytes(uri)) < 56 * MIB
    assert env.read_bytes(uri) == content(0, 48 * MIB)


def test_an_open_is_one_request_and_a_cached_one_brings_no_body(s3):
    uri = s3.put("f", PATTERN[: 16 * KIB])
    for _ in range(2):
        with s3.env.open(uri, "rb") as file:
            assert file.read() == PATTERN[: 16 * KIB]
    assert s3.env.read_bytes(uri) == PATTERN[: 16 * KIB]
    assert [(r.method, r.status) for r in s3.requests] == [("GET", 206), ("GET", 304), ("GET", 304)]
    assert s3.bytes_served == s3.env.cache_stats().bytes_fetched == 16 * KIB
    s3.env.flush_caches()
    s3.env.read_bytes(uri)
    assert s3.bytes_served == 32 * KIB


def test_read_ranges_merges_neighbours(s3):
    file = s3.env.open_random_access(s3.put("f", content(0, 12 * MIB)))
    wanted = [(base + i * 1000, 500) for i in range(100) for base in (9 * MIB, 3 * MIB)]
    assert file.read_ranges(wanted) == [content(*span) for span in wanted]
    assert len(s3.requests) == 3


def test_a_scheme_can_have_its_cache_turned_off_or_on(s3, tmp_path):
    env, uri = s3.new_env(cached={"s3": False, "": True}), s3.put("f", b"remote")
    assert env.read_bytes(uri) == env.open(uri, "rb").read() == b"remote"
    assert (env.cache_stats().bytes_held, s3.bytes_served) == (0, 12)
    (tmp_path / "f").write_bytes(b"local")
    assert s3.env.read_bytes(tmp_path / "f") == env.read_bytes(tmp_path / "f") == b"local"
    assert (s3.env.cache_stats().bytes_held, env.cache_stats().bytes_held) == (0, 5)


def test_glob_and_walk_list_only_what_they_need(s3):
    for key in ("a/1/x", "a/2/x", "b/1/x", "ab/1/y"):
        s3.put(key)
    assert s3.env.glob(f"{s3.uri}/a*/1/*") == [f"{s3.uri}/a/1/x", f"{s3.uri}/ab/1/y"]
    prefixes = sorted(r.target.rpartition("prefix=")[2] for r in s3.requests)
    assert prefixes == ["a", "a%2F1%2F", "ab%2F1%2F"]
    s3.proxy.clear()
    assert len(list(s3.env.walk(s3.uri))) == 8
    assert len(s3.requests) == 1


def test_a_run_of_medium_files_read_whole_takes_one_request_each(s3):
    uris = [s3.put(str(i), content(i, MIB + i)) for i in range(6)]
    for i, uri in enumerate(uris[:4]):
        with s3.env.open(uri, "rb") as file:
            assert file.read() == content(i, MIB + i)
    assert len(s3.requests) == 2 + 3
    for uri in uris[4:]:
        with s3.env.open(uri, "rb") as file:
            file.read(4)
    assert s3.requests[-1].response_bytes == 512 * KIB


def test_a_file_object_follows_a_stride():
    env, _ = setting()
    file, waited = env.open(f"syn://{GIB}", "rb"), 0
    for offset in range(0, GIB // 2, 3_000_017):
        before = env.cache_stats().misses
        file.seek(offset)
        assert file.read(10_000) == content(offset, 10_000)
        waited += env.cache_stats().misses > before
    assert waited <= 8


def test_read_ranges_holds_a_bounded_amount_of_what_lies_between():
    env, _ = setting(cache_bytes=8 * MIB, threads=4)
    file, wanted = env.open_random_access(f"syn://{GIB}"), [(i * 500_000, 8) for i in range(900)]
    assert peak_of(lambda: file.read_ranges(wanted)) < 150 * MIB
