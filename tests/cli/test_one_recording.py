import csv
import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf

import howlkill


def test_dehowl_removes_the_howl_and_says_what_it_did(run, level_db):
    out = run("dehowl", "howl.wav", "out.wav").out
    assert level_db("out.wav") < level_db("howl.wav") - 15
    assert re.search(r"start +end +Hz +dB removed", out)
    assert re.search(r"0:0[3-6]\.\d\d +0:(08|09|10)\.\d\d +27[34]\d(, \d+)* +\d\d\.\d", out)


def test_a_clean_recording_is_unchanged_and_said_to_be(run):
    assert "no feedback found" in run("dehowl", "clean.wav", "out.wav").out
    assert Path("out.wav").read_bytes() == Path("clean.wav").read_bytes()


def test_json_is_all_of_stdout(run):
    found = json.loads(run("detect", "howl.wav", "--json").out)
    assert found.keys() == {"version", "files"} and found["version"] == 2
    (entry,) = found["files"]
    assert entry.keys() == {"path", "status", "events", "suspects"}
    assert (entry["path"], entry["status"]) == ("howl.wav", "feedback")
    event = max(entry["events"], key=lambda event: event["end_s"] - event["start_s"])
    assert event["start_s"] < 6.5 < 8 < event["end_s"] and event["channels"] == [0] and 0.5 <= event["confidence"] <= 1
    assert event["frequency_hz"] == pytest.approx(2740, abs=10)
    assert run("dehowl", "howl.wav", "out.wav", "--json").statuses == {"howl.wav": "repaired"}
    (failed,) = run("detect", "missing.wav", "--json", code=1).files
    assert (failed["status"], failed["events"]) == ("failed", []) and "missing.wav" in failed["error"]


def test_an_existing_output_needs_force(run):
    second = Path("clean.wav").read_bytes()
    assert "--force" in run("dehowl", "howl.wav", "clean.wav", code=1).err
    assert Path("clean.wav").read_bytes() == second
    assert run("dehowl", "howl.wav", "clean.wav", "--force", "--quiet").out == ""
    assert sf.info("clean.wav").frames == sf.info("howl.wav").frames


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("dehowl missing.wav out.wav", "missing.wav: .*No such file"),
        ("dehowl list.txt out.wav", "list.txt: .*not an audio"),
        ("dehowl nan.wav out.wav", "nan.wav: .*NaN"),
        ("dehowl howl.wav out.xyz", "out.xyz: cannot write"),
        ("dehowl howl.wav out.wav --removed gone.xyz", "gone.xyz: cannot write"),
        ("dehowl howl.wav out.wav --removed out.wav", "two outputs"),
        ("dehowl howl.wav out.wav --removed howl.wav --force", "never replaced"),
        ("dehowl howl.wav out.wav --events list.txt --log list.txt --force", "never replaced"),
        ("dehowl howl.wav out.wav --plot nowhere/a.png", "folder does not exist"),
        ("dehowl howl.wav out.wav --plot a.gif", r"\.png"),
        ("dehowl howl.wav out.wav --frequency 20000", "limit is 11025 Hz"),
        ("dehowl clean.wav out.wav --events list.txt", "starts after the recording ends"),
        ("dehowl howl.wav out.wav --events missing.txt", "missing.txt: .*No such file"),
        ("detect howl.wav --labels howl.wav --force", "never replaced"),
        ("detect howl.wav --labels list.txt", "already exists"),
        ("detect howl.wav --report howl.wav --force", "never replaced"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, contents, words, cause):
    Path("list.txt").write_text("5\t9\n")
    sf.write("nan.wav", np.full(8000, np.nan), 8000, "FLOAT")
    before = contents(".")
    failed = run(*words.split(), code=1)
    assert re.fullmatch(f"howlkill: .*{cause}.*\n", failed.err) and failed.out == ""
    assert contents(".") == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("dehowl howl.wav", "IN OUT"),
        ("dehowl howl.wav clean.wav out.wav --force", "-o DIR"),
        ("dehowl . out", "-o DIR"),
        ("dehowl howl.wav -o out.wav", "IN OUT"),
        ("dehowl howl.wav - --json", "stdout"),
        ("dehowl howl.wav out.wav --dry-run", "needs -o"),
        ("dehowl howl.wav -o out --plot a.png", "one recording"),
        ("dehowl - -o out", "stdin"),
        ("dehowl howl.wav out.wav --sensitivity 5", "--sensitivity must be from 0 to 1"),
        ("dehowl howl.wav out.wav --start 9 --end 5", "--end must be after --start"),
        ("dehowl howl.wav out.wav --start soon", "not a time"),
        ("dehowl howl.wav out.wav --keep 1:45-1:20", "--keep"),
        ("dehowl howl.wav out.wav --max-reduction -6", "--max-reduction must be above 0"),
        ("dehowl howl.wav out.wav --method magic", "--method must be one of"),
        ("dehowl howl.wav out.wav -k 5", "needs --paper"),
        ("dehowl howl.wav out.wav --paper --frequency 500", "no detector"),
        ("dehowl howl.wav out.wav --events a.txt --frequency 500", "exactly what"),
        ("detect howl.wav clean.wav --labels a.txt", "one recording"),
    ],
)
def test_misuse_exits_2_and_writes_nothing(run, words, cause):
    assert cause in run(*words.split(), code=2).err
    assert sorted(os.listdir()) == ["clean.wav", "howl.wav"]  # noqa: PTH208


