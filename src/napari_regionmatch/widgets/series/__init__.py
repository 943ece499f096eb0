"""The *Match a series* panel."""
