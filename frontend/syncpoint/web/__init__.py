"""The pages: rendered on the server, with a little plain JavaScript."""
