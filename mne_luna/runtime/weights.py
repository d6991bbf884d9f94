"""Finding the file of a model's weights, and fetching the released ones. It needs no torch."""

import logging
import os
from pathlib import Path

import mne
import pooch
from mne.utils import logger, verbose

from ..utils.checks import check_choice, listing
from ..utils.docs import fill_doc
from ..utils.files import PathLike, atomic_write

REVISION = "999c1af0fd6fbfb43ed47169c61fe9faa49cfe9f"
TIMEOUT_SECONDS = 5, 30  # to connect, and for a stall
ATTEMPTS = 4
LICENCE = (
    "The LUNA weights (Döner, Ingolfsson, Benini and Li, 2025) are licensed CC BY-ND 4.0: "
    "you may use them and fine-tune them privately, but not share modified weights. LUNA "
    "is not a medical device."
)

# The SHA-256 of each file that LUNA's authors published
RELEASES = {
    "base": "482839ad9152b6948ff166d2a1638637c54b4d91f1cefadbce6312831ba9b11d",
    "large": "03e0321a1e1a30dc074f7bfe512a901138200494f7694f31ab633e42b105c0e4",
    "huge": "7522e85c6403675bff3c1b3856e5e93b724ac0da4d7d0e7e11bfba9a57067346",
}
MINI = Path(__file__).parents[1] / "data" / "mini.safetensors"
NAMES = ("mini", *RELEASES)


@fill_doc
@verbose
def fetch_weights(size: str = "base", *, verbose: bool | str | int | None = None) -> Path:
    """Download the weights released by LUNA's authors, unless they are already on disk.

    They are kept in the folder ``mne-luna`` under ``MNE_DATA`` (``~/mne_data`` by default). To use
    a mirror of Hugging Face, set the environment variable ``HF_ENDPOINT``.

    Parameters
    ----------
    size : "base" | "large" | "huge"
        Which weights to download. They take 27 MB, 163 MB and 1.2 GB.

    Returns
    -------
    path : Path
        The file, whose SHA-256 has been checked.

    See Also
    --------
    mne_luna.load_model
    mne_luna.check

    Examples
    --------
    >>> path = mne_luna.fetch_weights("base")  # doctest: +SKIP
    """
    check_choice("size", size, RELEASES)
    sha256, path = RELEASES[size], expected_path(size)
    if path.is_file() and pooch.file_hash(str(path)) == sha256:
        return path
    endpoint = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    url = f"{endpoint.rstrip('/')}/PulpBio/LUNA/resolve/{REVISION}/{path.name}"
    logger.info(f"Downloading {url}")
    try:
        _download(url, path, sha256)
    except OSError as error:  # the errors of requests are among these
        stale = " The file there now has the wrong SHA-256." if path.exists() else ""
        raise OSError(
            f"Could not download the {size} weights ({error}).\n"
            f"Fetch {url} by other means and put it at {path}.{stale}\n"
            "Offline, model= takes the path of any LUNA checkpoint, or 'mini' for the small "
            "model that comes with mne-luna."
        ) from None
    logger.info(LICENCE)
    return path


def model_name(model: object, *, short: bool = True) -> str:
    """Return a name for a ``model=`` argument; if ``short``, without its folder."""
    name = str(model) if isinstance(model, str | os.PathLike) else "a loaded model"
    return Path(name).name if short else name


def cache_folder() -> Path:
    """Return our folder under MNE's data folder."""
    return Path(mne.get_config("MNE_DATA") or "~/mne_data").expanduser() / "mne-luna"


def expected_path(model: PathLike) -> Path:
    """Return where the file of a name or path is, or will be once fetched."""
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"model must be one of {listing(NAMES)}, a path or a loaded model, got "
            f"{type(model).__name__}."
        )
    if isinstance(model, str) and model in RELEASES:
        return cache_folder() / f"LUNA_{model}.safetensors"
    return MINI if model == "mini" else Path(model).expanduser()


def find_weights(model: PathLike) -> Path:
    """Return the file of a name or path, fetching it if need be."""
    path = expected_path(model)
    if isinstance(model, str) and model in RELEASES:
        return fetch_weights(model)
    if not path.is_file():
        raise FileNotFoundError(
            f"model={str(model)!r} is neither a file nor one of {listing(NAMES)}. Pass "
            "one of those names or the path of a .safetensors checkpoint."
        )
    return path


def _download(url: str, path: Path, sha256: str) -> None:
    is_loud = logger.isEnabledFor(logging.INFO)
    download = pooch.HTTPDownloader(is_loud, chunk_size=2**16, timeout=TIMEOUT_SECONDS)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path, overwrite=True) as scratch:
        for attempt in range(1, ATTEMPTS + 1):
            try:
                download(url, str(scratch), None)
                break
            except OSError as error:  # only a transfer that had begun is worth another try
                if attempt == ATTEMPTS or not (scratch.exists() and scratch.stat().st_size):
                    raise
                logger.info(f"The download broke off, and starts again: {error}")
        if (found := pooch.file_hash(str(scratch))) != sha256:
            raise OSError(f"what arrived has SHA-256 {found}, not {sha256}")
