import torch
from harness import timed
from torch import nn

from syncpoint.suite import benchmark

# 51 is 2% more work.
WORK = 50


def _mlp(device, layers):
    torch.set_grad_enabled(False)
    model = nn.Sequential(*(part for _ in range(layers) for part in (nn.Linear(256, 256), nn.GELU()))).to(
        device
    )
    x = torch.randn(32, 256, device=device)
    return timed(lambda: model(x))


@benchmark
def small_mlp(device):
    return _mlp(device, 10)


@benchmark
def deep_mlp(device):
    return _mlp(device, WORK)


@benchmark
def matmuls(device):
    x = torch.randn(4096, 2048, device=device, dtype=torch.bfloat16)
    weight = torch.randn(2048, 2048, device=device, dtype=torch.bfloat16) / 2048**0.5

    def step():
        for _ in range(WORK):
            y = x @ weight
        return y

    return timed(step)


@benchmark
def layer_norm(device):
    x = torch.randn(WORK * 2000, 1024, device=device)
    return timed(lambda: nn.functional.layer_norm(x, (1024,)))


@benchmark
def training(device):
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).to(device)
    x = torch.randn(8, 64, 256, device=device)

    def step():
        model.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        return loss

    return timed(step)
