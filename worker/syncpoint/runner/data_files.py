"""Puts a suite's data files into its trees."""

from collections.abc import Sequence

from syncpoint.runner.job_context import JobContext, SuiteTree


def place(job: JobContext, trees: Sequence[SuiteTree]) -> None:
    """Comes after the trees are unpacked, and before any of their code runs."""
