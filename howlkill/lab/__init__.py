"""Experiments: simulating feedback, scoring results and comparing NMF methods."""
