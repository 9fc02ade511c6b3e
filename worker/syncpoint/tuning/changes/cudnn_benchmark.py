"""Has cuDNN time its kernels for each convolution, and keep the fastest."""

from syncpoint.tuning.changes import Change, Facts

_LINE = "torch.backends.cudnn.benchmark = True"
_RISK = "cudnn.benchmark searches again for each new input shape, and may choose other kernels in each run."


def offer(facts: Facts) -> list[Change]:
    if not (facts.on_gpu and facts.survey.convolutions) or facts.survey.cudnn_benchmark:
        return []
    return [Change("cudnn_benchmark", lambda program: program.set(_LINE), "gpu", "costly", risk=_RISK)]
