from . import viz as viz
from .channels.placement import resolve_channels as resolve_channels
from .channels.table import Channels as Channels
from .decoding.estimators.kinds import (
    LunaClassifier as LunaClassifier,
    LunaRegressor as LunaRegressor,
    read_estimator as read_estimator,
)
from .decoding.estimators.transformer import LunaTransformer as LunaTransformer
from .decoding.explaining import Explanation as Explanation, Importance as Importance
from .inference.embed import embed as embed
from .inference.embeddings import Embeddings as Embeddings, read_embeddings as read_embeddings
from .inference.joining import concatenate_embeddings as concatenate_embeddings
from .inference.queries import QueryMaps as QueryMaps, query_maps as query_maps
from .inference.ranking import Ranking as Ranking
from .inference.reconstruction import reconstruct as reconstruct
from .inference.search import Matches as Matches
from .inference.streaming import Stream as Stream, stream as stream
from .model.config import LunaConfig as LunaConfig
from .model.luna import Luna as Luna
from .runtime.networks import load_model as load_model
from .runtime.weights import fetch_weights as fetch_weights
from .windows.conditions import Conditions as Conditions
from .workflows.check import Check as Check, check as check
from .workflows.embed_files import embed_files as embed_files
from .workflows.evaluate import evaluate as evaluate
from .workflows.explain import explain as explain
from .workflows.export import export as export
from .workflows.finetune import finetune as finetune
from .workflows.inspect_files import Inventory as Inventory, inspect_files as inspect_files
from .workflows.predict import predict as predict
from .workflows.pretrain import pretrain as pretrain
from .workflows.reporting.evaluation import Evaluation as Evaluation
from .workflows.sys_info import sys_info as sys_info

__version__: str
