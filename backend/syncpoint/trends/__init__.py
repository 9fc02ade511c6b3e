"""How a benchmark's results change over time."""
