"""Submits jobs to a cluster while random faults strike it, and then accounts for every one."""

import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from sqlalchemy import select

from syncpoint.store.tables import JobRow, ResultRow
from tests.support.service import FINAL, is_gone

PROJECT = "chaos"
_RECOVERY_SECONDS = 60
_SIZES = [1, 2]
_SHARE_THAT_RAISES = 0.1


@dataclass
class Account:
    """The lists hold what must not happen, by job."""

    faults: Counter = field(default_factory=Counter)
    endings: Counter = field(default_factory=Counter)
    run_again: int = 0
    longest_recovery_seconds: float = 0
    lost: list = field(default_factory=list)
    doubled: list = field(default_factory=list)
    stuck: list = field(default_factory=list)
    wrongly_retried: list = field(default_factory=list)
    wrongly_ended: list = field(default_factory=list)
    slow_to_recover: list = field(default_factory=list)
    orphans: list = field(default_factory=list)

    def wrongs(self):
        return {name: found for name, found in vars(self).items() if isinstance(found, list)}


def run(cluster, jobs, faults, seconds_between_faults, seed):
    chance, watch = random.Random(seed), _Watch(cluster)
    # Every kind comes up before any does again.
    kinds = [kind for _ in range(faults) for kind in chance.sample(cluster.faults, len(cluster.faults))][
        :faults
    ]
    bodies = [_job(cluster, number, chance) for number in range(jobs)]
    with ThreadPoolExecutor(faults + 2) as pool:
        watching = pool.submit(watch.until_stopped)
        try:
            submitted = pool.submit(_submit, cluster, bodies, faults * seconds_between_faults / jobs)
            struck = []
            for kind in kinds:
                time.sleep(seconds_between_faults * chance.uniform(0.5, 1.5))
                seconds = chance.uniform(0.2, 1) * seconds_between_faults
                seconds += cluster.lease_seconds + 5 if kind == "freeze_worker" else 0
                struck.append(pool.submit(_strike, cluster, kind, chance.choice(cluster.names), seconds))
            for fault in struck:
                fault.result()
            accepted = submitted.result()
            watch.wait_while_jobs_end()
        finally:
            watch.stopped.set()
        watching.result()
    account = audit(cluster, PROJECT, accepted, watch.first_endings)
    account.faults.update(kinds)
    account.slow_to_recover = [seconds for seconds in watch.recoveries if seconds > _RECOVERY_SECONDS]
    account.longest_recovery_seconds = max(watch.recoveries, default=0)
    return account


def _job(cluster, number, chance):
    """It leaves a mark for each time that it is started."""
    setup = f"if n == 1: open({str(cluster.folder / 'starts')!r}, 'a').write('c{number}\\n')\n"
    setup += "import os, time; print('pid', n, os.getpid())\n"
    setup += f"time.sleep({chance.uniform(0, 0.4):.2f})"
    raises = chance.random() < _SHARE_THAT_RAISES
    benchmark = {"name": "b", "setup": setup, "stmt": "1 / (2 - n)" if raises else "n + 1", "budget": 0.01}
    return {"project": PROJECT, "commit": f"c{number}", "benchmarks": [benchmark | {"params": {"n": _SIZES}}]}


def _submit(cluster, bodies, seconds_between):
    began, accepted = time.monotonic(), []
    for number, body in enumerate(bodies):
        time.sleep(max(0, began + number * seconds_between - time.monotonic()))
        accepted.append(
            cluster.insist("POST", "jobs", json=body, headers={"Idempotency-Key": body["commit"]})["id"]
        )
    return accepted


def _strike(cluster, kind, worker, seconds):
    with getattr(cluster, kind)(worker):
        time.sleep(seconds)


