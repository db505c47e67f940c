"""Reads, overwrites, listings and forks from 16 threads, while the main thread is interrupted.

Of the requests, 2% are faulted and 0.5% straggle. SOAK_SECONDS=600 makes it the long run.
"""

import collections
import multiprocessing
import os
import random
import signal
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.faultproxy import Fault, FaultProxy, Rule

import tfio_fs
from tfio_fs import errors

pytestmark = pytest.mark.slow

SECONDS = float(os.environ.get("SOAK_SECONDS", 8))
MIB = 1 << 20
NOISE = random.Random(0).randbytes(12 * MIB)
SIZES = [8, 3000, 70_000, 900_000, 3 * MIB] * 4 + [11 * MIB] * 2
FAULTS = [Fault.ERROR_500, Fault.SLOW_DOWN, Fault.RESET, Fault.DROP_RESPONSE, Fault.CUT_BODY]
STALLS = [Fault.STALL, Fault.STALL_BODY]


class RandomFaults(FaultProxy):
    rng = random.Random(1)

    def _admit(self, record):
        if (chance := self.rng.random()) < 0.025:
            with self.fired.get_lock():
                self.fired.value += 1
            return Rule(self.rng.choice(FAULTS if chance < 0.02 else STALLS), seconds=2)
        return None


def serve(upstream, fired, pipe):
    """In its own process, so that its threads and memory are not counted."""
    with RandomFaults(upstream) as proxy:
        proxy.fired = fired
        pipe.send(proxy.url)
        pipe.recv()


def content(key, version):
    """It starts with its version, and differs throughout from every other version."""
    start = version * 7919 % MIB
    return struct.pack("<Q", version) + NOISE[start : start + SIZES[key] - 8]


class Soak:
    def __init__(self, env, root):
        self.env, self.root = env, root
        self.largest = len(SIZES) - 1
        self.published = [0] * len(SIZES)
        self.writing = [threading.Lock() for _ in SIZES]
        for key in range(len(SIZES)):
            env.write_bytes(f"{root}/{key}", content(key, 0))

    def expected(self, key, head, oldest):
        (version,) = struct.unpack("<Q", head[:8])
        assert version >= oldest, "an open saw a stale version"
        return content(key, version)

    def whole(self, key, rng):
        oldest = self.published[key]
        data = self.env.read_bytes(f"{self.root}/{key}")
        assert data == self.expected(key, data, oldest)

    def stream(self, key, rng):
        oldest = self.published[key]
        with self.env.open(f"{self.root}/{key}", "rb") as file:
            data = b"".join(iter(lambda: file.read(200_000), b""))
        assert data == self.expected(key, data, oldest)

    def ranges(self, key, rng, file=None):
        oldest = 0 if file else self.published[key]
        file = file or self.env.open_random_access(f"{self.root}/{key}")
        starts = [rng.randrange(file.size) for _ in range(5)]
        wanted = [(start, rng.randint(0, min(100_000, file.size - start))) for start in starts]
        data = self.expected(key, file.read(0, 8), oldest)
        assert file.read_ranges(wanted) == [data[start : start + n] for start, n in wanted]

    def overwrite(self, key, rng):
        with self.writing[key]:
            with self.env.open(f"{self.root}/{key}", "wb") as file:
                file.write(content(key, self.published[key] + 1))
            self.published[key] += 1

    def give_up(self, key, rng):
        with pytest.raises(KeyError), self.env.open(f"{self.root}/{key}", "wb") as file:
            file.write(bytes(SIZES[key]))
            raise KeyError

    def listing(self, key, rng):
        assert self.env.listdir(self.root) == sorted(map(str, range(len(SIZES))))

    def fork(self, key, rng):
        file = self.env.open_random_access(f"{self.root}/{key}")
        file.prefetch([(0, file.size)])
        if not (pid := os.fork()):
            status = 1
            try:
                self.ranges(key, rng, file)
                self.whole(key, rng)
                status = 0
            except errors.AbortedError:
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(pid, 0)[1] == 0

    def work(self, seed, stop):
        rng, done = random.Random(seed), collections.Counter()
        actions = [self.whole, self.stream, self.ranges, self.overwrite, self.give_up, self.listing]
        while not stop.is_set():
            action = self.fork if rng.random() < 0.02 else rng.choice(actions)
            try:
                action(rng.randrange(len(SIZES)), rng)
                done[action.__name__] += 1
            except errors.AbortedError:  # overwritten while it was being read
                assert action not in (self.overwrite, self.give_up, self.listing)
        return done


