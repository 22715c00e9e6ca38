"""One recording on its way into one store: begun or resumed, filled, and finished."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from eyestream import __version__
from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.model import Model
from eyestream.pipeline.chunks import SKIP, Chunk, Measured, cut_chunks
from eyestream.pipeline.framing import Framer
from eyestream.pipeline.measuring import model_roles
from eyestream.pipeline.planning import CameraPlan, describe_eyes, plan_camera
from eyestream.pipeline.settings import Settings
from eyestream.recordings.recording import Recording
from eyestream.recordings.timeline import first_timestamp, read_timelines
from eyestream.results.layout import Status, blank_rows, count_statuses
from eyestream.results.store import EyeGroup, Store
from eyestream.results.writing import EyeWriter
from eyestream.video.source import FrameSource
from eyestream.video.view import View

_DAMAGED_SHARE = 0.1  # a recording that lost more of its frames than this must not look like a success
_IDENTITY = {"model_sha256": "another model", "precision": "another precision", "settings": "other settings"}


@dataclass(frozen=True)
class Setup:
    """What all jobs of a run share."""

    settings: Settings
    models: list[Model]
    description: dict[str, str]  # engine, device and precision
    framer: Framer | None


@dataclass
class Outcome:
    """What happened to one recording."""

    source: Path
    store: Path
    state: str = "failed"  # or tracked, resumed, skipped or damaged
    error: str = ""
    frames: dict[str, dict[str, int]] = field(default_factory=dict)  # by eye, then by status
    notes: list[str] = field(default_factory=list)


class Job:
    """Owns a store from `begin` to `close`."""

    def __init__(self, number: int, recording: Recording, output: Path, setup: Setup) -> None:
        self.number, self.outcome = number, Outcome(recording.path, output)
        self.total = self.remaining = 0  # rows, over all eyes
        self._recording, self._setup = recording, setup
        self._keypoints = model_roles(setup.models).keypoints
        self._store: Store | None = None
        self._writers: dict[str, EyeWriter] = {}
        self._work: list[tuple[FrameSource, Array, dict[str, View]]] = []

    def begin(self) -> None:
        """Make the store, or take up the one that is there, and work out which frames are left."""
        settings, path = self._setup.settings, self.outcome.store
        self._store = Store(path)
        old = self._store.existing(overwrite=settings.overwrite)
        identity = self._identity()
        if old:
            self._check_same(old, identity, _IDENTITY)
            if old["complete"] and old["source_signature"] == identity["source_signature"]:
                return self._report(old, "skipped")

        timelines, notes = read_timelines(
            self._recording, Path(settings.timestamps) if settings.timestamps else None, settings.fps
        )
        recorded = any(reel.recorded for timeline in timelines for reel in timeline.reels)
        own_clock = recorded and not settings.timestamps and isinstance(self._recording.start, int | float)
        start = self._recording.start if own_clock and self._recording.start is not None else first_timestamp(timelines)
        plans = [plan_camera(timeline, start, settings) for timeline in timelines]
        identity["source_digest"] = xxhash.xxh3_128_hexdigest(repr([start, *(t.digest for t in timelines)]).encode())
        if old:
            self._check_same(old, identity, {"source_digest": "another or a changed video or timestamps"})
            if old["complete"]:
                return self._report(old, "skipped")
            self._check_same(old, identity, {"eyestream_version": "another version of eyestream"})
            self._root: Any = self._store.reopen()
        else:
            identity["start_unix_s"] = self._recording.start_unix_s if own_clock else None
            self._root = self._create(self._store, identity, plans, start, notes)
        self._state = "resumed" if old else "tracked"
        for number, plan in enumerate(plans):
            self._take_up(number, plan)
        self._finish_if_done()

    def chunks(self, longest: Callable[[], int | None]) -> Iterator[Chunk]:
        """Yield the work that is left, until the job ends."""
        while self._work:
            for chunk in cut_chunks(self.number, *self._work.pop(0), self._setup.settings.cores, longest):
                if not self._writers:
                    return
                yield chunk

    def put(self, measured: Measured) -> None:
        """Record finished rows; the last of them complete the store."""
        self._writers[measured.eye].put(measured.rows, measured.records)
        self.remaining -= len(measured.rows)
        self._finish_if_done()

    def flush(self) -> None:
        """Commit every finished row."""
        for writer in self._writers.values():
            writer.flush()

    def close(self) -> None:
        """Let go of the store and of the memory."""
        self._writers, self._work, self.remaining = {}, [], 0
        if self._store:
            self._store.release()

    def _identity(self) -> dict[str, Any]:
        setup = self._setup
        parts = [part for camera in self._recording.cameras for part in camera.parts]
        files = [Path(f) for part in parts for f in (part.frames, setup.settings.timestamps or part.timestamps) if f]
        files = [
            file
            for path in files
            for file in (sorted(path.iterdir()) if path.is_dir() else [path])
            if not file.is_dir()
        ]
        stats = [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
        return setup.description | {
            "eyestream_version": __version__,
            "model": [model.name for model in setup.models],
            "model_sha256": [model.sha256 for model in setup.models],
            "keypoint_roles": model_roles(setup.models).parts,
            "settings": setup.settings.recorded(),
            # Lets a finished recording be skipped without reading it.
            "source_signature": xxhash.xxh3_128_hexdigest(
                ascii([str(self._recording.path.absolute()), stats]).encode()
            ),
        }

    def _create(
        self, store: Store, identity: dict[str, Any], plans: list[CameraPlan], start: float, notes: list[str]
    ) -> Any:
        eyes: dict[str, EyeGroup] = {}
        for number, plan in enumerate(plans):
            eyes |= describe_eyes(plan, start, self._setup.settings, self._setup.framer, number)
            notes = notes + plan.timeline.notes
        if "eye_2" in eyes:
            notes.append("it shows two eyes: 'eye' is the left or upper one in the picture, and 'eye_2' the other")
        attributes = identity | {
            "source": str(self._recording.path.absolute()),
            "recording_device": self._recording.device,
            "frames_missing": sum(plan.timeline.missing for plan in plans),
            "cameras_lost": len(self._recording.cameras) - len(plans),
            "notes": notes,
        }
        return store.create(attributes, eyes, self._keypoints)

    def _check_same(self, old: dict[str, Any], new: dict[str, Any], differences: dict[str, str]) -> None:
        for key, difference in differences.items():
            if old.get(key) != new[key]:
                raise EyestreamError(
                    f"{self.outcome.store}: it was made with {difference}; choose another -o, "
                    "or replace it with --overwrite"
                )

    def _take_up(self, number: int, plan: CameraPlan) -> None:
        """Queue the camera's unprocessed frames, and flag the rows that have no frame."""
        groups = {name: group for name, group in sorted(self._root.groups()) if group.attrs["camera"] == number}
        writers = {name: EyeWriter(group, self._keypoints) for name, group in groups.items()}
        views = {name: View.recorded(group.attrs) for name, group in groups.items()}
        pending = np.any([writer.status == Status.NOT_PROCESSED for writer in writers.values()], 0)
        for source, rows in plan.rows_by_source():
            wanted = (rows >= 0) & (rows < len(pending)) & pending[rows.clip(0, len(pending) - 1)]
            self._work.append((source, np.where(wanted, rows, SKIP), views))
            self.remaining += int(wanted.sum()) * len(writers)
            pending[rows[wanted]] = False
        frameless = np.flatnonzero(pending)
        for writer in writers.values():
            self.total += len(pending)
            for rows in np.array_split(frameless, len(frameless) // 10_000 + 1):
                writer.put(rows, blank_rows(len(rows), self._keypoints, Status.UNDECODABLE))
        self._writers |= writers

    def _finish_if_done(self) -> None:
        if self.remaining:
            return
        self.flush()
        frames = {eye: count_statuses(writer.status) for eye, writer in self._writers.items()}
        notes = [
            f"{eye}: {count['undecodable']:,} frames could not be decoded; their rows are flagged"
            for eye, count in frames.items()
            if count["undecodable"]
        ]
        self._root.update_attributes(
            {"complete": True, "frame_counts": frames, "notes": self._root.attrs["notes"] + notes}
        )
        self._report(dict(self._root.attrs), self._state)

    def _report(self, attributes: dict[str, Any], state: str) -> None:
        counts = sum(map(Counter[str], attributes["frame_counts"].values()), Counter[str]())
        lost = (counts["undecodable"] + attributes["frames_missing"]) / (counts.total() + attributes["frames_missing"])
        self.outcome.state = "damaged" if lost > _DAMAGED_SHARE or attributes["cameras_lost"] else state
        self.outcome.frames, self.outcome.notes = attributes["frame_counts"], attributes["notes"]
        self.close()