def test_check_exits_3_for_feedback_unless_a_file_failed(run):
    run("detect", "clean.wav", "--check")
    run("detect", "howl.wav", "--check", code=3)
    run("detect", "howl.wav", "missing.wav", "--check", "-j", 1, code=1)


def test_cleaned_plus_removed_is_the_input(run):
    run("dehowl", "howl.wav", "out.wav", "--removed", "gone.wav")
    given, cleaned, removed = (sf.read(name)[0] for name in ("howl.wav", "out.wav", "gone.wav"))
    assert removed.any() and np.array_equal(cleaned + removed, given)


@pytest.mark.parametrize(
    ("words", "kept_s"), [("--keep 0:06-0:07.5", (6, 7.5)), ("--start 7", (0, 7)), ("--end 7", (7, 14))]
)
def test_protected_time_is_untouched(run, speech, words, kept_s):
    run("dehowl", "howl.wav", "out.wav", *words.split())
    changed_s = np.flatnonzero(sf.read("out.wav")[0] != speech[0]) / speech[2]
    assert changed_s.size and not ((kept_s[0] <= changed_s) & (changed_s < kept_s[1])).any()


def test_times_that_leave_nothing_are_pointed_out(run):
    assert "none of its 3.0 s" in run("detect", "clean.wav", "--start", "1:00").err


def test_max_reduction_limits_the_cut(run, level_db):
    run("dehowl", "howl.wav", "out.wav", "--max-reduction", 6)
    assert level_db("howl.wav") - level_db("out.wav") == pytest.approx(6, abs=1)


def test_an_approximate_frequency_finds_the_exact_tone(run, level_db):
    (entry,) = run("dehowl", "howl.wav", "out.wav", "--frequency", 2700, "--json").files
    assert any(abs(event["frequency_hz"] - 2740) < 5 for event in entry["events"])
    assert level_db("out.wav") < level_db("howl.wav") - 15


def test_a_clipped_stretch_is_reported(run, speech):
    howling, _, rate = speech
    sf.write("hot.wav", np.clip(3 * howling / abs(howling).max(), -1, 1), rate)
    Path("list.txt").write_text("5.3\t8.9\t2740 Hz\n")
    out = run("dehowl", "hot.wav", "out.wav", "--events", "list.txt").out
    assert re.search(r"\d +clipped\n", out) and "distortion may remain" in out


