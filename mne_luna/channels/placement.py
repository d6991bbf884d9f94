"""From a recording's channels to the model's: pick, place, derive and report."""

from collections import defaultdict
from collections.abc import Sequence

import mne
import numpy as np
from mne.utils import logger, verbose

from ..utils.checks import check_choice, listing
from ..utils.docs import fill_doc
from ..utils.logs import warn
from .montages import Montage, matching_montages
from .names import read_labels
from .picking import Picks, pick_candidates
from .referencing import REFERENCES, Derivation, derive
from .sites import Layout, Site, find_sites
from .table import Channels

MAX_CHANNELS = 2048


@fill_doc
@verbose
def resolve_channels(
    info: mne.Info,
    *,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    verbose: bool | str | int | None = None,
) -> Channels:
    """Show where each channel is placed on the head, or why it is left out.

    LUNA identifies channels by their positions. Use this to check a recording before you embed it.

    Parameters
    ----------
    info : mne.Info
        The measurement info of the recording.

    Returns
    -------
    channels : Channels
        The channels that the network would see. Print it for a table.

    See Also
    --------
    mne_luna.Channels
    mne_luna.embed
    mne_luna.viz.plot_channels

    Examples
    --------
    >>> mne_luna.resolve_channels(raw.info, picks=["C3", "C4"]).ch_names
    ['C3', 'C4']
    """
    if not isinstance(info, mne.Info):
        raise TypeError(f"info must be an mne.Info, like raw.info, got {type(info).__name__}.")
    return plan_channels(info, picks, montage, reference)[0]


def plan_channels(
    info: mne.Info, picks: Picks, montage: Montage | None, reference: str | None
) -> tuple[Channels, Derivation]:
    """Return the table of channels, and the way to their signals."""
    check_choice("reference", reference, REFERENCES)
    candidates, left_out = pick_candidates(info, picks)
    if len(candidates) > MAX_CHANNELS:
        raise ValueError(
            f"{len(candidates)} channels are more than the limit of {MAX_CHANNELS}. Choose "
            "some with picks=."
        )
    layout = find_sites(info, candidates, montage)
    unplaced = [name for name in candidates if name not in layout.sites]
    unknown = [name for name in unplaced if not layout.labels[name].other_signal]
    _refuse_if_mostly_unknown(info, layout, unknown or unplaced)
    _refuse_two_heads(layout)
    derivation = derive(layout, reference)

    left_out |= dict.fromkeys(unplaced, "not EEG, by its name")
    left_out |= dict.fromkeys(unknown, "unknown name and no position")
    left_out |= dict.fromkeys(set(layout.sites) - set(derivation.inputs), "in no TCP pair")
    sites = derivation.sites.values()
    channels = Channels(
        ch_names=list(derivation.sites),
        positions=np.array([(s[0].xyz + s[-1].xyz) / 2 for s in sites], np.float32),
        sources=[_source(s) for s in sites],
        left_out={name: left_out[name] for name in info["ch_names"] if name in left_out},
        notes=layout.notes,
    )
    for note in layout.notes:
        warn(note)
    if unknown:
        warn(
            f"Left out {listing(unknown)}: unknown names without positions. If they are EEG, "
            "pass montage= or rename them; if not, use picks= or set_channel_types()."
        )
    logger.info(f"Placed {len(channels)} channels, left out {len(channels.left_out)}")
    return channels, derivation


def _refuse_if_mostly_unknown(info: mne.Info, layout: Layout, unknown: Sequence[str]) -> None:
    """Refuse a numbered montage, even if a few of its electrodes have standard names."""
    n_placed = len(layout.sites)
    n_numbered = sum(layout.labels[name].numbered for name in unknown)
    labels = read_labels(tuple(info["ch_names"]))
    n_standard = sum(bool(labels[name].electrodes) for name in layout.sites)
    if n_standard >= 8 or (n_placed and n_numbered < max(8, 4 * n_placed)):
        return
    fitting = matching_montages([n for n in info["ch_names"] if not layout.labels[n].other_signal])
    guess = " or ".join(f"montage={name!r}" for name in fitting)
    raise ValueError(
        f"The names {listing(unknown)} do not say where on the scalp the electrodes are, and "
        "they have no positions. "
        + (f"They fit {guess}: pass that if it is yours. Otherwise pass" if fitting else "Pass")
        + " montage= with a DigMontage or a dict of positions, or give the channels "
        "their 10-05 names."
    )


def _refuse_two_heads(layout: Layout) -> None:
    """Refuse a layout that is there twice, as when two subjects were recorded together."""
    by_place = defaultdict(list)
    for name, sites in layout.sites.items():
        by_place[tuple(site.electrode for site in sites)].append(name)
    doubled = [names for names in by_place.values() if len(names) > 1]
    if len(doubled) >= max(4, len(by_place) / 2):
        raise ValueError(
            f"{len(doubled)} electrodes occur more than once, as in {listing(doubled[0])}. The "
            "model takes one head at a time: choose one subject's channels with picks=."
        )


def _source(sites: tuple[Site, ...]) -> str:
    origin = " and ".join(sorted({site.origin for site in sites}))
    electrodes = " and ".join(site.electrode for site in sites)
    return f"{origin}: {'midpoint of ' if len(sites) == 2 else ''}{electrodes}"
