"""A package, so that pytest can close the browser when these tests end."""
