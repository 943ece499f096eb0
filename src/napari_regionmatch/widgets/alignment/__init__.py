"""The Align tab: see the map, use it, and steer it with landmarks."""
