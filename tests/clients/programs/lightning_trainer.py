"""Logs and checkpoints go to the bucket, and training resumes from there."""

import sys

import fsspec
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        self.log("loss", loss := self.layer(batch).square().mean())
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(top, epochs, resume=None):
    trainer = lightning.Trainer(
        default_root_dir=top,
        max_epochs=epochs,
        logger=CSVLogger(top, flush_logs_every_n_steps=1),
        log_every_n_steps=1,
        callbacks=[ModelCheckpoint(f"{top}/checkpoints", save_last=True)],
        enable_progress_bar=False,
    )
    trainer.fit(
        model := Model(), torch.utils.data.DataLoader(torch.ones(8, 4), 4), ckpt_path=resume
    )
    return model


top = sys.argv[1]
fit(top, 2)
trained = fit(top, 3, f"{top}/checkpoints/last.ckpt")
loaded = Model.load_from_checkpoint(f"{top}/checkpoints/last.ckpt")
assert torch.equal(loaded.layer.weight, trained.layer.weight)
for version, steps in [(0, 4), (1, 2)]:
    with fsspec.open(f"{top}/lightning_logs/version_{version}/metrics.csv", "r") as file:
        assert len(file.readlines()) == 1 + steps
