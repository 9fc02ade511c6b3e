"""What a large job, a year of jobs and a stored result cost: python -m benchmarks.large_jobs

The results are copies of a training step that was recorded on a GPU, with made-up samples, since a recording
keeps few. With --job they are copies of that job's, as `syncpoint measure --json` prints it.
"""

import argparse
import hashlib
import itertools
import json
import random
import resource
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from sqlalchemy import insert, select

from benchmarks.common import print_table, server_on
from syncpoint.contract.result import Result
from syncpoint.jobs import attempts
from syncpoint.store import job_index
from syncpoint.store.database import Database
from syncpoint.store.schema import migrate
from syncpoint.store.tables import JobIndexRow, JobNamesRow, JobRow, now
from tests.support import recordings, stored_jobs

CAP_BYTES = 10**9
RESULTS = 1_000
AT_ONCE = 5
JOBS_A_YEAR = 700_000
NAMES = 2_000
SEARCHES = {
    "No filter": "",
    "A common name": "q=test_models",
    "A rare name": "q=model-1234]",
    "A name that no job has": "q=nothing",
    "The oldest commit": f"q={hashlib.sha256(b'0').hexdigest()[:8]}",
    "Nothing, in a project and a status": "q=nothing&project=year&status=succeeded",
    "A submitter with no job": "submitter=nobody",
    "A device with no job": "device=A10",
    "The first day": f"until={now() - timedelta(days=364):%Y-%m-%d}",
    "A pull request": "project=year&pull_request=7",
}


def recorded_step():
    result, noise = recordings.result(recordings.TRAINING), random.Random(0)
    for name in ("wall", "host"):
        median = result.metrics[name].median
        result.metrics[name].samples = [round(noise.gauss(median, median / 50), 9) for _ in range(1_000)]
    return result


def capped(server):
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    return server


def peak_megabytes(server):
    """The server's largest resident size since the last call."""
    folder = Path(f"/proc/{server.process.pid}")
    peak = int((folder / "status").read_text().partition("VmHWM:")[2].split()[0])
    (folder / "clear_refs").write_text("5")
    return peak * 1024 / 1e6


def fetch(server, path, method="GET"):
    started = time.perf_counter()
    with server.http.stream(method, path, timeout=600) as response:
        size = sum(map(len, response.raise_for_status().iter_bytes()))
    return time.perf_counter() - started, size


def median_time(server, path, times, method="GET"):
    return f"{statistics.median(fetch(server, path, method)[0] for _ in range(times)) * 1e3:,.0f} ms"


def large_job(server, originals):
    database, spec = Database(server.database_url), stored_jobs.grid("large", RESULTS, track=False)
    claim, cases = stored_jobs.start(database, spec, originals[0].device), spec.cases()
    page, api = f"/jobs/{claim.job_id}", f"/api/v1/jobs/{claim.job_id}"
    stored_jobs.add_copies(database, claim, cases, originals, range(RESULTS))
    quick = [["A poll of its page while it runs", median_time(server, page, 21)]]
    quick.append(["`cancel`", median_time(server, f"{api}/cancel?results=false", 11, "POST")])
    attempts.finish(database, claim, "succeeded", None, "")
    quick.append(["A page of 50 results", median_time(server, f"{api}/results?cursor=900", 5)])
    print_table([f"A job with {RESULTS:,} results", "Median"], quick)
    rows = [["Idle", "", "", f"{peak_megabytes(server):.0f} MB"]]
    paths = {"The job": api, "Its figures": f"{api}/figures?export=csv", "Its report": f"{api}/report"}
    for name, path in (paths | {"Its page": page, "Its HTML file": f"{api}/html"}).items():
        with ThreadPoolExecutor(AT_ONCE) as pool:
            seconds, size = max(pool.map(fetch, [server] * AT_ONCE, [path] * AT_ONCE))
        rows.append([name, f"{size / 1e6:.1f} MB", f"{seconds:.1f} s", f"{peak_megabytes(server):.0f} MB"])
    print_table([f"{AT_ONCE} at once", "Each", "The last took", "The server's peak"], rows)


