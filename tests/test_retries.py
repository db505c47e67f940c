"""One retry policy for every scheme, bounded by `timeout`."""

import contextlib
import time

import pytest
from support import sound
from support.faultproxy import Fault
from support.scenes import MIB, noise, on_minio, write  # noqa: F401

import tfio_fs
from tfio_fs import errors

LARGE = noise(5 * MIB)


def flaky(method, times=1, base=sound.Plain, fault=ConnectionError, **settings):
    """An Env that has `plug://f`, and the calls to `method`, which fail at first."""
    calls, fs = [], base()
    fs.write("/f", b"old", False)

    def failing(self, *args):
        calls.append(args)
        if len(calls) <= times:
            raise fault
        return getattr(base, method)(self, *args)

    fs.__class__ = type("Flaky", (base,), {method: failing})
    env = tfio_fs.Env(**settings)
    env.register_scheme("plug", fs)
    return env, calls


@pytest.mark.parametrize("fault", [ConnectionError, TimeoutError, errors.UnavailableError("busy")])
@pytest.mark.parametrize("method", ["stat", "read", "list_dir", "write", "remove", "make_dir"])
def test_a_plugins_passing_fault_is_retried(method, fault):
    env, calls = flaky(method, fault=fault)
    env.mkdir("plug://d")
    env.write_bytes("plug://d/g", env.read_bytes("plug://f"))
    env.remove("plug://f")
    assert (env.glob("plug://*/*"), env.read_bytes("plug://d/g")) == (["plug://d/g"], b"old")
    assert calls[0] == calls[1]


@pytest.mark.parametrize(("method", "mode"), [("append", "ab"), ("write", "xb")])
def test_a_write_that_may_have_landed_is_not_repeated(method, mode):
    env, calls = flaky(method)
    with pytest.raises(errors.UnavailableError):
        write(env, "plug://g", b"new", mode)
    assert len(calls) == 1


def test_a_lasting_fault_is_not_retried():
    env, calls = flaky("read", fault=PermissionError)
    with pytest.raises(errors.PermissionDeniedError):
        env.read_bytes("plug://f")
    assert len(calls) == 1


def test_a_plugin_that_stays_down_fails_at_the_timeout():
    env, calls = flaky("read", times=10**6, timeout=0.5)
    with pytest.raises(errors.UnavailableError):
        env.read_bytes("plug://f")
    assert 3 <= len(calls) <= 8


@pytest.mark.parametrize("closes", [False, True])
def test_put_part_gets_a_file_at_its_start_each_time(closes):
    failed = set()

    class Upload(sound.Upload):
        def put_part(self, index, data):
            with data if closes else contextlib.nullcontext():
                self.parts[index] = data.read()
            if index not in failed:
                failed.add(index)
                raise ConnectionError

    class Plugin(sound.Plain):
        def open_upload(self, path, mode, base, size):
            return Upload(self, path, mode)

    env = tfio_fs.Env()
    env.register_scheme("plug", Plugin())
    write(env, "plug://f", LARGE)
    assert env.read_bytes("plug://f") == LARGE and len(failed) == 5


def test_an_outage_shorter_than_the_timeout_is_survived(b):
    env, uri = b.new_env(timeout=8), b.put("k", b"data")
    env.exists(uri)
    rule = b.proxy.add(Fault.RESET, times=6)
    assert env.read_bytes(uri) == b"data" and rule.fired == 6


def test_a_slow_listing_is_waited_for(b):
    b.put("d/k")
    b.proxy.add(Fault.STALL, contains="list-type", times=None, seconds=2.5)
    assert b.env.listdir(f"{b.uri}/d") == ["k"]
    assert len(b.requests) <= 2


@pytest.mark.parametrize("call", ["read_bytes", "write_bytes", "listdir"])
def test_a_silent_server_fails_a_call_at_the_timeout(b, call):
    env, uri = b.new_env(timeout=0.5), b.put("k")
    env.exists(uri)
    b.proxy.add(Fault.STALL, times=None)
    began = time.monotonic()
    with pytest.raises(errors.DeadlineExceededError):
        getattr(env, call)(uri, *[b"new"] * (call == "write_bytes"))
    assert time.monotonic() - began < 20  # and not the default minute
