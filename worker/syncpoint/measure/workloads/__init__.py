"""The ways to make a workload, the call that is timed: a snippet, a model, a `@benchmark`, or a test."""
