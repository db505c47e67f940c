"""h5py and zarr."""

import h5py
import numpy as np
import pytest
import zarr

import tfio_fs
from tfio_fs import gfile

ARRAY = np.arange(1_500_000, dtype="f8").reshape(1500, 1000)


def test_h5py_writes_updates_and_reads(s3):
    uri = f"{s3.uri}/a.h5"
    with s3.env.open(uri, "w+b") as file, h5py.File(file, "w") as h5:
        h5.create_dataset("a", data=ARRAY, chunks=(100, 1000))
    with s3.env.open(uri, "r+b") as file, h5py.File(file, "r+") as h5:
        h5["b"] = ARRAY[0]
    s3.env.flush_caches()
    before = s3.bytes_served
    with s3.env.open(uri, "rb") as file, h5py.File(file) as h5:
        assert np.array_equal(h5["a"][700], ARRAY[700]) and np.array_equal(h5["b"], ARRAY[0])
    assert s3.bytes_served - before < ARRAY.nbytes / 2


def test_h5py_publishes_nothing_after_an_exception(s3):
    uri = s3.put("a.h5", b"old")
    with pytest.raises(KeyError), s3.env.open(uri, "w+b") as file, h5py.File(file, "w") as h5:
        h5["a"] = ARRAY[0]
        raise KeyError
    assert s3.get("a.h5") == b"old"


def test_h5py_through_gfile():
    with gfile.GFile("memory://a.h5", "w+b") as file, h5py.File(file, "w") as h5:
        h5["a"] = ARRAY[0]
    with gfile.GFile("memory://a.h5", "rb") as file, h5py.File(file) as h5:
        assert np.array_equal(h5["a"], ARRAY[0])
    tfio_fs.remove("memory://a.h5")


@pytest.mark.usefixtures("fs")
@pytest.mark.parametrize("shards", [None, (100, 100)])
def test_zarr(s3, shards):
    uri, part = f"{s3.uri}/z", ARRAY[:200, :100]
    for name in ("replaced", "a"):
        group = zarr.open_group(uri, mode="w")
        array = group.create_array(
            name, shape=(300, 100), chunks=(50, 50), shards=shards, dtype="f8"
        )
        array[:200] = part
    group = zarr.open_group(uri, mode="r")
    assert list(group.array_keys()) == ["a"]
    assert np.array_equal(group["a"][30:120, 60:], part[30:120, 60:]) and not group["a"][200:].any()
