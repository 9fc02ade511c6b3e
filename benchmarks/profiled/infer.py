"""An inference loop with no optimizer and no DataLoader."""

import torch
from net import Net

device = "cuda" if torch.cuda.is_available() else "cpu"
model = Net(256, 4, fault=None).to(device).eval()
with torch.inference_mode():
    while True:
        score = model(torch.randn(64, 256).to(device))  # planted: step
