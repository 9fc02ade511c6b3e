"""Reports a GPU that is idle, or a script that waits, while the host gets batches from a DataLoader."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context, located
from syncpoint.protocol.observations import InputWait
from syncpoint.protocol.trace import Line
from syncpoint.report.units import line_or_call, plural, seconds, share

# Even workers that keep up take some time to hand over a batch.
_LARGE_SHARE = 0.2
_WORKERS_RISK = "Each worker is a process with its own copy of the dataset's objects, and needs a free core."
_ITERABLE_RISK = (
    "Each worker yields the whole of an IterableDataset, unless it takes its own part by get_worker_info()."
)
# Beyond this, storage or the hand-over of batches is usually the limit.
_MOST_WORKERS = 32


def detect(context: Context) -> list[Finding]:
    if not (wait := context.observed.input_wait):
        return []
    analysis, loader = context.analysis, wait.loader
    if analysis:
        period, waited, saving = analysis.times.period, analysis.host.input, analysis.host.idle.input
        who, gain = "The GPU", about.gain(analysis, saving)
    elif "cuda" not in (context.observed.environment or {}):
        # On a CPU nothing goes on while the step waits. On a GPU, only a profile shows how much does.
        period, waited, saving = wait.loop, wait.seconds, wait.seconds
        who, gain = "The step", ""
    else:
        return []
    if saving < _LARGE_SHARE * period:
        return []
    of = " of one without periodic work" if context.observed.script else ""
    line = Line.of(*wait.line) if wait.line else None
    how = f"whose {plural(loader.workers, 'worker')} cannot keep up"
    if wait.starting > wait.seconds / 2:
        how = "mostly to start each epoch"
    elif not loader.workers:
        rows = (
            f"{loader.batch_size:,} samples one at a time" if (loader.batch_size or 0) > 1 else "each batch"
        )
        how = f"which has no workers, and so fetches {rows} in this process"
    cores = (context.observed.environment or {}).get("cpu_count")
    fix, risk = _fix(wait, min(cores, _MOST_WORKERS) if isinstance(cores, int) else _MOST_WORKERS)
    return [
        Finding(
            kind="input_bound",
            message=f"{who} waits for data. {line_or_call(line)} spends {seconds(waited)} a {context.unit} "
            f"({share(waited / period)}{of}) in a DataLoader, {how}. {gain}".rstrip(),
            **located(line),
            saving=saving,
            fix=fix,
            risk=risk,
        )
    ]


def _fix(wait: InputWait, most_workers: int) -> tuple[str, str]:
    loader = wait.loader
    if loader.workers and not loader.has_persistent_workers and wait.starting > wait.seconds / 4:
        return (
            "Pass persistent_workers=True.",
            "The workers no longer see changes to the dataset between epochs.",
        )
    if wait.starting > wait.seconds / 2:
        return (
            "Start fewer epochs: make the iterator once, and call next() on it for each batch.",
            "It has to be made again when it runs out.",
        )
    # Enough that each has a step's time, without its wait, for its share of the loading.
    loading = wait.loop * loader.workers if loader.workers else wait.seconds
    needed = max(round(loading / max(wait.loop - wait.seconds, wait.loop / 16)) + 1, loader.workers + 1)
    more = f"raise num_workers to about {min(needed, most_workers)}"
    if not loader.workers:
        more = (
            f"give it about {min(needed, most_workers)} workers, with num_workers and persistent_workers=True"
        )
    if loader.dataset == "TensorDataset" and loader.batch_size:
        batches = (
            "The data is in tensors already, so index whole batches: for rows in "
            f"torch.randperm(n).split({loader.batch_size}), take x[rows]."
        )
        fix = f"{batches} Or {more}." if loader.workers < most_workers else batches
        return fix, "Samplers and a collate function no longer apply."
    less = "less for each sample: prepare it once, or transform whole batches on the GPU."
    if loader.workers >= most_workers:
        return f"More workers will not help here, so do {less}", "What is prepared once is no longer random."
    risk = f"{_ITERABLE_RISK} {_WORKERS_RISK}" if loader.is_iterable else _WORKERS_RISK
    return f"{more[0].upper()}{more[1:]}. Or do {less}", risk
