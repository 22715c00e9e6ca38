import numpy as np
import pytest

from eyestream.pipeline.chunks import SKIP, cut_chunks
from eyestream.video.index import index_video


@pytest.fixture(scope="module")
def video(long_clip):
    return index_video(long_clip)[0]


@pytest.mark.parametrize("threads", [1, 2, 16])
def test_chunks_start_at_keyframes_and_shorten_so_that_threads_end_together(video, threads):
    chunks = list(cut_chunks(0, video, np.arange(video.count), {}, threads))
    assert np.isin([chunk.first for chunk in chunks], video.entry_points).all()
    loads = np.zeros(threads)
    for chunk in chunks:
        loads[loads.argmin()] += len(chunk.rows)
    assert np.ptp(loads) < 200 and len(chunks) < 10 * threads


@pytest.mark.parametrize("longest", [None, 50])
def test_every_frame_that_is_left_lies_in_one_chunk(video, longest):
    rows = np.arange(video.count)
    rows[(np.random.default_rng(0).random(video.count) < 0.3) | (abs(rows - 9000) < 5000)] = SKIP
    taken = [chunk.rows[chunk.rows != SKIP] for chunk in cut_chunks(0, video, rows, {}, 2, lambda: longest)]
    np.testing.assert_array_equal(np.concatenate(taken), rows[rows != SKIP])
    assert max(map(len, taken)) == longest if longest else max(map(len, taken)) > 1000
