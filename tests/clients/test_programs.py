"""Programs written for s3fs, run unchanged. Each checks its own results."""

import pytest


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader(s3, run, start):
    assert len(run("data_loader.py", start)) == 16
    reads = [each.headers["user-agent"] for each in s3.requests if each.method == "GET"]
    assert sum("inherited" in agent for agent in reads) == 9


@pytest.mark.parametrize(
    ("program", "key"),
    [
        ("web_dataset.py", "shard-3.tar"),
        ("distributed_checkpoint.py", "checkpoint/.metadata"),
        ("lightning_trainer.py", "checkpoints/epoch=2-step=6.ckpt"),
        ("hugging_face.py", "saved/data-00001-of-00002.arrow"),
        ("xarray_stores.py", "a.zarr/t/c/2/0"),
        ("duckdb_queries.py", "t/part=2/data_0.parquet"),
        ("universal_path.py", "a/h.bin"),
        ("dask_cluster.py", "csv/3.csv.parquet"),
    ],
)
def test_program(run, program, key):
    assert key in run(program)
