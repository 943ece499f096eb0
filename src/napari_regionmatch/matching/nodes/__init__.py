"""Candidates and their features where a side is an image's whole tree."""
