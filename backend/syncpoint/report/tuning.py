"""Words a tuning: its answer, its offers and its trials."""

from collections.abc import Iterable

from syncpoint.contract.result import Result
from syncpoint.contract.tuning import CHANGES, Offer, ResultError, Trial, Tuning
from syncpoint.protocol.tuning import CHECKED_CALLS
from syncpoint.report import ratios
from syncpoint.report.units import joined, plural, quantity, seconds

ERROR_LEGEND = (
    f"An error is the norm of a difference over that of the values, in the worst of {CHECKED_CALLS} "
    "consecutive calls from the same state, with dropout off. The unchanged code's own is what moving its "
    "inputs and weights by one rounding does to it."
)
_CONVERGENCE = (
    "A few steps prove nothing about convergence: compare a whole run's curves before you rely on it."
)
_ACCURACY = "A few calls prove nothing about your model's accuracy: evaluate it before you rely on it."
_NOTABLE_SECONDS = 0.5


def title(name: str) -> str:
    """Also names a family, and a change that this version does not know."""
    return CHANGES[name].title if name in CHANGES else name.replace("_", " ")


def titles(names: Iterable[str]) -> str:
    return joined([title(name) for name in names])


def offers(tuning: Tuning) -> list[Offer]:
    return [one for one in (tuning.keeps_precision, tuning.lowers_precision) if one]


def headline(tuning: Tuning) -> str:
    if tuning.error:
        return f"It could not be tuned. {tuning.error}"
    so_far = "" if tuning.finished else " so far"
    if not (found := offers(tuning)):
        if not tuning.tried and tuning.finished:
            return "Nothing helped: none of the changes applies to this code."
        if not tuning.finished:
            return "Nothing has helped so far."
        return f"Nothing helped: no clear gain kept the results, in {plural(len(tuning.tried), 'trial')}."
    gains = [
        f"{speed_up(one.ratio)} {f'in {one.precision}' if one.precision else 'at the same precision'}"
        for one in found
    ]
    return f"The best{so_far} is {', or '.join(gains)}."


def speed_up(ratio: float) -> str:
    return ratios.change(ratio, "seconds", as_factor=True)


def heading(offer: Offer) -> str:
    return f"In {offer.precision}" if offer.precision else "At the same precision"


def gain(offer: Offer, result: Result) -> str:
    interval = "not confirmed"
    if offer.low and offer.high:
        interval = ratios.interval(offer.low, offer.high, "seconds", as_factor=True)
    return (
        f"With {titles(offer.changes)}, a {result.unit} in a loop takes {seconds(offer.candidate)} "
        f"instead of {seconds(offer.baseline)}: {speed_up(offer.ratio)} ({interval})."
    )


def costs(offer: Offer) -> str:
    said = []
    if offer.memory is not None and offer.baseline_memory is not None:
        old, new = (quantity(amount, "bytes") for amount in (offer.baseline_memory, offer.memory))
        said.append(f"Its memory stays at {old}." if old == new else f"Its memory goes from {old} to {new}.")
    if offer.compilation:
        said.append(f"torch.compile took {seconds(offer.compilation)}.")
    elif offer.warm_up > _NOTABLE_SECONDS:
        said.append(f"It reached that speed after {seconds(offer.warm_up)}.")
    return " ".join(said)


def part(offer: Offer, name: str) -> str:
    """Says what leaving one change out does. The parts need not multiply to the whole."""
    if name not in offer.parts:
        return "not measured"
    return speed_up(offer.parts[name]) if offer.parts[name] else "the others fail"


def caveats(offer: Offer) -> list[str]:
    trains = any(error.of == "weights" for error in offer.errors)
    general = [_CONVERGENCE] if trains else [_ACCURACY] if offer.precision else []
    return [*general, *offer.caveats]


def error_text(error: float | None) -> str:
    if error is None:
        return "–"
    if error < 1e-4:
        return f"{error:.0e}".replace("e-0", "e-") if error else "0"
    if error < 0.995:
        return f"{error * 100:.2g}%"
    return f"{error:,.0%}" if error < 100 else "over 10,000%"


def error_label(error: ResultError) -> str:
    return "updates of the weights" if error.of == "weights" else error.of


def errors_of(trial: Trial) -> str:
    return ", ".join(f"{error.of} {error_text(error.error)}" for error in trial.errors)


def outcome(trial: Trial) -> str:
    return "Accepted" if trial.accepted else trial.reason or "Running"
