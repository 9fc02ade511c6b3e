"""A small training script with a slow DataLoader. Try: syncpoint profile examples/train.py"""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        # Stands in for decoding a photo and resizing it.
        photo = torch.rand(1, 3, 192, 192)
        return nn.functional.adaptive_avg_pool2d(photo, 32)[0], index % 10


def evaluate(model, device):
    with torch.no_grad():
        batches = DataLoader(Images(256), batch_size=64)
        return sum((model(x.to(device)).argmax(1).cpu() == y).sum() for x, y in batches) / 256


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    loader = DataLoader(Images(100_000), batch_size=16, num_workers=parser.parse_args().workers)
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 30 * 30, 10)).to(
        device
    )
    optimizer = torch.optim.AdamW(model.parameters())
    for step, (x, y) in enumerate(loader, 1):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x.to(device)), y.to(device))
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.2f}, accuracy {evaluate(model, device):.0%}")


if __name__ == "__main__":
    main()
