"""`eyestream federate simulate`: six ways for sites to train together, compared on one machine."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from eyestream.errors import EyestreamError
from eyestream.outputs import as_text, check_free, writing
from eyestream.pipeline.settings import PathLike
from eyestream.progress import OnStep, counted
from eyestream_trainer.federation.averaging import Privacy, average
from eyestream_trainer.federation.sites import ROUNDS, STEPS, Site, SiteSettings, Weights, check_alike, open_site

_KEYS = ["arm", "round", "split", "site"]


class _Stage(NamedTuple):
    """The model of one arm after one round: everyone's, or one site's own."""

    arm: str
    round: int
    weights: Weights
    owner: str | None = None


def simulate(
    sites: Sequence[PathLike],
    output: PathLike,
    settings: SiteSettings | None = None,
    *,
    outside: PathLike | None = None,
    rounds: int = ROUNDS,
    steps: int = STEPS,
    privacy: Privacy | None = None,
    seed: int = 0,
    overwrite: bool = False,
    on_step: OnStep | None = None,
) -> pd.DataFrame:
    """Compare the schemes, and write results.csv, results.png and the federated model.onnx into the folder `output`.

    Every arm trains for `rounds` times `steps` on each site's account. `outside` is a site that takes no part and is
    only scored on; by default the last of three or more.
    """
    table_path, plot_path, model_path = (Path(output) / name for name in ("results.csv", "results.png", "model.onnx"))
    check_free([table_path, plot_path, model_path], overwrite)
    paths = [Path(path).resolve() for path in [*sites, *([outside] if outside else [])]]
    if len(set(paths)) < len(paths) or len(sites) < 2 or min(rounds, steps) < 1:
        raise EyestreamError("a federation needs two or more different sites, and at least one round and one step")
    names = [path.name if [p.name for p in paths].count(path.name) == 1 else str(path) for path in paths]
    members = {
        name: open_site(path, settings or SiteSettings(), on_step) for name, path in zip(names, paths, strict=True)
    }
    check_alike({name: site.description for name, site in members.items()})
    stranger = members.pop(names[-1]).outside() if len(members) > 2 else None

    rows, federated = [], Weights()
    total = 1 + rounds * (3 + len(members)) + 2 * len(members)
    for stage in counted(_stages(members, rounds, steps, privacy, seed), total, "training", on_step):
        rows += _scores(stage, members, stranger)
        federated = stage.weights if stage.arm == "federated" else federated
    results = _with_totals(pd.DataFrame(rows))
    with writing([table_path, plot_path], overwrite) as (table, plot):
        results.assign(site=results.site.map(as_text)).round(5).to_csv(table, index=False)
        _draw(results).savefig(plot, dpi=120)
    next(iter(members.values())).write(federated, model_path)
    return results


def last_round(results: pd.DataFrame) -> pd.DataFrame:
    """Return each arm's final figures over all sites."""
    totals = results[results.site == "all"].drop(columns=["site", "examples"])
    return (
        totals.groupby(["split", "arm"], sort=False)
        .last()
        .drop(columns="round")
        .sort_index(level=0, sort_remaining=False, ascending=False)
    )


def _stages(sites: dict[str, Site], rounds: int, steps: int, privacy: Privacy | None, seed: int) -> Iterator[_Stage]:
    first, *others = sites.values()
    start, pooled = first.initial(), first.pooled(others)
    yield _Stage("start", 0, start)

    def seeds(number: int) -> Iterator[tuple[str, Site, int]]:
        rng = np.random.default_rng([seed, number])
        return ((name, site, int(rng.integers(2**31))) for name, site in sites.items())

    local, together, cyclic, federated = dict.fromkeys(sites, start), start, start, start
    for number in range(1, rounds + 1):
        updates = []
        for name, site, own_seed in seeds(number):
            local[name] = site.train(local[name], steps, own_seed)
            yield _Stage("local", number, local[name], name)
            cyclic = site.train(cyclic, steps, own_seed)
            updates.append((local[name] if number == 1 else site.train(federated, steps, own_seed), site.counts[0]))
        together, federated = pooled.train(together, steps * len(sites), own_seed), average(federated, updates, privacy)
        yield from (
            _Stage(arm, number, w) for arm, w in (("pooled", together), ("cyclic", cyclic), ("federated", federated))
        )
    passed_on = start
    for visits, (name, site, own_seed) in enumerate(seeds(0), 1):
        passed_on = site.train(passed_on, rounds * steps, own_seed)
        yield _Stage("incremental", visits, passed_on)
        yield _Stage("fine-tuned", rounds + 1, site.train(federated, steps, own_seed), name)


def _scores(stage: _Stage, sites: dict[str, Site], stranger: Site | None) -> list[dict[str, Any]]:
    """Score a site's own model at that site, a shared one at every site, and either outside."""
    scored = [("internal", name, site) for name, site in sites.items() if stage.owner in (None, name)]
    scored += [("external", stage.owner or "shared", stranger)] if stranger else []
    return [
        dict(zip(_KEYS, (stage.arm, stage.round, split, name), strict=True))
        | {"examples": site.counts[1]}
        | site.score(stage.weights)
        for split, name, site in scored
    ]


def _with_totals(results: pd.DataFrame) -> pd.DataFrame:
    """Add rows for the site "all": the mean over sites, in which each counts once."""
    figures = dict.fromkeys(results.columns[len(_KEYS) :], "mean") | {"examples": "sum"}
    totals = results.groupby(_KEYS[:3], sort=False).agg(figures).reset_index().assign(site="all")
    return pd.concat([results[results.site != "shared"], totals]).sort_values(
        _KEYS[:3], kind="stable", ignore_index=True
    )


def _draw(results: pd.DataFrame) -> Figure:
    totals, measures = results[results.site == "all"], list(results.columns[len(_KEYS) + 1 :])
    splits = sorted(totals.split.unique(), reverse=True)
    figure = Figure((4.2 * len(measures) + 1.5, 3.4 * len(splits)), layout="constrained")
    for split, row in zip(splits, figure.subplots(len(splits), len(measures), squeeze=False), strict=True):
        for measure, plot in zip(measures, row, strict=True):
            for arm, lines in totals[totals.split == split].groupby("arm"):
                plot.plot(lines["round"], lines[measure], "o-", label=arm)
            plot.set(
                title=f"{split} validation",
                xlabel="round (incremental: sites visited)",
                ylabel=measure.replace("_", " "),
            )
            plot.set_yscale("log" if measure.endswith("px") else "linear")
            plot.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(*plot.get_legend_handles_labels(), loc="outside right upper")
    return figure
