"""Dask's worker processes, which find a scheme by its entry point."""

import os

import dask.bag
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import tfio_fs

PLUGIN = """
import tfio_fs

def make():
    return tfio_fs.S3FileSystem({endpoint!r})
"""
FRAME = pd.DataFrame({"n": range(100)})


@pytest.fixture
def client(s3, tmp_path, monkeypatch):
    """Only the workers have the `lake` scheme installed."""
    (tmp_path / "lake_plugin.py").write_text(PLUGIN.format(endpoint=s3.endpoint))
    (info := tmp_path / "lake-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lake\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tfio_fs.schemes]\nlake = lake_plugin:make\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)  # a spawned process starts with its parent's sys.path
        cluster = LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
    with cluster, Client(cluster) as made:
        yield made


def test_workers(client, s3, fs):
    s3.put("f", b"data")
    found = client.run(lambda uri: (os.getpid(), tfio_fs.read_bytes(uri)), f"lake://{s3.name}/f")
    pids, contents = zip(*found.values(), strict=True)
    assert len({*pids, os.getpid()}) == 3 and contents == (b"data", b"data")

    # A scheme that was registered by hand travels with the adapter.
    dd.from_pandas(FRAME, npartitions=4).to_parquet(f"{s3.uri}/t")
    assert "".join(s3.keys()).count(".parquet") == 4
    assert dd.read_parquet(f"{s3.name}/t", filesystem=fs).n.sum().compute() == 4950
    for i in range(3):
        s3.put(f"logs/{i}.txt", b"a\nb\n")
    assert dask.bag.read_text(f"{s3.uri}/logs/*.txt").count().compute() == 6
