"""Whole jobs on recordings, with their output folders and reports."""
