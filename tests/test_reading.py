"""Random access, file objects and memory regions, on every built-in store."""

import csv
import gzip
import io
import json
import mmap
import os
import pickle
import random
import threading
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tfio_fs
from tfio_fs import errors

DATA = random.Random(0).randbytes(700_000)


@pytest.fixture
def stored(place):
    env, root = place
    env.write_bytes(f"{root}/f", DATA)
    return env, f"{root}/f"


def test_reads_are_exact_or_out_of_range(stored):
    env, uri = stored
    with env.open_random_access(uri) as file:
        assert file.size == len(DATA)
        assert file.read(np.int64(65_530), np.int32(12)) == DATA[65_530:65_542]
        assert file.read(len(DATA) + 5, 0) == b""
        for offset, n in ((len(DATA) - 3, 4), (len(DATA), 1), (2**70, 1)):
            with pytest.raises(errors.OutOfRangeError, match=r"read .*/f") as caught:
                file.read(offset, n)
            assert pickle.loads(pickle.dumps(caught.value)).partial == DATA[offset:]
        for offset, n in ((-1, 1), (0, -1)):
            with pytest.raises(errors.InvalidArgumentError):
                file.read(offset, n)
    with pytest.raises(ValueError, match="closed"):
        file.read(0, 1)


def test_a_huge_length_allocates_only_the_file(stored):
    env, uri = stored
    file = env.open_random_access(uri)
    tracemalloc.start()
    with pytest.raises(EOFError) as caught:
        file.read(0, 2**60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert caught.value.partial == DATA
    assert peak < 8 * len(DATA)


def test_read_into_and_read_ranges(stored):
    env, uri = stored
    file, array = env.open_random_access(uri), np.zeros((50, 1000), np.float32)
    assert file.read_into(3, array) == array.nbytes
    assert array.tobytes() == DATA[3:][: array.nbytes]
    with pytest.raises(errors.OutOfRangeError):
        file.read_into(len(DATA) - 2, buffer := bytearray(4))
    assert buffer == DATA[-2:] + bytes(2)
    wanted = [(600_000, 10), (0, 0), (5, 200_000), (5, 1), (600_000, 10)]
    assert file.read_ranges(wanted) == [DATA[offset:][:n] for offset, n in wanted]
    with pytest.raises(errors.OutOfRangeError):
        file.read_ranges([(0, 1), (len(DATA), 1)])


def test_threads_share_a_handle(stored):
    env, uri = stored
    file, offsets = env.open_random_access(uri), random.Random(1).sample(range(600_000), 400)
    with ThreadPoolExecutor(16) as pool:
        found = pool.map(lambda offset: file.read(offset, 70_000), offsets)
        assert all(data == DATA[at:][:70_000] for at, data in zip(offsets, found, strict=True))


def test_libraries_accept_the_file_objects(place):
    env, root = place
    uri, rows = f"{root}/f", [["é", "a\r\nb"], ["1", "2"]]
    with env.open(uri, "w", newline="") as file:
        csv.writer(file).writerows(rows)
    assert list(csv.reader(env.open(uri, newline=""))) == rows
    for module, mode in ((json, ""), (pickle, "b")):
        with env.open(uri, "w" + mode) as file:
            module.dump(rows, file)
        assert module.load(env.open(uri, "r" + mode)) == rows
    with env.open(uri, "wb") as file, gzip.open(file, "wb") as packed:
        packed.write(DATA)
    assert gzip.open(env.open(uri, "rb")).read() == DATA
    with env.open(uri, "wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a", DATA)
    assert zipfile.ZipFile(env.open(uri, "rb")).read("a") == DATA
    with env.open(uri, "wb") as file:
        np.save(file, np.arange(50_000))
    assert np.load(env.open(uri, "rb")).tolist() == list(range(50_000))
    assert isinstance(env.open(uri, "rb"), io.BufferedReader)


def test_a_file_object_acts_like_bytesio(stored):
    env, uri = stored
    ours, model, rng = env.open(uri, "rb"), io.BytesIO(DATA), random.Random(2)
    for _ in range(500):
        name, *args = rng.choice(
            [
                ("read", rng.choice([0, 1, 5000, 9000, 100_000, -1])),
                ("readline",),
                ("seek", rng.randrange(len(DATA) + 100)),
                ("seek", -rng.randrange(1000), 2),
                ("tell",),
            ]
        )
        assert getattr(ours, name)(*args) == getattr(model, name)(*args)


def test_read_many_is_lazy_in_order_and_fails_in_turn(place):
    env, root = place
    for i in range(30):
        env.write_bytes(f"{root}/{i}", b"%d" % i)
    taken = []
    paths = (taken.append(i) or f"{root}/{i}" for i in range(10**6))
    found = env.read_many(paths)
    assert taken == []
    assert [next(found) for _ in range(30)] == [b"%d" % i for i in range(30)]
    with pytest.raises(FileNotFoundError, match="/30"):
        next(found)
    assert len(taken) < 300


def test_copy_and_rename_across_schemes(stored, tmp_path):
    env, uri = stored
    env.copy(uri, "ram://copy")
    env.rename("ram://copy", f"file://{tmp_path}/moved")
    env.rename(tmp_path / "moved", f"{uri}2")
    assert env.read_bytes(f"{uri}2") == DATA
    assert not env.exists("ram://copy")
    assert not (tmp_path / "moved").exists()


def test_a_memory_region_is_read_only_and_mapped_if_local(stored):
    env, uri = stored
    with env.open_memory_region(uri) as region:
        assert (region.readonly, bytes(region)) == (True, DATA)
        assert isinstance(region.obj, mmap.mmap) == ("://" not in uri)


@pytest.mark.parametrize("size", [len(DATA), 10, len(DATA) * 2])
def test_another_programs_overwrite_in_place_is_noticed(tmp_path, size):
    path = tmp_path / "f"
    path.write_bytes(DATA)
    os.utime(path, (1, 1))
    file = tfio_fs.open_random_access(path)
    path.write_bytes(bytes(size))
    with pytest.raises(errors.AbortedError):
        file.read(100_000, 10)


def test_another_programs_append_is_harmless(tmp_path):
    path = tmp_path / "f"
    path.write_bytes(DATA)
    os.utime(path, (1, 1))
    with tfio_fs.open(path, "rb") as file, open(path, "ab", buffering=0) as other:
        other.write(b"more")
        assert file.read(len(DATA)) == DATA
        assert file.read() == b"more"


def test_pipes_and_files_with_no_size(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for read in (tfio_fs.read_bytes, lambda path: tfio_fs.open(path, "rb").read()):
        writer = threading.Thread(target=pipe.write_bytes, args=(DATA,))
        writer.start()
        assert read(pipe) == DATA
        writer.join()
    if os.path.exists("/proc/version"):
        with open("/proc/version", "rb") as real:
            assert tfio_fs.read_bytes("/proc/version") == real.read() != b""
