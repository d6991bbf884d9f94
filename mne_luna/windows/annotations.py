"""What a Raw's annotations mean for its windows: joins, gaps and labels."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import mne
import numpy as np

from .edf_header import true_annotations

# How MNE, EEGLAB and BrainVision mark a jump in time.
JOIN = re.compile(r"(edge |bad )?boundary|-99(\.0)?|new segment/.*", re.IGNORECASE)
NO_DATA = "bad_acq_skip"

Spans = tuple[np.ndarray, np.ndarray, list[str]]  # starts and ends on raw.times, and texts


def is_bad(text: str) -> bool:
    """Whether an annotation marks data as bad, as MNE reads it."""
    return text.lower().startswith("bad")


def is_break(text: str) -> bool:
    """Whether an annotation marks a break in the recording, rather than something in it."""
    return bool(JOIN.fullmatch(text)) or text.lower().startswith(NO_DATA)


def nearest(samples: np.ndarray) -> np.ndarray:
    """Round to whole samples, halves always up."""
    return np.floor(samples + 0.5).astype(int)


def annotation_spans(raw: mne.io.BaseRaw) -> Spans:
    """Return a Raw's annotations. EEGLAB gives a join the length of what was cut out; we none."""
    starts, ends, texts = true_annotations(raw)
    return starts, np.where([bool(JOIN.fullmatch(text)) for text in texts], starts, ends), texts


def joins_and_gaps(
    raw: mne.io.BaseRaw, *, reject: bool, bad_targets: Collection[str] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples where recordings meet, and the (n, 2) spans not to cross."""
    onsets, ends, kinds = annotation_spans(raw)
    spans = nearest(np.column_stack([onsets, ends]) * raw.info["sfreq"])
    spans[:, 1] = np.maximum(spans[:, 1], spans[:, 0] + (ends > onsets))
    spans = spans.clip(0, raw.n_times)
    harmless = {text.casefold() for text in bad_targets}
    is_join = np.array([bool(JOIN.fullmatch(kind)) for kind in kinds], bool)
    rejects = (reject and is_bad(kind) and kind.casefold() not in harmless for kind in kinds)
    is_gap = np.fromiter(rejects, bool) | np.fromiter(map(is_break, kinds), bool)
    joins = np.unique([0, *spans[is_join, 0], raw.n_times])
    return joins, np.vstack([spans[is_gap & ~is_join], np.column_stack([joins, joins])])


def between(spans: np.ndarray, end: float) -> Iterator[tuple]:
    """Yield the stretches from 0 to ``end`` that lie between (n, 2) spans, which may overlap."""
    reached: float = 0
    for start, stop in [*sorted(spans.tolist()), [end, end]]:
        if min(start, end) > reached:
            yield reached, min(start, end)
        reached = max(reached, stop)


def covering(starts: Any, ends: Any, texts: Sequence[str], times: np.ndarray) -> np.ndarray:
    """Return the text of the shortest span that covers each of the ascending times, or ""."""
    found = np.zeros(len(times), int)
    for index in np.argsort(np.subtract(starts, ends), kind="stable"):
        found[slice(*np.searchsorted(times, [starts[index], ends[index]]))] = index + 1
    return np.array(["", *texts], str)[found]
