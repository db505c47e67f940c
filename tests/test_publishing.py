"""When a write appears: each way of ending, by mode, by front and by scheme."""

import asyncio
import contextlib
import gc
import gzip
import io
import json
import warnings

import pytest
from support.scenes import MIB, finish, noise, on_minio, run, sent, start  # noqa: F401

import tfio_fs
from tfio_fs import errors, gfile

OLD, NEW = b"old", b"new"
PUBLISHED, KEPT, KEPT_WITH_WARNING = "published", "kept", "kept, with a warning"
ENDINGS = {}


class Failure(Exception):
    pass


def ending(result, in_mode_a=None):
    """Each ending gets a function that opens the file, and writes NEW to it."""

    def add(function):
        ENDINGS[function.__name__] = function, result, in_mode_a or result

    return add


@contextlib.contextmanager
def during_an_exception(call):
    try:
        yield
    finally:
        call()


@ending(PUBLISHED)
def clean_block(open):
    with open() as f:
        f.write(NEW)


@ending(PUBLISHED)
def clean_block_within_a_failing_exit(open):
    def report():
        with open() as f:
            f.write(NEW)

    with during_an_exception(report):
        raise Failure


@ending(KEPT)
def exception_in_block(open):
    with open() as f:
        f.write(NEW)
        raise Failure


@ending(KEPT)
def ctrl_c_in_block(open):
    with contextlib.suppress(KeyboardInterrupt), open() as f:
        f.write(NEW)
        raise KeyboardInterrupt


@ending(KEPT)
def failing_exit_in_block(open):
    with contextlib.suppress(SystemExit), open() as f:
        f.write(NEW)
        raise SystemExit(1)


@ending(KEPT_WITH_WARNING)
def clean_exit_in_block(open):
    with contextlib.suppress(SystemExit), open() as f:
        f.write(NEW)
        raise SystemExit(0)


@ending(KEPT_WITH_WARNING)
def abandoned_generator(open):
    def writing():
        with open() as f:
            yield f.write(NEW)

    next(writing())


@ending(PUBLISHED)
def close(open):
    f = open()
    f.write(NEW)
    f.close()


@ending(PUBLISHED)
def close_in_except(open):
    f = open()
    try:
        f.write(NEW)
        raise Failure
    except Failure:
        f.close()


@ending(PUBLISHED)
def close_in_finally(open):
    f = open()
    try:
        f.write(NEW)
        raise Failure
    finally:
        f.close()


@ending(PUBLISHED)
def close_in_block_before_an_exception(open):
    with open() as f:
        f.write(NEW)
        f.close()
        raise Failure


@ending(PUBLISHED)
def clean_wrapper(open):
    with io.TextIOWrapper(open()) as text:
        text.write(NEW.decode())


@ending(KEPT_WITH_WARNING, in_mode_a=PUBLISHED)
def exception_in_closing(open):
    with contextlib.closing(open()) as f:
        f.write(NEW)
        raise Failure


@ending(KEPT_WITH_WARNING, in_mode_a=PUBLISHED)
def exception_in_text_wrapper(open):
    with io.TextIOWrapper(open()) as text:
        text.write(NEW.decode())
        raise Failure


@ending(KEPT_WITH_WARNING, in_mode_a=PUBLISHED)
def exception_in_exit_stack(open):
    with contextlib.ExitStack() as stack:
        stack.enter_context(io.TextIOWrapper(open())).write(NEW.decode())
        raise Failure


@ending(KEPT_WITH_WARNING, in_mode_a=PUBLISHED)
def exception_in_async_exit_stack(open):
    async def main():
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(io.TextIOWrapper(open())).write(NEW.decode())
            raise Failure

    asyncio.run(main())


@ending(KEPT)
def temporary_wrapper_then_exception(open):
    with open() as f:
        io.TextIOWrapper(f).write(NEW.decode())
        raise Failure


@ending(PUBLISHED)
def temporary_wrapper_in_clean_block(open):
    with open() as f:
        io.TextIOWrapper(f).write(NEW.decode())


@ending(PUBLISHED)
def dropped(open):
    open().write(NEW)


@ending(PUBLISHED)
def dropped_with_its_wrapper(open):
    io.TextIOWrapper(open()).write(NEW.decode())


@ending(PUBLISHED)
def dropped_in_a_cycle(open):
    cycle = [io.TextIOWrapper(open())]
    cycle.append(cycle)
    cycle[0].write(NEW.decode())
    del cycle
    gc.collect(1)


FRONTS = {
    "open": tfio_fs.open,
    "gfile": gfile.GFile,
    "adapter": lambda uri, mode: tfio_fs.as_fsspec(uri.rpartition("://")[0]).open(uri, mode),
}


@pytest.fixture(params=["local", "memory", "s3"])
def root(request, tmp_path):
    """An empty directory of the default Env, which is the one that gfile uses."""
    if request.param == "s3":
        bucket = request.getfixturevalue("s3")
        tfio_fs.register_scheme("table", tfio_fs.S3FileSystem(bucket.endpoint), replace=True)
        return f"table://{bucket.name}"
    tfio_fs.mkdir(
        uri := f"memory://{tmp_path.name}" if request.param == "memory" else tmp_path / "d"
    )
    return str(uri)


