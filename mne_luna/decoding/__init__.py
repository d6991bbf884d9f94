"""From labelled windows to a fitted model, its scikit-learn estimators and its scores."""
