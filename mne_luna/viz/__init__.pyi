from .channels import plot_channels
from .embeddings import plot_embeddings, plot_embeddings_over_time
from .queries import plot_queries, plot_queries_over_time
from .reconstruction import plot_reconstruction
from .scores import plot_confusion, plot_roc
from .training import plot_training

__all__ = [
    "plot_channels",
    "plot_confusion",
    "plot_embeddings",
    "plot_embeddings_over_time",
    "plot_queries",
    "plot_queries_over_time",
    "plot_reconstruction",
    "plot_roc",
    "plot_training",
]
