"""Guesses pay or stop, and what is read once does not stay in memory."""

import random
import threading
import time
import zlib

import pytest
from support.scenes import on_minio, round_trips, run  # noqa: F401
from support.synthetic import GIB, KIB, MIB, content, setting, waits

import tfio_fs


def read_through(env, uri, step=256 * KIB):
    with env.open(uri, "rb") as file:
        while file.read(step):
            pass


@pytest.mark.parametrize("order", ["mixed", "shard by shard"])
@pytest.mark.parametrize("reopens", [False, True])
def test_random_reads_over_many_shards_stop_fetching_more(order, reopens):
    env, fs = setting()
    rng, files = random.Random(0), []
    for lap in range(5):
        fs.reads.clear()
        if reopens or not files:
            files = [env.open(f"syn://{32 * MIB}/{n}", "rb") for n in range(32)]
        shards = [rng.randrange(32) for _ in range(400)]
        for shard in shards if order == "mixed" else sorted(shards):
            files[shard].seek(offset := rng.randrange(32 * MIB - 8 * KIB))
            assert files[shard].read(8 * KIB) == content(offset, 8 * KIB)
        assert fs.fetched < (60 if lap else 200) * MIB


def test_whole_files_are_fetched_for_as_long_as_that_pays():
    env, fs = setting()
    rng = random.Random(0)

    def visit(name, count):
        wanted = [(offset, KIB) for offset in rng.sample(range(39 * MIB), count)]
        with env.open_random_access(f"syn://{40 * MIB}/{name}") as file:
            return waits(env, file, wanted)

    assert max(visit(f"paying{n}", 400) for n in range(4)) <= 4
    fs.reads.clear()
    for n in range(20):
        visit(f"idle{n}", 4)
    assert fs.fetched < 100 * MIB
    assert visit("after", 1500) < 330  # it recovers
    assert visit("again", 1500) <= 4


def test_rows_of_several_chunks_are_fetched_in_one_go_and_no_further():
    env, fs = setting()
    rng, file, waited = random.Random(0), env.open(f"syn://{100 * GIB}", "rb"), 0
    for row in range(40):
        if row == 5:
            assert fs.fetched
            waited = 0
            fs.reads.clear()
        file.seek(offset := rng.randrange(99 * GIB))
        for chunk in range(6):
            before = env.cache_stats().misses
            assert file.read(200_000) == content(offset + chunk * 200_000, 200_000)
            waited += env.cache_stats().misses > before
    assert waited == 35
    assert fs.fetched < 35 * 1_200_000 * 1.15


def test_rows_of_uneven_length_are_still_fetched_ahead():
    env, _ = setting()
    rng, file, waited = random.Random(0), env.open(f"syn://{100 * GIB}", "rb"), 0
    for row in range(20):
        file.seek(offset := rng.randrange(99 * GIB))
        for at in range(offset, offset + (100 if row % 2 else 3) * 64 * KIB, 64 * KIB):
            before = env.cache_stats().misses
            assert file.read(64 * KIB) == content(at, 64 * KIB)
            waited += env.cache_stats().misses > before
    assert waited <= 20 * 4


def test_a_stream_in_small_steps_with_short_seeks_gives_the_right_bytes():
    env, _ = setting()
    rng = random.Random(0)
    with env.open(f"syn://{24 * MIB + 5}", "rb") as file:
        while (at := file.tell()) < file.size:
            n = rng.choice([1, 512, 10_240, 70_000])
            assert file.read(n) == content(at, min(n, file.size - at))
            if rng.random() < 0.01:
                file.seek(max(0, at + rng.randint(-100_000, 100_000)))


def test_a_busy_program_still_gets_all_its_threads():
    env, together, done = tfio_fs.Env(), threading.Barrier(90, timeout=30), threading.Event()

    def compute():
        while not done.is_set():
            zlib.crc32(bytes(MIB))

    threading.Thread(target=compute).start()
    try:
        assert sorted(env.map(lambda _: together.wait(), range(90))) == list(range(90))
    finally:
        done.set()


