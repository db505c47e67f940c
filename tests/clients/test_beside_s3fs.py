"""The same job through s3fs and through the adapter: its result, its keys and its requests."""

import dask.dataframe as dd
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
import s3fs
import zarr

import tfio_fs

FRAME = pd.DataFrame({"n": range(300), "part": [*range(30)] * 10})
FILES = {f"d/{i % 3}/f{i}.txt": b"x" * i for i in range(30)}


def to_csv(fs, top, local):
    FRAME.to_csv(f"s3://{top}/a/b/c/t.csv")


def parquet_partitions(fs, top, local):
    dd.from_pandas(FRAME, npartitions=30).to_parquet(f"s3://{top}/a/t")


def parquet_and_back(fs, top, local):
    parquet_partitions(fs, top, local)
    return dd.read_parquet(f"s3://{top}/a/t").n.sum().compute()


def hive_write(fs, top, local):
    layout = {"partitioning": ["part"], "partitioning_flavor": "hive", "format": "parquet"}
    ds.write_dataset(pa.Table.from_pandas(FRAME), f"{top}/a/t", filesystem=fs, **layout)


def sparse_zarr(fs, top, local):
    array = zarr.create_array(f"s3://{top}/z", shape=(200, 100), chunks=(10, 10), dtype="i4")
    array[:10, :10] = 1
    return zarr.open_array(f"s3://{top}/z", mode="r")[:].sum()


def zarr_of_zeros(fs, top, local):
    zarr.create_array(f"s3://{top}/z", shape=(100, 100), chunks=(10, 10), dtype="i4")[:] = 0


def get_and_put(fs, top, local):
    fs.get(f"{top}/d", str(local), recursive=True)
    fs.put(str(local), f"{top}/e", recursive=True)


def info(fs, top, local):
    found = fs.info(f"{top}/d/1/f1.txt")
    names = ("ETag", "size", "type", "StorageClass", "VersionId", "ContentType")
    return [found[name] for name in names], type(found["LastModified"])


JOBS = {
    "du": lambda fs, top, _: fs.du(f"{top}/d"),
    "ls": lambda fs, top, _: fs.ls(f"{top}/d"),
    "find": lambda fs, top, _: fs.find(f"{top}/d", withdirs=True),
    "walk": lambda fs, top, _: [(top, dirs, sorted(files)) for top, dirs, files in fs.walk(top)],
    "glob": lambda fs, top, _: [fs.glob(f"{top}/d/*/f1*"), fs.glob(f"{top}/d/**/f2*.txt")],
    "cat": lambda fs, top, _: fs.cat(f"{top}/d/1/*"),
    "missing": lambda fs, top, _: [fs.exists(f"{top}/d/no"), fs.isdir(f"{top}/d/no")],
    "copy": lambda fs, top, _: fs.copy(f"{top}/d", f"{top}/e", recursive=True),
    "rm": lambda fs, top, _: fs.rm([f"{top}/d/0/f0.txt", f"{top}/missing"]) or None,
}
for job in (to_csv, parquet_partitions, parquet_and_back, hive_write, sparse_zarr, zarr_of_zeros):
    JOBS[job.__name__] = job
JOBS |= {"get_and_put": get_and_put, "info": info}


@pytest.mark.parametrize("job", JOBS)
def test_the_same_outcome_at_no_greater_cost(s3, tmp_path, monkeypatch, job):
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": s3.proxy.url})
    outcomes, costs = [], []
    for client in ("s3fs", "tfio_fs"):
        s3.env.rmtree(s3.uri)
        for key, data in FILES.items():
            s3.put(key, data)
        if client == "s3fs":
            s3fs.S3FileSystem.clear_instance_cache()
            fsspec.register_implementation("s3", s3fs.S3FileSystem, clobber=True)
        else:
            tfio_fs.register_with_fsspec("s3", env=tfio_fs.Env())
        s3.proxy.clear()
        result = JOBS[job](fsspec.filesystem("s3"), s3.name, tmp_path / client)
        assert {"aiobotocore" in r.headers["user-agent"] for r in s3.requests} == {client == "s3fs"}
        outcomes.append((result, s3.keys()))
        costs.append(len(s3.requests))
    assert outcomes[1] == outcomes[0]
    assert costs[1] <= 1.2 * costs[0]
