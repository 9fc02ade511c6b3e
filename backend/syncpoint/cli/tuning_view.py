"""Prints a tuning in a terminal: the answer, the code, and then the trials."""

from rich.console import Console

from syncpoint.cli.terminal import plain, print_table, say, wide_in_a_log
from syncpoint.contract.result import Result
from syncpoint.contract.tuning import Offer
from syncpoint.report import sentences
from syncpoint.report import tuning as words


def print_tuning(console: Console, result: Result) -> None:
    assert result.tuning
    tuning = result.tuning
    say(console, sentences.headline(result))
    say(console, words.headline(tuning), "bold red" if tuning.error else "bold")
    for note in tuning.notes:
        say(console, note, "yellow")
    for offer in words.offers(tuning):
        _print_offer(console, offer, result)
    rows = [
        [
            words.titles(one.changes),
            words.outcome(one),
            words.speed_up(one.ratio) if one.ratio else "–",
            words.errors_of(one),
        ]
        for one in tuning.tried
    ]
    print_table(wide_in_a_log(Console()), ["tried", "outcome"], ["speed", "errors"], rows)
    if any(one.errors for one in tuning.tried):
        say(console, words.ERROR_LEGEND, "dim", 2)
    for name, reason in tuning.not_tried.items():
        say(console, f"- Not tried: {words.title(name)}. {reason}", indent=2)


def _print_offer(console: Console, offer: Offer, result: Result) -> None:
    console.print()
    say(console, words.heading(offer), "bold green")
    say(console, f"{words.gain(offer, result)} {words.costs(offer)}".rstrip(), indent=2)
    blocks = [
        ("Set-up", offer.setup),
        ("Statements", offer.stmt),
        *((one.where, one.code) for one in offer.additions),
    ]
    for where, code in blocks:
        if code:
            console.print()
            say(console, f"# {where}", "dim")
            # Neither indented nor wrapped, so that it can be copied.
            console.print(plain(code.rstrip(), "cyan"), soft_wrap=True)
    print_table(
        console,
        ["change"],
        ["without it"],
        [[words.title(one), words.part(offer, one)] for one in offer.changes],
    )
    errors = [
        [words.error_label(one), *map(words.error_text, (one.error, one.own, one.limit))]
        for one in offer.errors
    ]
    print_table(console, [""], ["error", "unchanged code's own", "allowed"], errors)
    for caveat in words.caveats(offer):
        say(console, f"! {caveat}", "yellow", 2)
