"""What the tests of the research commands share."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from howlkill.cli.app import build_app
from howlkill.errors import HowlkillError

SAMPLES = Path(__file__).parents[2] / "sample_audio"


def speech(seconds=10):
    samples, rate = soundfile.read(SAMPLES / "speech_clean.flac", dtype="float32")
    return np.resize(samples, round(seconds * rate)), rate


def save(path, samples, rate):
    soundfile.write(path, samples, rate, "FLOAT")
    return path


def run(*arguments):
    """Run a command in this process, which saves its imports, and return what it printed."""
    return CliRunner().invoke(build_app(arguments[:1]), list(map(str, arguments)), catch_exceptions=False).output


def run_apart(*arguments):
    return subprocess.run([sys.executable, "-m", "howlkill", *map(str, arguments)], capture_output=True, text=True)


def refused(words, *arguments):
    with pytest.raises(HowlkillError, match=words):
        run(*arguments)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def sdr_db(clean, estimate):
    return 10 * np.log10(np.sum(clean**2) / np.sum((clean - estimate) ** 2))


def is_png(path):
    return path.read_bytes().startswith(b"\x89PNG")
