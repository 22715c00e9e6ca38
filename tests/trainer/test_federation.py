import io
import os
import shutil
import socket
import ssl
import subprocess
import sys
import zipfile

import httpx
import numpy as np
import pandas as pd
import pytest

import eyestream
from clips import COMMAND, command
from eyestream import EyestreamError
from eyestream.inference.model import load_model
from eyestream_trainer.classifier.prediction import classify
from eyestream_trainer.classifier.training import ClassifierSettings
from eyestream_trainer.compact.export import read_network
from eyestream_trainer.federation import serving
from eyestream_trainer.federation.averaging import Privacy, average, to_record
from eyestream_trainer.federation.joining import LocalPrivacy, Member
from eyestream_trainer.federation.keys import make_keys
from eyestream_trainer.federation.link import open_link
from eyestream_trainer.federation.node import Connection
from eyestream_trainer.federation.simulation import simulate
from eyestream_trainer.federation.sites import SiteSettings, open_site, write_described
from projects import RING, VIEW, make_clinic, make_project

# A site that runs the real connection and client app, and whose training adds a number to every weight.
PLAIN_SITE = """
import os, sys, numpy as np
from pathlib import Path
from eyestream_trainer.federation.joining import Member
from eyestream_trainer.federation.node import Connection

address, keys, count, *moves = sys.argv[1:]

class Site:
    description, counts = {"task": "test", "classes": os.environ.get("CLASSES")}, (int(count), 1)
    def initial(self): return {"w": np.zeros(3, np.float32)}
    def score(self, weights): return {"accuracy": float(weights["w"][0])}
    def train(self, weights, steps, seed):
        move = moves.pop(0)
        if move == "die": os._exit(9)
        return {"w": np.zeros(4, np.float32) if move == "shape" else weights["w"] + float(move)}

member = Member(Site())
Connection(address, Path(keys), 60).serve(member.answer, member.finished)
print(member.refusal or member.final[0]["w"][0])
"""


