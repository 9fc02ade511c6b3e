"""Runs the trials that `syncpoint.tuning` asks for.

processes: starts, times and ends their processes
trials:    checks and times each combination once, within the budget
tuner:     takes one benchmark from its first measurement to the confirmed offers
"""
