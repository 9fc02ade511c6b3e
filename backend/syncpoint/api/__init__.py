"""The REST routes: parse, call, answer."""