@pytest.fixture
def keys(tmp_path):
    make_keys(tmp_path / "keys", ["north", "south"])
    return tmp_path / "keys"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def start():
    def start(*arguments, **options):
        started.append(
            subprocess.Popen(
                list(map(str, arguments)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
            )
        )
        return started[-1]

    started = []
    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def plain_site(start, keys, port, monkeypatch):
    monkeypatch.setattr(serving, "write_described", lambda *_: None)
    return lambda name, *moves, **options: start(
        sys.executable, "-c", PLAIN_SITE, f"127.0.0.1:{port}", keys / name, *moves, **options
    )


def test_two_sites_train_one_model_that_is_the_weighted_mean(keys, port, start, clip, tmp_path):
    projects = {
        name: make_project(tmp_path / name, RING, count=count, face=count).path
        for name, count in (("north", 9), ("south", 3))
    }
    options = ["--server", f"127.0.0.1:{port}"]
    sites = [
        start(*COMMAND, "federate", "join", path, "--keys", keys / name, "-o", tmp_path / f"at-{name}", *options)
        for name, path in projects.items()
    ]
    server = command(
        "federate",
        "serve",
        "--keys",
        keys / "server",
        "-o",
        tmp_path / "out",
        "--port",
        port,
        "--rounds",
        1,
        "--steps",
        3,
    )
    assert server.returncode == 0, server.stderr
    assert all("fine-tuned" in site.communicate(timeout=200)[0] and site.returncode == 0 for site in sites)

    north, south = (open_site(path, SiteSettings()) for path in projects.values())
    seed = int(np.random.default_rng([0, 0]).integers(2**31))
    updates = [site.train(site.initial(), 3, seed)["readout"] for site in (north, south)]
    found = read_network(load_model(tmp_path / "out" / "model.onnx")).readout.detach().numpy()
    np.testing.assert_allclose(found, (6 * updates[0] + 2 * updates[1]) / 8, atol=1e-6)
    assert abs(found - np.mean(updates, 0)).max() > 1e-4
    for model in ("out/model.onnx", "at-south/fine-tuned.onnx"):
        eye = eyestream.track(clip, tmp_path / "out.zarr", model=tmp_path / model, overwrite=True)["eye"]
        assert list(eye.keypoint) == list(RING) and eye.pupil_x.notnull().mean() > 0.8


def test_bad_updates_a_restart_and_a_killed_site_do_not_stop_training(plain_site, keys, port, tmp_path, monkeypatch):
    def crash_after_round_3(state, path):
        save(state, path)
        if state.round == 3:
            raise KeyboardInterrupt

    north, save = plain_site("north", 3, 1, 1, 1, 1, 1, 1), serving._State.save
    plain_site("south", 1, 5, "nan", "shape", 5, "die")
    monkeypatch.setattr(serving._State, "save", crash_after_round_3)
    with pytest.raises(KeyboardInterrupt):
        serving.serve(keys / "server", tmp_path / "out", serving.Plan(rounds=6), port=port)
    results = serving.serve(keys / "server", tmp_path / "out", serving.Plan(rounds=6), port=port)
    assert results[results.site == "north"].accuracy.tolist() == [2, 3, 4, 6, 7, 8]
    assert north.communicate(timeout=60)[0].split()[-1] == "8.0"


def test_sites_that_differ_are_named_and_told(plain_site, keys, port, tmp_path):
    plain_site("north", 1)
    south = plain_site("south", 1, env={**os.environ, "CLASSES": "other"})
    with pytest.raises(EyestreamError, match="site south differs in its classes"):
        serving.serve(keys / "server", tmp_path / "out", port=port)
    assert "site south differs" in south.communicate(timeout=60)[0]


def test_strangers_get_nowhere(keys, tmp_path):
    make_keys(tmp_path / "others", ["stranger"])
    with open_link(keys / "server", "127.0.0.1", 0) as (link, port):
        with pytest.raises(EyestreamError, match="is not the server"):
            Connection(f"127.0.0.1:{port}", tmp_path / "others/stranger", 1).serve(None, lambda: False)
        shutil.copy(keys / "server/server.crt", tmp_path / "others/stranger")
        with pytest.raises(EyestreamError, match="turned this site away"):
            Connection(f"127.0.0.1:{port}", tmp_path / "others/stranger", 1).serve(None, lambda: False)
        with httpx.Client(
            verify=ssl.create_default_context(cafile=keys / "server/server.crt"), trust_env=False
        ) as client:
            assert client.post(f"https://127.0.0.1:{port}/v1/control/register-node", content=b"x").status_code == 404
            with pytest.raises(httpx.TransportError):
                client.post(f"http://127.0.0.1:{port}/v1/fleet/activate-node")
        assert link.online() == []
    assert os.name == "nt" or not (keys / "north/site.key").stat().st_mode & 0o077


def test_an_altered_app_bundle_never_runs(plain_site, keys, port, tmp_path, monkeypatch):
    from flwr.server.superlink.linkstate import InMemoryLinkState
    from flwr.supercore.fab import Fab

    def with_bundle(state, _id, _version, _hash, *rest):
        return create_run(state, "evil/app", "1.0.0", state.store_fab(Fab("", bundle.getvalue(), {})), *rest)

    bundle, fetched, create_run = io.BytesIO(), [], InMemoryLinkState.create_run
    with zipfile.ZipFile(bundle, "w") as archive:
        archive.writestr("pyproject.toml", '[tool.flwr.app.components]\nclientapp = "evil:app"')
        archive.writestr("evil.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.setattr(InMemoryLinkState, "create_run", with_bundle)
    monkeypatch.setattr(InMemoryLinkState, "get_fab", lambda _, digest: fetched.append(digest))
    (keys / "server/south.pub").unlink()
    site = plain_site("north", 1, 7)
    serving.serve(keys / "server", tmp_path / "out", serving.Plan(rounds=1), port=port)
    assert site.communicate(timeout=60)[0].split()[-1] == "7.0" and not fetched and not (tmp_path / "ran").exists()


def test_privacy_clips_each_update_and_adds_noise():
    zero, far = ({"w": np.full(10_000, value, np.float32)} for value in (0, 1))
    np.testing.assert_allclose(
        average(zero, [(far, 9), ({"w": -far["w"] / 1000}, 1)], Privacy(clip=2))["w"], (0.02 - 0.001) / 2, rtol=1e-4
    )
    assert average(zero, [(far, 1), (far, 1)], Privacy(clip=2, noise=3))["w"].std() == pytest.approx(3, rel=0.1)
    assert average(zero, [(zero, 1), (zero, 1)], Privacy(clip=2))["w"].max() < 1e-5


def test_a_site_can_add_its_own_noise(tmp_path):
    from flwr.app import ConfigRecord, Message, RecordDict

    average({}, [({}, 1)])  # gives messages an identity
    site = open_site(make_project(tmp_path / "site", RING, count=3).path, SiteSettings())
    content = RecordDict(
        {"arrays": to_record(site.initial()), "config": ConfigRecord({"round": 1, "steps": 1, "seed": 0})}
    )
    reply = Member(site, LocalPrivacy(clip=0.1, epsilon=1)).answer(Message(content, 0, "train")).content
    assert (reply["arrays"]["readout"].numpy() - site.initial()["readout"]).std() == pytest.approx(
        0.2 * 4.845, rel=0.05
    )
    assert set(reply) == {"arrays", "metrics"} and dict(reply["metrics"]) == {"examples": 2}


def test_the_six_schemes_are_compared_for_frame_classes(tmp_path):
    sites, settings = (
        [tmp_path / name for name in "abc"],
        SiteSettings(classifier=ClassifierSettings(crop=VIEW, size=64)),
    )
    truth = [make_clinic(site, seed) for seed, site in enumerate(sites)][-1]
    simulate(sites, tmp_path / "out", settings, rounds=2, steps=20)
    results = pd.read_csv(tmp_path / "out" / "results.csv").query("site == 'all'")
    last = results.groupby(["arm", "split"]).balanced_accuracy.last()
    assert set(results.arm) == {"start", "local", "pooled", "incremental", "cyclic", "federated", "fine-tuned"}
    assert (last["start"] == 0.5).all() and len(last) == 14 and (last.drop("start") > 0.85).all()
    assert np.mean(classify(tmp_path / "out" / "model.onnx", sites[2] / "visit.mp4")[0].label == truth) > 0.85

    site = open_site(sites[0], settings)
    write_described(site.description, site.train(site.initial(), 40, 0), tmp_path / "server.onnx", None)
    assert np.mean(classify(tmp_path / "server.onnx", sites[2] / "visit.mp4", crop=VIEW)[0].label == truth) > 0.85
    make_clinic(tmp_path / "odd", 0, ("patient", "chart"))
    with pytest.raises(EyestreamError, match="site odd differs in its classes"):
        simulate([*sites[:2], tmp_path / "odd"], tmp_path / "no", settings)
