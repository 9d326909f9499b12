"""Payloads and files, turned into batches of columns."""
