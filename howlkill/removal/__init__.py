"""Removing feedback: events → coherent tones and NMF factors → the signal to subtract."""

from howlkill.removal.repair import Repair

__all__ = ["Repair"]
