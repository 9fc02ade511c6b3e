"""Measures the server's memory under large and junk requests, with its heap capped at 1 GB.

python -m benchmarks.request_cost [csv] [again] [kill] [export] [junk] [jobs] [--rows N] [--database postgres]
"""

import argparse
import contextlib
import json
import random
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil
from sqlalchemy import text

from benchmarks.common import print_table, server_on
from syncpoint.store.database import Database
from tests.support.service import Service, wait_for

CAP_BYTES = 10**9
METRICS = 20
JOB = {"project": "other", "benchmarks": [{"name": "b", "stmt": "pass"}]}


@contextlib.contextmanager
def capped_server(database):
    with server_on(database) as server:
        psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        server.http.timeout = 1_800
        yield server


def peak_mb(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 10**6


def csv_file(rows, metrics=METRICS):
    draw = random.Random(0)
    lines = ["benchmark,commit,date," + ",".join(f"m{number}" for number in range(metrics))]
    for row in range(rows):
        day = time.strftime("%Y-%m-%d", time.gmtime(1.7e9 + row // 100 * 40_000))
        cells = (f"{draw.uniform(1, 9.9):.2f}" for _ in range(metrics))
        lines.append(f"b{row % 100},c{row // 100},{day},{','.join(cells)}")
    return "\n".join(lines).encode()


@contextlib.contextmanager
def other_writers(server):
    """Submits a job and sends a point, five times a second. Yields the list of their times."""
    seconds, stopped = [], threading.Event()

    def write():
        while not stopped.wait(0.2):
            point = {"benchmark": "other", "commit": f"c{len(seconds)}", "metrics": {"wall": 1}}
            for path, body in (("jobs", JOB), ("projects/large/points", {"points": [point]})):
                started = time.monotonic()
                server.http.post(f"/api/v1/{path}", json=body).raise_for_status()
                seconds.append(time.monotonic() - started)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            yield seconds
        finally:
            stopped.set()
            writing.result()


def large_import(database, rows, again):
    file, table = csv_file(rows), []

    def measure(label, method, path, **options):
        with other_writers(server) as waits:
            started = time.monotonic()
            answer = server.api(method, f"projects/large/{path}", **options)
            took = time.monotonic() - started
        cells = f"{answer['added']:,}", f"{took:.0f} s", f"{max(waits, default=0):.2f} s"
        table.append([label, *cells, f"{peak_mb(server):.0f} MB"])
        return answer

    with capped_server(database) as server:
        stored = measure(f"Import {len(file) / 10**6:.0f} MB", "POST", "imports?unit=s", content=file)
        if again:
            measure("The same again", "POST", "imports?unit=s", content=file)
            stored = measure("Replace it", "POST", "imports?unit=ms&replace=true", content=file)
        measure("Undo it", "DELETE", f"imports/{stored['id']}")
    print_table(["Request", "Figures", "Time", "Longest other write", "Peak so far"], table)


def killed_import(database, rows):
    file = csv_file(rows)
    with capped_server(database) as server, ThreadPoolExecutor(1) as pool:
        sending = pool.submit(server.http.post, "/api/v1/projects/large/imports?unit=ms", content=file)
        engine = Database(server.database_url).engine

        def written():
            with engine.connect() as connection:
                return connection.scalar(text("SELECT count(*) FROM runs"))

        wait_for(lambda: written() > rows * METRICS / 2, "half of the runs", 600, pause=0.2)
        server.stop(signal.SIGKILL)
        assert isinstance(sending.exception(), httpx2.TransportError)
        left = written()
        with Service(server.folder, "server", SYNCPOINT_TOKEN=server.token, **server.urls) as restarted:
            shown = [len(restarted.items("large", kind)) for kind in ("history", "trends", "imports")]
            wait_for(lambda: not written(), "the runs to be removed", 600, pause=1)
    print(f"Killed after {left:,} runs, since removed. Points, trends and imports listed: {shown}.\n")


def own_export(database, rows):
    with server_on(database) as server:
        server.http.timeout = 1_800
        server.api("POST", "projects/large/imports?unit=s", content=csv_file(rows, metrics=1))
        file = server.http.get("/api/v1/projects/large/history?export=json").raise_for_status().content
    with capped_server(database) as server:
        started = time.monotonic()
        added = server.api("POST", "projects/large/imports", content=file)["added"]
        took, size = time.monotonic() - started, len(file) / 10**6
        print(f"A {size:.0f} MB export of {added:,} points took {took:.0f} s and {peak_mb(server):.0f} MB.\n")


def junk_bodies(size):
    def filled(item, start="[", end="]", size=size):
        return (start + ",".join([item] * (size // (len(item.encode()) + 1))) + end).encode()

    yield "empty arrays", filled("[]")
    yield "empty objects", filled("{}")
    yield "numbers", filled("0.5")
    yield "short strings", filled('"ab"')
    yield "deep nesting", b"[" * (size // 2) + b"]" * (size // 2)
    yield "one string", b'["' + b"a" * size + b'"]'
    yield "one wide string", '["😀'.encode() + b"a" * size + b'"]'
    yield "an escaped wide string", b'["\\ud83d\\ude00' + b"a" * size + b'"]'
    yield "one key", b'{"' + b"a" * size + b'":1}'
    yield "junk that starts as an export", filled("[]", '{"items":[{"series":1},', "]}", min(size, 9_900_000))
    yield "commas", b"name,time\n" + b"," * size
    yield "empty lines", b"name,time\n" + b"\n" * size
    # These stay just within the limits on reading, and so reach the parser and the validators.
    yield "long keys", ("{" + ",".join(f'"{n:0150}":0' for n in range(size // 155)) + "}").encode()
    yield "one key, repeated", filled('"a":0.5', "{", "}", min(size, 16_000_000))
    for count in (350_000, 680_000, 1_000_000):
        yield f"{count:,} keys", ("{" + ",".join(f'"{n:x}":0' for n in range(count)) + "}").encode()
        for start, end in (('{"points":[', "]}"), ('{"job":{"results":[', "]}}"), ('{"benchmarks":[', "]}")):
            yield f"{count:,} objects in {start}", filled("{}", start, end, 3 * count)
        yield f"{count:,} wrong ids", filled("[]", '{"ids":[', "]}", 3 * count)


def junk(database):
    with capped_server(database) as server:
        server.add_points("junk", [{"benchmark": "b", "commit": "c", "metrics": {"wall": 1}}])
        document = server.http.get("/openapi.json").json()
        routes = [
            (
                method.upper(),
                re.sub(r"{\w+}", "1", path.replace("{project}", "junk").replace("{data_id}", "0" * 64)),
            )
            for path, operations in document["paths"].items()
            for method, operation in operations.items()
            if "requestBody" in operation
        ]
        large = [route for route in routes if route[1].endswith(("junk/imports", "junk/jobs", "/sources"))]
        table = []

        def send(name, label, method, path, **options):
            before, started = peak_mb(server), time.monotonic()
            status = server.http.request(method, path, **options).status_code
            assert 400 <= status < 500, (name, label, status)
            table.append((time.monotonic() - started, peak_mb(server), before, name, label, status))

        for size in (48_000_000, 9_900_000):
            for name, body in junk_bodies(size):
                if size > 10**7 and len(body) < 10**7:
                    continue
                # The others refuse more than 10 MB by its length alone, and read less with one function.
                common = [route for route in routes if route[1].endswith(("/points", "v1/jobs", "/missing"))]
                is_first = name == "empty arrays" and size < 10**7
                for method, path in routes if is_first else large if size > 10**7 else large + common:
                    send(name, f"{method} {path}", method, path, content=body)
                form = {"data": {"project": "junk"}, "files": {"file": ("junk.json", body)}}
                send(name, "the import page", "POST", "/import", **form)
    print(f"{len(table)} requests to {len(routes) + 1} routes. The slowest, and each new peak:\n")
    shown = [max(table), *(row for row in table if row[1] > row[2] + 10)]
    print_table(
        ["Junk", "Route", "Status", "Time", "Peak so far"],
        [
            [name, label, str(status), f"{took:.1f} s", f"{peak:.0f} MB"]
            for took, peak, _, name, label, status in shown
        ],
    )


def multiplying_jobs(database):
    grid, big = {"n": list(range(1_000))}, "x" * 10**6
    snippet = {"name": "b", "stmt": "pass"}
    jobs = {
        "A 1 MB value": {"benchmarks": [snippet | {"params": grid | {"v": big}}]},
        "A 3 MB value": {"benchmarks": [snippet | {"params": grid | {"v": 3 * big}}]},
        "A baseline's value": {
            "benchmarks": [snippet | {"params": grid | {"v": 1}, "against": {"params": {"v": big}}}]
        },
        "1 MB of variables": {
            "benchmarks": [snippet | {"params": grid, "env": {f"V{n}": big[:9_000] for n in range(110)}}]
        },
        "400 kB of code": {
            "benchmarks": [snippet | {"params": grid, "setup": big[:200_000], "stmt": big[:200_000]}]
        },
        "16 devices": {
            "devices": [f"d{n}" for n in range(16)],
            "benchmarks": [snippet | {"params": {"v": 4 * big}}],
        },
    }
    requests = {name: ("/api/v1/jobs", {"json": job | {"project": "p"}}) for name, job in jobs.items()}
    for name, params in {
        "A 1 MB value": f"n = range(1000)\nv = {json.dumps(big)}",
        "A 3 MB value": f"n = range(1000)\nv = {json.dumps(3 * big)}",
        "30,000 ranges": "\n".join(f"n{number} = range(1000)" for number in range(30_000)),
    }.items():
        requests[f"{name}, by the form"] = "/submit", {"data": snippet | {"project": "p", "params": params}}
    table = []
    with capped_server(database) as server:
        for name, (path, options) in requests.items():
            started = time.monotonic()
            answer = server.http.post(path, **options)
            assert "limit" in answer.text, answer.text[:500]
            took = time.monotonic() - started
            table.append([name, str(answer.status_code), f"{took:.2f} s", f"{peak_mb(server):.0f} MB"])
    print_table(["Job", "Status", "Time", "Peak so far"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["csv", "junk", "jobs"])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    options = parser.parse_args()
    if {"csv", "again"} & set(options.parts):
        large_import(options.database, options.rows, "again" in options.parts)
    if "kill" in options.parts:
        killed_import(options.database, options.rows)
    if "export" in options.parts:
        own_export(options.database, options.rows)
    if "junk" in options.parts:
        junk(options.database)
    if "jobs" in options.parts:
        multiplying_jobs(options.database)


if __name__ == "__main__":
    main()