def year(server, originals):
    """Inserts copies of one job's rows, since submitting each would take an hour."""
    database = Database(server.database_url)
    first = stored_jobs.finished(database, stored_jobs.grid("year", 1), originals)
    with database.transaction() as session:
        job = session.execute(select(JobRow.__table__).where(JobRow.id == first)).one()._asdict()
        names = [f"tests/benchmarks/test_models.py::test_forward[model-{at}]" for at in range(NAMES)]
        listed = [JobNamesRow(project_id=job["project_id"], digest=b"", text=name) for name in names]
        session.add_all(listed)
    began = now() - timedelta(days=365)
    for start in range(0, JOBS_A_YEAR, 10_000):
        jobs, entries = [], []
        for at in range(start, start + 10_000):
            shared = {
                "number": job["number"] + 1 + at,
                "commit": hashlib.sha256(str(at // 20).encode()).hexdigest()[:40],
                "branch": "main",
                "submitter": f"user-{at % 30}",
                "submitted_by": "ci",
                "created_at": began + timedelta(days=365 * at / JOBS_A_YEAR),
            }
            jobs.append(job | shared | {"id": f"{at:016x}", "benchmarks": [names[at % NAMES]]})
            own = {"names_id": listed[at % NAMES].id, "device": job_index.device_words(job["device"])}
            entries.append(shared | own | {"pull_request": at // 100 + 1})
        with database.engine.begin() as connection:
            connection.execute(insert(JobRow), jobs)
            connection.execute(insert(JobIndexRow), entries)
    if database.engine.dialect.name == "postgresql":
        # As autovacuum would have.
        with database.engine.begin() as connection:
            connection.exec_driver_sql("ANALYZE")
    rows = [[name, median_time(server, f"/api/v1/jobs?{query}", 3)] for name, query in SEARCHES.items()]
    print_table([f"A search of {JOBS_A_YEAR:,} jobs", "Median"], rows)


def used_bytes(database):
    with database.engine.connect() as connection:
        connection.exec_driver_sql("VACUUM")
        pages, size = (
            connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("page_count", "page_size")
        )
    return pages * size


def storage(originals, jobs=20, size=10):
    """The growth of a SQLite file for each result, with its share of the job, and without its trace."""
    rows = []
    for is_tracked in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            migrate(database := Database(f"sqlite:///{folder}/size.db"))
            specs = (
                stored_jobs.grid("p", size, commit=f"{at:040x}", track=is_tracked) for at in itertools.count()
            )
            # A series is stored once, with its first result.
            stored_jobs.finished(database, next(specs), originals)
            stored_jobs.unpack_all(database)
            before = used_bytes(database)
            for spec in itertools.islice(specs, jobs):
                stored_jobs.finished(database, spec, originals)
            packed = (used_bytes(database) - before) / (jobs * size)
            stored_jobs.unpack_all(database)
            plain = (used_bytes(database) - before) / (jobs * size)
        sizes = [f"{plain / 1e3:.1f} kB", f"{packed / 1e3:.1f} kB", f"{packed / plain:.0%}"]
        rows.append(["With its points" if is_tracked else "Untracked", *sizes])
    print_table(["A result on SQLite", "As plain JSON", "Packed", "Share"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=["storage", "job", "year"], default=["storage", "job", "year"]
    )
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--job", type=Path)
    arguments = parser.parse_args()
    originals = [recorded_step()]
    if arguments.job:
        originals = [Result.model_validate(one) for one in json.loads(arguments.job.read_bytes())["results"]]
    if "storage" in arguments.parts:
        storage(originals)
    for name, measure in (("job", large_job), ("year", year)):
        if name in arguments.parts:
            with server_on(arguments.database) as server:
                measure(capped(server), originals)


if __name__ == "__main__":
    main()
