"""Two ranks save a checkpoint twice, and load it."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp


def train(rank, top):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/ranks", world_size=2, rank=rank)
    for step in (1.0, 2.0):
        state = {f"w{rank}": torch.full((2_000_000,), step + rank), "step": torch.tensor(step)}
        dcp.save(state, checkpoint_id=f"{top}/checkpoint")
    loaded = {name: torch.zeros_like(value) for name, value in state.items()}
    dcp.load(loaded, checkpoint_id=f"{top}/checkpoint")
    assert all(torch.equal(loaded[name], state[name]) for name in state)
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.multiprocessing.spawn(train, (sys.argv[1],), nprocs=2)
