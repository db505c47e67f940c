"""The reference in docs/plugins.md is complete, and true of retries."""

import contextlib
import errno
import re
from functools import partial

import pytest
from support import pages

import tfio_fs
from tfio_fs.objectstore.driver import Driver

GUIDE = (pages.ROOT / "docs" / "plugins.md").read_text()


def test_the_guide_names_all_that_a_plugin_can_be_asked_for():
    kinds = (tfio_fs.FileSystem, tfio_fs.Reader, tfio_fs.Upload, tfio_fs.MultipartUpload, Driver)
    names = {name for kind in kinds for name in vars(kind) if not name.startswith("_")}
    names |= {*tfio_fs.Options._fields, *tfio_fs.FileStat._fields, *tfio_fs.Entry.__slots__}
    assert [name for name in names if not re.search(rf"`(\w+\.)?{name}\b", GUIDE)] == []


CALLS = {
    "stat": ("stat", lambda env: env.stat("faulty://f"), True),
    "read": ("read", lambda env: env.read_bytes("faulty://f"), True),
    "list": ("list_dir", lambda env: env.glob("faulty://*"), True),
    "write": ("write", lambda env: env.write_bytes("faulty://f", b"new"), True),
    "remove": ("remove", lambda env: env.remove("faulty://f"), True),
    "exclusive": ("write", lambda env: env.write_bytes("faulty://x", b"", overwrite=False), False),
    "append": ("append", lambda env: env.open("faulty://x", "a").close(), False),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("fault", "repeats"),
    [
        (ConnectionResetError, "if safe"),
        (TimeoutError, "if safe"),
        (ConnectionRefusedError, "always"),
        (partial(tfio_fs.errors.ThrottledError, "slow down"), "always"),
        (partial(BrokenPipeError, errno.EPIPE, "broken pipe"), "never"),
        (OSError, "never"),
    ],
)
def test_the_core_repeats_what_the_guide_says(call, fault, repeats):
    class Faulty(tfio_fs.MemoryFileSystem):
        def offers(self):
            return frozenset({"list", "write", "append"})

    fs, env, (method, act, safe), faults = Faulty(), tfio_fs.Env(), CALLS[call], [fault()]
    fs.write("/f", b"old", False)
    real = getattr(fs, method)

    def fail_once(*args):
        if faults:
            raise faults.pop()
        return real(*args)

    setattr(fs, method, fail_once)
    env.register_scheme("faulty", fs)
    succeeds = repeats == "always" or (repeats == "if safe" and safe)
    with contextlib.nullcontext() if succeeds else pytest.raises(tfio_fs.OpError):
        act(env)
    assert not faults