def outcome(end, front, uri, mode):
    if mode != "xb":
        tfio_fs.write_bytes(uri, OLD)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with contextlib.suppress(Failure):
            end(lambda: FRONTS[front](uri, mode))
    warned = [each.category for each in caught] == [errors.DiscardedWriteWarning]
    assert warned or not caught
    found = tfio_fs.read_bytes(uri) if tfio_fs.exists(uri) else OLD
    if found == OLD:
        return KEPT_WITH_WARNING if warned else KEPT
    assert (found, warned) == (OLD + NEW if mode[0] == "a" else NEW, False), uri
    return PUBLISHED


@pytest.mark.parametrize("mode", ["wb", "xb", "ab", "w+b", "r+b"])
@pytest.mark.parametrize("front", FRONTS)
def test_the_table(root, front, mode):
    found, expected = {}, {}
    for name, (end, result, in_mode_a) in ENDINGS.items():
        found[name] = outcome(end, front, f"{root}/{name}", mode)
        expected[name] = in_mode_a if mode == "ab" else result
    assert found == expected
    assert set(tfio_fs.listdir(root)) <= set(ENDINGS)


@pytest.mark.parametrize(
    ("front", "mode", "method"),
    [("open", "wb", "sync"), ("open", "ab", "flush"), ("adapter", "ab", "flush")]
    + [("gfile", mode, "flush") for mode in ("wb", "ab")],
)
def test_sync_and_flush_publish_whatever_is_in_flight(root, front, mode, method):
    with pytest.raises(Failure), FRONTS[front](f"{root}/f", mode) as f:
        f.write(NEW)
        with during_an_exception(getattr(f, method)):
            raise Failure
    with pytest.raises(Failure), FRONTS[front](f"{root}/g", mode) as f:
        f.write(NEW)
        with contextlib.ExitStack() as stack:
            stack.callback(getattr(f, method))
            raise Failure
    assert tfio_fs.read_bytes(f"{root}/f") == tfio_fs.read_bytes(f"{root}/g") == NEW


def test_discard_keeps_what_was_synced(root):
    with tfio_fs.open(f"{root}/f", "w") as f:
        f.write("one")
        f.sync()
        f.write("two")
        f.discard()
    assert tfio_fs.read_bytes(f"{root}/f") == b"one"


def test_idioms_that_never_close_the_file(root):
    json.dump({"a": 1}, tfio_fs.open(f"{root}/j", "w"))
    with gzip.open(tfio_fs.open(f"{root}/z", "wb"), "wt") as f:
        f.write("text")
    assert tfio_fs.read_bytes(f"{root}/j") == b'{"a": 1}'
    assert gzip.decompress(tfio_fs.read_bytes(f"{root}/z")) == b"text"


def test_an_exception_in_gzip_over_an_unclosed_file_keeps_the_old_one(root):
    tfio_fs.write_bytes(uri := f"{root}/z", OLD)
    with (
        pytest.warns(errors.DiscardedWriteWarning),
        pytest.raises(Failure),
        gzip.open(tfio_fs.open(uri, "wb"), "wt") as f,
    ):
        f.write("text")
        raise Failure
    assert tfio_fs.read_bytes(uri) == OLD


# Other writers


@pytest.mark.parametrize("rival", ["ab", "wb"])
@pytest.mark.parametrize("mode", ["r+b", "w+b", "wb"])
def test_an_update_never_loses_a_rivals_data(place, mode, rival):
    env, root = place
    env.write_bytes(uri := f"{root}/f", OLD)
    f = env.open(uri, mode)
    if mode != "r+b":
        f.write(OLD)
        f.sync()
        f.seek(0)
    with env.open(uri, rival) as other:
        other.write(b"rival")
    f.write(b"X")
    with pytest.raises(errors.AbortedError):
        f.close()
    assert env.read_bytes(uri).endswith(b"rival")


@pytest.mark.parametrize("mode", ["w+b", "wb"])
def test_syncing_a_growing_file_sends_a_linear_amount(b, mode):
    chunk = noise(2 * MIB)
    with b.env.open(f"{b.uri}/k", mode) as f:
        for _ in range(12):
            f.write(chunk)
            f.sync()
    assert b.get("k") == chunk * 12
    assert sent(b) < 32 * MIB


# The end of the program


