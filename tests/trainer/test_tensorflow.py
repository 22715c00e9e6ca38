"""deeplabcut-resnet50.meta.xz is the graph of a snapshot that benchmarks/tensorflow_project.py had DeepLabCut write."""

import lzma
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import eyestream
from eyestream import EyestreamError
from eyestream_trainer.dlc.conversion import convert
from projects import rendered

HEADS = ["pose/part_pred/block4/BiasAdd", "pose/locref_pred/block4/BiasAdd"]
FRAME = (rendered(1, 96)[0][0, :80, :, None] * [1, 0.9, 0.7]).astype(np.uint8)
SETTINGS = f"all_joints_names: {[f'pupil_{i}' for i in range(8)]}\nlocref_stdev: 7.2801\n"


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    """Its folder with random weights, as a snapshot and frozen, and what the training graph finds in FRAME."""
    folder = tmp_path_factory.mktemp("tensorflow")
    (folder / "snapshot-1.meta").write_bytes(
        lzma.decompress(Path(__file__).with_name("deeplabcut-resnet50.meta.xz").read_bytes())
    )
    (folder / "pose_cfg.yaml").write_text(SETTINGS)
    with tf.Graph().as_default() as graph, tf.Session() as session:
        saver = tf.train.import_meta_graph(str(folder / "snapshot-1.meta"))
        session.run(tf.global_variables_initializer())
        scales = [
            v
            for v in tf.global_variables()
            if v.name.endswith(("conv3/BatchNorm/gamma:0", "50/conv1/BatchNorm/gamma:0"))
        ]
        session.run([scale.assign(scale * 0.03) for scale in scales])  # or the likelihoods would all be 1
        saver.save(session, str(folder / "snapshot-1"), write_meta_graph=False)
        scores, offsets = session.run(
            [f"{h}:0" for h in HEADS], {graph.get_operation_by_name("sub").inputs[0]: FRAME[None]}
        )
        frozen = tf.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), HEADS)
    (folder / "snapshot-1.pb").write_bytes(frozen.SerializeToString())
    expected = []
    for k in range(8):
        row, column = np.unravel_index(scores[0, ..., k].argmax(), scores.shape[1:3])
        dx, dy = 7.2801 * offsets[0, row, column, 2 * k : 2 * k + 2]
        expected.append([8 * column + 4 + dx, 8 * row + 4 + dy, 1 / (1 + np.exp(-scores[0, row, column, k]))])
    return folder, np.array(expected)


@pytest.mark.parametrize("name", ["snapshot-1.meta", "snapshot-1.pb"])
def test_a_tensorflow_network_converts(snapshot, tmp_path, name):
    folder, expected = snapshot
    convert(folder / name, tmp_path / "model.onnx")
    found = eyestream.Tracker(tmp_path / "model.onnx").process(FRAME)
    np.testing.assert_allclose(found.keypoints[0], expected[:, :2], atol=0.01)
    np.testing.assert_allclose(found.likelihood[0], expected[:, 2], atol=0.001)


def test_a_damaged_graph_is_refused(tmp_path):
    (tmp_path / "pose_cfg.yaml").write_text(SETTINGS)
    (tmp_path / "snapshot-1.pb").write_bytes(b"no graph")
    with pytest.raises(EyestreamError, match=r"snapshot-1.pb: not a whole"):
        convert(tmp_path, tmp_path / "model.onnx")
