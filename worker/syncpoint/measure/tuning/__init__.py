"""Runs one trial of a tuning. `syncpoint.tuning` decides what to try, and judges what is recorded here.

constructors: sees where optimizers and DataLoaders are made, and passes them further arguments
models:       finds and names the models among a call's variables, and runs the edits' lines on them
survey:       notes what the unchanged code does
host_state:   finds what a call changes outside the GPU
randomness:   makes random layers and datasets comparable between two processes
recording:    samples the outputs, gradients and weights after each call, and measures their differences
checker:      joins those for the first calls of a function or a script
"""
