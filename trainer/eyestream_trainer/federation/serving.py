"""`eyestream federate serve`: rounds of federated averaging over whichever sites are there."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from flwr.app import ConfigRecord, RecordDict

from eyestream.errors import EyestreamError
from eyestream.outputs import writing
from eyestream.pipeline.settings import PathLike
from eyestream_trainer.federation.averaging import Privacy, average, from_record, to_record
from eyestream_trainer.federation.link import Link, open_link
from eyestream_trainer.federation.sites import ROUNDS, STEPS, Description, Weights, check_alike, write_described

logger = logging.getLogger(__name__)

PORT = 9092
_STATE_FILE, _STATE_VERSION = "rounds.npz", 1
_SCORES = ("examples", "accuracy", "balanced_accuracy", "auc", "error_px", "median_error_px")
_Answer = TypeVar("_Answer")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a federation runs.

    Attributes
    ----------
    steps
        Of training, at each site in each round.
    wait
        Seconds to wait for every site before starting with those that are there.
    timeout
        Seconds that a site may take over a round.
    """

    rounds: int = ROUNDS
    steps: int = STEPS
    privacy: Privacy | None = None
    wait: float = 600
    timeout: float = 3600
    seed: int = 0


@dataclass
class _State:
    """Everything that a restarted server needs."""

    weights: Weights = field(default_factory=dict)
    description: Description = field(default_factory=dict)
    round: int = 0
    scores: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> "_State":
        if not path.exists():
            return cls()
        with np.load(path) as saved:
            arrays = dict(saved)
        fields = json.loads(arrays.pop("state").item())
        if fields.pop("format_version") != _STATE_VERSION:
            raise EyestreamError(f"{path}: a later release wrote it; upgrade eyestream")
        return cls(arrays, **fields)

    def save(self, path: Path) -> None:
        fields = {name: value for name, value in vars(self).items() if name != "weights"}
        with writing([path], overwrite=True) as [scratch]:
            np.savez(scratch, state=json.dumps(fields | {"format_version": _STATE_VERSION}), **self.weights)  # type: ignore[arg-type]


def serve(
    keys: PathLike,
    output: PathLike,
    plan: Plan | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = PORT,
    backbone: str | None = None,
) -> pd.DataFrame:
    """Run a federation, and return the sites' scores after each round.

    The folder `output` gets model.onnx, results.csv and the state from which the same call resumes. `backbone` is
    needed only if classifying sites take theirs from a folder.
    """
    folder, plan = Path(output), plan or Plan()
    state = _State.load(folder / _STATE_FILE)
    if not state.round and any((folder / name).exists() for name in ("model.onnx", "results.csv")):
        raise EyestreamError(f"{folder}: it holds a model or results of something else; choose another -o")
    with open_link(Path(keys), host, port) as (link, port):
        logger.info("listening on %s:%d for %s, after round %d", host, port, ", ".join(link.sites), state.round)
        rounds = _Rounds(link, plan, state)
        rounds.gather()
        while state.round < plan.rounds:
            rounds.train()
            state.save(folder / _STATE_FILE)
        rounds.finish()
    results = pd.DataFrame(state.scores)
    with writing([folder / "results.csv"], overwrite=True) as [scratch]:
        results.round(5).to_csv(scratch, index=False)
    write_described(state.description, state.weights, folder / "model.onnx", backbone)
    return results


class _Rounds:
    def __init__(self, link: Link, plan: Plan, state: _State) -> None:
        self._link, self._plan, self._state = link, plan, state
        self._admitted: set[str] = set()

    def gather(self) -> None:
        """Wait for the sites, and settle what is being learnt."""
        deadline = time.monotonic() + self._plan.wait
        while len(self._link.online()) < len(self._link.sites) and time.monotonic() < deadline:
            time.sleep(0.2)
        if self._state.description:
            return
        if not (found := self._describe(self._link.online())):
            raise EyestreamError(f"no site joined within {self._plan.wait:g} s")
        try:
            check_alike({name: description for name, (description, _) in found.items()})
        except EyestreamError as error:
            self._refuse(list(found), str(error))
            raise
        self._state.description, self._state.weights = next(iter(found.values()))
        self._admitted = set(found)

    def train(self) -> None:
        """Run one round, and score its outcome at each site."""
        state, plan = self._state, self._plan
        seed = int(np.random.default_rng([plan.seed, state.round]).integers(2**31))
        content = self._with_weights(round=state.round + 1, steps=plan.steps, seed=seed)
        updates = self._ask("train", self._members(), content, self._read_update)
        if not updates:
            raise EyestreamError(f"no site finished round {state.round + 1}; the same command goes on from there")
        state.weights, state.round = average(state.weights, list(updates.values()), plan.privacy), state.round + 1
        logger.info("round %d of %d: averaged %s", state.round, plan.rounds, ", ".join(updates))
        scores = self._ask("evaluate", list(updates), self._with_weights(), _read_scores)
        state.scores += [{"round": state.round, "site": name, **figures} for name, figures in scores.items()]

    def finish(self) -> None:
        """Hand each site the final weights, to fine-tune."""
        self._ask("query.finish", self._members(), self._with_weights(steps=self._plan.steps), lambda _: None)

    def _members(self) -> list[str]:
        """Return the connected sites, after checking those that have come since the last round."""
        online = self._link.online()
        self._admitted &= set(online)
        for name, (description, _) in self._describe([n for n in online if n not in self._admitted]).items():
            try:
                check_alike({"(the others)": self._state.description, name: description})
            except EyestreamError as error:
                logger.warning("%s", error)
                self._refuse([name], str(error))
            else:
                self._admitted.add(name)
        return sorted(self._admitted)

    def _describe(self, sites: list[str]) -> dict[str, tuple[Description, Weights]]:
        def read(reply: RecordDict) -> tuple[Description, Weights]:
            return dict(json.loads(str(reply["config"]["description"]))), from_record(reply.array_records["arrays"])

        return self._ask("query", sites, RecordDict(), read)

    def _refuse(self, sites: list[str], reason: str) -> None:
        self._ask("query.finish", sites, RecordDict({"config": ConfigRecord({"refusal": reason})}), lambda _: None)

    def _with_weights(self, **config: int) -> RecordDict:
        return RecordDict({"arrays": to_record(self._state.weights), "config": ConfigRecord(dict(config))})

    def _read_update(self, reply: RecordDict) -> tuple[Weights, int]:
        if not isinstance(count := reply["metrics"]["examples"], int) or count < 1:
            raise ValueError("its number of examples is not a whole number above 0")
        return from_record(reply.array_records["arrays"], self._state.weights), count

    def _ask(
        self, kind: str, sites: list[str], content: RecordDict, read: Callable[[RecordDict], _Answer]
    ) -> dict[str, _Answer]:
        """Return what `read` makes of each site's reply, leaving out those that fail."""
        answers = {}
        for name, reply in self._link.ask(kind, dict.fromkeys(sites, content), self._plan.timeout).items():
            try:
                if isinstance(reply, str):
                    raise ValueError(reply)
                answers[name] = read(reply)
            except (ValueError, KeyError, TypeError, EOFError) as error:
                logger.warning("site %s is left out of this step: %s", name, error)
        return answers


def _read_scores(reply: RecordDict) -> dict[str, float]:
    return {name: float(value) for name, value in reply.metric_records["metrics"].items() if name in _SCORES}  # type: ignore[arg-type]
