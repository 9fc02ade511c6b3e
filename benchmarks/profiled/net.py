"""The model and the planted faults of train.py, in a module that it imports."""

import torch

kept = []


class Net(torch.nn.Module):
    def __init__(self, width, layers, fault):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(width, width) for _ in range(layers))
        self.fault = fault

    def forward(self, x):
        for layer in self.layers:
            x = x + torch.relu(layer(x)) / 100
        if self.fault == "item":
            x = x / x.abs().max().item()  # planted: item
        if self.fault == "float32":
            wide = x.float()
            x = x + (wide @ wide.T @ wide).to(x.dtype) / 10**6  # planted: float32
        if self.fault == "leak":
            kept.append(x.detach().clone())  # planted: leak
        return x.square().mean()
