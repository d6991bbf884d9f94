"""Searching a folder of embeddings, and writing what was found."""

from pathlib import Path

import numpy as np

from ..inference.embeddings import Embeddings, read_embeddings
from ..inference.search import Matches
from ..io.tables import write_table
from ..utils.checks import listing
from ..utils.files import atomic_write, check_can_write

HEADER = "# MNE-Annotations\n# onset, duration, description\n"


def search_files(
    embeddings: Path,
    *,
    file: str | None = None,
    onset: float | None = None,
    annotation: str | None = None,
    examples: Path | None = None,
    k: int = 10,
    out: Path | None = None,
    plot: Path | None = None,
    annotations: Path | None = None,
    overwrite: bool = False,
) -> Matches:
    """Do what ``mne-luna search`` describes."""
    if onset is None and annotation is None and examples is None:
        raise ValueError("Say what to look for with onset=, annotation= or examples=.")
    for path in filter(None, [out, plot]):
        check_can_write(path, overwrite=overwrite)
    emb = read_embeddings(embeddings)
    example = read_embeddings(examples) if examples else emb
    example = example if file is None else example.select(file=_file_meant(example, file))
    if annotation is not None:
        column = "annotation" if example.conditions is None else "condition"
        example = example.select(**{column: annotation})
    matches = emb.search(example if onset is None else _at(example, onset), k=k)
    if annotations:
        _write_annotations(matches, annotations, overwrite)
    if out:
        columns = (x.round(6) if x.dtype.kind == "f" else x for x in matches.columns.values())
        write_table(out, list(matches.columns), zip(*(x.tolist() for x in columns), strict=True))
    if plot:
        from ..viz.canvas import off_screen  # Matplotlib is slow to import

        with off_screen(), atomic_write(plot, overwrite=True) as scratch:
            matches.plot(show=False).savefig(scratch, format=plot.suffix[1:] or "png", dpi=150)
    return matches


def _file_meant(emb: Embeddings, text: str) -> str:
    """Take a recording's name below its root, its path, or its bare name if only one has that."""
    paths = {name: own.get("path") for name, own in emb.sources.items()}
    fits = [
        name for name, path in paths.items() if text == name or path == str(Path(text).resolve())
    ]
    fits = fits or [name for name in paths if text in (Path(name).name, Path(name).stem)]
    if len(fits) != 1:
        raise ValueError(f"file={text!r} must name one recording of {listing(fits or paths)}.")
    return fits[0]


def _at(emb: Embeddings, onset: float) -> Embeddings:
    """Return the window that begins nearest to a time."""
    if len(set(emb.files)) > 1:
        raise ValueError("onset= needs file=, to say which recording it is in.")
    row = np.abs(emb.onsets - onset).argmin()
    if not abs(emb.onsets[row] - onset) <= emb.provenance["duration"]:
        raise ValueError(
            f"No window begins near {onset:g} s; the nearest is at {emb.onsets[row]:g} s."
        )
    return emb.select(row)


def _write_annotations(matches: Matches, folder: Path, overwrite: bool) -> None:
    """Write a file for each recording, which ``mne.read_annotations`` reads."""
    emb = matches.embeddings
    files = dict.fromkeys(emb.files.tolist())
    if any(emb.sources[file]["epochs"] for file in files):
        raise ValueError(
            "Files of epochs have no continuous time axis to annotate. Leave out annotations=."
        )
    folder.mkdir(exist_ok=True)
    paths = {file: folder / f"{file.replace('/', '_') or 'matches'}-annot.txt" for file in files}
    for path in paths.values():
        check_can_write(path, overwrite=overwrite)
    for file, path in paths.items():
        found = matches.to_annotations(file=file)
        lines = (f"{one['onset']:.6f},{one['duration']:.6f},match\n" for one in found)
        with atomic_write(path, overwrite=True) as scratch:
            scratch.write_text("".join([HEADER, *lines]))
