"""``python -m mne_luna``, which ``torchrun -m`` can start."""

from .commands.main import main

main(prog_name="mne-luna")
