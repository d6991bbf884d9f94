"""What limits the meaning of a fine-tuning job's scores."""

from collections.abc import Iterator

import numpy as np

from ..datasets.bids import plain_label
from ..datasets.study import VALIDATION, Division
from ..model.luna import Luna
from ..utils.checks import listing
from ..utils.logs import warn
from .job import Job

FEW_PEOPLE, FEW_WINDOWS = 5, 100


def caveats(job: Job, division: Division, start: Luna) -> list[str]:
    """Return the notes for the scores; warn at once of those that make them too good."""
    leaks = list(_on_start(job, division, start))
    for note in leaks:
        warn(note)
    return [*_on_split(division), *_on_windows(division), *leaks]


def _on_split(division: Division) -> Iterator[str]:
    study, tested = division.study, division.tested
    if study.has_one_person:
        ways = [way for by, way in (("run", "by run"), ("time", "in time")) if by in division.by]
        yield (
            f"All recordings are of one person, so they are split {' and '.join(ways)}, with no "
            "overlapping windows. The scores say nothing about other people."
        )
        if tested.sum() < FEW_WINDOWS:
            yield f"With {tested.sum()} test windows, the intervals are likely to be too narrow."
    elif (n_people := len(set(study.people[tested]))) < FEW_PEOPLE:
        advice = " folds= tests on everyone." * (len(division.folds) == 1)
        yield f"Only {n_people} of the people are tested, too few for a reliable score.{advice}"
    if any(VALIDATION not in sides for sides in division.folds):
        yield "Nobody could be spared for validation, so there was no early stopping."
    present = set(study.strata[tested].tolist())
    if absent := [c for i, c in enumerate(study.labels.classes or []) if i not in present]:
        yield f"The test set has no window of {listing(absent)}; chance is for the other classes."


def _on_windows(division: Division) -> Iterator[str]:
    study = division.study
    planned = sum(len(study.labels.cuts[i].onsets) for i in study.sources if i in study.labels.cuts)
    if planned > len(study.y):
        yield (
            f"{planned - len(study.y)} of {planned} labelled windows were left out, as they touch "
            "a BAD span, missing data or an end of their recording."
        )


def _on_start(job: Job, division: Division, start: Luna) -> Iterator[str]:
    """Say if the starting weights have seen a test person, under any of their labels."""
    study = division.study
    people = {
        job.people[study.sources[i]] for i in np.unique(study.windows.owners[division.tested])
    }
    tested = job.subjects(i for i, person in enumerate(job.people) if person in people)
    for how, kind in (("pretrained", "pretrain"), ("fine-tuned", "finetune")):
        for dataset, subjects in tested.items():
            jobs = [entry for entry in start.history if entry.get("job") == kind]
            seen = {plain_label(s) for entry in jobs for s in entry["subjects"].get(dataset, [])}
            if both := [subject for subject in subjects if plain_label(subject) in seen]:
                yield (
                    f"The starting weights were {how} on the test subjects {listing(both)} of "
                    f"{dataset!r}, so the scores may be too good."
                )
