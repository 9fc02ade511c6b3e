"""Finds lasting steps in a history of values. docs/detection.md explains the method."""
