"""MNE objects in, batches for the model out. Nothing here imports torch."""
