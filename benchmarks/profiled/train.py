"""A plain training loop, which writes down its own clock. It knows nothing of Syncpoint."""

import argparse
import contextlib
import json
import time
from pathlib import Path

import torch
from net import Net

parser = argparse.ArgumentParser()
for name, default in {"width": 256, "layers": 4, "rows": 256, "workers": 0, "steps": 10**7}.items():
    parser.add_argument(f"--{name}", type=int, default=default)
parser.add_argument("--delay", type=float, default=0, help="Seconds to load a batch.")
parser.add_argument("--fault", choices=["item", "float32", "leak"])
parser.add_argument("--clock", type=Path, help="Where to write when each step ended, and its wait for data.")
parser.add_argument("--profiler", action="store_true", help="Run under torch.profiler, with stacks.")
options = parser.parse_args()


class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return options.steps

    def __getitem__(self, position):
        if options.delay:
            time.sleep(options.delay)
        return position


def train(ends, waits):
    device, dtype = ("cuda", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float32)
    with torch.device(device):
        model = Net(options.width, options.layers, options.fault).to(dtype)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    x = torch.randn(options.rows, options.width, device=device, dtype=dtype)
    loader = torch.utils.data.DataLoader(Batches(), num_workers=options.workers)
    asked = time.perf_counter()
    for _ in loader:  # planted: loader
        waits.append(time.perf_counter() - asked)
        optimizer.zero_grad()
        model(x).backward()
        optimizer.step()
        if options.clock and device == "cuda":
            torch.cuda.synchronize()
        ends.append(time.time())
        asked = time.perf_counter()


if __name__ == "__main__":
    ends, waits = [], []
    try:
        with torch.profiler.profile(with_stack=True) if options.profiler else contextlib.nullcontext():
            train(ends, waits)
    finally:
        if options.clock:
            options.clock.write_text(json.dumps({"ends": ends, "waits": waits}))
