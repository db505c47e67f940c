"""Workers open plain URLs, read through an inherited filesystem, and write."""

import os
import sys

import fsspec
from torch.utils.data import DataLoader, Dataset


class Files(Dataset):
    def __init__(self, fs, top):
        self.fs, self.top = fs, top

    def __len__(self):
        return 8

    def __getitem__(self, index):
        with fsspec.open(f"{self.top}/in/{index}") as file:
            data = file.read()
        assert self.fs.cat(f"{self.top}/in/{index}") == data
        with fsspec.open(f"{self.top}/out/{index}", "wb") as file:
            file.write(data)
        return data[0], os.getpid()


if __name__ == "__main__":
    top, start = sys.argv[1:]
    fs = fsspec.filesystem("s3", config_kwargs={"user_agent_extra": "inherited"})
    fs.pipe({f"{top}/in/{i}": bytes([i]) * 1000 for i in range(8)})
    assert fs.cat(f"{top}/in/0") == bytes(1000)
    loader = DataLoader(Files(fs, top), None, num_workers=2, multiprocessing_context=start)
    values, pids = zip(*loader, strict=True)
    assert values == tuple(range(8)) and len({*pids, os.getpid()}) == 3
