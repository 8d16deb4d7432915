"""The scikit-learn estimators, which `shapemetrics` loads on first use."""
