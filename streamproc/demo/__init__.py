"""A simulated workshop, and the demo that runs a worker on it."""
