"""How the runs that release 0.1.0 left unfinished are resumed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..io.tables import read_table
from ..model.config import LunaConfig
from ..model.luna import Luna
from ..runtime.networks import load_model
from ..training.options import LUNA, FinetuningOptions
from ..training.records import MODEL
from ..utils.files import as_json, file_stamp
from .folder import SETTINGS, OutputFolder

# What held in its pretraining, which had no such settings
PRETRAINING = {"objective": "paper", "balance": False, "optimizer": "adamw"}
MINI = LunaConfig(48, 4, 2)


def its_mini(folder: OutputFolder) -> Luna | None:
    """Return the network of a run that meant another shape by "mini" than we do."""
    if folder.earlier_settings().get("config") != MINI.to_dict() or not folder.files(MODEL):
        return None
    model = load_model(folder.path / MODEL)
    model.history.pop()  # this very run
    return model


def finetuning_options(options: FinetuningOptions, stored: Mapping[str, Any]) -> FinetuningOptions:
    """Return the options for a run that had LUNA alone and other defaults."""
    usual = FinetuningOptions()
    is_new = options.align or options.context or options.tune != usual.tune
    if is_new or options.kinds not in ([LUNA], usual.kinds):
        raise ValueError(
            "This run is from release 0.1.0, and can only be resumed with LUNA's features alone. "
            "Leave out features=, align=, context= and tune=, or start a new run."
        )
    unset = [name for name in usual.to_dict() if getattr(options, name) == getattr(usual, name)]
    return replace(
        options,
        features=LUNA,
        tune="all",
        **{name: stored[name] for name in unset if name in stored},
    )


def is_untouched(
    folder: OutputFolder, chosen: Mapping[str, Any], name: str, split: list[list[Any]]
) -> bool:
    """Whether a run has its split and its files, none of which has been written since it began.

    Its only digest is of the windows' bits, which change with the version of SciPy.
    """
    selection, begun = folder.selection, (folder.path / SETTINGS).stat().st_mtime_ns
    files = [path for one in selection.recordings for path in one.files()]
    files += [root / "participants.tsv" for root in selection.roots]
    files += [selection.table] if selection.table else []
    stored = [[*row.values()] for path in folder.files(name) for row in read_table(path, split[0])]
    return (
        stored == [[*map(str, row)] for row in split[1:]]
        and all(folder.stored.get(key) == value for key, value in as_json(chosen).items())
        and not any(one.raw for one in selection.recordings)
        and all(max((file_stamp(path) or [0, 0])[1:]) <= begun for path in files)
    )
