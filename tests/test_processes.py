"""Fork, pickle, Ctrl-C and exit, each in an interpreter of its own."""

import pickle
import signal
import textwrap

import pytest
from support.faultproxy import Fault
from support.scenes import (  # noqa: F401
    MIB,
    finish,
    noise,
    on_minio,
    run,
    start,
    wait_until,
)

DATA = noise(4 * MIB)
FORK = """
import multiprocessing, random, threading
context = multiprocessing.get_context("fork")

def in_children(count, work):
    barrier = context.Barrier(count)
    def child(n):
        barrier.wait()
        sys.exit(work(n))
    children = [context.Process(target=child, args=(n,), daemon=True) for n in range(count)]
    for process in children:
        process.start()
    for process in children:
        process.join(60)
    return sorted(process.exitcode for process in children)
"""


def forking(script):
    return FORK + textwrap.dedent(script)


@pytest.fixture(params=["local", "s3"])
def shared(request, tmp_path):
    """(a directory that all processes see, its Bucket if it has one)."""
    bucket = request.getfixturevalue("s3") if request.param == "s3" else None
    return (bucket.uri if bucket else tmp_path), bucket


def test_children_get_their_own_bytes(b):
    for n in range(4):
        b.put(str(n), noise(4 * MIB, n))
    script = """
        datas = [random.Random(n).randbytes(4 << 20) for n in range(4)]
        handle = tfio_fs.open_random_access(f"{args[0]}/3")
        stream = tfio_fs.open(f"{args[0]}/3", "rb")
        assert stream.read(5) == datas[3][:5]
        def work(n):
            for i in range(5):
                tfio_fs.flush_caches()
                at = (n * 5 + i) * 200_000
                assert handle.read(at, 1000) == datas[3][at:at + 1000]
                assert tfio_fs.read_bytes(f"{args[0]}/{n}") == datas[n]
            assert stream.read() == datas[3][5:]
        for _ in range(2):
            assert in_children(3, work) == [0, 0, 0]
        work(3)
    """
    run(forking(script), b.uri, bucket=b)


def test_fork_with_fetches_in_flight(b):
    uri = b.put("k", DATA)
    script = """
        data = random.Random(0).randbytes(4 << 20)
        handle, stream = tfio_fs.open_random_access(args[0]), tfio_fs.open(args[0], "rb")
        print(flush=True), input()
        stream.seek(3 << 20)
        handle.prefetch([(1 << 20, 100_000)])
        for call in (lambda: handle.read(2 << 20, 100), lambda: stream.read(100)):
            threading.Thread(target=call, daemon=True).start()
        input()
        def work(n):
            for at in (1 << 20, 2 << 20, 3 << 20):
                stream.seek(at)
                assert handle.read(at, 100_000) == stream.read(100_000) == data[at:at + 100_000]
        assert in_children(3, work) == [0, 0, 0]
    """
    with start(forking(script), uri, bucket=b) as process:
        process.stdout.readline()
        rule = b.proxy.add(Fault.STALL_BODY, times=3)
        print(file=process.stdin, flush=True)
        wait_until(lambda: rule.fired == 3)
        print(file=process.stdin, flush=True)
        finish(process)


@pytest.mark.parametrize("size", [1, 6 * MIB])
def test_exclusive_creators_have_one_winner(shared, size):
    script = """
        tfio_fs.listdir(args[0])
        together = context.Barrier(3)
        for round in range(2):
            uri = f"{args[0]}/{round}"
            def work(n):
                try:
                    with tfio_fs.open(uri, "xb") as f:
                        f.write(bytes([n]) * int(args[1]))
                        together.wait()
                except FileExistsError:
                    return 17
                assert tfio_fs.read_bytes(uri) == bytes([n]) * int(args[1])
            assert in_children(3, work) == [0, 17, 17]
    """
    root, bucket = shared
    run(forking(script), root, size, bucket=bucket)
    assert not bucket or bucket.uploads("0") == bucket.uploads("1") == []


