import importlib
import inspect
import re
import shutil
from pathlib import Path

import numpy as np

import eyestream
from clips import centres, command
from eyestream.results.layout import CLOCK, MEASURED
from projects import editor

ROOT = Path(__file__).parents[1]


def test_the_python_examples_run(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(example, names)
    assert names["blinks"].kind.tolist() == ["full", "partial"] and names["found"].status.item() == 1


def test_every_variable_and_attribute_of_a_result_is_described(store):
    result, page = eyestream.open(store), (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    assert [name for name in (*CLOCK, *MEASURED, *result.attrs, *result["eye"].attrs) if f"`{name}`" not in page] == []


def test_the_loop_for_a_new_camera_runs_as_typed(browser, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for line in re.findall(r"^eyestream (.*)", (ROOT / "docs" / "new-camera.md").read_text(), re.MULTILINE):
        if not line.startswith("label"):
            assert (run := command(*line.split(), cwd=tmp_path)).returncode == 0, run.stderr
            continue
        with editor(*line.split()[1:], cwd=tmp_path) as address, browser.new_context() as context:
            page = context.new_page()
            page.goto(address)
            for accepted in range(10):
                page.get_by_text(f"{accepted} of 10 accepted").wait_for()
                page.keyboard.press("Enter")
            page.get_by_text("Every frame is accepted").wait_for()
    adapted, bundled = (
        eyestream.open(tmp_path / "adapted.zarr"),
        eyestream.track(ROOT / "examples/eye.mp4", tmp_path / "bundled.zarr"),
    )
    assert eyestream.find_blinks(adapted).kind.tolist() == ["full", "partial"]
    assert np.nanmedian(abs(centres(adapted["eye"]) - centres(bundled["eye"]))) < 0.1


def test_every_function_in_the_table_of_modules_is_there():
    rows = re.findall(r"\| `(\w+)\((.*?)\)`.* \| `(eyestream_[\w.]+)` \|", (ROOT / "docs" / "python.md").read_text())
    assert len(rows) == 14
    for name, arguments, module in rows:
        listed = arguments.split(", ")
        assert (
            list(inspect.signature(getattr(importlib.import_module(module), name)).parameters)[: len(listed)] == listed
        )
