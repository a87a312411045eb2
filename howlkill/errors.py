"""The error that users are meant to read."""

import os


class HowlkillError(ValueError):
    """Input that cannot be processed. Its message is one line: "path: argument reason".

    Attributes:
        reason: What is wrong.
        path: The file at fault, if there is one, or what stands for it, such as "stdin".
        argument: The argument at fault, if there is one. It is the subject of `reason`.
    """

    def __init__(self, reason: str, *, path: str | os.PathLike[str] | None = None, argument: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.argument = reason, argument
        self.path = None if path is None else os.fspath(path)

    def __str__(self) -> str:
        sentence = self.reason if self.argument is None else f"{self.argument} {self.reason}"
        return sentence if self.path is None else f"{self.path}: {sentence}"

    def renamed(self, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> HowlkillError:
        """This error with the path `new`, if it is about `old`: the same file, by the name that the user knows."""
        return HowlkillError(self.reason, path=new, argument=self.argument) if self.path == os.fspath(old) else self
