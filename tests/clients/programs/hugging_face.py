"""Loading, saving and streaming with worker processes, and noticing changed files."""

import sys

import datasets
import fsspec


def load(top, **how):
    return datasets.load_dataset("csv", data_files=f"{top}/raw/*.csv", split="train", **how)


if __name__ == "__main__":
    top, fs = sys.argv[1], fsspec.filesystem("s3")
    fingerprints = set()
    for first in (1, 5):  # the same names and sizes, and perhaps the same second
        fs.pipe({f"{top}/raw/{i}.csv": b"n\n%d\n" % (first + i) for i in range(4)})
        builder = datasets.load_dataset_builder("csv", data_files=f"{top}/raw/*.csv")
        fingerprints.add(builder.cache_dir)
    assert len(fingerprints) == 2
    table = load(top, num_proc=2)
    assert list(table["n"]) == [5, 6, 7, 8]
    assert [row["n"] for row in load(top, streaming=True)] == [5, 6, 7, 8]
    table.save_to_disk(f"{top}/saved", num_proc=2)
    assert list(datasets.load_from_disk(f"{top}/saved")["n"]) == [5, 6, 7, 8]
    table.to_parquet(f"{top}/table.parquet")
    assert list(datasets.Dataset.from_parquet(f"{top}/table.parquet")["n"]) == [5, 6, 7, 8]
