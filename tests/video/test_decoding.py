import av
import cv2
import numpy as np
import pytest

from clips import spoil
from eyestream import EyestreamError
from eyestream.video import packets
from eyestream.video.encoding import write_video
from eyestream.video.images import index_images
from eyestream.video.index import index_video

COUNT = 100
X264 = "keyint=16:min-keyint=16:bframes=3:b-adapt=0:scenecut=0"
FORMATS = {
    "b-frames.mp4": ("libx264", "yuv420p", {"x264-params": X264}),
    "b-frames.avi": ("libx264", "yuv420p", {"x264-params": X264}),
    "b-frames.h264": ("libx264", "yuv420p", {"x264-params": X264}),
    "b-frames.ts": ("libx264", "yuv420p", {"x264-params": X264}),
    "open-gop.mkv": ("libx264", "yuv420p", {"x264-params": f"{X264}:keyint=18:open-gop=1"}),
    "intra-refresh.mp4": ("libx264", "yuv420p", {"x264-params": "keyint=16:intra-refresh=1:bframes=0:scenecut=0"}),
    "one-keyframe.mov": ("libx264", "yuv420p", {"x264-params": "keyint=infinite:scenecut=0"}),
    "ten-bit.mp4": ("libx264", "yuv420p10le", {}),
    "hevc.mp4": ("libx265", "yuv420p", {"x265-params": "keyint=18:log-level=none"}),
    "mpeg4.avi": ("mpeg4", "yuv420p", {"g": "12"}),
    "mpeg4-b-frames.avi": ("mpeg4", "yuv420p", {"g": "12", "bf": "2"}),
    "mpeg2.mpg": ("mpeg2video", "yuv420p", {"g": "12", "bf": "2"}),
    "vp9.webm": ("libvpx-vp9", "yuv420p", {"g": "20", "deadline": "realtime"}),
    "wmv.wmv": ("wmv2", "yuv420p", {}),
    "mjpeg.mp4": ("mjpeg", "yuvj422p", {}),
    "mjpeg.mjpeg": ("mjpeg", "yuvj420p", {}),
    "ffv1.mkv": ("ffv1", "gray", {}),
    "ffv1-16.mkv": ("ffv1", "gray16le", {}),
    "huffyuv.avi": ("huffyuv", "yuv422p", {}),
    "png.mov": ("png", "rgb24", {}),
    "raw-grey.avi": ("rawvideo", "gray", {}),
    "raw-bgr.avi": ("rawvideo", "bgr24", {}),
    "raw-packed.avi": ("rawvideo", "yuyv422", {}),
    "raw.y4m": ("rawvideo", "yuv420p", {}),
}


