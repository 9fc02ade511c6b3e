"""Runs the trials that `syncpoint.tuning` asks for.

editor:       turns a combination of changes into code, and into a request
processes:    starts, times and ends the processes
trials:       checks and times each combination once, within the budget
confirmation: decides from fresh processes whether a winner is faster
answer:       chooses the winners, and describes them and the trials
tuner:        takes one benchmark from its first measurement to the confirmed offers
"""
