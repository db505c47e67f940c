"""An exception at any moment comes out as it is, and leaves nothing broken or behind."""

import gc
import itertools
import os
import re
import signal
import threading
import time

import pytest
from support import sound
from support.faultproxy import Fault
from support.scenes import MIB, finish, noise, on_minio, run, start, wait_until  # noqa: F401
from support.stepping import every_step

import tfio_fs

OLD, NEW = b"old", noise(300_000)
BOTH = pytest.mark.parametrize("kind", [KeyboardInterrupt, TimeoutError])


def descriptors():
    """The open files, but for sockets, which are pooled."""
    gc.collect(0)
    targets = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    return sorted(target for target in targets if not target.startswith("/proc/"))


@pytest.fixture(params=["local", "memory", "plugin", "s3"])
def site(request, tmp_path):
    """(an Env, a directory). The plugin is remote, and has a Reader and parts."""
    env, root = tfio_fs.Env(), str(tmp_path)
    if request.param == "s3":
        bucket = request.getfixturevalue("s3")
        env.register_scheme("s3", tfio_fs.S3FileSystem(bucket.endpoint), replace=True)
        return env, bucket.uri
    if request.param != "local":
        env.register_scheme("plugin", sound.Fast())
        env.mkdir(root := f"{request.param}://root")
    return env, root


def test_every_step_of_a_read(site):
    env, root = site
    env.write_bytes(uri := f"{root}/f", NEW)
    before = descriptors()
    for _ in every_step(lambda: env.read_bytes(uri)):
        assert env.read_bytes(uri) == NEW
        env.flush_caches()
    assert descriptors() == before


def test_every_step_of_opening_and_reading_lines(site):
    env, root = site
    env.write_bytes(uri := f"{root}/f", b"line\n" * 20_000)
    before = descriptors()

    def read():
        with env.open(uri) as f:
            assert f.readline() == "line\n"

    for _ in every_step(read):
        read()
        env.flush_caches()
    assert descriptors() == before


@BOTH
def test_a_handle_is_as_good_after_any_step(kind):
    env = tfio_fs.Env(block_size=4096)
    env.register_scheme("plugin", sound.Fast())
    env.write_bytes("plugin://f", NEW)
    file, buffer = env.open_random_access("plugin://f"), bytearray(9000)

    def read():
        file.read_into(5000, buffer)
        assert file.read_ranges([(200_000, 10), (100, 5)]) == [NEW[200_000:200_010], NEW[100:105]]

    for _ in every_step(read, [kind]):
        read()
        assert buffer == NEW[5000:14_000]
        env.flush_caches()
        assert env.cache_stats().bytes_held == 0


def write_bytes(env, uri, data):
    env.write_bytes(uri, data)


def write_file(env, uri, data):
    with env.open(uri, "wb") as f:
        f.write(data[:100])
        f.write(data[100:])


def update(env, uri, data):
    with env.open(uri, "r+b") as f:
        f.write(data)


@pytest.mark.parametrize("write", [write_bytes, write_file, update])
def test_every_step_of_a_write(site, write):
    env, root = site
    env.write_bytes(uri := f"{root}/f", OLD)
    data, before = NEW[:1000], descriptors()
    for _ in every_step(lambda: write(env, uri, data), stride=3 if "s3:" in root else 1):
        if (found := env.read_bytes(uri)) != OLD:
            assert found == data
            env.write_bytes(uri, OLD)
    assert (descriptors(), env.listdir(root)) == (before, ["f"])


def test_every_step_of_a_write_in_parts():
    env, data = tfio_fs.Env(), noise(3 * MIB + 5)
    env.register_scheme("plugin", sound.Fast())
    for _ in every_step(lambda: write_file(env, "plugin://f", data)):
        assert env.read_bytes("plugin://f") in (OLD, data)
        env.write_bytes("plugin://f", OLD)


def test_an_interrupted_upload_is_aborted(b):
    data, uri = noise(17 * MIB), b.put("k", OLD)
    for _ in every_step(lambda: write_file(b.env, uri, data), stride=23):
        wait_until(lambda: not b.uploads("k"), 10)
        assert b.env.getsize(uri) in (len(OLD), len(data))