def test_the_paper_recipe_takes_its_options_and_both_modes_log(run):
    recipes = {"a": "", "b": "-k 8", "c": "--alpha-howl 0.9", "d": "--alpha-other 3", "e": "--method kl"}
    for name, words in recipes.items():
        run("dehowl", "clean.wav", f"{name}.wav", "--paper", "--log", f"{name}.csv", *words.split())
    assert len({Path(f"{name}.wav").read_bytes() for name in recipes}) == len(recipes)
    run("dehowl", "howl.wav", "f.wav", "--log", "f.csv")
    run("dehowl", "howl.wav", "g.wav", "--log", "g.csv", "--method", "euclidean")
    assert Path("f.csv").read_text() != Path("g.csv").read_text()
    for name in "af":
        rows = csv.DictReader(Path(f"{name}.csv").read_text().splitlines())
        costs = [float(row["cost"]) for row in rows if row["factorisation"] == "0"]
        assert costs[-1] < costs[0]


def test_odd_names_stay_text(run):
    name = os.fsdecode(b"=[bold]$x^$ \x1b[2J\n\xff.wav")
    Path("howl.wav").rename(name)
    assert r"=[bold]$x^$ \x1b[2J\n" in run("detect", name, "--report", "r.csv", "--plot", "p.png").out
    assert Path("r.csv").read_text().splitlines()[1].startswith("\"'=[bold]")
    assert run("detect", name, "--json").statuses == {name: "feedback"}


def test_a_pipe_carries_only_audio(run, start):
    run("dehowl", "howl.wav", "out.wav")
    process = start("dehowl", "-", "-", stdin=subprocess.PIPE, text=False)
    out, err = process.communicate(Path("howl.wav").read_bytes())
    assert out == Path("out.wav").read_bytes() and b"dB removed" in err


def modules_imported_by(*words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "howlkill", *words], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return set(re.findall(r"\| +(\w+)", done.stderr)), done.stdout


def test_help_imports_nothing_numerical():
    modules, out = modules_imported_by("--help")
    assert "typer" in modules and not modules & {"numpy", "scipy", "soundfile", "matplotlib"}
    assert all(
        word in out for word in ["dehowl", "detect", "ringout", "simulate", "score", "decompose", "converge", "sweep"]
    )


def test_cleaning_a_wav_imports_nothing_slow():
    modules, _ = modules_imported_by("dehowl", "howl.wav", "out.wav")
    slow = {"scipy", "librosa", "matplotlib", "av", "joblib", "sklearn", "dask", "rich", "threadpoolctl", "typer"}
    assert "numpy" in modules and not modules & slow


def test_help_sets_research_options_apart(run):
    everyday, research = run("dehowl", "--help").out.split("Research")
    assert "Examples" in everyday and "sensitivity" in everyday and "paper" not in everyday and "paper" in research


def test_version_and_completion(run, monkeypatch):
    assert run("--version").out == f"howlkill {howlkill.__version__}\n"
    monkeypatch.setenv("_HOWLKILL_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "howlkill dehowl --sens")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert run().out.split() == ["--sensitivity"]


@pytest.mark.posix
@pytest.mark.parametrize(("words", "shown"), [([], True), (["--quiet"], False)])
def test_a_terminal_gets_a_progress_bar_on_stderr(monkeypatch, words, shown):
    monkeypatch.setenv("TERM", "xterm")
    impatient = "from howlkill.cli import main, terminal; terminal.LONG_WORK_S = 0; main()"
    screen, terminal = os.openpty()
    command = [sys.executable, "-c", impatient, "detect", "howl.wav", "--json", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        seen = b""
        with suppress(OSError):  # how Linux says that a terminal has closed
            while text := os.read(screen, 4096):
                seen += text
        os.close(screen)
        assert json.load(process.stdout)["version"] == 2
    assert (b"100%" in seen) == shown


def test_the_plain_command_does_what_one_with_options_does(run):
    plain = run("dehowl", "howl.wav", "out.wav")
    written = Path("out.wav").read_bytes()
    assert vars(run("dehowl", "howl.wav", "out.wav", "-f", "--sensitivity", 0.5)) == vars(plain)
    assert Path("out.wav").read_bytes() == written
