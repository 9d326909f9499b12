"""Recorded streams: files and data frames, read as labelled rows in bounded memory."""
