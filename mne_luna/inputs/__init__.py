"""MNE objects in, arrays for the model out. Nothing here imports torch."""