def test_every_step_of_a_flush_stores_each_line_once(site):
    env, root = site
    lines = []
    with env.open(uri := f"{root}/log", "ab") as log:

        def flush():
            log.flush()

        for _ in every_step(flush, stride=5 if "s3:" in root else 1):
            if log.closed:  # the interrupt left the bytes in doubt, and it says so
                with pytest.raises(tfio_fs.errors.AbortedError):
                    log.close()
                assert env.read_bytes(uri) == b"".join(lines[:-1])
                lines.pop()
                log = env.open(uri, "ab")
            log.flush()
            assert env.read_bytes(uri) == b"".join(lines)
            lines.append(b"%d\n" % len(lines))
            log.write(lines[-1])
        log.close()


@pytest.mark.parametrize("operation", ["exists", "listdir", "glob", "copy", "makedirs"])
def test_every_step_of_other_calls(site, operation):
    env, root = site
    env.write_bytes(f"{root}/f", OLD)
    names = {"exists": ["no"], "listdir": [""], "glob": ["*"], "copy": "fg", "makedirs": ["d"]}
    uris = [f"{root}/{name}" for name in names[operation]]
    before = descriptors()
    for _ in every_step(lambda: getattr(env, operation)(*uris), stride=3 if "s3:" in root else 1):
        assert set(env.listdir(root)) <= {"f", "g", "d"}
    assert descriptors() == before


# Real signals


@pytest.fixture
def alarm():
    """Raises TimeoutError in this thread after so many seconds, as a user's time limit does."""

    def handler(signum, frame):
        raise TimeoutError("the user's")

    def after(seconds):
        target = threading.get_ident(), signal.SIGUSR1
        threading.Timer(seconds, signal.pthread_kill, target).start()

    old = signal.signal(signal.SIGUSR1, handler)
    yield after
    signal.signal(signal.SIGUSR1, old)


@pytest.mark.parametrize("call", ["read_bytes", "write_bytes", "exists", "open", "listdir"])
def test_a_users_alarm_is_not_retried(b, alarm, call):
    uri = b.put("k", OLD)
    b.env.exists(uri)
    b.proxy.clear()
    b.proxy.add(Fault.STALL, times=None)
    alarm(0.2)
    with pytest.raises(TimeoutError, match="the user's") as caught:
        getattr(b.env, call)(uri, *[NEW] * (call == "write_bytes"))
    assert type(caught.value) is TimeoutError
    assert len({(record.method, record.target) for record in b.requests}) == len(b.requests)


@pytest.mark.parametrize("cache_bytes", [0, "256MiB"])
def test_no_thread_writes_to_a_buffer_after_the_call_has_left(b, alarm, cache_bytes):
    data, buffer = noise(24 * MIB), bytearray(24 * MIB)
    file = b.new_env(cache_bytes=cache_bytes).open_random_access(b.put("k", data))
    b.proxy.add(Fault.STALL_BODY, times=None, seconds=0.5)
    alarm(0.3)
    with pytest.raises(TimeoutError, match="the user's"):
        file.read_into(0, buffer)
    buffer[:] = bytes(len(buffer))
    time.sleep(0.7)
    assert buffer.count(0) == len(buffer)
    b.proxy.clear()
    assert file.read_into(0, buffer) and buffer == data


def test_ctrl_c_in_large_reads_spares_other_memory(b):
    script = """
        import signal, zlib
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        stopped = 0
        for delay in range(5, 100, 10):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay / 1000, 2)
                while True:
                    with tfio_fs.open(args[0], "rb") as f:
                        f.read(40 << 20)
            except KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)
                stopped += 1
            bystander = bytearray(b"x") * (40 << 20)
            tfio_fs.exists(args[0])
            assert bystander.count(b"x") == len(bystander)
        print(stopped, zlib.crc32(tfio_fs.read_bytes(args[0])))
    """
    import zlib

    data = noise(41 * MIB)
    out, err = run(script, b.put("k", data), AWS_ENDPOINT_URL=b.endpoint)
    # Python reports and drops an interrupt that lands in a finalizer; the timer then fires again.
    err = re.sub(r"(?s)Exception ignored[^\n]*__del__.*?KeyboardInterrupt: \n", "", err)
    assert (out, err) == (f"10 {zlib.crc32(data)}\n", "")


