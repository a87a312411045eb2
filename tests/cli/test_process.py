"""Who can read what the command writes, and how it ends when its surroundings fail."""

import os
import struct
import subprocess
import sys
from pathlib import Path
from threading import Event

import pytest

from howlkill import HowlkillError, models
from howlkill.runtime import blas
from howlkill.runtime.threads import available_cores, in_background
from howlkill.storage.outputs import replacing


@pytest.mark.posix
def test_nothing_made_from_a_private_recording_is_readable_by_others(run):
    Path("clean.wav").chmod(0o600)
    Path("made").mkdir()
    Path("made/a.wav").touch(0o644)
    extras = ("--removed", "made/b.flac", "--log", "made/c.csv", "--report", "made/d.csv", "--plot", "made/e.png")
    run("dehowl", "clean.wav", "made/a.wav", "--force", *extras)
    run("detect", "clean.wav", "--labels", "made/f.txt", "--review", "made/h.html")
    run("detect", "clean.wav", "--labels", "made/i.edl")
    run("dehowl", "clean.wav", "-o", "made")
    run("simulate", "clean.wav", "made/g.wav", "--kind", "paper")
    files = list(Path("made").iterdir())
    assert len(files) == 12 and {path.stat().st_mode & 0o777 for path in files} == {0o600}
    with replacing("h.wav", overwrite=False, inputs=["clean.wav"]) as temporary:
        assert temporary.stat().st_mode & 0o077 == 0
    Path("clean.wav").chmod(0o444)
    run("dehowl", "clean.wav", "shared.wav")
    assert Path("shared.wav").stat().st_mode == Path("howl.wav").stat().st_mode


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, temporary files have names")
def test_a_kill_leaves_no_copy_of_piped_audio(start, tmp_path):
    Path("temporary").mkdir()
    environment = {**os.environ, "TMPDIR": str(tmp_path / "temporary")}
    process = start("dehowl", "-", "-", stdin=subprocess.PIPE, text=False, env=environment)
    process.stdin.write(Path("howl.wav").read_bytes())  # more than a pipe holds, so the copy has begun
    process.stdin.flush()
    process.kill()
    process.wait()
    assert not list(Path("temporary").iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("words", [("detect", "clean.wav", "--json"), ("dehowl", "clean.wav", "-"), ("--help",)])
def test_a_full_stdout_gets_one_line(start, words):
    with Path("/dev/full").open("wb") as full:
        process = start(*words, stdout=full)
    assert process.communicate()[1] == "howlkill: stdout: cannot write: No space left on device\n"
    assert process.returncode == 1


@pytest.mark.posix
@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_ctrl_c_during_start_up_is_quiet(module):
    script = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: event == "import" and args[0] == {module!r} and signal.raise_signal(signal.SIGINT))
from howlkill.cli import main
main()
"""
    done = subprocess.run([sys.executable, "-c", script, "detect", "clean.wav"], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


def test_an_interruption_does_not_wait_for_work_in_the_background():
    begun, finished = Event(), Event()

    def steps():
        for _ in range(500):
            begun.set()
            finished.wait(0.01)
            yield
        finished.set()

    with pytest.raises(KeyboardInterrupt), in_background(steps(), threads=2):
        begun.wait()
        raise KeyboardInterrupt
    assert not finished.is_set()


def test_a_huge_alpha_gets_one_line(run):
    (line,) = run("dehowl", "clean.wav", "out.wav", "--paper", "--alpha-howl", "1e300", code=2).err.splitlines()
    assert "alpha must be" in line


def test_the_nmf_has_every_core_under_a_blas_that_cannot_be_asked(monkeypatch):
    monkeypatch.setattr("threadpoolctl.threadpool_info", list)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    assert blas.blas_threads() == available_cores()
    with blas.one_blas_thread():
        assert blas.blas_threads() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's access control lists")
@pytest.mark.parametrize(("on_input", "on_folder", "mode"), [(1, 0, 0o600), (0, 1, 0o600), (1, 1, 0o640)])
def test_an_access_list_lets_nobody_new_read_the_output(on_input, on_folder, mode):
    """The list lets one named user read, and not the file's group."""
    entries = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    stored = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    Path("clean.wav").chmod(0o640)
    for wanted, path, kind in [(on_input, "clean.wav", "access"), (on_folder, ".", "default")]:
        if wanted:
            os.setxattr(path, f"system.posix_acl_{kind}", stored)
    with replacing("out.wav", overwrite=False, inputs=["clean.wav"]) as temporary:
        assert temporary.stat().st_mode & 0o777 == mode
    assert Path("out.wav").stat().st_mode & 0o777 == mode


def test_a_missing_model_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(models, "MODELS", tmp_path)
    with pytest.raises(HowlkillError, match=r"judge.npz: .*install"), replacing("out.wav", overwrite=False):
        models.load_arrays("judge")
