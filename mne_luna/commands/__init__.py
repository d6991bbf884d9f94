"""The ``mne-luna`` command: one file for each subcommand, each a shell over a function."""
