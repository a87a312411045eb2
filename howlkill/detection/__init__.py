"""Finding feedback: scan → tracks → features → judged candidates → events."""

from howlkill.detection.find import find_feedback

__all__ = ["find_feedback"]