class _Watch:
    """Looks into the database itself, which it can while the server is down."""

    def __init__(self, cluster):
        self._cluster, self.stopped = cluster, threading.Event()
        self.first_endings, self.recoveries = {}, []

    def until_stopped(self):
        columns = (
            JobRow.id,
            JobRow.status,
            JobRow.attempt,
            JobRow.touched_at,
            JobRow.started_at,
            JobRow.finished_at,
        )
        last_running = {}
        while not self.stopped.wait(0.3):
            for job in self._cluster.rows(select(*columns)):
                before = last_running.get(job.id)
                if before and job.attempt > before.attempt and job.started_at:
                    self.recoveries.append(
                        (job.started_at - last_running.pop(job.id).touched_at).total_seconds()
                    )
                if job.status == "running":
                    last_running[job.id] = job
                elif job.status in FINAL:
                    self.first_endings.setdefault(job.id, (job.status, job.finished_at))

    def wait_while_jobs_end(self):
        """A job counts as stuck once none has ended for two leases and a minute."""
        ended, since = 0, time.monotonic()
        while self._unfinished() and time.monotonic() < since + 2 * self._cluster.lease_seconds + 60:
            if len(self.first_endings) > ended:
                ended, since = len(self.first_endings), time.monotonic()
            time.sleep(0.3)

    def _unfinished(self):
        return self._cluster.rows(select(JobRow.id).where(JobRow.status.not_in(FINAL)))


def audit(cluster, project, accepted, first_endings):
    account = Account(orphans=[one.pid for one in cluster.left_by_the_dead if not is_gone(one.pid)])
    jobs = {job.id: job for (job,) in cluster.rows(select(JobRow)) if job.project.name == project}
    results = Counter(job_id for (job_id,) in cluster.rows(select(ResultRow.job_id)))
    marks = cluster.folder / "starts"
    starts = Counter(marks.read_text().split() if marks.exists() else ())
    history = cluster.insist(
        "GET", f"projects/{project}/history", params={"metric": "wall", "export": "json"}
    )
    runs = Counter()
    for point in history["items"]:
        runs[point["commit"]] += point["runs"]

    # A worker may have been struck between claiming a job and saying so, and then the job is unknown.
    struck = Counter(map(_job_in_hand, cluster.last_words))
    account.lost = [job_id for job_id in accepted if job_id not in jobs]
    account.doubled = [job_id for job_id in jobs if job_id not in accepted]
    for job in jobs.values():
        if job.status not in FINAL:
            account.stuck.append(job.id)
            continue
        read = cluster.insist("GET", f"jobs/{job.id}", params={"samples": False})
        measured = sum(not result["error"] for result in read["results"])
        account.endings[ending := _ending(read, cluster.killed_processes)] += 1
        account.run_again += job.attempt > 1
        has_changed = first_endings.get(job.id, (job.status, job.finished_at)) != (
            job.status,
            job.finished_at,
        )
        if results[job.id] > job.total or runs[job.commit] > measured or has_changed:
            account.doubled.append(job.id)
        if runs[job.commit] < measured or (
            results[job.id] < job.total and ending != "lost its worker 3 times"
        ):
            account.lost.append(job.id)
        unexplained = max(job.attempt - 1 - struck[job.id], 0)
        struck[None] -= unexplained
        if (unexplained and struck[None] < 0) or starts[job.commit] > job.attempt:
            account.wrongly_retried.append(job.id)
        if ending == "other":
            account.wrongly_ended.append((job.id, job.error))
    return account


def _job_in_hand(log):
    [(job_id, event)] = re.findall(r"job (\w+): (started|succeeded|failed|stopped)", log)[-1:] or [
        (None, None)
    ]
    return job_id if event == "started" else None


def _ending(job, killed_processes):
    """Anything but what its code and the faults explain is "other"."""
    if "lost 3 times" in (job["error"] or ""):
        return "lost its worker 3 times"
    raises, ending = "/" in job["spec"]["benchmarks"][0]["stmt"], "succeeded"
    pids = {int(n): int(pid) for n, pid in re.findall(r"pid (\d) (\d+)", job["output"])}
    for result in job["results"]:
        n, error = result["params"].get("n"), result["error"] or ""
        # One that was killed before it could say its pid has none.
        if "SIGKILL" in error and killed_processes and (n not in pids or pids[n] in killed_processes):
            return "had its process killed"
        if raises and n == 2 and "ZeroDivisionError" in error:
            ending = "raised, as written"
        elif error or (raises and n == 2):
            return "other"
    return ending if (job["status"] == "succeeded") == (ending == "succeeded") else "other"
