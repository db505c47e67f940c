"""webdataset has its own table of schemes, which has no s3 until fsspec is put in it."""

import sys

import fsspec
import webdataset
from torch.utils.data import DataLoader

webdataset.gopen_schemes["s3"] = lambda url, mode, *_, **__: fsspec.open(url, mode).open()

if __name__ == "__main__":
    top = sys.argv[1]
    for shard in range(4):
        with webdataset.TarWriter(f"{top}/shard-{shard}.tar") as writer:
            for i in range(shard * 10, shard * 10 + 10):
                writer.write({"__key__": f"{i:03}", "cls": i, "bin": bytes([i]) * 50_000})
    samples = webdataset.WebDataset(f"{top}/shard-{{0..3}}.tar", shardshuffle=False)
    found = list(DataLoader(samples, None, num_workers=2, multiprocessing_context="spawn"))
    expected = {(b"%d" % i, bytes([i]) * 50_000) for i in range(40)}
    assert len(found) == 40 and {(each["cls"], each["bin"]) for each in found} == expected
