"""Lets the measuring tasks run in a caller's process, which goes on afterwards. `syncpoint.local` uses it."""
