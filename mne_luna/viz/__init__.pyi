from .channels import plot_channels as plot_channels
from .embeddings import (
    plot_embeddings as plot_embeddings,
    plot_embeddings_over_time as plot_embeddings_over_time,
)
from .explanation import plot_explanation as plot_explanation
from .hypnogram import plot_hypnogram as plot_hypnogram
from .queries import plot_queries as plot_queries, plot_queries_over_time as plot_queries_over_time
from .reconstruction import plot_reconstruction as plot_reconstruction
from .scores import plot_confusion as plot_confusion, plot_roc as plot_roc
from .training import plot_training as plot_training
