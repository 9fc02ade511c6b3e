"""The server's background threads. Work that must not wait for other work has a thread of its own."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from syncpoint.api.context import Service
from syncpoint.jobs import expiry, schedules, workers
from syncpoint.jobs.dispatch import POLL_SECONDS, Dispatcher
from syncpoint.jobs.sweeper import sweep
from syncpoint.notify.alert_notifications import Announcer
from syncpoint.notify.delivery import WebhookSender
from syncpoint.store import form_posts
from syncpoint.trends import analysis, confirmation, deletions, import_upkeep

_log = logging.getLogger(__name__)

_SWEEP_SECONDS = 2
_ANALYSIS_SECONDS = 1
_FORM_POST_SECONDS = 60
_EXPIRY_SECONDS = 3_600


@contextmanager
def running(service: Service, public_url: str) -> Iterator[None]:
    database, stopped = service.database, threading.Event()

    def analyse() -> None:
        while analysis.analyse_due(database) and not stopped.is_set():
            pass

    announcer = Announcer(database, public_url, service.settings.notify_after)
    others = {
        "run the schedules": lambda: schedules.run_due(database),
        "judge confirming runs": lambda: confirmation.record_verdicts(database),
        "announce alerts": announcer.queue_pending,
        "send notifications": WebhookSender(database).dispatch,
        "forget lost workers": lambda: workers.forget_lost(database),
    }
    hourly = {
        "purge what was deleted": lambda: deletions.purge_due(database),
        "expire old traces, sources and data": lambda: expiry.expire(database, service.settings),
    }
    for tasks, seconds in (
        ({"dispatch jobs": Dispatcher(database, service.broker).wait_and_dispatch}, POLL_SECONDS),
        ({"look for lost jobs": lambda: sweep(database, service.settings.lease)}, _SWEEP_SECONDS),
        ({"look for changes": analyse}, _ANALYSIS_SECONDS),
        (others, _SWEEP_SECONDS),
        ({"forget old form posts": lambda: form_posts.forget_old(database)}, _FORM_POST_SECONDS),
        ({"finish and purge imports": lambda: import_upkeep.run(database)}, _SWEEP_SECONDS),
        (hourly, _EXPIRY_SECONDS),
    ):
        threading.Thread(target=_repeat, args=(tasks, seconds, stopped), daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def _repeat(tasks: Mapping[str, Callable[[], None]], seconds: float, stopped: threading.Event) -> None:
    while not stopped.is_set():
        for what, task in tasks.items():
            try:
                task()
            except Exception as error:
                _log.warning("Could not %s: %s", what, getattr(error, "orig", error))
        stopped.wait(seconds)
