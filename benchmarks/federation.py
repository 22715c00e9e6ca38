"""The thesis's comparison of training schemes on real data, with MEYE's subjects as sites."""

import numpy as np
import pandas as pd
import typer

from benchmarks import WORK, meye
from eyestream_selection.project import write_picture
from eyestream_trainer.classifier.training import BACKBONE, ClassifierSettings
from eyestream_trainer.federation.simulation import last_round, simulate
from eyestream_trainer.federation.sites import SiteSettings, open_site

OUTPUT = WORK / "federation"
_FEWEST_BLINKS, _MOST_STILLS = 30, 320
_MICE, _OUTSIDE_MOUSE = (1, 8, 19, 22, 24, 30, 33, 37), 35
_OUTSIDE_PERSON = 51  # a person, because two pairs of the mice look like the same animals
_BACKBONES = (BACKBONE, "mobilenetv3_large_100.ra_in1k", "efficientnet_lite0.ra_in1k", "resnet18.a1_in1k")
_SIZE = 128


def blink_sites():
    """Write each subject that blinks enough as a folder of images, one a second, with its spans."""
    sites = {}
    for subject, own in meye.stills().groupby("subject"):
        if own.blink.sum() >= _FEWEST_BLINKS:
            sites[subject] = folder = OUTPUT / "blinks" / f"subject{subject}"
            if not folder.exists():
                own = own.iloc[:: len(own) // _MOST_STILLS + 1]  # they have no times, so their order stands in
                for number, picture in enumerate(own.picture):
                    write_picture(folder / "eye" / f"{number:04}.png", picture)
                seconds = np.flatnonzero(own.blink)
                pd.DataFrame({"start": seconds, "end": seconds + 1, "label": "blink"}).to_csv(
                    folder / "eye.csv", index=False
                )
    return sites


def _report(results, measure, better):
    print(last_round(results).to_string(float_format="{:.3f}".format))
    own = results.query("split == 'internal' and site != 'all'").groupby(["arm", "site"])[measure].last()
    gain = better * (own["fine-tuned"] - own["local"])
    print(
        f"Fine-tuned against local {measure}: better at {sum(gain > 0)} sites, worse at {sum(gain < 0)}, "
        f"of {len(gain)}\n"
    )


def classes():
    """Compare the schemes on the blink flag."""
    sites, settings = blink_sites(), SiteSettings(classifier=ClassifierSettings(fps=1, size=_SIZE))
    outside = sites.pop(_OUTSIDE_PERSON)
    results = simulate(list(sites.values()), OUTPUT / "classes", settings, outside=outside, overwrite=True)
    _report(results, "balanced_accuracy", 1)


def keypoints():
    """Compare the schemes on the pupils of mice, from a model that has seen none."""
    rows = meye.with_pupils()
    *sites, outside = (
        meye.write_project(OUTPUT / "pupils" / f"subject{s}", rows[rows.subject == s]) for s in (*_MICE, _OUTSIDE_MOUSE)
    )
    results = simulate(
        sites, OUTPUT / "keypoints", SiteSettings(meye.start_model()), outside=outside, steps=40, overwrite=True
    )
    _report(results, "error_px", -1)


def backbones():
    """Train each backbone on all sites together."""
    for backbone in _BACKBONES:
        settings = SiteSettings(classifier=ClassifierSettings(fps=1, size=_SIZE, backbone=backbone))
        first, *others = sites = [open_site(path, settings) for path in blink_sites().values()]
        weights = first.pooled(others).train(first.initial(), 600, 0)
        print(backbone, pd.DataFrame([site.score(weights) for site in sites]).mean().round(3).to_dict(), flush=True)


def main(only: str = ""):
    """Run every part, or the one named."""
    for part in (classes, keypoints, backbones):
        if only in ("", part.__name__):
            part()


if __name__ == "__main__":
    typer.run(main)
