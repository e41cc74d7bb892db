"""The papers' tables and figures, and benchmarks. Run as `python -m experiments.NAME`."""
