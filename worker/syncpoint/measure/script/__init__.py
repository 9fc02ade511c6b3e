"""Runs an unchanged script, and makes each of its steps a call that the usual timers and passes can take.

The script has the main thread, as it would under `python`. The task runs on a second thread.

launch:     starts the script, and ends it cleanly
hooks:      tell the `step_log` when an optimizer, a DataLoader, a model or the backward pass runs
choice:     decides from those which of them ends a step
pauses:     decides where between two steps the script pauses
stepper:    runs the timers' plans in those pauses
steady_run: the warm-up and the run that give `loop`, with nothing but the hooks in the way
summary:    turns the log, the stack samples and the `line_clock`'s visits into observations
running:    joins all these for one script
"""