def test_local_appenders_lose_nothing(tmp_path):
    script = """
        def work(n):
            with tfio_fs.open(args[0], "a") as f:
                for i in range(100):
                    print(n, i, file=f, flush=True)
        assert in_children(3, work) == [0, 0, 0]
    """
    run(forking(script), tmp_path / "k")
    lines = (tmp_path / "k").read_text().splitlines()
    assert sorted(lines) == sorted(f"{n} {i}" for n in range(3) for i in range(100))


def test_a_child_leaves_its_parents_writers_alone(shared):
    script = """
        cases = [("wb", 1), ("wb", 9 << 20), ("ab", 9 << 20), ("w+b", 1), ("xb", 1)]
        files = [tfio_fs.open(f"{args[0]}/{i}", mode) for i, (mode, _) in enumerate(cases)]
        for f, (mode, size) in zip(files, cases):
            if mode == "xb":
                f.seek(1), f.seek(0)
            f.write(bytes(size))
            f.write(b"staged")
            if mode != "ab":
                f.flush()
            f.write(b"buffered")
        for ending in ("exit", "close", "discard", "sync"):
            if not (child := os.fork()):
                for f in files if ending != "exit" else ():
                    try:
                        getattr(f, ending)()
                        assert ending != "sync"
                    except tfio_fs.errors.FailedPreconditionError:
                        assert ending == "sync"
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
            assert tfio_fs.listdir(args[0]) == []
        for f, (_, size) in zip(files, cases):
            f.close()
            assert tfio_fs.read_bytes(f.name) == bytes(size) + b"stagedbuffered", f.name
    """
    assert "discarded" not in run(script, shared[0], bucket=shared[1])[1]


def test_pickles_are_small_and_resume_elsewhere(s3):
    uri = s3.put("k", DATA)
    with s3.env.open(uri, "rb") as stream, s3.env.open_random_access(uri) as handle:
        assert stream.read(MIB) == DATA[:MIB]
        with pickle.loads(pickle.dumps(stream)) as again:
            blob = pickle.dumps((s3.env, s3.env.get_filesystem("s3"), again, handle))
    assert len(blob) < 2000
    script = """
        import pickle
        env, _, stream, handle = pickle.loads(bytes.fromhex(args[0]))
        print(stream.read(8).hex(), handle.read(5, 8).hex(), env.getsize(args[1]))
    """
    expected = [DATA[MIB:][:8].hex(), DATA[5:13].hex(), str(len(DATA))]
    assert run(script, blob.hex(), uri)[0].split() == expected


@pytest.mark.parametrize(
    ("call", "method"),
    [
        ("tfio_fs.read_bytes(args[0])", "GET"),
        ("list(tfio_fs.read_many([args[0]] * 9))", "GET"),
        ("tfio_fs.write_bytes(args[0], b'new')", "PUT"),
        ("tfio_fs.write_bytes(args[0], bytes(16 << 20))", "PUT"),
        ("tfio_fs.write_bytes(args[0], bytes(16 << 20))", None),
    ],
    ids=["read", "read-many", "put", "parts", "abort-stalls-too"],
)
def test_ctrl_c_ends_a_stalled_call(minio_bucket, call, method):
    b = minio_bucket
    rule = b.proxy.add(Fault.STALL, method=method or "PUT", times=None)
    if method is None:
        b.proxy.add(Fault.STALL, method="DELETE", times=None)
    # A test run in the background inherits an ignored SIGINT.
    script = f"import signal; signal.signal(2, signal.default_int_handler); {call}"
    process = start(script, b.put("k", b"old"), bucket=b)
    wait_until(lambda: rule.fired)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in finish(process, -signal.SIGINT, seconds=9)[1]
    assert b.get("k") == b"old"
    assert method is None or b.uploads("k") == []


def test_a_stalled_fetch_does_not_hold_up_exit(s3):
    rule = s3.proxy.add(Fault.STALL, nth=2, times=None)
    script = """
        handle = tfio_fs.open_random_access(args[0])
        handle.prefetch([(1 << 20, 100)])
        input()
    """
    process = start(script, s3.put("k", DATA), bucket=s3)
    wait_until(lambda: rule.fired)
    print(file=process.stdin, flush=True)
    assert finish(process, seconds=9) == ("", "")
