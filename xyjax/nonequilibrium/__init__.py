"""Jarzynski evolutions and stochastic normalizing flows."""
