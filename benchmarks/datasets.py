"""The inputs, made from a seed on first use. A name is `kind-size`."""

import os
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


def parquet(path, columns, rng):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({f"c{i}": rng.random(800_000) for i in range(columns)})
    pq.write_table(table, path, row_group_size=50_000, compression="none", use_dictionary=False)


def make(name, directory, seed):
    kind, size = name.split("-")
    globals()[kind](f"{directory}/{name}", int(size), np.random.default_rng(seed))
