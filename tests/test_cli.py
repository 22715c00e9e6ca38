import importlib.metadata
import json
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import pandas as pd
import pytest

import eyestream
from clips import command


def test_the_readme_example_prints_a_summary(tmp_path):
    run = command("track", Path(__file__).parents[1] / "examples" / "eye.mp4", cwd=tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
    for words in (
        "-> eye.zarr",
        "360 frames, 100.0% tracked",
        "OpenVINO on cpu, int8",
        "decode",
        "infer",
        "fit",
        "store",
    ):
        assert words in run.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["eye.zarr"]


def test_help_imports_nothing_heavy():
    script = "import sys, eyestream.cli.main; assert not {'numpy', 'av', 'numba', 'zarr'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "track" in command("--help").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.mp4", "missing.mp4: no such file"),
        ("empty.mp4", "empty.mp4: the file is empty"),
        ("words.mp4", "words.mp4: not a video"),
        ("words.txt", "words.txt: not a video"),
        ("sound.wav", "no picture stream"),
        ("bare", "no eye videos"),
        ("eye.mp4 --model words.txt", "not an ONNX model"),
        ("eye.mp4 --crop 100,0,100,100", "does not lie inside its 192x192 frame"),
        ("eye.mp4 --crop left", "4 whole numbers"),
        ("eye.mp4 --start 60", "runs from 0.00 to 1.99 s"),
        ("eye.mp4 --fps 0", "above 0"),
        ("eye.mp4 --device cuda", "gpu"),
        ("eye.mp4 --timestamps none.npy", "none.npy: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, cause, clip, tmp_path):
    shutil.copy(clip, tmp_path)
    (tmp_path / "bare").mkdir()
    (tmp_path / "empty.mp4").touch()
    for name in ("words.mp4", "words.txt"):
        (tmp_path / name).write_text("not a picture\n" * 500)
    with wave.open(str(tmp_path / "sound.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1000))
    before = set(tmp_path.iterdir())
    run = command("track", *arguments.split(), "-o", "out.zarr", cwd=tmp_path)
    assert run.returncode == 1 and run.stderr.count("\n") == 1 and cause in run.stderr
    assert set(tmp_path.iterdir()) == before


def test_a_tree_is_mirrored_and_one_bad_recording_stops_nothing(clip, tmp_path):
    names = ["Zoë 1/eye.mp4", "Zoë 2/eye.mp4", "Zoë 2/eye.MOV", "[bold]deep/er/=cmd.MP4"]
    for name in names:
        (tmp_path / "=lab" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, tmp_path / "=lab" / name)
    (tmp_path / "=lab" / "Zoë 1" / "broken.avi").write_text("junk")
    for folder in (tmp_path / "=lab").glob("**/"):
        folder.chmod(0o555)
    sources = set((tmp_path / "=lab").rglob("*"))

    for outcome in ("tracked", "skipped"):
        run = command("track", "=lab", "-o", "out", cwd=tmp_path)
        assert run.returncode == 1 and f"4 {outcome}" in run.stdout and "[bold]deep" in run.stdout
        table = pd.read_csv(tmp_path / "out" / "eyestream-outcomes.csv")
        assert table.outcome.value_counts().to_dict() == {outcome: 4, "failed": 1}
        assert table.source.str.startswith("'=lab").all() and "not a video" in table.message.dropna().item()
    stores = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.zarr")}
    assert stores == {"Zoë 1/eye.zarr", "Zoë 2/eye.mp4.zarr", "Zoë 2/eye.MOV.zarr", "[bold]deep/er/=cmd.zarr"}
    assert set((tmp_path / "=lab").rglob("*")) == sources
    with pytest.raises(eyestream.EyestreamError, match="track_many"):
        eyestream.track(tmp_path / "=lab")


def test_the_benchmark_times_each_precision_and_describes_the_machine(tmp_path):
    assert "limited by" in command("benchmark", "--seconds", 0.1, cwd=tmp_path).stdout
    report = json.loads((tmp_path / "benchmark.json").read_text())
    assert [row["precision"] for row in report["rates"]] == ["int8", "float32"] and report["hardware"]["processor"]
    for row in report["rates"]:
        assert 0 < row[row["limited_by"]] == min(row["decoding"], row["inference"], row["fits"]) and row["pipeline"] > 0
    assert report["versions"]["numpy"] == importlib.metadata.version("numpy")


def test_help_lists_every_command_and_loads_nothing_heavy():
    script = (
        "import sys; from eyestream.cli.main import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    words = set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )
    assert {"track", "fit", "select", "label", "train", "federate", "classify"} <= words and not {
        "numpy",
        "torch",
    } & words
