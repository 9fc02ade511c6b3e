"""Judges recorded observations. Pure functions, so they are tested without a GPU."""
