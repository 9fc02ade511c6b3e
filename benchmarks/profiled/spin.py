"""A 20 ms step that only watches the clock, and prints for how long it was kept from that."""

import time

import torch

model = torch.nn.Linear(1, 1)
optimizer, lost = torch.optim.SGD(model.parameters()), []
try:
    for _ in range(250):
        lost.append(0)
        last = start = time.perf_counter()
        while last < start + 0.02:
            now = time.perf_counter()
            if now - last > 3e-6:
                lost[-1] += now - last
            last = now
        optimizer.step()
finally:
    # The steady run's steps, without the worst tenth, in which the host itself was busy.
    print(sum(sorted(lost[20:220])[:180]) / 180)
