from .inference.embed import embed
from .inference.embeddings import Embeddings, read_embeddings
from .inference.weights import fetch_weights, load_model
from .inputs.channels import Channels
from .inputs.placement import resolve_channels
from .model.config import LunaConfig
from .model.luna import Luna
from .workflows.inspection import Inventory, inspect_files
from .workflows.pretraining import pretrain

__version__: str
__all__ = [
    "Channels",
    "Embeddings",
    "Inventory",
    "Luna",
    "LunaConfig",
    "embed",
    "fetch_weights",
    "inspect_files",
    "load_model",
    "pretrain",
    "read_embeddings",
    "resolve_channels",
]
