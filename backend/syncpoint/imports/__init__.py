"""Other tools' result files, one module a format."""
