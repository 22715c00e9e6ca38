"""The pipeline against decoding alone, on sizes, codecs and a clip that it was not tuned to."""

import av
import cv2
import typer

from benchmarks import WORK
from benchmarks.clips import encoded, looped
from eyestream_trainer.benchmarking import benchmark

_CLIP = "core-400-b.avi"
_CASES = [(192, "mjpeg"), (192, "h264"), (400, "mjpeg"), (400, "h264"), (400, "hevc"), (400, "ffv1"), (400, "png")]
_CASES += [((1920, 1080), "mjpeg"), ((1920, 1080), "h264")]


def _images(size, count=3000):
    folder = WORK / f"images-{size}"
    if not folder.exists():
        folder.mkdir()
        with av.open(encoded(_CLIP, size, "ffv1")) as container:
            files = [cv2.imencode(".png", f.to_ndarray(format="gray"))[1].tobytes() for f in container.decode(video=0)]
        for number in range(count):
            (folder / f"{number:05}.png").write_bytes(files[number % len(files)])
    return folder


def main(seconds: float = 1.5):
    """Print eye images a second, with the int8 model."""
    print("| Input | Threads | Decoding alone | Pipeline | Share |")
    for size, codec in _CASES:
        frames = 24_000 if size == 192 else 12_000 if size == 400 and codec != "ffv1" else 2_400
        video = _images(size) if codec == "png" else looped(encoded(_CLIP, size, codec), frames)
        for threads in (1, None):
            report = benchmark(video, seconds=seconds, threads=threads, every_precision=False)
            decoding, whole = (report["rates"][0][stage] for stage in ("decoding", "pipeline"))
            print(
                f"| {size}, {codec} | {report['threads']} | {decoding:,.0f} | {whole:,.0f} | {whole / decoding:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
