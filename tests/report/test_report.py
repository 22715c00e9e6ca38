import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

import eyestream
from clips import RATE, command, quietly
from eyestream.report import charts, page
from eyestream.video.encoding import write_video

HOSTILE = "<img src=x onerror=document.title='owned'>&amp;{{7}}"


@pytest.fixture
def visit(browser):
    """Open a file in Chromium; the test fails if the page reports an error or asks for anything else."""
    complaints = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        tab = context.new_page()
        tab.on("pageerror", complaints.append)
        tab.on("console", complaints.append)
        tab.on(
            "request",
            lambda request: (
                request.is_navigation_request() or request.url.startswith("data:") or complaints.append(request)
            ),
        )

        def visit(path):
            tab.goto(path.as_uri())
            expect(tab.locator("output").first).to_contain_text("Showing")
            return tab

        yield visit
    assert not complaints


def pixels(locator):
    return cv2.imdecode(np.frombuffer(locator.screenshot(), np.uint8), cv2.IMREAD_COLOR_RGB).astype(int)


def test_traces_zoom_and_frames_show(binocular, visit, tmp_path):
    assert command("report", binocular, cwd=tmp_path).returncode == 0
    tab = visit(tmp_path / "report.html")
    assert tab.locator("svg image").count() == 24 and tab.locator("tbody tr").count() == 2
    canvas, shown = tab.locator(".aperture-trace").first, tab.locator("output").first
    shaded = np.flatnonzero((lambda row: row[:, 0] - row[:, 2] > 30)(pixels(canvas)[25]))
    assert (shaded[0] - 50) / (1200 - 64) == pytest.approx(1 / 1.91, abs=0.02)
    whole = shown.inner_text()
    canvas.hover()
    tab.mouse.wheel(0, -600)
    expect(shown).not_to_have_text(whole)
    canvas.dblclick()
    expect(shown).to_have_text(whole)


def test_a_tight_budget_hides_no_blink(long_clip, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_BINS", 150)
    assert charts._extremes(np.array([5, 0, 5, np.nan, 7.0]), 3).tolist() == [[0, 7], [5, 7]]
    eyestream.track(long_clip, tmp_path / "long.zarr", end=40)
    eyestream.write_report(tmp_path / "long.zarr", tmp_path / "report.html")
    picture = pixels(visit(tmp_path / "report.html").locator(".aperture-trace"))
    for row, mask in ((25, lambda line: line[:, 0] - line[:, 2] > 20), (138, lambda line: line.max(1) < 150)):
        assert (
            np.count_nonzero(
                np.diff(cv2.dilate(mask(picture[row, 52:-16]).astype(np.uint8), np.ones(15)).ravel().astype(int)) == 1
            )
            == 20
        )


def test_many_recordings_are_sorted_and_their_names_stay_text(frames, visit, tmp_path):
    (tmp_path / "in" / "stills").mkdir(parents=True)
    write_video(tmp_path / "in" / "good.mp4", frames[:40], RATE)
    write_video(tmp_path / "in" / f"{HOSTILE}.mp4", [*frames[:20], *frames[:20] * 0], RATE)
    for number in range(4):
        cv2.imwrite(tmp_path / "in" / "stills" / f"{number}.png", frames[number] * 0)
    eyestream.track_many(tmp_path / "in", tmp_path / "out")
    eyestream.write_report(tmp_path / "out", tmp_path / "report.html")
    tab = visit(tmp_path / "report.html")
    assert tab.locator("button").all_inner_texts() == [
        str(tmp_path / "out" / f"{name}.zarr") for name in ("stills", HOSTILE, "good")
    ]
    tab.locator("button").nth(1).click()
    expect(tab.locator("article:visible h2")).to_contain_text(HOSTILE)
    expect(tab.locator("article:visible output")).to_contain_text("Showing")
    assert tab.title() == "eyestream report" and tab.locator("img").count() == 0


def test_it_works_when_the_video_has_moved(clip, visit, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    quietly(shutil.copy(clip, tmp_path), tmp_path / "out.zarr")
    shutil.move(tmp_path / clip.name, tmp_path / "elsewhere")
    eyestream.write_report(tmp_path / "out.zarr", tmp_path / "without.html")
    tab = visit(tmp_path / "without.html")
    assert (
        tab.locator("svg image").count() == 0
        and tab.locator("polyline").count() > 24
        and "--video" in tab.inner_text(".note")
    )
    eyestream.write_report(tmp_path / "out.zarr", tmp_path / "with.html", video=tmp_path / "elsewhere")
    assert visit(tmp_path / "with.html").locator("svg image").count() == 12
