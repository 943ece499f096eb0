"""Transforms from the centres, sizes and outlines of objects."""
