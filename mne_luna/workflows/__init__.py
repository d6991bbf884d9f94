"""Whole jobs on files and BIDS roots."""
