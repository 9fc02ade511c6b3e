import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from syncpoint.runner.data_cache import DataCache, HeldFiles
from syncpoint.runner.job_context import JobError
from syncpoint.runner.observer import StoppedError
from tests.support.data_uploads import id_of

A, B, C = (letter * 100 for letter in (b"a", b"b", b"c"))


class Job:
    """Stands in for an attempt and its database, with chunks of 50 bytes."""

    def __init__(self, cache):
        self.stored = {id_of(content): content for content in (A, B, C)}
        self.files, self.fetched, self.said = HeldFiles(cache, self), 0, []

    def hold(self, content):
        return self.files.hold({"head/w/a.pt": id_of(content)}) / "head/w/a.pt"

    def data_sizes(self, file_ids):
        return dict.fromkeys(file_ids, 100)

    def data_chunk(self, file_id, position):
        self.fetched += 50
        return self.stored[file_id][50 * position :][:50]

    def progress(self, progress):
        self.said.append(progress.message)

    def check(self):
        pass


@pytest.fixture
def cache(tmp_path):
    return DataCache(250, tmp_path)


def bytes_fetched_for(cache, content):
    job = Job(cache)
    assert job.hold(content).read_bytes() == content
    job.files.release()
    return job.fetched


def files_in(cache):
    return [path.name for path in cache.folder.rglob("*") if path.is_file()]


def test_the_file_that_was_used_longest_ago_is_evicted(cache):
    fetched = []
    for content in (A, B, A, C, A, B):
        fetched.append(bytes_fetched_for(cache, content))
        # The file system's clock is coarse.
        threading.Event().wait(0.02)
    assert fetched == [100, 100, 0, 100, 0, 100]
    assert len(files_in(cache)) == 2


def test_a_file_that_does_not_fit_lasts_as_long_as_its_job(tmp_path):
    file = (job := Job(cache := DataCache(10, tmp_path))).hold(A)
    bytes_fetched_for(cache, B)
    assert file.read_bytes() == A and job.said == [
        "Fetching 100 B of data: 0%",
        "Fetching 100 B of data: 50%",
    ]
    job.files.release()
    assert files_in(cache) == []


def test_a_file_that_two_workers_want_is_fetched_once(cache):
    first, second, has_started, has_waited = Job(cache), Job(cache), threading.Event(), threading.Event()
    first.check = lambda: (has_started.set(), has_waited.wait(30))
    second.check = has_waited.set
    with ThreadPoolExecutor() as pool:
        fetching = pool.submit(first.hold, A)
        has_started.wait(30)
        assert second.hold(A).read_bytes() == fetching.result().read_bytes() == A
    assert (first.fetched, second.fetched) == (100, 0) and "Waiting for another worker" in second.said[0]


def test_a_file_that_was_written_to_fails_its_job_and_is_fetched_again(cache):
    file = (job := Job(cache)).hold(A)
    job.files.check_unchanged()
    file.chmod(0o755)
    file.write_bytes(B)
    file.chmod(0o555)
    with pytest.raises(JobError, match=r"w/a\.pt was changed while the job ran"):
        job.files.check_unchanged()
    assert bytes_fetched_for(cache, A) == 100


def test_a_cancelled_or_damaged_fetch_leaves_nothing(cache):
    def stop_half_way():
        if cancelled.fetched:
            raise StoppedError

    cancelled, damaged = Job(cache), Job(cache)
    cancelled.check, damaged.stored[id_of(A)] = stop_half_way, B
    for job, error in ((cancelled, StoppedError), (damaged, JobError)):
        with pytest.raises(error):
            job.hold(A)
        job.files.release()
    assert cancelled.fetched == 50 and files_in(cache) == []


def test_a_killed_workers_links_are_removed(cache):
    if not (pid := os.fork()):
        (job := Job(cache)).hold(A)
        os._exit(job.fetched)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 100
    assert bytes_fetched_for(cache, A) == 0 and files_in(cache) == [id_of(A)]
