"""A process that installs one tree's requirements, or runs its build, as the benchmark's user.

An environment is a virtual one, whose `.pth` file leads to the packages of the one below it:

    a build's own (one job) -> a requirements file's (cached) -> the worker's Python

It imports none of the service's packages, since its start is most of what a cached environment costs.
"""


class InstallerError(Exception):
    """The message is a clause that gives the cause."""
