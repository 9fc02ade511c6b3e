"""A repository's files, on their way from a client to a worker."""
