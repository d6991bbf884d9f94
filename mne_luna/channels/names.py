"""Reading electrodes from channel names as vendors write them."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from .montages import SYNONYMS, template

_WORD = re.compile(r"""[^\W_]+['"′]*|\$""")  # C3' is another place than C3
_NUMBERED = re.compile(r"(\D*)(\d+)[AB]?")
# Words for signals that are not EEG, each with an optional number or side after it.
_OTHER_SIGNAL = re.compile(
    r"""(
      \w*(ECG|EKG|EOG|EMG|EXG|EGG|PPG|GSR|EDA)\w* | [LR]OC | ([LR]|LEFT|RIGHT)?EYE\w*
    | [HV]EO | [IS]O[12]
    | (RESP|THOR|THER|ABD|CHEST|CHIN|SUBMENT|LEG|TIB|SNOR|NASAL|CANNULA|PLET|PULS|TEMP)\w*
    | \w*FLOW | AIR | SUM | CPAP | PRESS\w* | S[AP]O2 | OSAT | (ET)?CO2\w* | HR | BPM | IBI
    | HEART\w* | \w*TRIG\w* | STI | STIM\w* | STATUS | EVENTS? | MARK\w* | MK | SYNC\w*
    | ANNOT\w* | PHOT\w* | TIME\w* | COUNTER | SAMPLE | PACKET\w* | BATT\w* | INTERPOLATED
    | ACC\w* | GYRO\w* | MOTION | POSITION | BODY | LIGHT | SOUND | AUDIO | MIC | VNS
    | AUX | MISC | DC | BIP | DIF | DIG | ERG\d | ERGO | BURSTS | SUPPR | GND | GROUND
    | UNUSED | SPARE | EMPTY | NC
    | CQ | EQ | IMP | IMPEDANCE | QUALITY | HSI | DELTA | THETA | ALPHA | BETA[LH]? | GAMMA
    )\d*[LR]?""",
    re.VERBOSE,
)
_PLAIN_WORDS = {"EEG", "POL", "REF", "RAW", "UV"}
_COMMON_REFERENCE = re.compile(
    r"LER?|RE|LM|AR|AVG?|AVE|AVERAGE|CAR|COM|CMS|CREF|G2|([AM][12]){2}|[AM]12"
)
_EARS = {"A1", "A2", "M1", "M2"}


class Label(NamedTuple):
    """What a channel's name says."""

    electrodes: tuple[str, ...] = ()  # none if unknown, two if bipolar
    reference: str = ""  # the word for a unipolar channel's reference, if it has one
    other_signal: bool = False
    numbered: bool = False  # unknown, and like the numbers on a dense montage


class _Parts(NamedTuple):
    """A name cut into the electrodes and the other words before and after them."""

    before: tuple[str, ...]
    electrodes: tuple[str, ...]
    after: tuple[str, ...]
    text: str


def squashed(name: str) -> str:
    """Return a name without case, spaces or punctuation."""
    return "".join(_WORD.findall(name.upper()))


@lru_cache(maxsize=64)
def read_labels(
    names: tuple[str, ...], own_electrodes: frozenset[str] = frozenset()
) -> Mapping[str, Label]:
    """Read a whole layout, since a name's meaning depends on its neighbours.

    Electrodes are those of the template, or the upper-case ``own_electrodes``.
    """
    words = {name: _words(name) for name in names}
    other = {name for name in names if any(map(_OTHER_SIGNAL.fullmatch, words[name]))}
    standard = {*template(), *SYNONYMS}
    standard -= _false_friends([words[n] for n in names if n not in other], standard)
    # Some montages give the reference a position, but Fp1-REF is no pair.
    known = standard | {
        e for e in own_electrodes - _PLAIN_WORDS if not _COMMON_REFERENCE.fullmatch(e)
    }
    parts = {name: _cut(name, words[name], known) for name in names if name not in other}
    # Unknown words are a device's prefix, or its reference, if several channels share them.
    sharing: dict[tuple[tuple[str, ...], ...], set[str]] = defaultdict(set)
    for part in parts.values():
        if part.electrodes and part.electrodes[0] not in _EARS:
            sharing[part.before, ()].add(part.electrodes[0])
            sharing[(), part.after].add(part.electrodes[0])
    shared = {affix for affix, electrodes in sharing.items() if len(electrodes) > 1}

    # Beside Cz itself, Cz_Offset is some measure of that channel.
    plain = {p.electrodes for p in parts.values() if not p.before and not p.after}

    labels = dict.fromkeys(other, Label(other_signal=True))
    for name, part in parts.items():
        odd_suffix = part.after and not _COMMON_REFERENCE.fullmatch(part.after[0])
        if _is_clear(part, shared) and not (odd_suffix and part.electrodes in plain):
            electrodes = (e if e in own_electrodes else SYNONYMS.get(e, e) for e in part.electrodes)
            labels[name] = Label(tuple(electrodes), reference=" ".join(part.after))
        else:
            labels[name] = Label(numbered=any(map(_NUMBERED.fullmatch, words[name])))
    return labels


def _words(name: str) -> list[str]:
    text = re.sub(r"\(?([AM][12]) ?\+ ?([AM][12])\)?(/2)?", "LE", name.upper())
    return _WORD.findall(re.sub(r"^\s*EEG(?=\w)", "EEG ", text))


def _false_friends(layout: list[list[str]], standard: set[str]) -> set[str]:
    """Return the standard names that are here only members of a series like C1 … C32."""
    strangers = defaultdict(set)
    for words in layout:
        for word in words:
            if word not in standard and (match := _NUMBERED.fullmatch(word)):
                strangers[match[1]].add(int(match[2]))
    series = {letters for letters, numbers in strangers.items() if len(numbers) >= 3}
    # Beside a 10-20 set, C33 and on are a clinical amplifier's unused inputs.
    others = {word for words in layout for word in words if word in standard}
    if sum(word.rstrip("0123456789") not in strangers for word in others) >= 6:
        series = {letters for letters in series if min(strangers[letters]) <= 12}
    if len(series & set("ABCD")) >= 2:  # banks A, B, C …: the last may be a short one
        series |= set("ABCDEFGHI") - {
            word[0] for words in layout for word in words if word[1:] == "Z"
        }
    return {n for n in standard if (m := _NUMBERED.fullmatch(n)) and m[1] in series}


def _cut(name: str, words: list[str], known: Collection[str]) -> _Parts:
    words = [piece for word in words for piece in _unglue(word, known)]
    first = next((i for i, word in enumerate(words) if word in known), len(words))
    electrodes = [word for word in words[first : first + 2] if word in known]
    rest = words[first + len(electrodes) :]
    if rest and len(electrodes) == 2 and {electrodes[1], rest[0]} <= _EARS:
        electrodes, rest = electrodes[:1], ["LE", *rest[1:]]  # linked ears: C3-A1-A2
    # Bare numbers count channels or, as MNE adds them, duplicates.
    before, after = (
        tuple(word for word in side if word not in _PLAIN_WORDS and not word.isdigit())
        for side in (words[:first], rest)
    )
    return _Parts(before, tuple(electrodes), after, name.upper())


def _unglue(word: str, known: Collection[str]) -> list[str]:
    """Split a pair written without a separator, like C3M2 or FPZCZ."""
    if word not in known and not _COMMON_REFERENCE.fullmatch(word):
        for i in range(2, len(word) - 1):
            left, right = word[:i], word[i:]
            if left in known and right[0].isalpha() and (right in known or right == "REF"):
                return [left, right]
    return [word]


def _is_clear(part: _Parts, shared: Collection[tuple[tuple[str, ...], ...]]) -> bool:
    """Whether no unknown word may be one end of a pair, like E1 in E1-M2."""
    if not part.electrodes or "$" in part.before:  # Nihon Kohden's $A1 is not a signal
        return False

    def paired(left: str, right: str) -> bool:
        return bool(re.search(rf"{left}\s*[-:/]\s*{right}", part.text))

    first, last = part.electrodes[0], part.electrodes[-1]
    lone_prefix = part.before and (part.before, ()) not in shared
    if lone_prefix and (first in _EARS or paired(part.before[-1], first)):
        return False
    if part.after and not _COMMON_REFERENCE.fullmatch(part.after[0]):
        is_shared = ((), part.after) in shared
        return is_shared or len(part.electrodes) == 2 or not paired(last, part.after[0])
    return True