def test_a_look_at_a_header_after_a_scan_starts_no_read_ahead():
    env, fs = setting()
    read_through(env, f"syn://{MIB}")
    fs.reads.clear()
    with env.open(f"syn://{GIB}", "rb") as file:
        assert file.read(8) == content(0, 8)
        assert fs.fetched <= 2 * MIB


def test_requests_grow_with_the_latency():
    def largest(latency):
        env, fs = setting()
        stat = fs.stat
        fs.stat = lambda path: time.sleep(latency / 2) or stat(path)
        fs.before = lambda offset, n: time.sleep(latency / 2 + n / 400e6)
        read_through(env, f"syn://{96 * MIB}")
        return max(n for _, n in fs.reads)

    assert largest(0) < largest(0.2) == 8 * MIB


def test_a_slow_reader_gets_a_small_window():
    env, _ = setting()
    with env.open(f"syn://{GIB}", "rb") as file:
        time.sleep(0.01)
        for _ in range(8):
            file.read(128 * KIB)
            time.sleep(0.02)
        assert env.cache_stats().bytes_held <= 40 * MIB


@pytest.mark.parametrize("whole", [False, True])
def test_shards_that_are_read_once_do_not_fill_the_cache(whole):
    env, fs = setting()
    for _ in range(2):
        for n in range(24):
            (env.read_bytes if whole else lambda uri: read_through(env, uri))(
                f"syn://{12 * MIB}/{n}"
            )
            assert env.cache_stats().bytes_held <= 73 * MIB
    fs.reads.clear()
    for _ in range(2):
        read_through(env, f"syn://{64 * MIB}")
    assert fs.fetched == 64 * MIB


@pytest.mark.parametrize("sizes", [[120 * MIB], [10 * MIB] * 16], ids=["one", "many"])
def test_data_that_fits_and_keeps_coming_back_is_kept(sizes):
    env, fs = setting()
    for _ in range(3):
        fs.reads.clear()
        for n, size in enumerate(sizes):
            read_through(env, f"syn://{size}/{n}")
    assert fs.fetched <= 8 * MIB


def test_an_abandoned_window_does_not_crowd_out_the_next_file():
    env, fs = setting()
    with env.open(f"syn://{GIB}", "rb") as file:
        for _ in range(8):
            file.read(256 * KIB)
        assert fs.fetched > 8 * MIB
    fs.reads.clear()
    for _ in range(2):
        read_through(env, f"syn://{64 * MIB}")
    assert fs.fetched == 64 * MIB


def test_a_process_that_streams_shards_stays_small(b):
    script = """
        for n in range(24):
            with tfio_fs.open(f"{args[0]}/{n}", "rb") as file:
                while file.read(1 << 18):
                    pass
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    b.put("0", content(0, 12 * MIB))
    for n in range(1, 24):
        b.admin.copy_object(Bucket=b.name, Key=str(n), CopySource=f"{b.name}/0")
    assert int(run(script, b.uri, AWS_ENDPOINT_URL=b.endpoint)[0]) * 1024 < 150e6


@pytest.mark.parametrize("whole", [False, True])
def test_after_two_like_shards_the_next_takes_one_round_trip(b, whole):
    data = content(0, 7 * MIB)
    uris = [b.put(str(n), data) for n in range(3)]
    read = b.env.read_bytes if whole else lambda uri: read_through(b.env, uri)
    for uri in uris[:2]:
        read(uri)
    assert round_trips(b, lambda: read(uris[2])) == 1
    assert b.bytes_served == len(data)
    assert b.env.read_bytes(b.put("small", b"small")) == b"small"


def test_read_many_goes_on_past_a_slow_file():
    env, fs = setting(threads=4)
    enough = threading.Event()

    def before(offset, n):
        if n == 1:
            assert enough.wait(20)
        elif len(fs.reads) > 300:
            enough.set()

    fs.before = before
    assert len(list(env.read_many(f"syn://{1 + min(n, 9)}/{n}" for n in range(400)))) == 400
