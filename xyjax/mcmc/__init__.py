"""Markov-chain kernels."""
