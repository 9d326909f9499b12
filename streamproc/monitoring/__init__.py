"""Scores, drift, and their export to Prometheus."""
