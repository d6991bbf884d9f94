"""Many recordings: finding them in BIDS roots, caching their windows, drawing batches."""
