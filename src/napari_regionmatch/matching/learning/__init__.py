"""Fit the features' weights to known answers."""
