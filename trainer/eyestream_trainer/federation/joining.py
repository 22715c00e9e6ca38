"""`eyestream federate join`: what a site does when the server asks. Only weights, counts and scores go back."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

from flwr.app import ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.mod import LocalDpMod

from eyestream.errors import EyestreamError
from eyestream.outputs import check_free
from eyestream.pipeline.settings import PathLike
from eyestream.progress import OnStep
from eyestream_trainer.federation.averaging import from_record, to_record
from eyestream_trainer.federation.node import Connection
from eyestream_trainer.federation.sites import Site, SiteSettings, Weights, open_site

logger = logging.getLogger(__name__)

WAIT_S = 3600.0
_DELTA = 1e-5


@dataclass(frozen=True)
class LocalPrivacy:
    """Differential privacy before an update leaves the site: its largest norm, and each round's epsilon."""

    clip: float
    epsilon: float

    def __post_init__(self) -> None:
        if not (self.clip > 0 and self.epsilon > 0):
            raise EyestreamError("--clip and --epsilon go together, and must be above 0")


class Member:
    """A site's side of the exchange, as a Flower ClientApp."""

    def __init__(self, site: Site, privacy: LocalPrivacy | None = None) -> None:
        self.site, self.app = site, ClientApp()
        self.final: tuple[Weights, int] | None = None  # the last round's weights, and the steps of a round
        self.refusal = ""
        noise = [LocalDpMod(privacy.clip, 2 * privacy.clip, privacy.epsilon, _DELTA)] if privacy else []
        self.app.query()(self._describe)
        self.app.train(mods=list(noise))(self._train)
        self.app.evaluate()(self._evaluate)
        self.app.query("finish")(self._finish)

    def answer(self, message: Message) -> Message:
        """Return the reply to one of the server's messages."""
        try:
            return self.app(
                message, Context(message.metadata.run_id, message.metadata.dst_node_id, {}, RecordDict(), {})
            )
        except (ValueError, KeyError, TypeError) as error:
            raise EyestreamError(f"the server sent something that this site cannot use: {error}") from error

    def finished(self) -> bool:
        """Tell whether the server has ended this site's part."""
        return bool(self.final or self.refusal)

    def _weights(self, message: Message) -> Weights:
        return from_record(message.content.array_records["arrays"], self.site.initial())

    def _describe(self, message: Message, _: Context) -> Message:
        about = ConfigRecord({"description": json.dumps(self.site.description)})
        return Message(RecordDict({"arrays": to_record(self.site.initial()), "config": about}), reply_to=message)

    def _train(self, message: Message, _: Context) -> Message:
        number, steps, seed = (int(message.content["config"][key]) for key in ("round", "steps", "seed"))  # type: ignore[arg-type]
        logger.info("round %d: training", number)
        weights = to_record(self.site.train(self._weights(message), steps, seed))
        return Message(
            RecordDict({"arrays": weights, "metrics": MetricRecord({"examples": self.site.counts[0]})}),
            reply_to=message,
        )

    def _evaluate(self, message: Message, _: Context) -> Message:
        scores = MetricRecord({"examples": self.site.counts[1], **self.site.score(self._weights(message))})
        return Message(RecordDict({"metrics": scores}), reply_to=message)

    def _finish(self, message: Message, _: Context) -> Message:
        config = message.content["config"]
        if "refusal" in config:
            self.refusal = str(config["refusal"])
        else:
            self.final = self._weights(message), int(config["steps"])  # type: ignore[arg-type]
        return Message(RecordDict(), reply_to=message)


def join(
    site: PathLike,
    server: str,
    keys: PathLike,
    output: PathLike,
    settings: SiteSettings | None = None,
    *,
    privacy: LocalPrivacy | None = None,
    wait: float = WAIT_S,
    overwrite: bool = False,
    on_step: OnStep | None = None,
) -> dict[str, dict[str, float]]:
    """Take part in a federation, and then fine-tune its model here. Return the validation scores of both.

    The folder `output` gets federated.onnx and fine-tuned.onnx. `server` is HOST:PORT, which may be out of reach for
    `wait` seconds at a time.
    """
    paths = {name: Path(output) / f"{name}.onnx" for name in ("federated", "fine-tuned")}
    check_free(list(paths.values()), overwrite)
    connection = Connection(server, Path(keys), wait)
    Path(output).mkdir(parents=True, exist_ok=True)
    member = Member(open_site(site, settings or SiteSettings(), on_step), privacy)
    connection.serve(member.answer, member.finished)
    if member.final is None:
        raise EyestreamError(f"the server refused: {ascii(member.refusal)[1:-1]}")
    weights, steps = member.final
    member.site.write(weights, paths["federated"])
    logger.info("fine-tuning")
    tuned = member.site.train(weights, steps, 0)
    member.site.write(tuned, paths["fine-tuned"])
    return {"federated": member.site.score(weights), "fine-tuned": member.site.score(tuned)}
