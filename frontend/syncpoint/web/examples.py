"""Defines the benchmarks that the submit form offers in one click."""

from dataclasses import dataclass

from syncpoint.access import callers
from syncpoint.contract.benchmark import Against, BenchmarkSpec
from syncpoint.contract.spec import JobSpec


@dataclass(frozen=True)
class Example:
    title: str
    question: str
    benchmark: BenchmarkSpec

    @property
    def spec(self) -> JobSpec:
        return JobSpec(project=callers.EXAMPLES, benchmarks=[self.benchmark])


_MATRIX = 'n = {} if device.type == "cuda" else 64\na = torch.randn(n, n, device=device)'

EXAMPLES = {
    example.benchmark.name: example
    for example in (
        Example(
            "A tiny kernel",
            "How much of a small add is the GPU, and how much is launching it?",
            BenchmarkSpec(name="tiny-add", setup="x = torch.randn(1024, device=device)", stmt="x + x"),
        ),
        Example(
            "Matmul across sizes",
            "At what size does a naive timer start to lie?",
            BenchmarkSpec(
                name="matmul",
                setup="x = torch.randn(n, n, device=device)",
                stmt="x @ x",
                params={"n": [128, 512, 1024, 2048]},
            ),
        ),
        Example(
            "Two ways to write it",
            "Is the fused attention really faster, and does it give the same result?",
            BenchmarkSpec(
                name="attention",
                setup="q, k, v = torch.randn(3, 4, 8, 256, 64, device=device)",
                stmt="torch.nn.functional.scaled_dot_product_attention(q, k, v)",
                against=Against(stmt="scores = q @ k.transpose(-2, -1) / 8\nscores.softmax(-1) @ v"),
            ),
        ),
        Example(
            "Is it asynchronous at all?",
            "It takes the same time with and without synchronize. Is backward() or the GRU syncing?",
            BenchmarkSpec(
                name="gru-step",
                setup="gru = torch.nn.GRU(32, 32, batch_first=True).to(device)\n"
                "norm = torch.nn.LayerNorm(32).to(device)\n"
                "x = torch.randn(16, 8, 32, device=device)",
                stmt="states, _ = gru(x)\nloss = norm(states).square().mean()\nloss.backward()",
            ),
        ),
        Example(
            "A hidden wait",
            "Why does this indexing line take so long?",
            BenchmarkSpec(
                name="hidden-wait",
                setup=f"{_MATRIX.format(8192)}\norder = torch.randperm(64)",
                stmt="h = a @ a\nh = h.relu() @ a\nrows = h[order]\ntotal = rows.sum()",
            ),
        ),
        Example(
            "What blocks, and why?",
            "Why does log_prob block, and why do 512 iterations block when 32 do not?",
            BenchmarkSpec(
                name="what-blocks",
                setup=f"from torch.distributions import Normal\n{_MATRIX.format(2048)}\n"
                "mu, x = torch.randn(2, 512, device=device)",
                stmt="score = Normal(mu, 1).log_prob(x)\n"
                "for _ in range(iterations):\n    h = (a @ a).relu().sqrt()",
                params={"iterations": [32, 512]},
            ),
        ),
        Example(
            "Does torch.tensor block?",
            "Is torch.tensor(x, device='cuda') blocking? It depends on x.",
            BenchmarkSpec(
                name="torch-tensor",
                setup=f"{_MATRIX.format(4096)}\n"
                "x = [1.0, 2.0] if source == 'list' else torch.ones(2, device=device)",
                stmt="h = a @ a\ny = torch.tensor(x, device=device)",
                params={"source": ["list", "gpu_tensor"]},
            ),
        ),
        Example(
            "A training step",
            "Forward, backward and AdamW for one transformer layer.",
            BenchmarkSpec(
                name="encoder-step",
                setup="layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True).to(device)\n"
                "optimizer = torch.optim.AdamW(layer.parameters(), lr=1e-5)\n"
                "x = torch.randn(8, 128, 256, device=device)",
                stmt="optimizer.zero_grad()\nlayer(x).square().mean().backward()\noptimizer.step()",
            ),
        ),
    )
}
