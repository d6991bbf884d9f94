from . import viz
from .decoding.estimators import LunaClassifier, LunaRegressor, read_estimator
from .decoding.transformer import LunaTransformer
from .inference.embed import embed
from .inference.embeddings import Embeddings, read_embeddings
from .inference.queries import QueryMaps, query_maps
from .inference.reconstruction import reconstruct
from .inference.weights import fetch_weights, load_model
from .inputs.channels import Channels
from .inputs.conditions import Conditions
from .inputs.placement import resolve_channels
from .model.config import LunaConfig
from .model.luna import Luna
from .workflows.embedding import embed_files
from .workflows.evaluation import Evaluation
from .workflows.finetuning import finetune
from .workflows.inspection import Inventory, inspect_files
from .workflows.prediction import predict
from .workflows.pretraining import pretrain
from .workflows.system import sys_info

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
