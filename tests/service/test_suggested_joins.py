"""Which new name is taken for a renamed benchmark. test_renaming.py has the join itself."""

from tests.support.histories import noisy, points


def test_the_name_that_starts_at_the_stop_wins_over_a_closer_one_that_starts_later(sqlite_server):
    old, renamed = points(noisy((1, 20)), benchmark="decode"), points(noisy((1, 20)), 20, "decode_beam")
    sqlite_server.add_points("suggesting", old + renamed + points(noisy((5, 8)), 32, "encoder"))
    sqlite_server.items("suggesting", "trends")
    [suggested] = sqlite_server.items("suggesting", "benchmarks/suggested-joins")
    assert (suggested["from"], suggested["to"]) == ("decode", "decode_beam")
