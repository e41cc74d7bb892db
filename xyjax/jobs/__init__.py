"""Whole jobs: compiled chunks, with progress and checkpoints between them."""
