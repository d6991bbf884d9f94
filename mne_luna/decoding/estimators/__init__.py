"""The scikit-learn estimators, which wrap what ``fit`` returns."""
