"""The code that the benchmarks time, as set-up and statement."""


def _add(elements):
    return f"x = torch.randn({elements}, device=device)", "x + x"


def _matmul(side):
    return f"x = torch.randn({side}, {side}, device=device, dtype=torch.bfloat16)", "x @ x"


def _resnet(name, batch):
    setup = (
        "import torchvision\ntorch.set_grad_enabled(False)\n"
        f"model = torchvision.models.{name}().to(device).eval()\n"
        f"x = torch.randn({batch}, 3, 224, 224, device=device)"
    )
    return setup, "model(x)"


KERNELS = {
    "add, 1k floats": _add(1 << 10),
    "add, 1M floats": _add(1 << 20),
    "bf16 matmul, 512": _matmul(512),
    "sum of rows, 4096 × 1024": ("x = torch.randn(4096, 1024, device=device)", "x.sum(1)"),
    "LayerNorm, 4096 × 1024": (
        "x = torch.randn(4096, 1024, device=device)",
        "torch.nn.functional.layer_norm(x, (1024,))",
    ),
    "bf16 matmul, 2048": _matmul(2048),
    "add, 16M floats": _add(1 << 24),
    "bf16 softmax, 4096 × 4096": (
        "x = torch.randn(4096, 4096, device=device, dtype=torch.bfloat16)",
        "x.softmax(-1)",
    ),
    "bf16 attention, 8 × 16 × 1024 × 64": (
        "q = torch.randn(8, 16, 1024, 64, device=device, dtype=torch.bfloat16)",
        "torch.nn.functional.scaled_dot_product_attention(q, q, q)",
    ),
    "bf16 matmul, 4096": _matmul(4096),
    "bf16 matmul, 8192": _matmul(8192),
    "sine, 512M floats": ("x = torch.randn(1 << 29, device=device)", "x.sin()"),
    "add, 1G floats": _add(1 << 30),
}

MLP = (
    "torch.set_grad_enabled(False)\n"
    "layers = [layer for _ in range(10) for layer in (torch.nn.Linear(256, 256), torch.nn.GELU())]\n"
    "model = torch.nn.Sequential(*layers).to(device)\n"
    "x = torch.randn(32, 256, device=device)",
    "model(x)",
)

MODELS = {
    "MLP, 10 × (Linear 256, GELU)": MLP,
    "ResNet-18, batch 1": _resnet("resnet18", 1),
    "ResNet-50, batch 64": _resnet("resnet50", 64),
}

WORKLOADS = KERNELS | MODELS

GPT2 = {
    "GPT-2 training step, 8 × 512": {
        "model": "transformers:gpt2",
        "mode": "train",
        "params": {"batch": 8, "size": 512},
    },
    "GPT-2 generate, 8 tokens": {
        "model": "transformers:gpt2",
        "mode": "generate",
        "params": {"size": 32, "tokens": 8},
    },
}
