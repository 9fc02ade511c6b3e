"""The benchmarks that the form offers in one click."""

from dataclasses import dataclass

from syncpoint.contract.spec import BenchmarkSpec, JobSpec


@dataclass(frozen=True)
class Example:
    title: str
    question: str
    benchmark: BenchmarkSpec

    @property
    def spec(self) -> JobSpec:
        return JobSpec(project="examples", benchmarks=[self.benchmark])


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
            "Reading a value back",
            "What does .item() do to the host's clock?",
            BenchmarkSpec(
                name="item",
                setup="x = torch.randn(1024, 1024, device=device)",
                stmt="total = (x @ x).sum()\nif read_back:\n    total.item()",
                params={"read_back": [False, True]},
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
