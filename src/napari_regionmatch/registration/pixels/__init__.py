"""Transforms from pixels."""
