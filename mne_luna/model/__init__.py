"""The network, its losses and its files: tensors in, tensors out."""
