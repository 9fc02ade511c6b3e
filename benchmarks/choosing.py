"""The time to rank three kernels over 8 shapes: python -m benchmarks.choosing

It uses a GPU if there is one, and exits with 1 if a job takes more than 60 s.
"""

import json
import sys
import time
from pathlib import Path

from benchmarks.common import idle_service, print_hardware, print_table, succeeded

MOST_SECONDS = 60
[SOFTMAX] = json.loads((Path(__file__).parents[1] / "examples/ranking.json").read_text())["benchmarks"]
# Equal kernels are never told apart by their first measurement, so every shape needs interleaved runs.
EQUAL = SOFTMAX | {"against": [{"stmt": "torch.softmax(x, 1)"}, {"stmt": "x.softmax(1)"}]}
JOBS = {"Three ways to write softmax": SOFTMAX, "The same kernel three times": EQUAL}


def main():
    rows, longest = [], 0
    with idle_service() as service:
        # A worker's first diagnosis measures the card's peaks, which no later job waits for.
        service.result(setup="x = torch.ones(8, device=device)", stmt="x + x")
        for title, benchmark in JOBS.items():
            started = time.monotonic()
            results = succeeded(service.run(benchmark))
            longest = max(longest, seconds := time.monotonic() - started)
            rankings = [result["ranking"] for result in results]
            counts = (
                sum(one["processes"] for one in rankings if one["method"] == "turns"),
                sum(all(place["rank"] == 1 for place in one["places"]) for one in rankings),
                sum(
                    bool(place["outputs"] and place["outputs"]["agree"])
                    for one in rankings
                    for place in one["places"]
                ),
            )
            rows.append([title, f"{seconds:.1f} s", *map(str, counts)])
    print_hardware(results[0])
    print_table(
        ["Job", "Submit to result", "Interleaved rounds", "Shapes with all tied", "Outputs that agree"], rows
    )
    return longest <= MOST_SECONDS


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
