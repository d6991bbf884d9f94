"""From the values in a column to classes, or to numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from mne.utils import logger

from ..io.events import MARK, value_key
from ..io.tables import MISSING, as_number, check_unambiguous, is_missing
from ..utils.checks import listing
from ..windows.annotations import is_break

KINDS = (None, "classification", "regression")
MAX_CLASSES = 200

type Classes = Sequence[object] | Mapping[str, object] | None
Tables = Sequence[Sequence[str]]  # the values in each file


def is_regression(tables: Tables, target: str, *, of_events: bool) -> bool:
    """Tell measurements, like ages, from codes, like trigger values; or ask."""
    check_unambiguous((value for values in tables for value in values), repr(target))
    numbers = [as_number(v) for values in tables for v in values if v.lower() not in MISSING]
    distinct = {number for number in numbers if number is not None}
    n_numbers = len(numbers) - numbers.count(None)
    if len(distinct) <= 2 or 2 * n_numbers < len(numbers):
        return False
    if of_events and n_numbers >= 10 * len(distinct) and len(distinct) <= 20:
        return False  # trigger codes, or the frequencies of flickering stimuli
    if value_key(target) == "age" or not all(number.is_integer() for number in distinct):
        return True
    counts_up = min(distinct) in (0, 1) and max(distinct) < min(distinct) + len(distinct)
    recur = n_numbers >= 3 * len(distinct)
    if len(distinct) <= 10 and ((counts_up and n_numbers > len(distinct)) or (of_events and recur)):
        return False
    if recur and len(distinct) <= (MAX_CLASSES if of_events else 10):
        raise ValueError(
            f"{target!r} has {len(distinct)} different whole numbers, which may be codes or "
            "measurements. Pass kind='classification' or kind='regression'."
        )
    return True


def numbers_by_value(tables: Tables, target: str) -> dict[str, float]:
    """Return the number that each value spells."""
    values = {v: as_number(v) for table in tables for v in table if v.lower() not in MISSING}
    if strays := [value for value, number in values.items() if number is None]:
        raise ValueError(
            f"{target!r} looks numeric, but has {listing(strays)}. Replace those with a plain "
            "number or n/a. If the values are classes, pass kind='classification'."
        )
    return {value: number for value, number in values.items() if number is not None}


def classes_by_value(
    tables: Tables, target: str, classes: Classes, background: str | None, *, of_events: bool
) -> tuple[list[str], dict[str, int]]:
    """Return the classes' names, and the class of each value that has one."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for values in tables:
        for value in values:
            if not (of_events and is_break(value)):
                spellings[value_key(value)][value] += 1
    if classes is None:
        members = _found_classes(
            tables, spellings, target, with_bad=not of_events or bool(background)
        )
    else:
        members = _chosen_classes(classes, spellings, target)
    if background is not None:
        members = {background: [], **members}
    if any(is_missing(name.strip()) for name in members):
        raise ValueError(
            f"n/a cannot be a class, but is among {listing(members)}. Rename it, or leave it out "
            "of classes=."
        )
    if not 2 <= len(members) <= MAX_CLASSES:
        raise ValueError(
            f"{target!r} gives {len(members)} classes ({listing(members) or 'none'}), but there "
            f"must be 2 to {MAX_CLASSES}. Pass another target=, classes=, or background= to name "
            "the time between events."
        )
    codes = {value: code for code, values in enumerate(members.values()) for value in values}
    return list(members), codes


def _found_classes(
    tables: Tables, spellings: Mapping[str, Counter[str]], target: str, *, with_bad: bool
) -> dict[str, list[str]]:
    """Make a class of each value; BAD marks count only if there is little else to learn."""
    for values in tables:
        words = {v if as_number(v) is None else re.sub(r"[.,]0*$", "", v) for v in values}
        if twice := [key for key, n in Counter(map(value_key, words)).items() if n > 1]:
            same = sorted(word for word in words if value_key(word) == twice[0])
            raise ValueError(
                f"One table spells a value of {target!r} as {listing(same)}. Name one of them in "
                "classes= to merge them, or all of them to keep them apart."
            )
    marks = [k for k, found in spellings.items() if all(map(_marks_damage, found))]
    if marks and not with_bad and len(spellings) - len(marks) >= 2:
        logger.info(
            f"{listing(marks)} mark bad data, and are not used as classes. To decode them, name "
            "them in classes=."
        )
        spellings = {key: found for key, found in spellings.items() if key not in marks}
    names = {
        key: key if as_number(key) is not None else found.most_common(1)[0][0]
        for key, found in spellings.items()
    }
    return {names[key]: list(spellings[key]) for key in sorted(spellings, key=_natural)}


def _chosen_classes(
    classes: Classes, spellings: Mapping[str, Counter[str]], target: str
) -> dict[str, list[str]]:
    if not isinstance(classes, Mapping):
        classes = {str(value): value for value in np.atleast_1d(np.array(classes, object))}
    wanted = [
        (str(name), str(value))
        for name, values in classes.items()
        for value in np.atleast_1d(np.array(values, object))
    ]
    if absent := [value for _, value in wanted if value_key(value) not in spellings]:
        known = [spellings[key].most_common(1)[0][0] for key in sorted(spellings, key=_natural)]
        raise ValueError(
            f"classes= names the value {listing(absent)}, which {target!r} never has. Its values "
            f"are {listing(known, 30)}. To rename, give the new name first."
        )
    members: dict[str, list[str]] = {name: [] for name, _ in wanted}
    for key, found in spellings.items():
        claims = [(name, value) for name, value in wanted if value_key(value) == key]
        for spelling in found:
            owners = {n for n, v in claims if v == spelling} or {n for n, _ in claims}
            if len(owners) > 1:
                raise ValueError(f"classes= puts {spelling!r} into {listing(sorted(owners))}.")
            if owners:
                members[owners.pop()].append(spelling)
    return members


def _marks_damage(value: str) -> bool:
    return bool(MARK.match(value)) and value not in ("bad", "Bad")  # which go with "good"


def _natural(text: str) -> list[object]:
    """Sort "2" before "10"."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]
