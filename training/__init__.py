"""Rebuilds the models that ship in the package. See README.md beside this file."""
