"""Which channels the model sees, and where they are. Nothing here imports torch."""
