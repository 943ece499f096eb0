"""What all the panels share: inputs, controls and background jobs."""
