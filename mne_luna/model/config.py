"""What a LUNA network takes, and the sizes it comes in."""

from dataclasses import dataclass

from ..utils.checks import check_count

SFREQ = 256
PATCH_SAMPLES = 40
PATCH_SECONDS = PATCH_SAMPLES / SFREQ
HEADS = "decoder", "maps", "classifier", "readout"  # a network's modules beyond its encoder

_LIMITS = {
    "patch_width": 2048,
    "n_queries": 128,
    "depth": 256,
    "n_classes": 10**5,
    "n_segments": 4096,
}


def count_patches(seconds: float) -> int:
    """Return the patches that cover a window; the last may reach past its end."""
    return -(-round(seconds * SFREQ) // PATCH_SAMPLES)


def remainder(seconds: float) -> int:
    """Return the samples of a window that come after its last whole patch."""
    return round(seconds * SFREQ) % PATCH_SAMPLES


@dataclass(frozen=True)
class LunaConfig:
    """The architecture of a LUNA network. You need it only to pretrain a size of your own.

    Parameters
    ----------
    patch_width : int
        The number of features for one patch of one channel (E in the paper). A multiple of 16.
    n_queries : int
        The number of learned queries that summarise the channels (Q in the paper).
    depth : int
        The number of transformer blocks over time.
    decoder : bool
        Whether the network has the layers that reconstruct signals, which pretraining needs.
    n_classes : int
        The number of outputs of the classifier, or 0 for no classifier.
    n_segments : int
        The number of time segments that feed a linear layer beside the classifier, or 0 for none.
    profiles : bool
        Whether the network also receives each channel's spectrum, relative amplitude and coupling
        with the other channels over the whole window. "mini" does; the released networks do not.

    See Also
    --------
    mne_luna.Luna
    mne_luna.pretrain

    Examples
    --------
    >>> mne_luna.LunaConfig(patch_width=32, n_queries=4, depth=2).latent_width
    128
    """

    patch_width: int
    n_queries: int
    depth: int
    decoder: bool = True
    n_classes: int = 0
    n_segments: int = 0
    profiles: bool = False

    def __post_init__(self) -> None:
        for name in ("patch_width", "n_queries", "depth"):
            check_count(name, getattr(self, name))
        check_count("n_classes", self.n_classes, least=0)
        check_count("n_segments", self.n_segments, least=0)
        for name, most in _LIMITS.items():
            if getattr(self, name) > most:
                raise ValueError(f"{name} must be at most {most}, got {getattr(self, name)}.")
        if self.patch_width % 16:
            raise ValueError(f"patch_width must be a multiple of 16, got {self.patch_width}.")

    @property
    def latent_width(self) -> int:
        """The number of features that the network gives for each patch."""
        return self.patch_width * self.n_queries

    def to_dict(self) -> dict[str, int]:
        """Return the fields that files store."""
        names = "patch_width", "n_queries", "depth", "decoder", "n_classes", "n_segments"
        return {name: getattr(self, name) for name in names + ("profiles",) * self.profiles}


RELEASED_SIZES = {
    "base": LunaConfig(patch_width=64, n_queries=4, depth=8),
    "large": LunaConfig(patch_width=96, n_queries=6, depth=10),
    "huge": LunaConfig(patch_width=128, n_queries=8, depth=24),
}
SIZES = {"mini": LunaConfig(patch_width=48, n_queries=5, depth=2, profiles=True), **RELEASED_SIZES}
DROPOUT = 0.1  # in the stage that unifies the channels
