"""The *Match a batch* panel."""