def test_a_storm_of_signals_leaves_no_local_file_or_descriptor(tmp_path):
    script = """
        import random, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        path, rng = args[0] + "/f", random.Random(0)
        tfio_fs.write_bytes(path, bytes(5000))
        before = len(os.listdir("/proc/self/fd"))
        for _ in range(1000):
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 5e-4), 0.05)
                while True:
                    tfio_fs.write_bytes(path, bytes(5000))
            except KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(os.listdir("/proc/self/fd")) - before, os.listdir(args[0]), os.path.getsize(path))
    """
    assert run(script, tmp_path)[0] == "0 ['f'] 5000\n"


def test_a_signal_handler_can_read_the_block_that_is_being_fetched(b):
    script = """
        import signal
        file = tfio_fs.open_random_access(args[0])
        signal.signal(signal.SIGUSR1, lambda *_: print(file.read(200_000, 3), flush=True))
        print(file.read(200_000, 2))
    """
    b.proxy.add(Fault.STALL, nth=2, seconds=0.8)
    process = start(script, b.put("k", b"abcd" * 100_000), bucket=b)
    wait_until(lambda: len(b.requests) == 2)
    process.send_signal(signal.SIGUSR1)
    assert finish(process) == ("b'abc'\nb'ab'\n", "")


def test_a_finalizer_can_read_at_exit_with_read_ahead_in_flight(b):
    script = """
        class Late:
            def __init__(self):
                self.file = tfio_fs.open(args[0], "rb")
                self.file.read(1 << 20)
                self.file.read(1 << 20)
            def __del__(self, write=os.write):
                write(1, b"%d" % len(self.file.read(6 << 20)))
        late = Late()
    """
    b.proxy.add(Fault.STALL, nth=4, times=3, seconds=1.0)
    assert run(script, b.put("k", bytes(12 * MIB)), bucket=b) == (str(6 * MIB), "")


def test_a_reader_that_fails_is_closed_at_the_end_of_the_block():
    class Broken(sound.Reader):
        closed = False

        def read(self, offset, n):
            raise PermissionError

        def close(self):
            Broken.closed = True

    class Plugin(sound.Plain):
        def open_reader(self, path, first, known):
            return Broken(self, path)

    env = tfio_fs.Env()
    env.register_scheme("plugin", Plugin())
    env.write_bytes("plugin://f", NEW)
    with pytest.raises(PermissionError) as caught, env.open("plugin://f", "rb") as f:
        f.read()
    assert Broken.closed and caught.value


def test_the_traceback_of_a_failed_large_read_is_collected_in_silence(b):
    script = """
        import gc
        tfio_fs.write_bytes(args[0], bytes(20 << 20))
        file = tfio_fs.open_random_access(args[0])
        tfio_fs.remove(args[0])
        try:
            file.read(0, 20 << 20)
        except tfio_fs.AbortedError as error:
            error.cycle = error
            print("aborted")
        del file
        gc.collect()
    """
    assert run(script, f"{b.uri}/k", AWS_ENDPOINT_URL=b.endpoint) == ("aborted\n", "")


def test_an_interrupt_as_an_upload_is_created_leaves_none(b):
    # With no free thread, the caller starts the upload itself.
    env, release = b.new_env(threads=1), threading.Event()
    env.submit(release.wait)
    data, uri = noise(6 * MIB), b.put("k", OLD)
    try:
        for _ in itertools.islice(every_step(lambda: env.write_bytes(uri, data), stride=2), 150):
            assert b.env.getsize(uri) in (len(OLD), len(data))
    finally:
        release.set()
    wait_until(lambda: not b.uploads("k"), 10)
