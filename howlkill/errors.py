"""The error that users are meant to read."""


class HowlkillError(ValueError):
    """Input that cannot be processed. The message is one line that names the file, if any, and the cause."""