@pytest.mark.parametrize(
    ("end", "status", "published"),
    [
        ("", 0, True),
        ("sys.exit(3)", 3, True),
        ("raise KeyError", 1, False),
        ("raise KeyboardInterrupt", -2, False),
        ("os._exit(0)", 0, False),
        ("[file.__enter__() for file in files]", 0, False),
    ],
)
def test_files_still_open_at_exit(s3, tmp_path, end, status, published):
    script = f"""
        import io
        from tfio_fs import gfile
        files = []
        for root, scheme in zip(args, ["file", "s3"]):
            fronts = [tfio_fs.open, gfile.GFile, tfio_fs.as_fsspec(scheme).open]
            for name, open in enumerate(fronts):
                files.append(open(f"{{root}}/{{name}}", "wb"))
                files[-1].write(b"new")
        {end}
    """
    uris = [f"{root}/{name}" for root in (tmp_path, s3.uri) for name in range(3)]
    for uri in uris:
        s3.env.write_bytes(uri, OLD)
    _, err = finish(start(script, tmp_path, s3.uri, bucket=s3), status)
    assert list(s3.env.read_many(uris)) == [NEW if published else OLD] * 6
    assert err.count("was discarded") == (0 if published or "_exit" in end else 6)
    assert err == "" or not published


WORKER = """
import multiprocessing, sys, threading, tfio_fs
from concurrent.futures import ThreadPoolExecutor

def outlast_the_target(uri, entered):
    with tfio_fs.open(uri, "wb") as file:
        entered.set()
        threading.main_thread().join()
        threading.Event().wait(0.2)
        file.write(b"new")

def work(root):
    global left_open, idle_pool
    left_open = tfio_fs.open(f"{root}/global", "w")
    left_open.write("new")
    idle_pool = ThreadPoolExecutor()
    idle_pool.submit(int)
    entered = threading.Event()
    threading.Thread(target=outlast_the_target, args=(f"{root}/thread", entered)).start()
    entered.wait()

if __name__ == "__main__":
    root, method = sys.argv[1:]
    with tfio_fs.open(f"{root}/parent", "wb") as file:
        worker = multiprocessing.get_context(method).Process(target=work, args=(root,))
        worker.start()
        worker.join()
        assert worker.exitcode == 0 and not tfio_fs.exists(f"{root}/parent")
        file.write(b"new")
"""


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_files_still_open_when_a_worker_ends(s3, tmp_path, method):
    (tmp_path / "program.py").write_text(WORKER)
    script = "import os, sys; os.execv(sys.executable, [sys.executable, *args])"
    assert run(script, tmp_path / "program.py", s3.uri, method, bucket=s3) == ("", "")
    assert [s3.get(name) for name in ("global", "thread", "parent")] == [NEW] * 3


def test_late_writers_lose_nothing_and_say_nothing(s3):
    script = """
        import atexit, boto3, gzip, io, logging
        def older():
            late.write("two")
            late.close()
            tfio_fs.write_bytes(f"{args[0]}/large", bytes(20 << 20))
        atexit.register(older)
        late = tfio_fs.open(f"{args[0]}/late", "w")
        late.write("one")
        class Handler(logging.StreamHandler):
            def close(self):
                self.stream.write("bye")
                self.stream.close()
        handler = Handler(tfio_fs.open(f"{args[0]}/log", "w"))
        wrapper = io.TextIOWrapper(tfio_fs.open(f"{args[0]}/wrapped", "wb"))
        wrapper.write("held by the wrapper")
        zipped = gzip.open(tfio_fs.open(f"{args[0]}/zipped", "wb"), "wt")
        zipped.write("needs a trailer")
    """
    assert run(script, s3.uri, bucket=s3) == ("", "")
    found = [s3.get(key) for key in ("late", "log", "wrapped", "large")]
    assert found == [b"onetwo", b"bye", b"held by the wrapper", bytes(20 * MIB)]
    assert gzip.decompress(s3.get("zipped")) == b"needs a trailer"


def test_the_first_call_can_be_at_exit(s3):
    script = "import atexit; atexit.register(tfio_fs.write_bytes, args[0], bytes(20 << 20))"
    assert run(script, f"{s3.uri}/k", bucket=s3) == ("", "")
    assert s3.get("k") == bytes(20 * MIB)


@pytest.mark.parametrize("level", ["INFO", "DEBUG"])
def test_a_log_on_s3_holds_every_line(s3, level):
    script = """
        import logging
        logging.basicConfig(stream=tfio_fs.open(args[0], "a"), level=args[1], format="%(message)s")
        for n in range(5):
            logging.info("line %d", n)
            tfio_fs.exists(args[0] + "x")
    """
    assert run(script, f"{s3.uri}/log", level, bucket=s3) == ("", "")
    lines = s3.get("log").decode().splitlines()
    assert [line for line in lines if line.startswith("line ")] == [f"line {n}" for n in range(5)]


@pytest.mark.parametrize("look", ["exists", "isdir", "isfile", "glob"])
def test_a_look_at_a_missing_name_does_not_keep_the_callers_writer_alive(root, look):
    def save():
        file = tfio_fs.open(f"{root}/f", "xb")
        file.write(NEW)
        assert not getattr(tfio_fs, look)(f"{root}/missing")

    gc.disable()
    try:
        save()
        assert tfio_fs.read_bytes(f"{root}/f") == NEW
    finally:
        gc.enable()
