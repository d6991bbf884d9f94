"""Finding and reading recordings, with their sidecars, events and tables."""
