"""What measuring processes reported on a real GPU, kept so that the analysis is tested without one."""

import dataclasses
import json
import lzma
from functools import cache
from pathlib import Path

from syncpoint.contract.spec import JobSpec
from syncpoint.diagnose.conditions import GpuReading
from syncpoint.diagnose.result import build_result
from syncpoint.jobs import attempts, submission
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.protocol import codec
from syncpoint.protocol.device import Device
from syncpoint.protocol.observations import Outcome, ProfilerFailure
from syncpoint.protocol.peaks import Peaks
from syncpoint.store.database import Database

FILES = [
    Path(__file__).parents[1] / f"fixtures/{name}recordings.json.xz" for name in ("", "cause_", "script_")
]
TRAINING, DETECTION = "ResNet-18 step in float16, batch 32", "Faster R-CNN, batch 1"
_KEPT_SAMPLES = 30
_KEPT_RUNS = 3
_MANY_LAUNCHES = 200
# A rare stall is watched for in more calls than this, and the rarest of the cases is one in 50.
_MOST_USUAL_RUNS, _KEPT_RARE_RUNS = 20, 50


def describe(case, device, outcome, readings, max_sm_mhz, peaks):
    """Takes the arguments of `build_result`."""
    return {
        "benchmark": case.benchmark.model_dump(exclude_defaults=True),
        "device": dataclasses.asdict(device) | {"uuid": "GPU-recorded"},
        "outcome": json.loads(codec.dumps(outcome)),
        "readings": [dataclasses.asdict(reading) for reading in readings],
        "max_sm_mhz": max_sm_mhz,
        "peaks": peaks and dataclasses.asdict(peaks),
    }


def save(recordings, path):
    """Keeps only the first few samples and calls of each, so that the file is small."""
    by_name = {}
    for recording in recordings:
        observed = recording["outcome"]["observations"]
        if "isolated" in observed.get("profile", {}):
            _shorten(observed)
        by_name[recording["benchmark"]["name"]] = json.dumps(recording, separators=(",", ":"))
    Path(path).write_bytes(lzma.compress(json.dumps(by_name).encode()))


def _shorten(observed):
    profile = observed["profile"]
    isolated = 1 if observed["trace"]["calls"][0]["launches"] > _MANY_LAUNCHES else _KEPT_RUNS
    if len(profile["isolated"]) > _MOST_USUAL_RUNS:
        isolated = _KEPT_RARE_RUNS
    for name, kept in (("isolated", isolated), ("looped", isolated + 1), ("detailed", max(isolated, 2))):
        del profile[name][kept:]
    for part in observed.values():
        for name in ("samples", "calls", "reference") if isinstance(part, dict) else ():
            if isinstance(part.get(name), list):
                del part[name][_KEPT_SAMPLES:]


@cache
def _recorded():
    return {
        name: one for file in FILES for name, one in json.loads(lzma.decompress(file.read_bytes())).items()
    }


def names():
    return list(_recorded())


def as_repository(name):
    """As if its statements and its set-up had been a repository's files."""
    return json.loads(
        _recorded()[name].replace("<stmt>", "benchmarks/bench_a.py").replace("<setup>", "src/model.py")
    )


def load(name):
    """Returns a recording as plain JSON, which a test may edit before it calls `build`."""
    return json.loads(_recorded()[name])


def profiler_failure(error):
    return json.loads(codec.dumps(ProfilerFailure(error)))


def _spec(*recordings):
    return JobSpec(project="recorded", benchmarks=[recording["benchmark"] for recording in recordings])


def build(recording, **outcome):
    """The result and the timeline, as a worker makes them."""
    return build_result(
        _spec(recording).cases()[0],
        Device(**recording["device"]),
        dataclasses.replace(codec.loads(Outcome, json.dumps(recording["outcome"])), **outcome),
        [GpuReading(**reading) for reading in recording["readings"]],
        recording["max_sm_mhz"],
        Peaks(**recording["peaks"]) if recording.get("peaks") else None,
    )


@cache
def result(name):
    return build(load(name))[0]


def repeated(timeline, operations):
    """A call's timeline over and over, until it has that many operations on the GPU."""
    longer = timeline.model_copy(deep=True)
    for repeat in range(1, -(-operations // len(timeline.work))):
        shift, calls = repeat * timeline.end, len(longer.calls)
        for name in ("lines", "modules", "calls", "work", "waits"):
            moved = [
                one._replace(start=one.start + shift, end=one.end + shift) for one in getattr(timeline, name)
            ]
            getattr(longer, name).extend(
                one._replace(call=one.call + calls) if name == "work" else one for one in moved
            )
        longer.idle += [(start + shift, end + shift) for start, end in timeline.idle]
        longer.returned = timeline.returned + shift
    return longer


def store(database_url, *recordings, operations=0):
    """As one finished job, in the database of a server that has no worker. Returns its id."""
    database, spec = Database(database_url), _spec(*recordings)
    job_id = submission.submit(database, spec)
    claim = attempts.claim(database, job_id, WorkerInfo("worker", recordings[0]["device"]["name"]))
    for position, recording in enumerate(recordings):
        built, timeline = build(recording)
        timeline = timeline and repeated(timeline, operations)
        attempts.add_result(
            database, claim, position, spec.cases()[position], built, timeline and {"timeline": timeline}
        )
    attempts.finish(database, claim, "succeeded", None, "")
    return job_id
