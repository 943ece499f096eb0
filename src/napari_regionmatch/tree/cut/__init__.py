"""The objects in an image: mergers of its tree's leaves, scored, and the best that do not overlap."""
