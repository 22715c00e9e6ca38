"""Have DeepLabCut's TensorFlow engine train, export and run a network: python THIS_FILE CONFIG NET VIDEO.

It needs an environment of its own with `deeplabcut[tf]`, and no eyestream. The backbone starts from random weights,
so nothing is downloaded; a few steps are enough to compare conversions by.
"""

import sys
import tempfile
from pathlib import Path

import deeplabcut
import tensorflow.compat.v1 as tf
from deeplabcut.pose_estimation_tensorflow.config import load_config
from deeplabcut.pose_estimation_tensorflow.nnets import PoseNetFactory
from deeplabcut.utils import auxfun_models, auxiliaryfunctions

config, net, video = sys.argv[1:]
start = str(Path(tempfile.mkdtemp()) / "random")
auxfun_models.check_for_weights = lambda *_: start
deeplabcut.create_training_dataset(config, net_type=net, engine=deeplabcut.Engine.TF, userfeedback=False)
[settings] = Path(config).parent.glob("dlc-models/*/*/train/pose_cfg.yaml")
auxiliaryfunctions.edit_config(settings, {"multi_step": [[1e-3, 100]], "optimizer": "adam"})

with tf.Graph().as_default(), tf.Session() as session:
    PoseNetFactory.create(load_config(settings)).test(tf.placeholder(tf.float32, [1, None, None, 3]))
    session.run(tf.global_variables_initializer())
    for scale in tf.global_variables():  # batch norms are frozen, so unscaled random layers would overflow
        if scale.name.endswith(("conv3/BatchNorm/gamma:0", "50/conv1/BatchNorm/gamma:0")):
            session.run(scale.assign(scale * 0.03))
    tf.train.Saver().save(session, start)

deeplabcut.train_network(config, maxiters=30, saveiters=30, displayiters=10)
deeplabcut.export_model(config, make_tar=False)
deeplabcut.analyze_videos(config, [video], destfolder=str(Path(config).parent), save_as_csv=True, batch_size=2)
