import torch
import torchvision
from harness import timed

from syncpoint.suite import benchmark


@benchmark
def resnet18(device):
    torch.set_grad_enabled(False)
    model, x = torchvision.models.resnet18().to(device).eval(), torch.randn(1, 3, 224, 224, device=device)
    return timed(lambda: model(x))