class Interrupts:
    """Calls in the main thread, each with a signal on its way whose handler raises."""

    def __init__(self, soak):
        self.soak, self.rng, self.count, self.armed = soak, random.Random(2), 0, False
        self.uri = f"{soak.root}-interrupted"
        soak.env.write_bytes(self.uri, content(self.soak.largest, 0))

    def handle(self, number, frame):
        if self.armed:
            self.armed = False
            raise KeyboardInterrupt

    def write(self, key, rng):
        self.soak.env.write_bytes(self.uri, content(self.soak.largest, rng.randrange(100)))

    def once(self):
        soak, rng = self.soak, self.rng
        action = rng.choice([soak.whole, soak.stream, soak.ranges, soak.listing, self.write])
        target = (threading.get_ident(), signal.SIGUSR1)
        timer = threading.Timer(rng.random() / 10, signal.pthread_kill, target)
        timer.start()
        try:
            try:
                self.armed = True
                action(rng.randrange(len(SIZES)), rng)
            finally:
                self.armed = False
        except KeyboardInterrupt:
            self.count += 1
        except errors.AbortedError:
            assert action not in (soak.listing, self.write)
        timer.join()

    def keep_on(self, seconds):
        end, before = time.monotonic() + seconds, signal.signal(signal.SIGUSR1, self.handle)
        while time.monotonic() < end:
            self.once()
        signal.signal(signal.SIGUSR1, before)


def usage():
    with open("/proc/self/statm") as statm:
        resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return resident // MIB, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))


@pytest.mark.timeout(SECONDS + 180)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # in a finalizer
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_soak(minio_bucket):
    context = multiprocessing.get_context("fork")
    (ours, theirs), fired = context.Pipe(), context.Value("i")
    proxy = context.Process(target=serve, args=(minio_bucket.endpoint, fired, theirs))
    proxy.start()
    try:
        env, stop, samples = tfio_fs.Env(cache_bytes=16 * MIB), threading.Event(), []
        env.register_scheme("s3", tfio_fs.S3FileSystem(ours.recv()), replace=True)
        soak = Soak(env, f"{minio_bucket.uri}/soak")
        interrupts = Interrupts(soak)
        with ThreadPoolExecutor(16) as pool:
            workers = [pool.submit(soak.work, seed, stop) for seed in range(16)]
            try:
                for _ in range(40):
                    interrupts.keep_on(SECONDS / 40)
                    samples.append(usage())
            finally:
                stop.set()
        done = sum((worker.result() for worker in workers), collections.Counter())
        written = env.read_bytes(interrupts.uri)
        assert written == soak.expected(soak.largest, written, 0)
    finally:
        proxy.kill()
        proxy.join()
    early, late = (
        [max(column) for column in zip(*part, strict=True)] for part in (samples[:20], samples[20:])
    )
    print(f"{dict(done)}, {fired.value} faults, {interrupts.count} interrupts")
    print(f"MiB, threads and descriptors: {early}, then {late}")
    assert len(done) == 7
    assert fired.value > 0
    assert interrupts.count > 0
    assert [minio_bucket.uploads(f"soak/{key}") for key in range(len(SIZES))] == [[]] * len(SIZES)
    for before, after, slack in zip(early, late, (100, 20, 30), strict=True):
        assert after <= before * 1.2 + slack
