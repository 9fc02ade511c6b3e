"""The `syncpoint` command. Each subcommand imports its heavy parts itself, so that the client starts fast."""
