"""Labels the facts of a result's environment, and says how two environments differ."""

from collections.abc import Mapping
from typing import Any

from syncpoint.contract.comparison import Build, Comparison, PackageChange
from syncpoint.contract.result import Result, recorded_packages
from syncpoint.report import script_change
from syncpoint.report.units import first_few, joined, seconds

_LABELS = {
    "gpu": "GPU",
    "gpu_uuid": "GPU id",
    "driver": "Driver",
    "cuda": "CUDA",
    "cudnn": "cuDNN",
    "torch": "torch",
    "python": "Python",
    "host": "Host",
    "cpu": "Host CPU",
    "threads": "CPU threads",
    "tf32_matmul": "TF32 in matmul",
    "tf32_cudnn": "TF32 in cuDNN",
    "cudnn_enabled": "cuDNN enabled",
    "cudnn_benchmark": "cuDNN autotuning",
    "cudnn_deterministic": "cuDNN deterministic",
    "seed": "Seed",
    "method": "Method version",
}

# The others are set by the benchmark's code, or are part of its series.
_OF_THE_MACHINE = ("gpu_uuid", "driver", "cuda", "cudnn", "torch", "python", "host", "cpu", "method")
_MOST_PACKAGES, _MOST_SOURCES = 30, 10
_INTERFERENCE = {
    "shared_gpu": "Another process had the GPU open while the {} ran.",
    "unsettled": "The time per call kept changing in the {}.",
}


def machine_facts(facts: Mapping[str, Any]) -> dict[str, str]:
    """Returns the facts whose change starts no new series, but may explain a step in one."""
    known = {name: facts[name] for name in _OF_THE_MACHINE if facts.get(name) is not None}
    return {
        name: str(value) for name, value in (_installed(facts) | known | facts.get("libraries", {})).items()
    }


def _installed(facts: Mapping[str, Any]) -> dict[str, str]:
    return {name: version for name, version in recorded_packages(facts).items() if version}


def fact_change(name: str, old: str, new: str) -> str:
    return f"{_LABELS.get(name, name)} {old} → {new}"


def _setup_rows(facts: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Returns the labelled facts that should be the same from one run to the next."""
    rows = [(label, _text(facts[name])) for name, label in _LABELS.items() if facts.get(name) is not None]
    return rows + list(facts.get("libraries", {}).items())


def environment_rows(facts: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows = _setup_rows(facts)
    if installed := _installed(facts):
        rows.append(("Packages", ", ".join(f"{name} {version}" for name, version in installed.items())))
    clocks = facts.get("clocks", {})
    if clocks.get("sm_mhz_low"):
        speeds = dict.fromkeys(f"{clocks[end]:,}" for end in ("sm_mhz_low", "sm_mhz_high"))
        rows.append(("GPU clock", f"{' to '.join(speeds)} MHz"))
    if clocks.get("memory_mhz"):
        rows.append(("Memory clock", f"{clocks['memory_mhz']:,} MHz"))
    if clocks.get("temperature_c"):
        rows.append(("GPU temperature", f"{clocks['temperature_c']} °C"))
    if facts.get("event_pair_seconds"):
        rows.append(("CUDA event overhead", seconds(facts["event_pair_seconds"])))
    return rows


def comparison_warnings(baseline: Result, candidate: Result) -> list[str]:
    """Says what, besides the code, could explain a difference between two results."""
    sides = {"baseline": baseline, "new code": candidate}
    # The fact "gpu" would repeat the device.
    facts = [
        [("Device", one.device), *_setup_rows(one.environment | {"gpu": None})] for one in sides.values()
    ]
    old, new = map(dict, facts)
    # A comparison lists those in a field of their own.
    listed = {
        name
        for name, version in baseline.packages.items()
        if candidate.packages.get(name, version) != version
    }
    changed = [label for label in old if new.get(label, old[label]) != old[label] and label not in listed]
    differences = "; ".join(f"{label} ({old[label]}, then {new[label]})" for label in changed)
    found = [f"The environments differ: {differences}."] if changed else []
    for kind, problem in _INTERFERENCE.items():
        if affected := [side for side, result in sides.items() if kind in result.kinds]:
            found.append(problem.format(joined(affected, "and the")))
    return found + script_change.unlike(baseline, candidate)


def differences(compared: Comparison) -> list[str]:
    """Says which packages differ between the sides, and what differs in their builds."""
    packages = [_package_change(change) for change in compared.packages]
    lines = [f"Packages that differ: {first_few(packages, _MOST_PACKAGES)}."] if packages else []
    return lines + (_build_sentences(compared.build) if compared.build else [])


def _package_change(change: PackageChange) -> str:
    if change.baseline and change.candidate:
        return f"{change.name} {change.baseline} → {change.candidate}"
    return (
        f"{change.name} {change.candidate or change.baseline} ({'added' if change.candidate else 'removed'})"
    )


def _build_sentences(build: Build) -> list[str]:
    """Says nothing of a build that is the same on both sides."""
    old, new = (
        f"was built with `{'; '.join(command.splitlines())}`" if command else "was not built"
        for command in (build.baseline, build.candidate)
    )
    sources = (
        [f"Built files that differ: {first_few(build.sources, _MOST_SOURCES)}."] if build.sources else []
    )
    if old != new:
        return [f"The base {old}, and the new code {new}.", *sources]
    return [f"Each side {new}.", *sources] if sources else []


def _text(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)
