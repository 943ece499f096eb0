"""The *Match regions* panel."""
