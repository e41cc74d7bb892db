"""The audit of error bars: `python -m experiments.coverage`."""
