"""Makes what only a script's result has: its steps' phases, its periodic work, and lines with no profile."""
