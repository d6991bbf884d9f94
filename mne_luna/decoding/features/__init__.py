"""The sets of features that a decoder reads: LUNA's, and three standard kinds."""

from .layout import Layout
from .sets import Features, FeatureSet, Joined, extract, frozen_luna, standard_sets, tuned_luna
