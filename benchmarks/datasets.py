"""The inputs, made from a seed on first use. A name is `kind-size`."""

import io
import os
import tarfile
import zipfile

import numpy as np

KIB, MIB = 1 << 10, 1 << 20


def _write(path, data):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "ab") as file:
        file.write(data)


def blob(path, mib, rng):
    for done in range(0, mib, 64):
        _write(path, rng.bytes(min(64, mib - done) * MIB))


def shards(path, mib, rng):
    for i in range(8):
        blob(f"{path}/{i}", mib, rng)


def text(path, mib, rng):
    lines = (f"{i},{'word ' * int(n)}\n" for i, n in enumerate(rng.integers(2, 24, 15_000)))
    _write(path, "".join(lines).encode() * mib)


def archive(path, members, rng):
    with zipfile.ZipFile(path, "w") as file:
        for i in range(members):
            file.writestr(f"{i:04}", rng.bytes(64 * MIB // 1000))


def folders(path, files, rng):
    for i in range(files):
        _write(f"{path}/d{i // 100:02}/f{i % 100:03}.bin", rng.bytes(16 * KIB))


def flat(path, files, rng):
    for i in range(files):
        _write(f"{path}/k{i:06}", b"x")


def deep(path, levels, rng):
    for i in range(levels):
        _write(f"{path}{'/d' * i}/f.bin", b"x")


def _table(path, rows, rows_in_group, rng):
    import pyarrow as pa
    import pyarrow.parquet as pq

    os.makedirs(os.path.dirname(path), exist_ok=True)
    table = pa.table({f"c{i}": rng.random(rows) for i in range(32)})
    pq.write_table(
        table, path, row_group_size=rows_in_group, compression="none", use_dictionary=False
    )


def table(path, groups, rng):
    _table(f"{path}/t.parquet", groups * 50_000, 50_000, rng)


def tables(path, files, rng):
    for i in range(files):
        _table(f"{path}/part-{i:03}.parquet", 20_000, 10_000, rng)


def tars(path, files, rng):
    """Of 12 MiB each."""
    os.mkdir(path)
    for i in range(files):
        with tarfile.open(f"{path}/{i:03}.tar", "w") as file:
            for member in range(96):
                (info := tarfile.TarInfo(f"{member}.jpg")).size = 130_000
                file.addfile(info, io.BytesIO(rng.bytes(info.size)))


def hdf5(path, mib, rng):
    """Rows of 8 KiB, in the chunks that h5py chooses."""
    import h5py

    with h5py.File(path, "w") as file:
        rows = file.create_dataset("rows", (mib * 128, 2048), "f4", chunks=True)
        for start in range(0, len(rows), 8192):
            rows[start : start + 8192] = rng.random((8192, 2048), "f4")


def make(name, directory, seed):
    kind, size = name.split("-")
    globals()[kind](f"{directory}/{name}", int(size), np.random.default_rng(seed))
