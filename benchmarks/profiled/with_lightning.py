"""A Lightning run with a validation after each epoch."""

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10))

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("loss", self.training_step(batch))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def loader(rows):
    return DataLoader(TensorDataset(torch.randn(rows, 64), torch.randint(0, 10, (rows,))), batch_size=32)


lightning.Trainer(max_epochs=10).fit(Classifier(), loader(3200), loader(1600))  # planted: step
