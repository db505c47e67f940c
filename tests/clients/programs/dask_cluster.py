"""Worker processes that are given nothing but URLs."""

import sys

import dask.bag
import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster


def count_rows(url):
    pd.read_csv(url).to_parquet(f"{url}.parquet")
    return len(pd.read_parquet(f"{url}.parquet"))


if __name__ == "__main__":
    top, where = sys.argv[1], {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        Client(cluster) as client,
    ):
        table = dd.from_pandas(pd.DataFrame({"n": range(100)}), npartitions=4)
        table.to_parquet(f"{top}/t")
        table.to_csv(f"{top}/csv/*.csv", index=False, storage_options={"anon": False})
        assert dd.read_parquet(f"{top}/t").n.sum().compute() == 4950
        assert dd.read_csv(f"{top}/csv/*.csv").n.sum().compute() == 4950
        assert (
            dask.bag.read_text(f"{top}/csv/*.csv".replace("s3:", "s3a:")).count().compute() == 104
        )
        urls = [f"{top}/csv/{i}.csv" for i in range(4)]
        assert client.gather(client.map(count_rows, urls)) == [25] * 4
