"""Spectrograms of a recording before and after its repair, in memory that does not grow with its length."""
