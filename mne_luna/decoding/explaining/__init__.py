"""Which channels, times and bands a decoder tells its labels by."""

from .explanation import Explainer, Explanation, Importance
