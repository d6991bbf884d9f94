"""Running a model on recordings."""
