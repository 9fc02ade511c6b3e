"""Imports and pages with a million points, and with a tenth: python -m benchmarks.trends_at_scale [WORD]

With a word, only the database that has it in its name is run. It needs no GPU. The yardstick is a fixed
loop of Python, timed after each row, since a shared machine's speed wanders.
"""

import itertools
import json
import random
import statistics
import sys
import tempfile
import time
import timeit
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg

from benchmarks.common import print_table
from tests.support import servers
from tests.support.service import Service, wait_for

# Series, and points in each. A tenth can mean fewer series or shorter ones.
SIZES = ((2_000, 500), (200, 500), (2_000, 50))
BATCH = 10_000
REQUESTS = 100
SHARE_WITH_A_STEP = 0.1


def batches(series, length):
    """Commit by commit, as a CI would have sent them. That is the worst order for the indexes."""
    draw, today = random.Random(0), datetime.now(UTC)
    steps = [draw.randrange(length) if draw.random() < SHARE_WITH_A_STEP else length for _ in range(series)]
    points = (
        {
            "benchmark": f"benchmark-{number // 8}",
            "params": {"batch": 2 ** (number % 4)},
            "device": f"GPU {number // 4 % 2}",
            "commit": f"{commit * 0x9E3779B97F4A7C15 % 2**64:016x}".ljust(40, "0"),
            "time": (today - timedelta(hours=8 * (length - commit))).isoformat(),
            "metrics": {
                "wall": (number + 1) * 1e-5 * draw.gauss(1.1 if commit >= steps[number] else 1, 0.01)
            },
        }
        for commit in range(length)
        for number in range(series)
    )
    while batch := list(itertools.islice(points, BATCH)):
        yield json.dumps({"points": batch}).encode()


def p95(service, paths):
    times = []
    for path in itertools.islice(itertools.cycle(paths), REQUESTS):
        started = time.perf_counter()
        service.http.get(path).raise_for_status()
        times.append(time.perf_counter() - started)
    return f"{statistics.quantiles(times, n=20)[-1] * 1e3:.0f} ms"


def measure(service, series, length):
    bodies = list(batches(series, length))
    started = time.perf_counter()
    added = sum(service.api("POST", "projects/big/points", content=body)["added"] for body in bodies)
    imported = time.perf_counter()
    assert added == series * length
    wait_for(
        lambda: "still to be searched" not in service.http.get("/projects/big").text, "the analysis", 900, 2
    )
    analysed = time.perf_counter()
    rows = service.items("big", "trends", export="json")
    assert [row["points"] for row in rows] == [length] * series
    ids = [row["series"] for row in random.Random(0).sample(rows, REQUESTS)]
    views = (
        "?sort=change&descending=true",
        "?period=1y&page=3",
        "?q=benchmark-1&device=GPU+1",
        "?submitter=admin",
    )
    return [
        f"{added / (imported - started):,.0f}",
        f"{analysed - imported:.0f} s",
        p95(service, ["/projects/big"]),
        p95(service, [f"/projects/big{view}" for view in views]),
        p95(service, [f"/series/{series_id}" for series_id in ids]),
        p95(service, [f"/api/v1/projects/big/history?series={series_id}" for series_id in ids]),
        f"{min(timeit.repeat('sum(range(1_000_000))', number=10, repeat=3)) * 100:.0f} ms",
    ]


def main(word=""):
    rows = []
    with servers.postgres(durable=True) as postgres:
        for kind, (series, length) in itertools.product(("SQLite", "Postgres"), SIZES):
            if word.lower() not in kind.lower():
                continue
            settings = {}
            if kind == "Postgres":
                with psycopg.connect(f"{postgres}/postgres", autocommit=True) as connection:
                    connection.execute(f"CREATE DATABASE scale_{len(rows)}")
                settings["SYNCPOINT_DATABASE_URL"] = f"{postgres}/scale_{len(rows)}"
            with (
                tempfile.TemporaryDirectory() as folder,
                Service(Path(folder), "server", **settings) as service,
            ):
                rows.append([kind, f"{series:,} × {length}", *measure(service, series, length)])
                print(*rows[-1], sep="  ", file=sys.stderr)
    headings = ["Database", "Series × points", "Imported a second", "Analysed after"]
    print_table(
        [*headings, "Project page", "Sorted or filtered", "History page", "History by REST", "Yardstick"],
        rows,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