def numbered(number):
    """A frame that shows its number in binary, over a moving texture."""
    texture = np.roll(np.random.default_rng(0).integers(0, 40, (64, 112)), number, 1)
    texture[0, 0] = 60 + 90 * (number % 2 == 0)  # every frame uses the top bit
    return np.uint8(texture + 20 + 170 * (number >> np.arange(112) // 16 & 1))


def number_in(pixels):
    return int((pixels.mean((0, 2))[8::16] > 125) @ 2 ** np.arange(7))


def write(folder, name):
    write_video(folder / name, map(numbered, range(COUNT)), 25, *FORMATS[name])
    return folder / name


def read(source, first, stop, colour=False):
    return {picture.number: picture.pixels.copy() for picture in source.span(first, stop).decode(colour)}


@pytest.mark.parametrize("name", FORMATS)
def test_seeking_equals_sequential_decoding(name, tmp_path, monkeypatch):
    monkeypatch.setattr(packets, "_NEAR_PACKETS", 0)
    video, clock = index_video(write(tmp_path, name))
    whole = read(video, 0, COUNT)
    assert (video.count, clock.cut_short) == (COUNT, 0)
    assert [(number, number_in(pixels)) for number, pixels in whole.items()] == [(n, n) for n in range(COUNT)]
    if name.endswith((".h264", ".mjpeg")):
        assert np.isnan(clock.seconds).all()
    elif not name.endswith(".mpg"):  # it stamps only some of its frames
        np.testing.assert_allclose(clock.seconds, np.arange(COUNT) / 25, atol=1e-6)
    for first in np.random.default_rng(0).permutation(COUNT - 2).tolist():
        part = read(video, first, first + 3)
        assert list(part) == [first, first + 1, first + 2]
        assert all((pixels == whole[number]).all() for number, pixels in part.items())


def test_a_span_too_large_to_buffer_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(packets, "_BUFFERED_BYTES", 0)
    video, _ = index_video(write(tmp_path, "open-gop.mkv"))
    assert [number_in(pixels) for pixels in read(video, 40, 70).values()] == list(range(40, 70))


def test_a_palette_reaches_frames_far_from_the_start(tmp_path):
    palette = np.uint8([[255, level, level, level] for level in range(255, -1, -1)])
    with av.open(tmp_path / "indexed.avi", "w") as container:
        stream = container.add_stream("rawvideo", 25, width=112, height=64, pix_fmt="pal8")
        for number in range(9):
            container.mux(stream.encode(av.VideoFrame.from_ndarray((255 - numbered(number), palette), format="pal8")))
    np.testing.assert_allclose(read(index_video(tmp_path / "indexed.avi")[0], 7, 8)[7][..., 0], numbered(7), atol=1)


def test_tags_that_are_not_utf8_do_not_matter(tmp_path):
    write_video(tmp_path / "eye.avi", [numbered(1)], 25, "mpeg4", comment="Mause")
    (tmp_path / "eye.avi").write_bytes((tmp_path / "eye.avi").read_bytes().replace(b"Mause", "Mäuse".encode("latin-1")))
    assert index_video(tmp_path / "eye.avi")[0].count == 1


def test_colour_is_the_rgb_that_opencv_gives(tmp_path):
    write_video(tmp_path / "colour.mp4", np.random.default_rng(0).integers(0, 255, (3, 64, 64, 3), np.uint8), 25)
    ours = read(index_video(tmp_path / "colour.mp4")[0], 0, 1, colour=True)[0]
    np.testing.assert_allclose(ours, cv2.VideoCapture(str(tmp_path / "colour.mp4")).read()[1][..., ::-1], atol=3)


def test_twelve_bits_in_sixteen_keep_their_contrast(tmp_path):
    write_video(tmp_path / "deep.mkv", [numbered(5).astype(np.uint16) << 4], 25, "ffv1", "gray16le")
    np.testing.assert_array_equal(read(index_video(tmp_path / "deep.mkv")[0], 0, 1)[0][..., 0], numbered(5))


@pytest.mark.parametrize(
    ("name", "most_lost"), [("mjpeg.mp4", 1), ("b-frames.mp4", 16), ("b-frames.avi", 18), ("mpeg4.avi", 12)]
)
@pytest.mark.parametrize("index", [32, 33, 37])
def test_damage_never_gives_a_wrong_picture(name, most_lost, index, tmp_path):
    sound = write(tmp_path, name)
    wanted, found = (
        read(index_video(sound)[0], 0, COUNT),
        read(index_video(spoil(sound, tmp_path / f"bad-{name}", index))[0], 0, COUNT),
    )
    assert 1 <= COUNT - len(found) <= most_lost
    assert all((pixels == wanted[number]).all() for number, pixels in found.items())


def test_real_videos_give_the_frames_that_ffmpeg_gives(data):
    for path in [*(data / "eval" / "clips").iterdir(), data / "formats" / "pupil-core-multiple" / "eye0_001.mp4"]:
        video, clock = index_video(path)
        with av.open(path) as container:
            last = [frame.to_ndarray()[: frame.height].sum() for frame in container.decode(video=0)]
        assert (video.count, clock.cut_short) == (len(last), 61 * ("eye0_001" in path.name)), (
            path
        )  # that one is truncated
        assert [pixels.sum() for pixels in read(video, video.count - 50, video.count).values()] == last[-50:], path


def test_images_are_read_in_numeric_order_and_damaged_ones_left_out(tmp_path):
    for number in range(12):
        cv2.imwrite(tmp_path / f"frame{number}.PNG", numbered(number).astype(np.uint16) * 257)
    (tmp_path / "frame3.PNG").write_bytes(b"")
    (tmp_path / "frame4.PNG").write_bytes(b"junk")
    cv2.imwrite(tmp_path / "background.png", numbered(99))
    assert {n: number_in(p) for n, p in read(index_images(tmp_path), 0, 12).items()} == {
        n: n for n in range(12) if n not in (3, 4)
    }


def test_two_image_sequences_in_a_folder_are_not_mixed(tmp_path):
    for name in ("left1", "left2", "right1", "right2"):
        cv2.imwrite(tmp_path / f"{name}.png", numbered(0))
    with pytest.raises(EyestreamError, match="several image sequences"):
        index_images(tmp_path)


def test_giant_frames_are_refused(tmp_path):
    write_video(tmp_path / "wide.mkv", [np.zeros((16, 20_000), np.uint8)], 25, "ffv1", "gray")
    cv2.imwrite(tmp_path / "1.png", np.zeros((16, 20_000), np.uint8))
    for index, path in ((index_video, tmp_path / "wide.mkv"), (index_images, tmp_path)):
        with pytest.raises(EyestreamError, match="20000x16 are beyond the limit"):
            index(path)
