"""Offline runs of the pipeline, and their report."""
