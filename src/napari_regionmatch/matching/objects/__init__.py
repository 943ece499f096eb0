"""Candidates and their features where both sides have objects."""
