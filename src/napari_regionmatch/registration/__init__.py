"""From two trees to the map between them: transforms are proposed, and one judge weighs them."""
