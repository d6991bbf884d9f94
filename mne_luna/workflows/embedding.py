"""Embedding files, or a whole BIDS root, as one job."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import mne
import numpy as np
import torch
from mne.utils import logger, verbose

from ..datasets.bids import Filter, Filters
from ..datasets.events import events_of, select_events
from ..datasets.files import Recording, find_files
from ..datasets.sources import Reading
from ..datasets.survey import UnusableError, reading_faults
from ..inference.devices import choose_precision
from ..inference.embed import embed_windows
from ..inference.embeddings import SUFFIX, read_embeddings
from ..inference.lending import model_digest, model_for_inference
from ..inference.queries import QueryMaps, attend_to_windows
from ..inputs.annotations import covering
from ..inputs.channels import Channels
from ..inputs.montages import Montage
from ..inputs.picking import Picks
from ..inputs.recording import DEFAULT_WINDOW, Instance, open_windows
from ..inputs.windows import Windows
from ..model.config import PATCH_SAMPLES, SFREQ
from ..model.luna import Luna
from ..model.pooling import Pool, segment_edges
from ..utils.checks import check_count, check_flag, check_positive, check_span, listing
from ..utils.files import PathLike
from ..utils.logs import warn
from .derivative import Compute, Derivative
from .reports import write_embedding_report

REPORTED_LAYOUTS = 3


@verbose
def embed_files(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    model: PathLike | Luna = "base",
    *,
    subjects: Filter = None,
    sessions: Filter = None,
    tasks: Filter = None,
    acquisitions: Filter = None,
    runs: Filter = None,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    window: float | None = None,
    step: float | None = None,
    events: str | Sequence[str] | None = None,
    event_column: str | None = None,
    tmin: float | None = None,
    tmax: float | None = None,
    reject_by_annotation: bool = True,
    pool: Pool = "mean",
    device: str | torch.device = "auto",
    precision: str = "float32",
    batch_size: int | None = None,
    report: bool = False,
    overwrite: bool = False,
    verbose: bool | str | int | None = None,
) -> Path:
    """Embed files or a BIDS root into a folder, doing only what is new or has changed.

    Recordings that cannot be used are skipped, and listed in ``out``. Under ``torchrun`` the
    recordings are shared among the ranks.

    Parameters
    ----------
    data : path-like | list of path-like
        A BIDS root, or files that MNE reads as Raw, Epochs or Evoked. They are only read.
    out : path-like
        The folder, which holds the results of one model and one set of options.
    model : "mini" | "base" | "large" | "huge" | path-like | Luna
        A name, a checkpoint or a loaded model; see :func:`load_model`.
    subjects, sessions, tasks, acquisitions, runs : str | int | list | None
        Use only the BIDS recordings with these labels.
    picks, montage, reference, window, step
        As for :func:`embed`.
    events : str | list of str | None
        Cut epochs around the events with these names, in place of regular windows. They are
        from events.tsv, or else the file's annotations and trigger codes.
    event_column : str | None
        The column of events.tsv with the names; by default trial_type, or else value.
    tmin, tmax : float | None
        The times of those epochs, in seconds from the event; ``tmin`` is 0 by default.
    reject_by_annotation, pool, device, precision, batch_size
        As for :func:`embed`.
    report : bool
        Whether to write ``report.html``, with the channels, the queries and the map.
    overwrite : bool
        Whether to delete all earlier results in ``out``, as other options require.
    verbose : bool | str | int | None
        How much to log, as in MNE.

    Returns
    -------
    out : Path
        The folder, for :func:`read_embeddings`.
    """
    span = check_span(tmin, tmax)
    if (events is None) != (span is None) or (span and (window or step)):
        raise ValueError("Pass events= together with tmax=, or else window= and step=.")
    seconds = span[1] if span else DEFAULT_WINDOW if window is None else window
    reading = Reading(picks, montage, reference, seconds)
    if step is not None:
        check_positive("step", step, what="number of seconds")
    if batch_size is not None:
        check_count("batch_size", batch_size)
    check_flag("reject_by_annotation", reject_by_annotation)
    check_flag("report", report)
    recordings = find_files(data, Filters(subjects, sessions, tasks, acquisitions, runs))
    if all(recording.bids for recording in recordings):  # a file of epochs has its own length
        segment_edges(pool, round(seconds * SFREQ) // PATCH_SAMPLES)
    folder = Derivative(recordings, out, SUFFIX)
    device = folder.ranks.device(device)
    how: dict[str, Any] = {"device": device, "precision": choose_precision(precision, device)}
    names = None if events is None else [str(name) for name in np.atleast_1d(events)]
    options: dict[str, Any] = {
        "window": window,
        "step": step,
        "reject_by_annotation": reject_by_annotation,
    }
    options |= {"picks": picks, "montage": montage, "reference": reference}
    cutter = _Cutter(options, span, names, event_column)
    settings = {"job": "embeddings", "model_sha256": model_digest(model), **reading.describe()}
    settings |= {"step": step or seconds, "events": names, "event_column": event_column}
    settings |= {"tmin": span and span[0], "reject_by_annotation": reject_by_annotation}
    settings |= {"pool": pool, "precision": how["precision"]}

    with model_for_inference(model, device) as (network, origin):
        origin |= {"sha256": settings["model_sha256"], "reference": reference}
        running = how | {"batch_size": batch_size, "stop": folder.stop}

        def plan(recording: Recording, inst: Instance) -> Compute:
            channels, windows = cutter.open(recording, inst)

            def compute() -> Any:
                emb = embed_windows(network, channels, windows, pool, origin, **running)
                emb.entities = {k: np.full(len(emb), v) for k, v in recording.entities.items()}

                def write(path: Path) -> dict[str, Any]:
                    emb.save(path, overwrite=True)
                    about: dict[str, Any] = {"Shape": emb.shape, "Provenance": emb.provenance}
                    about["Events"] = [] if emb.conditions is None else np.unique(emb.conditions)
                    return about | {"Channels": channels.to_dict()}

                return write

            return compute

        folder.update(plan, settings, device, overwrite=overwrite)
        if names and folder.ranks.is_first:
            found = {name for _, about in folder.sidecars() for name in about["events"]}
            if absent := [name for name in names if name not in found]:
                warn(f"No recording has a usable event named {listing(absent)}. Check events=.")
        if report and folder.ranks.is_first:
            layouts = _layouts(folder, cutter, network, how)
            write_embedding_report(
                folder.report, read_embeddings(folder.path), layouts, folder.skipped
            )
            logger.info(f"Wrote {folder.report}")
    return folder.path


class _Cutter:
    """Plans a recording's windows, and labels them with its events."""

    def __init__(
        self,
        options: dict[str, Any],
        span: tuple[float, float] | None,
        names: list[str] | None,
        column: str | None,
    ) -> None:
        self.options, self.span, self.names, self.column = options, span, names, column

    def open(self, recording: Recording, inst: Instance) -> tuple[Channels, Windows]:
        if not isinstance(inst, mne.io.BaseRaw):
            if self.names:
                raise ValueError("It is cut into epochs already. Leave out events=.")
            return open_windows(inst, **self.options)
        has_table = bool(recording.bids and recording.bids.sidecars_of("events.tsv"))
        events = []
        try:
            events = events_of(recording.bids, inst, self.column) if self.names or has_table else []
        except ValueError as error:
            if self.names:
                raise
            warn(f"The rows get no annotations: {error}")
        onsets, which = select_events(events, self.names) if self.names else (None, None)
        channels, windows = open_windows(inst, onsets=onsets, span=self.span, **self.options)
        if self.names and windows.events is not None and which is not None:
            windows.event_id = {name: code for code, name in enumerate(self.names, start=1)}
            windows.events[:, 2] = which + 1
        if has_table:
            starts, ends = [e.onset for e in events], [e.onset + e.duration for e in events]
            middles = windows.onsets + windows.tmin + windows.seconds / 2
            windows.annotations = covering(starts, ends, [e.value for e in events], middles)
        return channels, windows


def _layouts(
    folder: Derivative, cutter: _Cutter, network: Luna, how: dict[str, Any]
) -> dict[str, QueryMaps]:
    """Return the queries on the start of one recording, for each of the commonest layouts."""
    by_layout: dict[tuple[str, ...], list[Recording]] = {}
    for recording, about in folder.sidecars():
        by_layout.setdefault(tuple(about["channels"]["ch_names"]), []).append(recording)
    found = {}
    for recording, *_ in sorted(by_layout.values(), key=len, reverse=True)[:REPORTED_LAYOUTS]:
        with suppress(UnusableError), reading_faults():
            channels, windows = cutter.open(recording, recording.read())
            windows.blocks = windows.blocks[:4]
            found[recording.path.name] = attend_to_windows(network, channels, windows, **how)
    return found
