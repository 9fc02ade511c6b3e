"""Decides what to try on a benchmark, and judges each trial. It starts no process and needs no GPU.

changes/:   one file a candidate: when it applies, and its lines
program:    collects those lines, and places them in a function or a script
snippet:    places them in a snippet, which is then run as it is handed back
search:     which combinations to try, in what order
tolerance:  whether a trial's results are close enough to the unchanged code's
"""
