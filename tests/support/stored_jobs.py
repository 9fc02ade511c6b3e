"""Jobs that are stored as a worker would store them, with copies of given results."""

from sqlalchemy import select

from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import attempts, submission
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.store import results
from syncpoint.store.tables import ResultRow


def grid(project, size, **fields):
    benchmark = {"name": "grid", "stmt": "n", "items": "n", "params": {"n": list(range(1, size + 1))}}
    return JobSpec(project=project, benchmarks=[benchmark], **fields)


def start(database, spec, device, caller=None):
    return attempts.claim(
        database, submission.submit(database, spec, caller=caller), WorkerInfo("worker", device)
    )


def add_copies(database, claim, cases, originals, positions):
    for position in positions:
        case = cases[position]
        own = {"benchmark": case.benchmark.name, "params": case.params}
        copy = originals[position % len(originals)].model_copy(update=own)
        attempts.add_result(database, claim, position, case, copy)


def finished(database, spec, originals, caller=None):
    claim, cases = start(database, spec, originals[0].device, caller), spec.cases()
    add_copies(database, claim, cases, originals, range(len(cases)))
    attempts.finish(database, claim, "succeeded", None, "")
    return claim.job_id


def unpack_all(database):
    """Rewrites every result as plain JSON, as the first release stored it."""
    with database.transaction() as session:
        for row in session.scalars(select(ResultRow)).all():
            document = results.unpack(row, True, True).model_dump(mode="json")
            row.samples = {name: metric.pop("samples") for name, metric in document["metrics"].items()}
            row.diagnosis, row.document = document.pop("diagnosis"), document
            row.packed_document = row.packed_diagnosis = row.packed_samples = None
