"""Free energies to a requested error, each by a route that suits it."""
