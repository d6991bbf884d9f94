from .inference.embed import embed
from .inference.embeddings import Embeddings, read_embeddings
from .inference.weights import fetch_weights, load_model
from .inputs.channels import Channels
from .inputs.placement import resolve_channels
from .model.config import LunaConfig
from .model.luna import Luna

__version__: str
__all__ = [
    "Channels",
    "Embeddings",
    "Luna",
    "LunaConfig",
    "embed",
    "fetch_weights",
    "load_model",
    "read_embeddings",
    "resolve_channels",
]
