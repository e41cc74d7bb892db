"""Estimates, their errors and comparisons."""
