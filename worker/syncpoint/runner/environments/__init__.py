"""Gives each tree of a suite its own packages, and runs its build.

The modules here run in the worker. Whatever touches a tree's files or the cache runs as the benchmark's user,
in a process of `installer`.
"""
