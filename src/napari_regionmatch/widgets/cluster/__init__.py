"""The *Cluster images* panel."""
