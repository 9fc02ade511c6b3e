"""Prints the cases in which torch.cuda.set_sync_debug_mode raises a Python warning. Run by `diagnosis`."""

import json
import warnings

import torch

from tests.support.cases import BY_NAME


def warns(case):
    scope = {"torch": torch, "device": torch.device("cuda")}
    exec(case["setup"], scope)
    exec(case["stmt"], scope)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        # Often enough for a stall that only some calls have.
        for _ in range(10):
            exec(case["stmt"], scope)
        torch.cuda.set_sync_debug_mode("default")
    return any("called a synchronizing" in str(warning.message) for warning in caught)


if __name__ == "__main__":
    # One with an `env` would need a process of its own.
    tried = [case for case in BY_NAME.values() if case["stall_lines"] and not case.get("env")]
    print(json.dumps({case["name"]: warns(case) for case in tried}))
