"""Actions and observables."""
