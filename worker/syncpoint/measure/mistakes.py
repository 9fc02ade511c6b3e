"""Apart from `failure`, which needs torch."""


class BenchmarkError(Exception):
    """A mistake in a benchmark's description. Its message says it all, so it has no traceback."""
