"""pandas and pyarrow."""

import json
import pickle

import fsspec.parquet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import tfio_fs

pytestmark = pytest.mark.usefixtures("fs")
FRAME = pd.DataFrame({"n": range(300), "part": ["a", "b c", "d:e"] * 100})


def same_rows(frame):
    return frame.sort_values("n").to_dict("list") == FRAME.to_dict("list")


def test_read_parquet_goes_through_the_cache(s3):
    uri = s3.put("t.parquet", FRAME.to_parquet())
    assert same_rows(pickle.loads(pickle.dumps(pd.read_parquet))(path=uri))
    served = s3.bytes_served
    assert same_rows(pd.read_parquet(uri))
    assert s3.bytes_served == served > 0


def test_pandas_partitioned_dataset(s3):
    FRAME.to_parquet(f"{s3.uri}/t", partition_cols=["part"])
    assert "".join(s3.keys()).count(".parquet") == 3
    assert same_rows(pd.read_parquet(f"{s3.uri}/t"))
    assert len(pd.read_parquet(f"{s3.uri}/t", filters=[("part", "=", "d:e")])) == 100


def test_pyarrow_partitioned_dataset(s3, fs):
    options = {"filesystem": fs, "format": "parquet"}
    table, path = pa.Table.from_pandas(FRAME), f"{s3.name}/t"
    layout = {"partitioning": ["part"], "partitioning_flavor": "hive"}
    for _ in range(2):
        ds.write_dataset(table, path, existing_data_behavior="delete_matching", **layout, **options)
    assert same_rows(ds.dataset(path, partitioning="hive", **options).to_table().to_pandas())


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_csv(s3, name):
    FRAME.to_csv(f"{s3.uri}/{name}", index=False)
    assert s3.keys() == [name] and same_rows(pd.read_csv(f"{s3.uri}/{name}"))


@pytest.mark.filterwarnings("ignore::tfio_fs.errors.DiscardedWriteWarning")
def test_a_failed_write_leaves_the_old_file(s3, fs):
    uri = s3.put("t", b"old")
    with pytest.raises(UnicodeEncodeError):
        pd.DataFrame({"text": ["a", "é"]}).to_csv(uri, encoding="ascii")
    table = pa.Table.from_pandas(FRAME)
    with pytest.raises(KeyError), pq.ParquetWriter(uri[5:], table.schema, fs) as writer:
        writer.write_table(table)
        raise KeyError
    assert s3.get("t") == b"old"


def test_open_parquet_file_fetches_only_its_columns(s3, fs):
    frame = pd.DataFrame(np.random.default_rng(0).random((200_000, 16))).add_prefix("c")
    data = frame.to_parquet(use_dictionary=False)
    with fsspec.parquet.open_parquet_file(s3.put("t", data), fs=fs, columns=["c3"]) as file:
        assert pq.read_table(file, columns=["c3"]).to_pandas().equals(frame[["c3"]])
    assert s3.bytes_served < len(data) / 4


def test_storage_options_and_pandas_s_anonymous_second_try(minio_bucket, monkeypatch):
    uri = minio_bucket.put("t.csv", FRAME.to_csv(index=False).encode())
    tfio_fs.register_with_fsspec("s3", env=tfio_fs.Env())
    options = {"endpoint_url": minio_bucket.endpoint}
    FRAME.to_parquet(f"{uri}.parquet", storage_options=options)
    assert same_rows(pd.read_parquet(f"{uri}.parquet", storage_options=options))
    with pytest.raises(PermissionError):
        pd.read_csv(uri, storage_options=options | {"key": "testuser", "secret": "wrong"})
    everyone = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    public = {"Statement": [everyone | {"Resource": f"arn:aws:s3:::{minio_bucket.name}/*"}]}
    policy = json.dumps(public | {"Version": "2012-10-17"})
    minio_bucket.admin.put_bucket_policy(Bucket=minio_bucket.name, Policy=policy)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    tfio_fs.register_with_fsspec("s3", env=tfio_fs.Env())
    assert same_rows(pd.read_csv(uri, storage_options=options))
