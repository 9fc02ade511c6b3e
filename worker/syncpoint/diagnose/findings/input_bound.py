"""Reports a GPU that is idle while the host gets batches from a DataLoader."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context, located
from syncpoint.protocol.observations import InputWait
from syncpoint.report.units import line_or_call, plural, seconds, share

# Even workers that keep up take some time to hand over a batch.
_LARGE_SHARE = 0.2
_WORKERS_RISK = "Each worker is a process with its own copy of the dataset's objects, and needs a free core."


def detect(context: Context) -> list[Finding]:
    if not ((analysis := context.analysis) and (wait := context.observed.input_wait)):
        return []
    host, period, loader = analysis.host, analysis.times.period, wait.loader
    if host.idle.input < _LARGE_SHARE * period:
        return []
    how = f"whose {plural(loader.workers, 'worker')} cannot keep up"
    if wait.starting > wait.seconds / 2:
        how = "mostly to start each epoch"
    elif not loader.workers:
        rows = f"{loader.batch_size:,} samples one at a time" if loader.batch_size else "each batch"
        how = f"which has no workers, and so fetches {rows} in this process"
    fix, risk = _fix(wait)
    return [
        Finding(
            kind="input_bound",
            message=f"The GPU waits for data. {line_or_call(host.input_line)} spends {seconds(host.input)} a "
            f"call ({share(host.input / period)}) in a DataLoader, {how}. "
            f"{about.gain(analysis, host.idle.input)}",
            **located(host.input_line),
            saving=host.idle.input,
            fix=fix,
            risk=risk,
        )
    ]


def _fix(wait: InputWait) -> tuple[str, str]:
    loader = wait.loader
    if loader.workers and not loader.has_persistent_workers and wait.starting > wait.seconds / 4:
        return (
            "Pass persistent_workers=True.",
            "The workers no longer see changes to the dataset between epochs.",
        )
    # Enough that each has a step's time, without its wait, for its share of the loading.
    loading = wait.loop * loader.workers if loader.workers else wait.seconds
    needed = max(round(loading / max(wait.loop - wait.seconds, wait.loop / 16)) + 1, loader.workers + 1)
    more = f"Raise num_workers to about {needed}"
    if not loader.workers:
        more = f"Give it about {needed} workers, with num_workers and persistent_workers=True"
    if loader.dataset == "TensorDataset" and loader.batch_size:
        return (
            "The data is in tensors already, so index whole batches: for rows in "
            f"torch.randperm(n).split({loader.batch_size}), take x[rows]. Or {more[0].lower()}{more[1:]}.",
            "Samplers and a collate function no longer apply.",
        )
    return (
        f"{more}. Or do less for each sample: prepare it once, or transform whole batches on the GPU.",
        _WORKERS_RISK,
    )
