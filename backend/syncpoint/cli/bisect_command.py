"""`syncpoint bisect`, which finds the commits that changed a benchmark."""

import contextlib
import math
import sys
from typing import Any

import click
from rich.console import Console

from syncpoint.ci import CiError
from syncpoint.cli.bisecting import Bisector, Question
from syncpoint.cli.client import connect
from syncpoint.cli.past_commits import PastCommits
from syncpoint.cli.suite_options import errors_exit_with_2, suite_options
from syncpoint.cli.terminal import notice, print_json, say
from syncpoint.contract.alerts import Alert
from syncpoint.contract.bisection import Bisection, Range
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.metrics import METRICS, gated
from syncpoint.contract.narrowing import device_of, narrowed
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.report import alerts as alert_words
from syncpoint.report import bisection as words
from syncpoint.report.units import short_commit

_EXIT_STATUSES = {"found": 0, "same": 1}
_METRICS = [name for name, one in METRICS.items() if one.watched or name in gated()]


def _fraction(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with contextlib.suppress(InvalidInputError):
        if fraction := validate(Thresholds, {"wall": text}).fraction("wall"):
            return fraction
    raise click.BadParameter('should be a percentage above zero, such as "2%"')


@click.command()
@suite_options()
@click.option("--good", metavar="COMMIT", help="The older commit, from before the change.")
@click.option("--bad", metavar="COMMIT", help="The newer commit. [default: HEAD]")
@click.option(
    "--alert",
    type=click.IntRange(1, 2**31 - 1),
    metavar="ID",
    help="Take the commits and the benchmark from this alert.",
)
@click.option("--open-alerts", is_flag=True, help="Bisect each open alert that has no answer yet.")
@click.option(
    "--metric", type=click.Choice(_METRICS), help="What to follow. [default: each gated one that differs]"
)
@click.option(
    "--threshold",
    metavar="PERCENT",
    callback=_fraction,
    help="The smallest change to find. [default: the gate's]",
)
@click.option("--device", help="gpu, cpu, or a model such as H100.")
@click.option("--json", "as_json", is_flag=True, help="Print the bisection's document.")
def bisect(
    good: str | None,
    bad: str | None,
    alert: int | None,
    open_alerts: bool,
    metric: str | None,
    threshold: float | None,
    device: str | None,
    as_json: bool,
    queue_timeout: float,
    **options: Any,
) -> None:
    """Find the commits that made the working tree's benchmarks slower.

    Exit status: 0 found, 1 the two commits do not differ, 2 could not tell.
    """
    if [bool(good), bool(alert), open_alerts].count(True) != 1 or (bad and not good):
        raise click.UsageError("Give --good and --bad, or --alert, or --open-alerts.")
    with errors_exit_with_2():
        named = connect().alert(alert) if alert else None
        options["project"] = named.project if named else options["project"]
        past = PastCommits(options | {"devices": [device]}, queue_timeout)
        chosen: dict[str, Any] = {"metric": metric, "threshold": threshold, "device": device}
        overrides = {name: value for name, value in chosen.items() if value}
        if open_alerts:
            sys.exit(_bisect_open_alerts(past, overrides, as_json))
        if named:
            question = _question_of(past, named)
        elif len(past.spec.devices) > 1:
            raise CiError(
                "The settings name several devices, and a bisection needs one. Choose with --device."
            )
        else:
            question = Question(good or "", bad or "HEAD", device=next(iter(past.spec.devices), None))
        found = Bisector(past, question._replace(**overrides), []).run()
        _print(found, as_json)
    sys.exit(_EXIT_STATUSES.get(found.status, 2))


def _bisect_open_alerts(past: PastCommits, overrides: dict[str, Any], as_json: bool) -> int:
    """Any answer is a success, since it goes to its alert."""
    status, suspects = 0, list[tuple[str, str]]()
    alerts = [
        alert
        for alert in alert_words.by_weight(past.client.open_alerts(past.spec.project))
        if alert.branch == past.spec.branch and _has_ends(alert) and not _is_answered(alert)
    ]
    if not alerts:
        notice(f"{past.spec.project} has no open alert to bisect on the branch {past.spec.branch}.")
    for alert in alerts:
        notice(f"Alert {alert.id}: {alert_words.headline(alert)}")
        try:
            question = _question_of(past, alert)._replace(**overrides)
            _print(found := Bisector(past, question, suspects).run(), as_json)
        except CiError as error:
            notice(str(error))
            status = 2
        else:
            if found.status == "cancelled":
                return 2
    return status


def _is_answered(alert: Alert) -> bool:
    return bool(alert.bisection and alert.bisection.status not in ("running", "cancelled"))


def _has_ends(alert: Alert) -> bool:
    is_of_a_suite = alert.job and "file" in alert.settings and alert.metric in _METRICS
    return bool(is_of_a_suite and alert.commit and alert.previous_commit not in (None, alert.commit))


def _question_of(past: PastCommits, alert: Alert) -> Question:
    if not (_has_ends(alert) and alert.job and alert.commit and alert.previous_commit):
        raise CiError(f"Alert {alert.id} is not about a repository's benchmark at two commits.")
    job = past.client.job(alert.job, samples=False, diagnosis=False)
    for case, result in zip(job.cases(), job.results, strict=False):
        if result.series == alert.series:
            # An alert can be about a step that is too small for the gate.
            usual = case.benchmark.thresholds.fraction(alert.metric) if alert.metric in gated() else None
            threshold = min(usual or 1, math.expm1(abs(math.log(alert.ratio)) / 2)) if alert.ratio else None
            suite = narrowed(past.suite, case)
            return Question(
                alert.previous_commit,
                alert.commit,
                alert.metric,
                threshold,
                suite,
                device_of([result]),
                alert.id,
            )
    raise CiError(f"The job of alert {alert.id} no longer has its result.")


def _print(bisection: Bisection, as_json: bool) -> None:
    if as_json:
        print_json(bisection)
    console = Console(stderr=as_json)
    say(console, f"\n{words.headline(bisection)}", "bold")
    for culprit in (*bisection.culprits, *bisection.ranges):
        console.print()
        for one in culprit.commits if isinstance(culprit, Range) else [culprit]:
            say(console, f"{short_commit(one.commit)} {one.subject} ({one.author})", "bold")
        for sentence in (words.finding(culprit), *culprit.evidence):
            say(console, sentence, indent=2)
    for note in bisection.notes:
        say(console, note)
