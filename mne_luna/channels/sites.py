"""Where each channel sits: from given positions where there are any, else by its name."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import mne
import numpy as np
from mne.io.constants import FIFF

from ..utils.checks import listing
from . import alignment, montages
from .montages import Montage, Positions
from .names import Label, read_labels, squashed


class Site(NamedTuple):
    """The place of an electrode."""

    electrode: str
    xyz: np.ndarray
    origin: str  # "template", "data" or "montage"


class Layout(NamedTuple):
    """The sites of the channels that have any: one each, or two if bipolar."""

    sites: dict[str, tuple[Site, ...]]
    labels: Mapping[str, Label]
    notes: list[str]


def find_sites(info: mne.Info, names: Sequence[str], montage: Montage | None) -> Layout:
    """Locate the channels in ``names``, reading their names among all those in ``info``."""
    # MNE leaves a derived bipolar channel at its anode, which is not the channel's place.
    kinds = {ch["ch_name"]: ch["coil_type"] for ch in info["chs"]}
    derived = {name for name in kinds if kinds[name] == FIFF.FIFFV_COIL_EEG_BIPOLAR}
    if montage is None:
        origin, given = "data", _positions_in(info, names, derived)
    else:
        origin = "montage"
        given = montages.with_vertex_names(montages.montage_positions(montage))
    everyone = tuple(dict.fromkeys([*info["ch_names"], *given]))
    standard = read_labels(everyone)
    # Some headsets call all their EEG "EXG"; a montage for those names says what they are.
    if montage is None or not all(standard[name].other_signal for name in given):
        given = {name: xyz for name, xyz in given.items() if not standard[name].other_signal}
    given, expected, notes = _checked(given, standard)

    own = {name: Site(_electrode(name, standard), given[name], origin) for name in given}
    electrodes = {site.electrode: site for site in own.values()}
    labels = read_labels(everyone, frozenset(electrodes))
    sites: dict[str, tuple[Site, ...]] = {}
    for name in names:
        site = own.get(name) or electrodes.get(squashed(name))
        if site and (montage is not None or name not in derived):
            sites[name] = (site,)

    named = {n: labels[n].electrodes for n in names if n not in sites and labels[n].electrodes}
    needed = {electrode for pair in named.values() for electrode in pair}
    if montage is not None:
        n_found = len(sites) + sum(not set(pair).isdisjoint(electrodes) for pair in named.values())
        _check_montage_fits(given, names, n_found, len(sites) + len(named) - n_found)
    if isinstance(montage, str) and (fitting := montages.matching_montages(info["ch_names"])):
        is_numbered = 2 * len(expected) < len(given)
        if is_numbered and len(given) > 1.2 * len(info["ch_names"]):
            notes.append(
                f"montage={montage!r} is too large for these data. Their channel names fit "
                f"{listing(fitting)}, so check which cap was used."
            )
    if missing := sorted(needed - set(electrodes)):
        beside = alignment.template_beside(given, expected) if given else montages.template()
        if beside is None:
            return _by_names_alone(info, names, given, expected, missing)
        electrodes |= {e: Site(e, beside[e], "template") for e in missing}
    sites |= {name: tuple(electrodes[e] for e in pair) for name, pair in named.items()}
    return Layout({name: sites[name] for name in names if name in sites}, labels, notes)


def _check_montage_fits(
    given: Positions, names: Sequence[str], n_found: int, n_by_name: int
) -> None:
    """Refuse another montage, with which a few names may agree by chance."""
    if not n_found or (n_found < n_by_name and 2 * n_found < len(given)):
        raise ValueError(
            f"montage= has {n_found or 'none'} of the channels: it names "
            f"{listing(given, 4) or 'nothing'}, but the data have {listing(names, 4)}. Pass the "
            "montage of these data, or rename the channels to match."
        )


def _positions_in(info: mne.Info, names: Sequence[str], derived: set[str]) -> Positions:
    """Return the electrode positions stored with the candidate channels."""
    labels, wanted = read_labels(tuple(info["ch_names"])), set(names)
    stored = {ch["ch_name"]: ch["loc"][:3] for ch in info["chs"] if ch["ch_name"] in wanted}
    positions, anodes = {}, {}
    for name, xyz in montages.present(stored).items():
        pair = labels[name].electrodes
        if name not in derived and len(pair) < 2:
            positions[name] = xyz
        elif name in derived and len(pair) == 2:
            anodes[pair[0]] = xyz
    covered = {_electrode(name, labels) for name in positions}
    return {e: xyz for e, xyz in anodes.items() if e not in covered} | positions


def _electrode(name: str, standard: Mapping[str, Label]) -> str:
    """Return the standard electrode of a unipolar name, or else the name's own word."""
    electrodes = standard[name].electrodes
    return electrodes[0] if len(electrodes) == 1 else squashed(name)


def _checked(
    given: Positions, standard: Mapping[str, Label]
) -> tuple[Positions, Positions, list[str]]:
    """Return the positions in the head frame, where their names say, and what was mended."""
    if not given:
        return {}, {}, []
    expected = {
        name: montages.template()[standard[name].electrodes[0]]
        for name in given
        if len(standard[name].electrodes) == 1
    }
    given, unit_note = alignment.in_metres(given)
    guide = expected if 2 * len(expected) > len(given) else _numbered_montage(given) or expected
    given, turn_note = alignment.upright(given, guide)
    alignment.check_against_names(given, expected)
    return given, expected, [note for note in (unit_note, turn_note) if note]


def _numbered_montage(given: Positions) -> Positions:
    """Return where these names lie on a vendor's numbered montage, if they tell which."""
    fitting = montages.matching_montages(given)
    positions = montages.builtin_positions(fitting[0]) if fitting else {}
    return {name: positions[name] for name in given if name in positions}


def _by_names_alone(
    info: mne.Info, names: Sequence[str], given: Positions, expected: Positions, missing: list[str]
) -> Layout:
    """Give up positions that cannot share a head with the template, if none is needed."""
    if len(expected) < len(given):
        raise ValueError(
            f"{listing(missing)} have no position, and the template cannot be fitted to the "
            f"positions of {listing(given, 4)}, which do not lie on its head. Give every "
            "channel a position with montage=, or leave some out with picks=."
        )
    layout = find_sites(info, names, montages.TEMPLATE)
    note = (
        f"Only {listing(given)} had positions, too few to fit a template to, so all channels were "
        "placed at the standard positions for their names."
    )
    return Layout(layout.sites, layout.labels, [note])
