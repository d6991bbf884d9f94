from . import viz
from .channels.placement import resolve_channels
from .channels.table import Channels
from .decoding.estimators import LunaClassifier, LunaRegressor, read_estimator
from .decoding.transformer import LunaTransformer
from .inference.embed import embed
from .inference.embeddings import Embeddings, read_embeddings
from .inference.queries import QueryMaps, query_maps
from .inference.reconstruction import reconstruct
from .model.config import LunaConfig
from .model.luna import Luna
from .runtime.weights import fetch_weights, load_model
from .windows.conditions import Conditions
from .workflows.embed_files import embed_files
from .workflows.evaluation import Evaluation
from .workflows.finetune import finetune
from .workflows.inspect_files import Inventory, inspect_files
from .workflows.predict import predict
from .workflows.pretrain import pretrain
from .workflows.sys_info import sys_info

__version__: str
__all__ = [
    "Channels",
    "Conditions",
    "Embeddings",
    "Evaluation",
    "Inventory",
    "Luna",
    "LunaClassifier",
    "LunaConfig",
    "LunaRegressor",
    "LunaTransformer",
    "QueryMaps",
    "embed",
    "embed_files",
    "fetch_weights",
    "finetune",
    "inspect_files",
    "load_model",
    "predict",
    "pretrain",
    "query_maps",
    "read_embeddings",
    "read_estimator",
    "reconstruct",
    "resolve_channels",
    "sys_info",
    "viz",
]
