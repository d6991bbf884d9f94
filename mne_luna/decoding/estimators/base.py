"""What the three estimators share: reading ``X``, running the network, and their file."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import mne
import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ...channels import Picks
from ...channels.montages import Montage, plain_montage
from ...dataset.windowset import MemoryEntry, WindowSet, rows_of
from ...model.checkpoint import write_checkpoint
from ...model.luna import Luna
from ...runtime.runner import Runner
from ...runtime.weights import model_name
from ...utils.checks import check_flag
from ...utils.docs import fill_doc
from ...utils.files import PathLike
from ...windows import Batch, Conditions, Windowing, Windows
from ...windows.passband import as_band, lacks, usual_band
from .trials import Trials

FORMAT_VERSION = 2

_PLAIN = ["picks", "reference", "passband", "pool", "precision", "tmin", "around_events"]
_PLAIN += ["allow_other_electrodes"]
_INFO = "chs", "bads", "sfreq", "line_freq", "highpass", "lowpass", "custom_ref_applied", "projs"


@dataclass(eq=False, repr=False)
class LunaEstimator(BaseEstimator):
    """The base of the estimators; its subclasses have at least these parameters."""

    model: PathLike | Luna = "base"
    _: KW_ONLY
    info: mne.Info | None = None
    tmin: float | None = None
    around_events: bool | None = None
    picks: Picks = None
    montage: Montage | None = None
    reference: str | None = None
    passband: tuple[float | None, float | None] | None = None
    allow_other_electrodes: bool = False
    pool: str | int = "auto"
    device: str | torch.device = "auto"
    precision: str = "float32"
    verbose: bool | str | int | None = None

    _seen = np.empty(0, np.uint64)  # the training trials' signatures, by which explain knows them

    @fill_doc
    def save(self, fname: PathLike, *, overwrite: bool = False) -> None:
        """Save the fitted estimator as one ``.safetensors`` file.

        See Also
        --------
        mne_luna.read_estimator
        mne_luna.export
        """
        check_is_fitted(self)
        network, params, fitted = self._stored()
        params |= {name: getattr(self, name) for name in _PLAIN}
        params["model"] = model_name(self.model, short=False)
        params["montage"] = plain_montage(self.montage)
        if isinstance(self.picks, slice):
            params["picks"] = {"slice": [self.picks.start, self.picks.stop, self.picks.step]}
        kind = next(c.__name__ for c in type(self).__mro__ if c.__module__.startswith("mne_luna"))
        entry = {"format_version": FORMAT_VERSION, "class": kind, "params": params, **fitted}
        entry["trials"] = b64encode(np.unique(self._seen).astype("<u8").tobytes()).decode()
        if self.info is not None:  # nothing of the subject, the date or the site
            about = self.info.to_json_dict()
            entry["info"] = {name: about[name] for name in _INFO}
        write_checkpoint(
            fname, network, overwrite=overwrite, beside=self._tensors(), estimator=entry
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _stored(self) -> tuple[Luna, dict[str, Any], dict[str, Any]]:
        """Return the fitted network, the subclass's parameters, and what else fitting found."""
        raise NotImplementedError

    def _tensors(self) -> dict[str, torch.Tensor]:
        """Return the arrays that fitting found, besides the network's."""
        return {}

    def _runner(self, model: PathLike | Luna) -> Runner:
        return Runner(model, self.device, self.precision)

    def _survey(self, trials: Trials) -> Conditions:
        """Return what the training data have, or can be made to have, in common."""
        if self.around_events is not None:
            check_flag("around_events", self.around_events)
        stride = None if self.around_events else trials.stride()
        is_tied = not stride if self.around_events is None else self.around_events
        options = Windowing(
            self.picks, self.montage, self.reference, passband=as_band(self.passband)
        )
        with mne.use_log_level("error"):  # each part is opened again
            each = [Conditions.of(options.open(p), around_events=is_tied) for p in trials.parts]
        bands = np.repeat([one.passband for one in each], trials.items_by_part(), axis=0)
        usual = usual_band(bands.tolist())
        if odd := [one.passband for one in each if lacks(one.passband, usual)]:
            raise ValueError(
                f"A few of the Epochs hold only {odd[0]}, while the others have {usual}, and all "
                "must have the same passband. Leave those out, or filter all of them with "
                f"passband=({odd[0].low:g}, {odd[0].high:g})."
            )
        common = Conditions.common(each)
        if stride:  # an epoch from 0 to 30 s has a closing sample, by which windows would drift
            return replace(common, duration=stride)
        return common if trials.is_timed else replace(common, tmin=None)

    def _open(self, trials: Trials, conditions: Conditions) -> Iterator[Windows]:
        """Plan the windows of each part under the conditions of training."""
        if not trials.is_timed:
            conditions = replace(conditions, tmin=None)
        return (conditions.open(part, Windowing(self.picks, self.montage)) for part in trials.parts)

    def _window_set(
        self,
        trials: Trials,
        parts: Iterable[Windows],
        conditions: Conditions,
        runner: Runner,
        names: Sequence[str],
    ) -> WindowSet:
        """Prepare the opened parts of some trials, whose subjects have these names."""
        subjects, subject = np.unique(names, return_inverse=True)
        entries = []
        for windows in parts:
            own = replace(conditions, electrodes=tuple(windows.derivation.electrodes))
            batch = Batch.joined([*runner.prepare(windows)])
            entries.append(MemoryEntry(batch, own, windows.setup()))
        recording, row = (column[trials.order] for column in rows_of(entries))
        onset = np.full(len(trials), np.nan)
        return WindowSet(entries, subjects.tolist(), recording, row, subject, onset)

    def _open_new(self, trials: Trials, conditions: Conditions) -> Iterator[Windows]:
        """Do the same for data that may lack electrodes."""
        for windows in self._open(trials, conditions):
            yield conditions.check_electrodes(windows, allow_others=self.allow_other_electrodes)
