"""Plumbing that knows nothing of EEG or the model."""
