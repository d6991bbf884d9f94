"""What an exported graph is told of the samples to come."""

from typing import Any

import mne

from ..channels import plan_channels
from ..windows import Instance, Windowing
from ..windows.passband import held_band


def described(source: mne.Info | Instance, options: Windowing, highpass: float | None) -> mne.Info:
    """Return the description of the samples to come, with the band that their EEG has."""
    info = source if isinstance(source, mne.Info) else source.info
    low, high = info["highpass"], info["lowpass"]
    if source is not info:
        with mne.use_log_level("error"):  # they are placed again
            used = plan_channels(info, options.picks, options.montage, None)[1].inputs
        low, high = held_band(source, mne.pick_channels(info.ch_names, used))
    band = {"highpass": max(low, highpass or 0), "lowpass": min(high, info["sfreq"] / 2)}
    return mne.Info.from_json_dict(info.to_json_dict() | band)


def done_before(info: mne.Info) -> dict[str, Any]:
    """Return what the samples have had already, and a graph therefore does not do."""
    is_filtered = info["lowpass"] < 0.47 * info["sfreq"]  # an edge above that comes with the rate
    done = {
        "highpass": info["highpass"],
        "lowpass": info["lowpass"] * is_filtered,
        "reference": bool(info["custom_ref_applied"]),
        "projectors": [proj["desc"] for proj in info["projs"] if proj["active"]],
    }
    return {name: value for name, value in done.items() if value}
