"""Putting the rows of several embeddings together, without losing whose each is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from ..utils.checks import listing
from ..utils.frames import import_pandas
from ..windows.conditions import SLACK_SECONDS
from ..windows.quality import Quality

if TYPE_CHECKING:
    from .embeddings import Embeddings

# Rows may be joined only if they agree in these, and in their weights and tmin.
_COMPARABLE = "pool", "duration", "reference", "precision"


def concatenate_embeddings(
    embeddings: "Sequence[Embeddings] | Mapping[str, Embeddings]",
) -> "Embeddings":
    """Concatenate embeddings that were made with the same model and options.

    Parameters
    ----------
    embeddings : list of Embeddings | dict
        The embeddings to join. Use a dict to give each recording a name.

    Returns
    -------
    embeddings : Embeddings
        All rows. ``entities["file"]`` names each row's recording by its key in the dict, or else by
        its file name or its number. ``entities["subject"]`` comes from ``info["subject_info"]``.

    See Also
    --------
    mne_luna.Embeddings.select
    mne_luna.embed_files

    Examples
    --------
    >>> first, second = mne_luna.embed(epochs[:2], "mini"), mne_luna.embed(epochs[2:3], "mini")
    >>> mne_luna.concatenate_embeddings({"rest": first, "task": second}).files.tolist()
    ['rest', 'rest', 'task']
    """
    is_named = isinstance(embeddings, Mapping)
    given = dict(embeddings if is_named else enumerate(embeddings, start=1))  # type: ignore[arg-type]
    if not given or not all(hasattr(part, "provenance") for part in given.values()):
        raise TypeError("embeddings must be a list or a dict of one or more Embeddings.")
    owners: dict[str, str] = {}
    parts = {f"part {key!r}": _named(part, key, owners, is_named) for key, part in given.items()}
    return joined(parts)


def check_comparable(parts: Mapping[str, "Embeddings"]) -> None:
    """Refuse rows whose features do not mean the same."""
    first_name, first = next(iter(parts.items()))
    for name, part in parts.items():
        own, theirs = part.provenance, first.provenance
        model = "weights" if "weights" in own and "weights" in theirs else "sha256"
        differing = [key for key in (model, *_COMPARABLE) if own[key] != theirs[key]]
        differing += ["tmin"] * bool(abs(part.times[0, 0] - first.times[0, 0]) > SLACK_SECONDS)
        if differing or part.shape[1:] != first.shape[1:]:
            raise ValueError(
                f"The rows of {name} and of {first_name} differ in "
                f"{listing(differing or ['width'])}, so they cannot be compared. Embed them with "
                "the same model and options."
            )


def joined(by_name: Mapping[str, "Embeddings"]) -> "Embeddings":
    """Concatenate embeddings whose rows say which file they are of."""
    check_comparable(by_name)
    parts = list(by_name.values())
    first, sizes, about = parts[0], [len(part) for part in parts], parts[0].provenance

    def texts(columns: list[Any]) -> Any:
        filled = (np.full(n, "") if x is None else x for x, n in zip(columns, sizes, strict=True))
        return np.concatenate([*filled]) if any(x is not None for x in columns) else None

    events, event_id = None, first.event_id
    if all(part.events is not None for part in parts):
        events = np.concatenate([part.events for part in parts])
    if events is not None and any(part.event_id != event_id for part in parts):
        names, codes = np.unique_inverse(texts([part.conditions for part in parts]))
        events[:, 2] = codes + 1  # a code may have differed in meaning
        event_id = {name: code for code, name in enumerate(names.tolist(), start=1) if name}
    metadata = None
    if any(part.metadata is not None for part in parts):
        pd = import_pandas()
        blank = [pd.DataFrame(index=range(n)) for n in sizes]
        tables = (
            b if p.metadata is None else p.metadata for p, b in zip(parts, blank, strict=True)
        )
        metadata = pd.concat(tables, ignore_index=True)
    shared = {k: about[k] for k in about if all(p.provenance.get(k) == about[k] for p in parts)}
    entities = dict.fromkeys(name for part in parts for name in part.entities)
    return replace(
        first,
        data=np.concatenate([part.data for part in parts]),
        onsets=np.concatenate([part.onsets for part in parts]),
        events=events,
        event_id=event_id,
        metadata=metadata,
        provenance={"model": about["model"], "sha256": None} | shared,
        annotations=texts([part.annotations for part in parts]),
        entities={k: texts([part.entities.get(k) for part in parts]) for k in entities},
        sources={file: source for part in parts for file, source in part.sources.items()},
        quality=Quality.joined([part.quality for part in parts], sizes),
    )


def _named(part: "Embeddings", key: Any, owners: dict[str, str], is_named: bool) -> "Embeddings":
    """Give each of a part's recordings a name that no other recording in ``owners`` has."""
    renamed = {}
    for file, source in part.sources.items():
        earlier = (name for name, owner in owners.items() if owner == source["id"])
        wanted = file or source.get("file") or next(earlier, f"recording {key}")
        wanted = str(key) if is_named and len(part.sources) == 1 else wanted
        names = (wanted if number == 1 else f"{wanted} ({number})" for number in count(1))
        renamed[file] = next(k for k in names if owners.setdefault(k, source["id"]) == source["id"])
    files, index = np.unique_inverse(part.files)
    subjects = [part.sources[file].get("subject", "") for file in files]
    named = {"file": np.array([renamed[file] for file in files])[index]}
    entities = named | {"subject": np.array(subjects)[index]} | part.entities | named
    return replace(part, entities=entities, sources={renamed[k]: part.sources[k] for k in renamed})
