"""What a server does between requests. Each thread has work that must not wait for another's."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from syncpoint.api.context import Service
from syncpoint.jobs import expiry, schedules, workers
from syncpoint.jobs.sweeper import sweep
from syncpoint.notify import announcing
from syncpoint.notify.delivery import Courier
from syncpoint.trends import analysis, confirmation

_log = logging.getLogger(__name__)

_SWEEP_SECONDS = 2
_LOOK_SECONDS = 1
_EXPIRY_SECONDS = 3_600
_LONGEST_WAIT_FOR_IMPORTS_SECONDS = 30


@contextmanager
def running(service: Service, public_url: str) -> Iterator[None]:
    database, stopped = service.database, threading.Event()

    def analyse() -> None:
        deadline = time.monotonic() + _LONGEST_WAIT_FOR_IMPORTS_SECONDS
        while service.imports.are_going_on and time.monotonic() < deadline and not stopped.wait(0.2):
            pass
        while analysis.keep_up(database) and not (stopped.is_set() or service.imports.are_going_on):
            pass

    others = {
        "run the schedules": lambda: schedules.run_due(database, service.broker),
        "judge confirming runs": lambda: confirmation.settle(database),
        "announce alerts": lambda: announcing.announce(database, public_url),
        "send notifications": Courier(database).dispatch,
        "forget lost workers": lambda: workers.forget_the_lost(database),
        "prune the broker": service.broker.prune,
    }
    hourly = {"expire old traces and sources": lambda: expiry.expire(database, service.settings)}
    for target, arguments in (
        (_sweep, (service, stopped)),
        (_repeat, ({"look for changes": analyse}, _LOOK_SECONDS, stopped)),
        (_repeat, (others, _SWEEP_SECONDS, stopped)),
        (_repeat, (hourly, _EXPIRY_SECONDS, stopped)),
    ):
        threading.Thread(target=target, args=arguments, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def _repeat(chores: Mapping[str, Callable[[], None]], seconds: float, stopped: threading.Event) -> None:
    while not stopped.is_set():
        for what, chore in chores.items():
            _attempt(what, chore)
        stopped.wait(seconds)


def _sweep(service: Service, stopped: threading.Event) -> None:
    was_reachable = True
    while not stopped.wait(_SWEEP_SECONDS):
        if was_reachable:
            was_reachable = _attempt(
                "look for lost jobs", lambda: sweep(service.database, service.settings.lease)
            )
        else:
            # After an outage every lease looks stale, so workers get a turn to renew theirs.
            was_reachable = _attempt("look for lost jobs", lambda: service.database.engine.connect().close())


def _attempt(what: str, chore: Callable[[], None]) -> bool:
    try:
        chore()
    except Exception as error:
        _log.warning("Could not %s: %s", what, getattr(error, "orig", error))
        return False
    return True
