"""Which job is sent to which worker. This test plays the workers, on real databases and a real broker."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import delete, update

from syncpoint.contract.parsing import validate_job
from syncpoint.jobs import attempts, dispatch, reading, submission, workers
from syncpoint.jobs.broker import PING, Broker, queue_name
from syncpoint.jobs.dispatch import Dispatcher
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.store.tables import JobIndexRow, JobRow, WorkerRow, now

GPU, OTHER_GPU, CPU = WorkerInfo("a", "H100"), WorkerInfo("b", "H100"), WorkerInfo("c", "CPU (x)", False)


@pytest.fixture
def broker(tmp_path):
    (broker := Broker(f"sqla+sqlite:///{tmp_path}/broker.db")).open()
    return broker


def submit(database, project="p", caller="ann", queue_limit=None, **fields):
    spec = validate_job({"project": project, "benchmarks": [{"name": "b", "stmt": "pass"}], **fields})
    return submission.submit(database, spec, caller=caller, queue_limit=queue_limit)


def received(broker, worker):
    with broker.app.connection_for_read() as connection:
        messages = iter(
            lambda: connection.default_channel.basic_get(queue_name(worker.id), no_ack=True), None
        )
        return [job_id for message in messages for job_id in message.decode()[0]]


def run_next(database, worker=GPU):
    claim = attempts.claim(database, dispatch.next_job(database, worker), worker)
    attempts.finish(database, claim, "succeeded", None, "")
    return reading.summary(database, claim.job_id)


def sign_in(database, *infos):
    for info in infos:
        workers.seen(database, info)


def test_each_idle_worker_is_sent_one_job_that_suits_it_and_the_next_when_it_is_free(database, broker):
    sign_in(database, CPU, GPU)
    stranded, first, second = (submit(database, device=device) for device in ("V100", "gpu", "gpu"))
    on_cpu, dispatcher = submit(database, device="cpu"), Dispatcher(database, broker)
    dispatcher.dispatch()
    assert (received(broker, GPU), received(broker, CPU)) == ([first], [on_cpu])
    dispatcher.dispatch()
    claim = attempts.claim(database, first, GPU)
    dispatcher.dispatch()
    assert received(broker, GPU) == received(broker, CPU) == []
    attempts.finish(database, claim, "succeeded", None, "")
    dispatcher.dispatch()
    assert received(broker, GPU) == [second]
    assert attempts.claim(database, stranded, GPU) is attempts.claim(database, second, CPU) is None


def test_stranded_jobs_far_apart_do_not_stop_the_sending(database, broker):
    sign_in(database, GPU)
    _, later = submit(database, device="V100"), submit(database, device="V100")
    with database.transaction() as session:
        session.execute(delete(JobIndexRow))
        session.execute(update(JobRow).where(JobRow.id == later).values(number=500))
    job_id = submit(database)
    Dispatcher(database, broker).dispatch()
    assert received(broker, GPU) == [job_id]


def test_an_unanswered_job_is_sent_to_another_worker_and_no_queue_grows(database, broker):
    def dispatch_later():
        with database.transaction() as session:
            long_ago = now() - timedelta(seconds=10)
            session.execute(update(WorkerRow).where(WorkerRow.sent_at.is_not(None)).values(sent_at=long_ago))
        Dispatcher(database, broker).dispatch()

    sign_in(database, CPU, GPU)
    job_id = submit(database)
    dispatch_later()
    assert (received(broker, GPU), received(broker, CPU)) == ([job_id], [])
    dispatch_later()
    assert (received(broker, GPU), received(broker, CPU)) == ([], [job_id])
    for _ in range(3):
        dispatch_later()
    assert received(broker, GPU) == [job_id]


def test_a_gpu_that_missed_a_job_is_pinged_and_comes_before_the_cpu_once_it_answers(database, broker):
    sign_in(database, CPU, GPU)
    missed = submit(database)
    Dispatcher(database, broker).dispatch()
    submission.cancel(database, missed)
    assert received(broker, GPU) == [missed]
    with database.transaction() as session:
        long_ago = now() - timedelta(seconds=10)
        session.execute(update(WorkerRow).where(WorkerRow.id == GPU.id).values(sent_at=long_ago))

    Dispatcher(database, broker).wait_and_dispatch()
    with broker.app.connection_for_read() as connection:
        assert connection.default_channel.basic_get(queue_name(GPU.id), no_ack=True).headers["task"] == PING
    dispatch.record_answer(database, GPU)
    job_id = submit(database)
    Dispatcher(database, broker).dispatch()
    assert (received(broker, GPU), received(broker, CPU)) == ([job_id], [])


def test_a_worker_that_gets_no_messages_is_chosen_last(database, broker):
    workers.seen(database, GPU, misses_messages=True)
    sign_in(database, OTHER_GPU)
    job_id = submit(database)
    Dispatcher(database, broker).dispatch()
    assert (received(broker, GPU), received(broker, OTHER_GPU)) == ([], [job_id])


def test_several_servers_send_a_worker_one_job_and_a_cancelled_one_frees_it(database, broker, caplog):
    sign_in(database, GPU)
    first, second = submit(database), submit(database)
    with caplog.at_level("INFO", "syncpoint.jobs.dispatch"), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Dispatcher(database, broker).dispatch(), range(4)))
    assert caplog.text.count("sent to a") == 1 and received(broker, GPU) == [first]
    submission.cancel(database, first)
    Dispatcher(database, broker).dispatch()
    assert received(broker, GPU) == [second]


def test_a_worker_that_is_stopping_or_broken_is_sent_nothing(database, broker):
    workers.seen(database, GPU, is_stopping=True)
    workers.seen(database, OTHER_GPU, problem="no driver")
    submit(database)
    Dispatcher(database, broker).dispatch()
    assert received(broker, GPU) == received(broker, OTHER_GPU) == []


@pytest.mark.parametrize(
    ("flood", "other"),
    [
        ([{}], {"project": "q"}),
        ([{}], {"caller": "bob"}),
        ([{}], {"submitter": "bob"}),
        ([{"project": f"p{n}"} for n in range(6)], {"project": "p3", "caller": "bob"}),
        ([{"submitter": f"author {n}"} for n in range(6)], {"caller": "bob"}),
        ([{"caller": f"user {n}"} for n in range(6)], {"project": "q", "caller": "user 0"}),
    ],
)
def test_anothers_job_starts_within_two_jobs_of_a_flood_and_is_told_so(database, flood, other):
    sign_in(database, GPU)
    for fields in flood * (12 // len(flood)):
        submit(database, **fields)
    run_next(database)
    job_id = submit(database, **other)
    told = reading.summary(database, job_id).progress.message
    ahead = [run_next(database).id for _ in range(2)].index(job_id)
    assert told == ["Waiting for a worker", "Waiting behind 1 job"][ahead]


def test_a_background_job_waits_for_all_others_even_of_its_own_sender(database):
    waiting = submit(database, background=True)
    others = [submit(database), submit(database), submit(database, "q", "bob")]
    started = [run_next(database).id for _ in range(4)]
    assert set(started[:3]) == set(others) and started[3] == waiting


def test_projects_alternate_each_sender_keeps_its_order_and_none_starves(database):
    senders = [("p", "ann"), ("q", "ann"), ("p", "bob"), ("r", "cy")] * 6
    random.Random(0).shuffle(senders)
    submitted = [submit(database, *sender) for sender in senders]
    started = [run_next(database) for _ in submitted]
    turns = [(job.project, job.submitted_by) for job in started]
    assert all(turns[n][0] != turns[n + 1][0] for n in range(12))
    assert all(set(turns[n : n + 6]) == set(senders) for n in range(10))
    for sender in set(senders):
        own = [job.id for job, turn in zip(started, turns, strict=True) if turn == sender]
        assert own == sorted(own, key=submitted.index)


def test_a_project_that_fills_the_queue_leaves_others_their_share(database):
    for project in "ppppqq":
        submit(database, project, queue_limit=4)
    for project in "pq":
        with pytest.raises(submission.QueueFullError, match="limit of 4 jobs"):
            submit(database, project, queue_limit=4)
    assert submit(database, "r", queue_limit=4)


def test_the_fallback_leaves_a_new_job_to_the_broker(database):
    job_id = submit(database)
    assert dispatch.next_job(database, GPU, waited_seconds=600) is None
    with database.transaction() as session:
        session.execute(update(JobRow).values(touched_at=now() - timedelta(hours=1)))
    assert dispatch.next_job(database, GPU, waited_seconds=600) == job_id
    attempts.hand_back(database, attempts.claim(database, job_id, GPU), "")
    assert dispatch.next_job(database, GPU, waited_seconds=600) is None


def test_an_embedded_broker_that_never_worked_is_logged_once(tmp_path, caplog):
    (tmp_path / "broker.db").write_text("not a database" * 100)
    (broken := Broker(f"sqla+sqlite:///{tmp_path}/broker.db")).open()
    assert [broken.send(GPU.id, "task") for _ in range(3)] == [False] * 3
    assert caplog.text.count("since the broker fails") == 1
