"""The GPU path: the bundled model beside decoding alone, and a ResNet-50 beside DeepLabCut on the same card."""

import copy
import sys
import time

import numpy as np
import typer

import eyestream
from benchmarks import WORK, teacher
from benchmarks.clips import encoded, looped
from benchmarks.deeplabcut_speed import FOLDER, MODELS, analyze
from benchmarks.processes import timed, track
from eyestream.inference.model import load_model
from eyestream_trainer.dlc.conversion import convert
from eyestream_trainer.dlc.snapshots import find_snapshot

_BUNDLED_FRAMES, _RESNET_FRAMES, _THEIR_FRAMES = 100_000, 12_000, 3_000
_BATCH_SIZES = (8, 32, 64)


def _agreement(video, model, **options):
    """Print how far the card's result is from the CPU's float32 one."""
    (alone := WORK / "float.onnx").write_bytes(load_model(model).content)
    cpu, gpu = (
        eyestream.track(video, WORK / f"{device}.zarr", model=alone, device=device, overwrite=True, **options)["eye"]
        for device in ("cpu", "cuda")
    )
    keypoints = np.linalg.norm(gpu.keypoints.values - cpu.keypoints.values, axis=2)
    centres = np.hypot(gpu.pupil_x - cpu.pupil_x, gpu.pupil_y - cpu.pupil_y)
    for name, pixels in (("keypoints", keypoints), ("pupil centres", centres)):
        print(f"  {name} differ by median {np.nanmedian(pixels):.2g} px, 99% within {np.nanquantile(pixels, 0.99):.2g}")


def bundled():
    """Time whole processes on every core."""
    clip = encoded("core-400-a.avi", 400, "h264")
    video = looped(clip, _BUNDLED_FRAMES)
    decoding = timed(sys.executable, "-m", "benchmarks.peers", "decoding", video).seconds
    print(f"Decoding alone {_BUNDLED_FRAMES / decoding:,.0f} frames a second")
    _agreement(clip, "compact")
    for device in ("cuda", "cpu"):
        seconds = track(video, "--device", device).seconds
        print(f"  {device}: {_BUNDLED_FRAMES / seconds:,.0f} a second, {decoding / seconds:.0%} of that")


def _pytorch_rate(snapshot, batch_size):
    """Return the rate of DeepLabCut's network alone, on frames that are on the card already."""
    import torch
    from deeplabcut.pose_estimation_pytorch.models import PoseModel

    network = PoseModel.build(copy.deepcopy(snapshot.settings["model"])).eval().cuda()
    network.load_state_dict(snapshot.read_weights())
    frames, seconds = torch.randn(batch_size, 3, teacher.SIZE, teacher.SIZE, device="cuda"), []
    with torch.inference_mode():
        for _ in range(10):
            started = time.perf_counter()
            network(frames)
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - started)
    return batch_size / np.median(seconds)


def resnet():
    """Time both from Python, from the model file to the written result."""
    if not (FOLDER / "trained").exists():
        teacher.snapshot()
    snapshot, model, video = find_snapshot(FOLDER / "trained"), MODELS["float32"], teacher.video(20, seed=1)
    if not model.exists():
        convert(snapshot.path, model)
    _agreement(video, model, end=5)
    for frames in (_THEIR_FRAMES, _RESNET_FRAMES):
        summary = eyestream.track_many(
            looped(video, frames), WORK / "out.zarr", model=model, device="cuda", overwrite=True
        )
        print(f"eyestream, {frames:,} frames: {frames / summary.seconds:,.0f} a second")
    print(f"The network alone in PyTorch: {max(_pytorch_rate(snapshot, size) for size in _BATCH_SIZES):,.0f} a second")
    best = min(_BATCH_SIZES, key=lambda size: analyze(video, size)[0])
    seconds, _ = analyze(looped(video, _THEIR_FRAMES), best)
    print(f"analyze_videos, batch {best}, {_THEIR_FRAMES:,} frames: {_THEIR_FRAMES / seconds:,.0f} a second")


def main(only: str = ""):
    """Run every part, or the one named."""
    for part in (bundled, resnet):
        if only in ("", part.__name__):
            part()


if __name__ == "__main__":
    typer.run(main)
