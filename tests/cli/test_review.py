import base64
import io
import json
import re
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from playwright.sync_api import sync_playwright

from howlkill import Event, Result, Settings
from howlkill.audio.patched import Patched
from howlkill.audio.source import ArraySource
from howlkill.progress import ignore_progress
from howlkill.review import page as review

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
LIST = "4.9\t9.5\t2740 Hz\n5\t6.9\tsuspect 1506.0 Hz\n\\\t1500\t1512\n"
HEARD = "player.voices.map(({ fader }) => Math.round(fader.gain.value)).join('') === "


def data_of(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', Path(path).read_text(encoding="utf-8"))[1])


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page, problems = browser.new_page(offline=True), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
        yield page
        browser.close()
    assert not problems


@pytest.mark.posix
def test_an_editor_listens_chooses_and_runs_the_command(run, page, level_db):
    name = "-<!--<script> $data 'a' <img src=x onerror=alert(1)>.wav"
    Path("howl.wav").rename(name)
    Path("list.txt").write_text(LIST)
    run("dehowl", f"{Path(name).absolute()}", "out.wav", "--events", "list.txt", "--review", "r.html", "--keep", "0-1")
    page.goto(Path("r.html").absolute().as_uri())
    assert page.inner_text("h1") == name

    def wait_until(condition):
        assert any(page.evaluate(condition) or page.wait_for_timeout(50) for _ in range(600)), condition

    page.keyboard.press("Space")
    wait_until(HEARD + "'010' && player.positionS > 0.1")
    began_s, pictures = page.evaluate("player.startedAtS"), set()
    for key, gains in {"1": "100", "3": "001", "2": "010"}.items():
        page.keyboard.press(key)
        wait_until(f"{HEARD}'{gains}'")
        pictures.add(page.get_attribute("#spectrogram", "src"))
    assert len(pictures) == 3 and page.evaluate("player.startedAtS") == began_s  # it played on through the switches

    for key in ("x", "ArrowDown", "x"):
        page.keyboard.press(key)
    assert page.inner_text("h2") == "Suspect howl 2 at 0:05.0"
    with page.expect_download() as saving:
        page.click("#save")
    saving.value.save_as(saving.value.suggested_filename)
    command = shlex.split(page.inner_text("#command"))
    assert command[-2:] == ["--keep", "0-1"]
    run(*command[1:])
    assert level_db("out-reviewed.wav") == pytest.approx(level_db(name), abs=1)
    assert level_db("out-reviewed.wav", 1506, (5.6, 6.5)) < level_db(name, 1506, (5.6, 6.5)) - 6

    page.evaluate("drawTimes = () => {}")  # the page must fit even before its scales are drawn again
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    run("detect", "clean.wav", "--review", "clean.html")
    page.goto(Path("clean.html").absolute().as_uri())
    assert "No feedback found" in page.inner_text("#summary") and not page.is_visible("#save")


def test_the_clips_hold_the_repair_and_a_preview_of_each_suspects(run):
    Path("list.txt").write_text(LIST + "90\t91\tsuspect\n")
    run("dehowl", "howl.wav", "out.wav", "--events", "list.txt", "--review", "r.html")
    *inside, outside = data_of("r.html")["incidents"]
    assert outside["clip"] is None and len(inside) == 2
    for incident in inside:
        clips = [sf.read(io.BytesIO(base64.b64decode(sound))) for sound in incident["clip"]["sounds"]]
        spectra = np.abs(np.fft.rfft([samples for samples, _ in clips])) ** 2
        near = abs(np.fft.rfftfreq(len(clips[0][0]), 1 / clips[0][1]) - incident["frequencies_hz"][0]) < 5
        before, after, removed = 10 * np.log10(spectra[:, near].sum(axis=1))
        assert after < before - 6 and removed == pytest.approx(before, abs=2)


def test_more_incidents_do_not_make_the_page_much_larger(monkeypatch):
    monkeypatch.setattr(review, "MOST_CLIPS", 4)
    monkeypatch.setattr(review, "ALL_CLIPS_S", 8)
    tracks = [Patched(ArraySource(np.random.default_rng(0).normal(0, 0.1, (600 * 2000, 1)), 2000))]
    for count in (4, 200):
        result = Result("a.wav", "feedback", tuple(Event(3 * n, 3 * n + 1, 500, 499, 501) for n in range(count)))
        options = {"overwrite": False, "progress": ignore_progress}
        review.write_review(f"{count}.html", tracks, result, Settings(), lambda _: nullcontext(tracks), **options)
    assert len(data_of("200.html")["incidents"]) == 200
    assert Path("200.html").stat().st_size < Path("4.html").stat().st_size + 200 * 1000
