"""Parquet behind a plain file object: the columns that are asked for, and little else."""

import io
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.scenes import MIB, on_minio, round_trips, run  # noqa: F401

import tfio_fs

ROWS, GROUPS = 400_000, 10


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pa.table({"id": np.arange(ROWS)} | {f"c{n}": rng.random(ROWS) for n in range(11)})


def encode(table, **options):
    options = {"row_group_size": ROWS // GROUPS, "use_dictionary": False} | options
    pq.write_table(table, sink := io.BytesIO(), compression="none", **options)
    return sink.getvalue()


@pytest.fixture(scope="module")
def data(table):
    return encode(table)


def read(bucket, uri, front="adapter", env=None, **how):
    if front == "file":
        return pq.read_table((env or bucket.env).open(uri, "rb"), **how)
    return pq.read_table(uri[5:], filesystem=tfio_fs.as_fsspec("s3", env or bucket.env), **how)


@pytest.mark.parametrize("name", ["t.parquet", "t"])
@pytest.mark.parametrize("front", ["adapter", "file"])
def test_one_column_costs_little_more_than_its_bytes(b, table, data, front, name):
    assert read(b, b.put(name, data), front, columns=["c3"]) == table.select(["c3"])
    assert b.bytes_served < 1.5 * len(data) / 12 + MIB


def test_round_trips_do_not_grow_with_the_row_groups_and_fall_for_the_next_file(b, table, data):
    columns, found = ["c1", "c5", "c9"], []

    def cost(name):
        uri = b.put(name, data)
        return round_trips(b, lambda: found.append(read(b, uri, "file", columns=columns)))

    assert cost("a.parquet") <= 6
    assert cost("b.parquet") == 2
    assert found == [table.select(columns)] * 2
    b.proxy.clear()
    read(b, b.put("c.parquet", data), "file", columns=["c2"])
    assert b.bytes_served < 1.5 * len(data) / 12 + MIB


@pytest.mark.parametrize("groups", [[0], [6], [1, 4, 8]])
def test_a_filter_that_skips_groups_does_not_fetch_them_all(b, data, groups):
    wanted = [[("id", "=", group * ROWS // GROUPS)] for group in groups]
    assert len(read(b, b.put("t.parquet", data), filters=wanted)) == len(groups)
    assert b.bytes_served < (len(groups) + 1.3) * len(data) / GROUPS


def test_the_schema_takes_one_small_request(b, table, data):
    assert pq.read_schema(b.env.open(b.put("t.parquet", data), "rb")) == table.schema
    assert len(b.requests) == 1 and b.bytes_served <= MIB // 8


@pytest.mark.parametrize("size", [0, 3, 65_536, 131_073, 3 * MIB])
def test_any_bytes_can_have_such_a_name(b, size):
    data = random.Random(0).randbytes(size)
    for _ in range(2):
        with b.env.open(b.put("t.parquet", data), "rb") as file:
            assert file.read(100) + file.read() == data
    assert b.bytes_served <= size + 200_000


def test_a_damaged_footer_only_loses_speed(table):
    env, rng = tfio_fs.Env(cached={"memory": True}), random.Random(0)
    sound = encode(table.slice(0, 6000), row_group_size=2000)
    footer = int.from_bytes(sound[-8:-4], "little")
    for attempt in range(150):
        data = bytearray(sound)
        for _ in range(3):
            data[-5 - rng.randrange(footer if attempt % 10 else 4)] = rng.randrange(256)
        env.write_bytes("memory://t.parquet", data)
        with env.open_random_access("memory://t.parquet") as file:
            for offset in (len(data) - 20_000, 4, 300_000, 100_000):
                assert file.read(offset, 20_000) == data[offset : offset + 20_000]


def test_without_pyarrow_the_bytes_are_the_same(b, data):
    script = """
        sys.modules["pyarrow"] = None
        with tfio_fs.open(args[0], "rb") as file:
            file.seek(-4, 2)
            print(file.read(), file.seek(500_000), file.read(4).hex())
    """
    out, _ = run(script, b.put("t.parquet", data), bucket=b)
    assert out == f"b'PAR1' 500000 {data[500_000:500_004].hex()}\n"


def test_the_next_immutable_files_have_their_columns_fetched_ahead(b, table):
    data = encode(table.slice(0, 80_000))
    for n in range(12):
        b.put(f"d/{n:02}.parquet", data)
    env, found = b.new_env(immutable=[b.uri]), []

    def scan():
        for uri in env.glob(f"{b.uri}/d/*"):
            found.append(read(b, uri, "file", env, columns=["c4"]))

    assert round_trips(b, scan) <= 8
    assert found == [table.slice(0, 80_000).select(["c4"])] * 12
    assert b.bytes_served < 12 * len(data) / 6
