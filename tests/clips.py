"""Videos, models and processes for the tests to work on."""

import subprocess
import sys
import warnings
from pathlib import Path

import av
import numpy as np
import onnx
import onnx.parser
import xarray as xr

import eyestream
from eyestream.inference.model import METADATA_KEY, Contract
from eyestream.results.layout import MEASURED
from eyestream.video.encoding import repeat_video

DATA = Path(__file__).parents[2] / "shared" / "data"
RATE, SIZE = 120, 192
COMMAND = [sys.executable, "-m", "eyestream"]


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def quietly(source, output, **options):
    """Track something that is known to raise warnings."""
    with warnings.catch_warnings(action="ignore"):
        return eyestream.track(source, output, **options)


def assert_same_measurements(first, second):
    for name in MEASURED:
        xr.testing.assert_equal(first[name].variable, second[name].variable)


def centres(eye):
    return np.column_stack([eye["pupil_x"], eye["pupil_y"]])


def remux(source, target, edit, **options):
    """Copy a video's packets, as `edit` changes their list."""
    with av.open(source) as reader, av.open(target, "w", options=options) as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        for packet in edit([packet for packet in reader.demux(video=0) if packet.size]):
            packet.stream = stream
            writer.mux(packet)
    return target


def rewritten(packet, content=None, shift=0):
    copy = av.Packet(bytes(packet) if content is None else content)
    copy.pts, copy.dts, copy.duration = packet.pts + shift, packet.dts + shift, packet.duration
    copy.time_base, copy.is_keyframe = packet.time_base, packet.is_keyframe
    return copy


def loop_video(source, target, times):
    with av.open(source) as reader:
        repeat_video(source, target, times * reader.streams.video[0].frames, RATE)
    return target


def spoil(source, target, index):
    """Copy a video with the second half of one packet overwritten."""

    def edit(packets):
        half = packets[index].size // 2
        packets[index] = rewritten(packets[index], bytes(packets[index])[:half] + b"\0" * (packets[index].size - half))
        return packets

    return remux(source, target, edit)


def write_probe_model(path, roles, points, channels=1, size=(32, 32), metadata=None):
    """Write a model that answers fixed `points`, with the mean of its first channel, over 255, as their likelihood."""
    width, height = size or ("width", "height")
    count = len(points)
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17]>
        probe (uint8[batch, {height}, {width}, {channels}] frames) => (float[batch, {count}, 3] keypoints) {{
            real = Cast <to = 1> (frames)
            zero = Constant <value = int64[1] {{0}}> ()
            first = Gather <axis = 3> (real, zero)
            columns = ReduceMean <axes = [1], keepdims = 0> (first)
            mean = ReduceMean <axes = [1]> (columns)
            scaled = Mul (mean, third)
            keypoints = Add (scaled, points)
        }}""")
    constants = {"third": [0, 0, 1 / 255], "points": np.column_stack([points, np.zeros(count)])}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(v), name) for name, v in constants.items())
    onnx.helper.set_model_props(
        model, {METADATA_KEY: Contract(roles, channels, size).to_json()} if metadata is None else metadata
    )
    onnx.save(model, path)
    return path


def trace(blinks, rate=200, seconds=14):
    """An eye 50 px open, with noise, that blinks as told."""
    time = np.arange(rate * seconds) / rate
    closure = np.max([0 * time, *(blink.closure(time) for blink in blinks)], 0)
    aperture = (50 * (1 - closure) + np.random.default_rng(0).normal(0, 0.25, len(time))).clip(0)
    return xr.Dataset(
        {"aperture": ("frame", aperture, {"units": "px"})}, {"frame": np.arange(len(time)), "time": ("frame", time)}
    )
