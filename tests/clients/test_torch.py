"""PyTorch's data loader and checkpoints."""

import pytest
import torch
from torch.utils.data import DataLoader, Dataset

ROW = 32 * 1024


class Rows(Dataset):
    def __init__(self, file):
        self.file = file

    def __len__(self):
        return self.file.size // ROW

    def __getitem__(self, index):
        return torch.tensor(sorted(set(self.file.read(index * ROW, ROW))))


def test_forked_workers_share_a_handle(s3):
    uri = s3.put("shard", b"".join(bytes([i]) * ROW for i in range(256)))
    with s3.env.open_random_access(uri) as file:
        rows = Rows(file)
        assert rows[0].tolist() == [0]
        loader = DataLoader(rows, 16, num_workers=2, multiprocessing_context="fork", timeout=120)
        for _ in range(2):
            assert torch.cat(list(loader)).flatten().tolist() == list(range(256))
        assert rows[200].tolist() == [200]


@pytest.mark.parametrize("through_fsspec", [False, True])
def test_save_and_load(s3, fs, through_fsspec):
    opener, weights = fs.open if through_fsspec else s3.env.open, torch.rand(3_000_000)
    with opener(f"{s3.uri}/model.pt", "wb") as file:
        torch.save({"weights": weights}, file)
    with opener(f"{s3.uri}/model.pt", "rb") as file:
        assert torch.equal(torch.load(file)["weights"], weights)
