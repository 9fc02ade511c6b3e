"""The time to the first token, and from one token to the next."""

import pytest
import torch

from syncpoint.measure.timers import clock
from syncpoint.measure.timers.token_clock import TokenClock
from tests.support.virtual_clock import VIRTUAL_CLOCK


@pytest.fixture
def generate(monkeypatch):
    """Streams as transformers does: the prompt, a token after 30 ms, and four more at 5 ms each."""
    monkeypatch.setattr(clock, "nanoseconds", clock.nanoseconds)
    exec(VIRTUAL_CLOCK, scope := {})

    def generate_(streamer):
        for seconds in (0.002, 0.028, 0.005, 0.005, 0.005, 0.005):
            scope["sleep"](seconds)
            streamer.put(torch.zeros(1))
        scope["sleep"](0.1)
        streamer.end()

    return generate_


def test_the_prompt_is_no_token_and_what_follows_the_last_is_left_out(generate):
    observed = TokenClock(generate, tokens=5).measure(torch.device("cpu"), None, budget_seconds=0.1)
    assert observed.first_token.samples == pytest.approx([0.03] * 3, rel=0.005)
    assert observed.next_token.samples == pytest.approx([0.005] * 3, rel=0.005)


def test_a_model_that_streams_in_another_way_gives_no_figure(generate):
    with pytest.raises(ValueError, match="it streamed 5 of 6 tokens"):
        TokenClock(generate, tokens=6).measure(torch.device("cpu"), None, budget_seconds=0.1)
