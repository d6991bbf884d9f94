"""The network, its losses and its files. Torch only: nothing here knows MNE."""
