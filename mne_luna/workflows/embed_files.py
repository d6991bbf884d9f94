"""Embedding many recordings as one job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from mne.utils import logger, verbose

from ..channels import Montage, Picks
from ..inference.embeddings import SUFFIX, Embeddings, read_embeddings
from ..io import Data, Filter, Selection
from ..io.faults import UnusableError, reading_faults
from ..io.recording import ENTITIES, Recording
from ..model.config import count_patches, remainder
from ..model.pooling import Pool, segment_edges
from ..utils.checks import check_flag, check_span, listing
from ..utils.docs import fill_doc
from ..utils.files import PathLike
from ..utils.logs import warn
from ..windows import Instance, Windowing, Windows
from ..windows.base import MAX_SECONDS
from ..windows.raw import RawWindows
from .folder import REPORT
from .results import Results, Write

if TYPE_CHECKING:  # a run that finds everything up to date does without torch
    import torch

    from ..inference.queries import QueryMaps
    from ..model.luna import Luna
    from ..runtime.runner import Runner

REPORTED_LAYOUTS = 3


@fill_doc
@verbose
def embed_files(
    data: Data,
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
    """Compute the embeddings of many recordings, and save them in a folder.

    A second call processes only recordings that are new or have changed. Unusable recordings are
    skipped, and listed in ``skipped.tsv``. Under ``torchrun``, the processes share the recordings.

    Parameters
    ----------
    events : str | list of str | None
        Cut epochs around the events with these names, instead of regular windows. Events are read
        from events.tsv, or else from the file's annotations and trigger codes.
    tmin, tmax : float | None
        The start and end of the epochs in seconds, relative to the event. ``events`` needs
        ``tmax``; ``tmin`` is 0 by default.
    report : bool
        Whether to write ``report.html``, which shows outliers, channel positions, query maps and a
        plot of the embeddings.

    Returns
    -------
    out : Path
        The folder. Read it with :func:`read_embeddings`.

    See Also
    --------
    mne_luna.read_embeddings
    mne_luna.embed
    mne_luna.inspect_files

    Examples
    --------
    >>> folder = mne_luna.embed_files("recordings", "embeddings", "mini")
    >>> len(mne_luna.read_embeddings(folder).select(file="s1.edf"))
    4
    """
    span = check_span(tmin, tmax)
    if (events is None) != (span is None) or (span and (window or step)):
        raise ValueError(
            "For epochs, pass events= together with tmax=. For regular windows, use window= and "
            "step=. The two cannot be mixed."
        )
    tmin, window = span or (None, window)
    options = Windowing(picks, montage, reference, window, step, reject_by_annotation, tmin=tmin)
    check_flag("report", report)
    selection = Selection(data, (subjects, sessions, tasks, acquisitions, runs))
    is_cut_here = all(one.is_bids for one in selection.recordings)  # a file may hold epochs
    segment_edges(pool, count_patches(options.seconds if is_cut_here else MAX_SECONDS))
    results = Results(selection, out, SUFFIX, overwrite)
    names = None if events is None else [str(name) for name in np.atleast_1d(events)]
    settings = {"job": "embeddings", **options.describe()}
    settings |= {"step": step or options.seconds, "events": names, "event_column": event_column}
    settings |= {"tmin": tmin, "reject_by_annotation": reject_by_annotation, "pool": pool}
    if remainder(options.seconds):  # so never among the trimmed rows of 0.1.0
        settings["last_patch"] = "filled"
    asked = {"device": str(device), "precision": precision, "batch_size": batch_size}
    if not report and results.finish_if_repeated(model, settings | asked):
        _check_events(results, names)
        return results.folder.path

    from ..inference.embed import embed_windows
    from ..runtime.runner import Runner

    runner = Runner(model, device, precision, results.folder.ranks, batch_size=batch_size)
    settings["model_sha256"] = runner.digest

    def open_windows(recording: Recording, inst: Instance) -> Windows:
        if names:
            onsets, codes = recording.onsets_of(names, inst, event_column)
            windows = replace(options, onsets=onsets, bad_targets=names).open(inst)
            windows.event_id = {name: code for code, name in enumerate(names, start=1)}
            windows.events[:, 2] = codes
        else:
            windows = options.open(inst)
        if recording.events_file and isinstance(windows, RawWindows):
            try:
                found = recording.events(windows.raw, event_column)
            except ValueError as error:
                found = []
                warn(f"The rows get no annotations: {error}")
            ends = [event.onset + event.duration for event in found]
            windows.annotate([event.onset for event in found], ends, [e.value for e in found])
        return windows

    def compute(recording: Recording, windows: Windows) -> Write:
        labels = {"file": recording.short_name} | dict.fromkeys(ENTITIES, "")
        labels |= {name: recording.entities[name] for name in recording.entities.keys() & ENTITIES}
        emb = embed_windows(
            runner, windows, pool, labels, sha256=runner.digest, reference=reference
        )
        return partial(_write, emb)

    results.update(lambda r, inst: partial(compute, r, open_windows(r, inst)), settings, runner)
    _check_events(results, names)
    if runner.ranks.is_first and report:
        from .reporting.reports import write_embedding_report  # Matplotlib is slow to import

        path = results.folder.path
        layouts = _layouts(results.sidecars(), open_windows, runner.of(runner.network))
        write_embedding_report(path / REPORT, read_embeddings(path), layouts, selection.skipped)
        logger.info(f"Wrote {path / REPORT}")
    return results.folder.path


def _check_events(results: Results, names: list[str] | None) -> None:
    if names and results.folder.ranks.is_first:
        found = {name for about in results.sidecars().values() for name in about["Events"]}
        if absent := [name for name in names if name not in found]:
            warn(f"No recording has a usable event named {listing(absent)}. Check events=.")


def _write(emb: Embeddings, path: Path) -> dict[str, Any]:
    emb.save(path, overwrite=True)
    events: Any = [] if emb.conditions is None else np.unique(emb.conditions)
    about = {"Shape": emb.shape, "Provenance": emb.provenance, "Events": events}
    return about | {"Channels": emb.channels.to_dict()}


def _layouts(
    sidecars: dict[Recording, Any], open_windows: Callable[..., Windows], runner: Runner
) -> dict[str, QueryMaps]:
    """Return the queries on the start of one recording, for each of the commonest layouts."""
    from ..inference.queries import attend_to_windows

    by_layout, found = defaultdict(list), {}
    for recording, about in sidecars.items():
        by_layout[tuple(about["Channels"]["ch_names"])].append(recording)
    for recording, *_ in sorted(by_layout.values(), key=len, reverse=True)[:REPORTED_LAYOUTS]:
        with suppress(UnusableError), reading_faults():
            windows = open_windows(recording, recording.read())
            windows.blocks = windows.blocks[:4]
            found[recording.path.name] = attend_to_windows(runner, windows)
    return found
