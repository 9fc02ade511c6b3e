"""What `syncpoint ci` needs on a CI runner: settings, git, and the CI service around it."""


class CiError(Exception):
    """The job cannot be put together, for a reason that its user can mend."""
