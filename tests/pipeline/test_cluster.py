import os
import signal

import pytest
from distributed import Client, LocalCluster

import eyestream
from clips import assert_same_measurements


def test_a_cluster_gives_the_local_result_although_a_worker_is_killed(long_clip, clip, tmp_path):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(progress):
            if victims and progress.frames > 1000:
                os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

        summary = eyestream.track_many(
            [long_clip, clip], tmp_path / "cluster", kill_one, scheduler=cluster.scheduler_address, end=60
        )
    assert not victims and [outcome.state for outcome in summary.outcomes] == ["tracked", "tracked"]
    for outcome in summary.outcomes:
        local = eyestream.track(outcome.source, tmp_path / outcome.store.name, end=60)
        assert_same_measurements(eyestream.open(outcome.store)["eye"], local["eye"])


def test_a_malformed_scheduler_address_is_named(clip, tmp_path):
    with pytest.raises(eyestream.EyestreamError, match="--scheduler nonsense://"):
        eyestream.track(clip, tmp_path / "out.zarr", scheduler="nonsense://127.0.0.1:1")
