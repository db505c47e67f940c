"""The behaviour of TensorFlow's block cache and expiring cache, without their bugs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfio_fs
from tfio_fs import BlockCache, errors
from tfio_fs.caches.expiring import ExpiringCache

DATA = bytes(range(256)) * 16


class Store:
    def __init__(self, data=DATA):
        self.data, self.calls, self.now = data, [], 0

    def fetch(self, file, offset, n):
        self.calls.append((file, offset, n))
        return self.data[offset : offset + n]

    def clock(self):
        return self.now

    def cache(self, block_size, max_bytes, max_staleness=None):
        return BlockCache(block_size, max_bytes, self.fetch, max_staleness, self.clock)


def test_enabled_only_with_both_sizes():
    found = [Store().cache(block, most).enabled for block in (0, 16) for most in (0, 32)]
    assert found == [False, False, False, True]


def test_a_changed_signature_drops_the_file():
    store, seen = Store(), []
    cache = store.cache(16, 32)
    for signature in (123, 123, 321):
        unchanged = cache.validate_signature("f", signature)
        cache.read("f", 0, 16)
        seen.append((unchanged, len(store.calls)))
    assert seen == [(True, 1), (True, 1), (False, 2)]


@pytest.mark.parametrize("sizes", [(1, 0), (0, 1), (0, 0), (1000, 1000)])
def test_pass_through(sizes):
    store = Store()
    assert store.cache(*sizes).read("f", 42, 1024) == DATA[42:1066]
    assert store.calls == [("f", 42, 1024)]
    with pytest.raises(errors.OutOfRangeError):
        store.cache(*sizes).read("f", len(DATA), 1024)


@pytest.mark.parametrize("block", [2, 3, 4])
def test_block_alignment(block):
    cache = Store().cache(block, block)
    for offset in range(10):
        for n in range(block - 2, block + 3):
            assert cache.read("f", offset, n) == DATA[offset : offset + n]


def test_each_block_is_fetched_once():
    store = Store()
    cache = store.cache(16, 4096)
    for offset in [*range(0, 4096, 16)] * 2:
        cache.read("f", offset, 16)
    assert store.calls == [("f", offset, 16) for offset in range(0, 4096, 16)]
    assert cache.stats() == (256, 256, 0, 4096, 4096)


def test_out_of_range():
    store = Store(DATA[:24])
    cache = store.cache(16, 16)
    assert cache.read("f", 0, 16) == DATA[:16]
    with pytest.raises(errors.OutOfRangeError):
        cache.read("f", 28, 4)
    assert cache.read("f", 16, 16) == DATA[16:24]
    assert len(store.calls) == 2


def test_a_short_block_before_a_cached_one_is_inconsistent():
    cache = BlockCache(16, 32, lambda file, offset, n: b"x")
    assert cache.read("f", 16, 16) == b"x"
    with pytest.raises(errors.InternalError):
        cache.read("f", 0, 16)


def test_least_recently_used_goes_first():
    store = Store()
    cache = store.cache(16, 32)
    for block in (0, 0, 1, 1, 2, 2, 0, 2, 1, 0):
        cache.read("f", block * 16, 1)
    assert [offset // 16 for _, offset, _ in store.calls] == [0, 1, 2, 0, 1, 0]
    assert cache.stats().evictions == 4


def test_max_staleness():
    store = Store()
    cache = store.cache(8, 16, 2)
    for store.now in range(10):
        cache.read("f", 0, 1)
        assert len(store.calls) == 1 + store.now // 3
    store = Store()
    cache = store.cache(8, 16, None)
    for store.now in (0, 365 * 86400):
        cache.read("f", 0, 1)
    assert len(store.calls) == 1


def test_remove_file():
    store = Store()
    cache = store.cache(8, 32)
    for _ in range(2):
        cache.read("a", 0, 16), cache.read("b", 0, 16)
        cache.remove_file("a")
    assert "".join(file for file, _, _ in store.calls) == "aabbaa"


def test_stale_files_go_without_reads_or_threads():
    store, threads = Store(), set(threading.enumerate())
    cache = store.cache(8, 32, 1)
    cache.read("a", 0, 1)
    store.now = 1
    cache.read("b", 0, 1), cache.read("a", 8, 1)
    assert [cache.size for store.now in (1, 2, 3)] == [24, 8, 0]
    assert set(threading.enumerate()) <= threads


def test_distinct_blocks_are_fetched_at_once():
    together = threading.Barrier(4, timeout=20)
    cache = BlockCache(8, 64, lambda file, offset, n: (together.wait(), DATA[offset:][:n])[1])
    with ThreadPoolExecutor(4) as pool:
        assert b"".join(pool.map(lambda i: cache.read("f", i * 8, 8), range(4))) == DATA[:32]


class Gated(Store):
    """Its first fetch waits to be released, and then fails if told to."""

    def __init__(self, fails=False):
        super().__init__()
        self.entered, self.release, self.fails = threading.Event(), threading.Event(), fails

    def fetch(self, file, offset, n):
        data = super().fetch(file, offset, n)
        if len(self.calls) == 1:
            self.entered.set()
            self.release.wait(20)
            if self.fails:
                raise ConnectionError
        return data


@pytest.mark.parametrize("fails", [False, True])
def test_concurrent_reads_share_a_fetch_and_a_waiter_retries_a_failed_one(fails):
    store = Gated(fails)
    cache = store.cache(16, 16)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(cache.read, "f", 0, 8)
        store.entered.wait(20)
        second = pool.submit(cache.read, "f", 8, 8)
        while not cache.stats().hits:
            pass
        store.release.set()
    assert second.result() == DATA[8:16]
    assert isinstance(first.exception(), ConnectionError) if fails else first.result() == DATA[:8]
    assert len(store.calls) == 1 + fails


def test_flush():
    store = Store()
    cache = store.cache(16, 32)
    cache.read("f", 0, 16), cache.read("f", 0, 16)
    cache.flush()
    cache.read("f", 0, 16)
    assert len(store.calls) == 2


def test_a_block_flushed_in_flight_stays_out():
    store = Gated()
    cache = store.cache(16, 32)
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(cache.read, "f", 0, 16)
        store.entered.wait(20)
        cache.flush()
        store.release.set()
    assert (read.result(), cache.size) == (DATA[:16], 0)


def test_a_read_past_the_end_does_not_spoil_the_last_block():
    cache = Store(DATA[:24]).cache(16, 64)
    with pytest.raises(errors.OutOfRangeError):
        cache.read("f", 48, 1)
    assert cache.read("f", 16, 16) == DATA[16:24]


reads = st.lists(st.tuples(st.integers(0, 300), st.integers(0, 300)), max_size=20)


@given(st.integers(0, 256), st.integers(0, 70), st.integers(0, 300), reads)
def test_any_reads_are_slices_within_the_budget(size, block, budget, wanted):
    data = DATA[:size]
    cache = Store(data).cache(block, budget)
    env = tfio_fs.Env(block_size=block, cache_bytes=budget, cached={"memory": True})
    env.write_bytes("memory://f", data)
    file = env.open_random_access("memory://f")
    for offset, n in wanted:
        for read, fails in (
            (lambda *span: cache.read("f", *span), n and offset >= size),
            (file.read, n and offset + n > size),
        ):
            try:
                got, failed = read(offset, n), False
            except errors.OutOfRangeError as error:
                got, failed = error.partial, True
            assert (got, failed) == (data[offset : offset + n], bool(fails))
        assert max(cache.size, env.cache_stats().bytes_held) <= budget
    inside = [(offset, n) for offset, n in wanted if offset + n <= size]
    assert file.read_ranges(inside) == [data[offset : offset + n] for offset, n in inside]


def test_expiring_max_age():
    store = Store()
    cache = ExpiringCache(1, clock=store.clock)
    for store.now, value in ((1, "a"), (2, "b")):
        cache.insert("k", value)
    assert [cache.lookup("k") for store.now in (3, 4)] == ["b", None]
    cache.insert("k", "c")
    assert [cache.lookup("k") for store.now in (5, 6)] == ["c", None]


def test_expiring_max_entries():
    never, four = ExpiringCache(0), ExpiringCache(100, 4)
    never.insert("a", 1)
    assert never.lookup("a") is None
    for key in "abcd":
        four.insert(key, key)
    four.lookup("a")
    four.insert("e", "e")
    assert [four.lookup(key) for key in "abcde"] == ["a", None, "c", "d", "e"]


def test_expiring_lookup_or_compute():
    counter = iter(range(100))
    never, two = ExpiringCache(0), ExpiringCache(100, 2)
    assert [never.lookup_or_compute("a", counter.__next__) for _ in range(2)] == [0, 1]
    assert [two.lookup_or_compute(key, counter.__next__) for key in "aabca"] == [2, 2, 3, 4, 5]
    with pytest.raises(ZeroDivisionError):
        two.lookup_or_compute("z", lambda: 1 / 0)
    assert two.lookup("z") is None


def test_expiring_computes_outside_its_lock_and_drops_what_a_clear_overtook():
    cache = ExpiringCache(100)
    with ThreadPoolExecutor(1) as pool:
        assert cache.lookup_or_compute("k", lambda: pool.submit(cache.clear).result(20) or 1) == 1
    assert cache.lookup("k") is None


def test_expiring_clear():
    cache = ExpiringCache(100)
    for key in "abcd":
        cache.insert(key, 1)
    cache.clear()
    assert [cache.lookup(key) for key in "abcd"] == [None] * 4


def test_metadata_ttl_saves_requests_but_hides_no_change_of_our_own(s3):
    env, uri = s3.new_env(metadata_ttl=600), s3.put("d/f", b"1")
    for _ in range(3):
        assert (env.getsize(uri), env.listdir(f"{s3.uri}/d")) == (1, ["f"])
    assert len(s3.requests) == 2
    s3.put("d/f", b"22")
    assert (env.getsize(uri), env.read_bytes(uri)) == (1, b"22")
    env.write_bytes(f"{s3.uri}/d/g", b"")
    assert (env.getsize(uri), env.listdir(f"{s3.uri}/d")) == (2, ["f", "g"])
