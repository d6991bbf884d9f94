"""What limits the meaning of a decoder's scores."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...dataset import Split, Splitter, WindowSet
from ...dataset.labels import Labels
from ...dataset.subjects import note_copies
from ...io.tables import plain_label
from ...model.luna import Luna
from ...utils.checks import listing
from ...utils.logs import warn
from ..training_job import TrainingJob

FEW_SUBJECTS, FEW_TEST_WINDOWS = 5, 100


def split_caveats(splitter: Splitter, splits: Sequence[Split]) -> Iterator[str]:
    """Yield the notes on how the windows were divided."""
    windows, tested = splitter.windows, np.concatenate([split.test for split in splits])
    if len(windows.subjects) == 1:
        ways = [way for by, way in (("run", "by run"), ("time", "in time")) if by in splitter.by]
        yield (
            f"All recordings are of one subject, so they are split {' and '.join(ways)}, with no "
            "overlapping windows. The scores say nothing about other subjects. If there are "
            "several, say which data are whose, or the scores will be too good."
        )
        if len(tested) < FEW_TEST_WINDOWS:
            yield f"With {len(tested)} test windows, the intervals are likely to be too narrow."
    elif (n_subjects := len(np.unique(windows.subject[tested]))) < FEW_SUBJECTS:
        advice = " folds= tests on everyone." * (len(splits) == 1)
        yield f"Only {n_subjects} of the subjects are tested, too few for a reliable score.{advice}"
    n_strangers = 0
    for split in splits:
        known = set(windows.conditions_of(np.union1d(*split[:2])).electrodes)
        entries = (windows.entries[i] for i in np.unique(windows.recording[split.test]))
        n_strangers += sum(known.isdisjoint(entry.conditions.electrodes) for entry in entries)
    if n_strangers:
        yield (
            f"{n_strangers} test recordings have none of the electrodes that were trained on, so "
            "only LUNA could read them."
        )
    present = np.unique(windows.strata[tested])
    classes = windows.targets.names if windows.targets.kind == "classes" else []
    if absent := [name for code, name in enumerate(classes) if code not in present]:
        yield (
            f"The test set has no window of {listing(absent)}, so the chance level is that of the "
            "remaining classes."
        )


def job_caveats(
    job: TrainingJob, windows: WindowSet, splits: Sequence[Split], labels: Labels, start: Luna
) -> Iterator[str]:
    """Yield the notes on a job's recordings; warn at once of those that make scores too good."""
    tested = np.concatenate([split.test for split in splits])
    if (planned := sum(len(labels.onsets.get(one, ())) for one in job.recordings)) > len(windows):
        yield (
            f"{planned - len(windows)} of {planned} labelled windows were left out, as they touch "
            "a BAD span, missing data or an end of their recording."
        )
    indices, firsts = np.unique(windows.recording, return_index=True)
    yield from note_copies(
        (job.subjects[job.recordings[i]] for i in indices), windows.subject[firsts]
    )
    if unmatched := [Path(name).name for name in job.selection.unmatched]:
        yield f"The table of labels and the files do not agree on {listing(unmatched)}."
    own = {job.subjects[job.recordings[i]] for i in np.unique(windows.recording[tested])}
    by_dataset = job.subjects_by_dataset(r for r, subject in job.subjects.items() if subject in own)
    for how, kind in (("pretrained", "pretrain"), ("fine-tuned", "finetune")):
        jobs = [entry for entry in start.history if entry.get("job") == kind]
        for dataset, subjects in by_dataset.items():
            seen = {plain_label(s) for entry in jobs for s in entry["subjects"].get(dataset, [])}
            if both := [subject for subject in subjects if plain_label(subject) in seen]:
                who = f"the test subjects {listing(both)} of {dataset!r}"
                leak = f"The starting weights were {how} on {who}, so the scores may be too good."
                warn(leak)
                yield leak
