"""Runs a benchmark and records its timings.

This package needs only the standard library and torch. The worker imports a few of its modules, which
must not import torch. import-linter checks both.
"""

from pathlib import Path

OWN_FOLDER = f"{Path(__file__).parent}/"

# Stored with each result. Raise it with any change that can move a figure.
METHOD_VERSION = 1
