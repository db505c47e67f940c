"""`open` beside `builtins.open`: the same calls give the same results, errors and final bytes."""

import io
import itertools
import pickle

import cloudpickle
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import tfio_fs
from tfio_fs import gfile

MODES = [kind + plus for kind in "rwax" for plus in ("", "+")]
ENCODINGS = ["utf-8", "utf-16", "utf-8-sig", "cp852", "ascii"]
TEXTS = st.text("ab\n\ré", max_size=12)
SIZES = st.integers(-1, 20)


def steps(data, seeks):
    return st.lists(
        st.one_of(
            st.tuples(st.just("write"), data),
            st.tuples(st.just("write"), data),
            st.tuples(st.just("writelines"), st.lists(data, max_size=2)),
            st.tuples(st.sampled_from(["read", "readline"]), SIZES),
            st.tuples(st.just("truncate"), st.none() | SIZES),
            seeks,
            st.tuples(st.sampled_from(["tell", "flush", "readlines", "__next__", "close"])),
            st.tuples(st.sampled_from(["readable", "writable", "seekable", "isatty", "__enter__"])),
        ),
        max_size=10,
    )


BINARY = st.tuples(
    st.sampled_from([mode + "b" for mode in MODES]),
    st.tuples(st.sampled_from([-1, 0, 4])),
    steps(
        TEXTS.map(str.encode), st.tuples(st.just("seek"), st.integers(-4, 20), st.integers(0, 2))
    ),
)
TEXT = st.tuples(
    st.sampled_from(MODES),
    st.tuples(
        st.sampled_from([-1, 1, 4]),
        st.sampled_from(ENCODINGS),
        st.sampled_from([None, "replace"]),
        st.sampled_from([None, "", "\n", "\r\n"]),
    ),
    steps(TEXTS, st.tuples(st.just("seek"), st.integers(-1, 0), st.integers(0, 2))),
)
KINDS = (FileExistsError, FileNotFoundError, UnicodeError, StopIteration, OSError, ValueError)


def attempt(call, *args):
    try:
        return call(*args)
    except (OSError, ValueError, StopIteration) as error:
        return error


def assert_alike(ours, theirs):
    if isinstance(theirs, Exception):
        assert isinstance(ours, next(kind for kind in KINDS if isinstance(theirs, kind)))
    elif not isinstance(theirs, io.IOBase):
        assert ours == theirs


def test_against_the_builtin(place, tmp_path_factory):
    env, root = place
    folder, names = tmp_path_factory.mktemp("builtin"), itertools.count()

    @settings(max_examples=120 if "s3:" in root else 400)
    @given(st.none() | TEXTS, BINARY | TEXT)
    def compare(old, program):
        (mode, options, calls), name = program, str(next(names))
        path, uri = folder / name, f"{root}/{name}"
        if old is not None:
            path.write_bytes(old.encode(options[1] if options[1:] else "utf-8", "replace"))
            env.write_bytes(uri, path.read_bytes())
        theirs, ours = attempt(open, path, mode, *options), attempt(env.open, uri, mode, *options)
        assert_alike(ours, theirs)
        if isinstance(theirs, Exception):
            return
        assert ours.mode == theirs.mode or mode == "w+b"  # which Python before 3.14 calls "rb+"
        theirs.seekable()  # or it would take a failed seek for the answer
        for method, *args in [*calls, ("close",)]:
            expected = attempt(getattr(theirs, method), *args)
            assert_alike(attempt(getattr(ours, method), *args), expected)
            assert ours.closed == theirs.closed
        assert env.read_bytes(uri) == path.read_bytes()

    compare()


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (("rw",), {}),
        (("rbt",), {}),
        (("",), {}),
        ((1,), {}),
        (("w", 0), {}),
        (("w", "1"), {}),
        (("wb",), {"encoding": "utf-8"}),
        (("wb",), {"newline": ""}),
        (("w",), {"newline": "x"}),
        (("w",), {"encoding": "no-such"}),
        (("w",), {"closefd": False}),
    ],
)
def test_bad_arguments_raise_the_same_and_change_nothing(tmp_path, args, named):
    (tmp_path / "f").write_text("old")
    with pytest.raises((TypeError, ValueError, LookupError)) as theirs:
        open(tmp_path / "other", *args, **named)
    with pytest.raises(theirs.type):
        tfio_fs.open(tmp_path / "f", *args, **named)
    assert (tmp_path / "f").read_text() == "old"


def test_a_text_handle_pickles_small_with_cloudpickle(place):
    env, root = place
    env.write_bytes(uri := f"{root}/f", b"line\n" * 200_000)
    with env.open(uri) as f:
        f.readline()
        pickled = cloudpickle.dumps(f)
    assert len(pickled) < 3000 or "memory:" in root  # whose filesystem is its data
    assert len(pickle.loads(pickled).read()) == 5 * 199_999


@pytest.mark.parametrize("mode", ["wb", "w+b", "ab"])
def test_numpy_uses_a_local_descriptor(tmp_path, mode):
    array = np.arange(100_000)
    with tfio_fs.open(tmp_path / "f", mode) as f:
        f.write(b"head")
        array.tofile(f)
        f.write(b"tail")
    with tfio_fs.open(tmp_path / "f", "rb") as f:
        assert f.read(4) == b"head"
        assert (np.fromfile(f, array.dtype, len(array)) == array).all()
        assert f.read() == b"tail"


@pytest.mark.parametrize("front", [tfio_fs.open, gfile.GFile])
def test_soundfile_mends_its_header(tmp_path, front):
    samples = np.linspace(-0.5, 0.5, 5000)
    soundfile.write(tmp_path / "direct.wav", samples, 8000)
    with front(f"memory://{tmp_path.name}.wav", "wb") as f:
        soundfile.write(f, samples, 8000, format="WAV")
    assert tfio_fs.read_bytes(f.name) == (tmp_path / "direct.wav").read_bytes()
