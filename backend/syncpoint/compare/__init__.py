"""Measurements of two sides in, verdicts out. Pure functions."""
